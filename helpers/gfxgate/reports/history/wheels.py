"""The site's first section: the good wheels, and the cards that lead to them."""

import dataclasses
from collections.abc import Iterator
from pathlib import PureWindowsPath

from msgspec.structs import replace

from gfxgate import versions
from gfxgate.catalog import Catalog
from gfxgate.commands import pip_install
from gfxgate.history.judged import JudgedHistory
from gfxgate.history.questions.failing import known_failures
from gfxgate.history.questions.good import GoodWheel, good_wheels
from gfxgate.history.storage.reading import RunFilter
from gfxgate.machine import adapters
from gfxgate.records import Cell, Record, Verdict, label
from gfxgate.reports import capabilities, facts
from gfxgate.reports.capabilities import Capability
from gfxgate.results.judgement import Judged
from gfxgate.results.summaries import Summary, day_of
from gfxgate.results.wheels import wheel_of
from gfxgate.text import first_line

MOST_KNOWN_FAILURES = 50
_LOCAL = "it was tested from local files, which no index is known to have"


class Card(Record, frozen=True):
    name: str
    """Empty for the entry that stands for the target itself."""
    target: str
    family: str


class FailingTest(Record, frozen=True):
    name: str
    message: str


class WheelPanel(Record, frozen=True):
    name: str
    title: str
    family: str
    target: str
    """Empty if it is the answer for the whole family."""
    version: str
    os: str
    newer: int
    doubt: str
    failed: bool
    """Whether any run of this wheel's cells has failed. A blocked run says nothing against it."""
    inspected: str
    """The last build that passed an inspection, if no whole suite was ever tried on this wheel."""
    suites: tuple[str, ...]
    tested: str
    targets: tuple[str, ...]
    hardware: str
    install: str
    note: str
    capabilities: list[Capability]
    known: list[FailingTest]
    known_total: int


def cards(catalog: Catalog) -> list[Card]:
    return [
        Card(name and _with_brand(name), target, family.name)
        for family in catalog.families.values()
        for target in family.targets
        for name in ("", *adapters.products().get(target, ()))
    ]


def _with_brand(product: str) -> str:
    if product.startswith(("Radeon", "Instinct")):
        return product
    return f"Instinct {product}" if product.startswith("MI") else f"Radeon {product}"


def for_the_public(wheel: GoodWheel, judged: JudgedHistory) -> GoodWheel:
    """A wheel that was tested from local files is installed by their names, without folders."""
    doubted = wheel.doubted and for_the_public(wheel.doubted, judged)
    paths = next((one.run.options.wheel for _, one in _runs_of(wheel, judged)), ())
    if not paths:
        return replace(wheel, doubted=doubted)
    install = pip_install((PureWindowsPath(path).name for path in paths), wheel.index, wheel.os)
    return replace(wheel, install=install, note=_LOCAL, doubted=doubted)


def panels(
    wheels: list[GoodWheel], judged: JudgedHistory, catalog: Catalog, filters: RunFilter
) -> list[WheelPanel]:
    """By family, with the newest release first and nightly last."""
    found = [_panel(wheel, "", judged) for wheel in _in_order(wheels)]
    for family in dict.fromkeys(wheel.family for wheel in wheels):
        of_family = dataclasses.replace(filters, families=[family])
        tried = {
            (wheel_of(cell), target)
            for cell in judged.history.cells(of_family)
            for _, one in judged.runs(cell)
            for target in one.targets
        }
        targets = sorted({target for _, target in tried})
        for target in targets if len(targets) > 1 else ():
            own = good_wheels(judged.history, catalog, of_family, target=target, judged=judged)
            found += (
                _panel(for_the_public(wheel, judged), target, judged)
                for wheel in _in_order(own)
                if (_key(wheel), target) in tried
            )
    return found


def _key(wheel: GoodWheel) -> tuple[str, str, str, str]:
    return wheel.channel, wheel.family, wheel.os, wheel.python


def _in_order(wheels: list[GoodWheel]) -> list[GoodWheel]:
    newest = sorted(wheels, key=lambda wheel: versions.channel_order(wheel.channel), reverse=True)
    return sorted(newest, key=lambda wheel: (wheel.family, wheel.os, wheel.channel == "nightly"))


def _runs_of(wheel: GoodWheel, judged: JudgedHistory) -> Iterator[tuple[Summary, Judged]]:
    for suite in wheel.suites:
        runs = judged.runs(Cell(*_key(wheel), suite))
        yield from (pair for pair in runs if pair[0].digest in wheel.runs)


def _cells_of(wheel: GoodWheel, judged: JudgedHistory) -> list[Cell]:
    return [cell for cell in judged.history.cells() if wheel_of(cell) == _key(wheel)]


def _has_failed(wheel: GoodWheel, target: str, judged: JudgedHistory) -> bool:
    runs = (one for cell in _cells_of(wheel, judged) for _, one in judged.runs(cell))
    return any(one.verdict is Verdict.FAILED and target in ("", *one.targets) for one in runs)


def _last_inspected(wheel: GoodWheel, judged: JudgedHistory) -> str:
    cells = [cell for cell in _cells_of(wheel, judged) if cell.is_inspection]
    last = (one for cell in cells for _, one in judged.runs(cell)[-1:])
    return next((one.run.version for one in last if one.verdict is Verdict.PASSED), "")


def _panel(answer: GoodWheel, target: str, judged: JudgedHistory) -> WheelPanel:
    """If no wheel is good, the panel shows the last one that was, and what has failed since."""
    wheel, doubt = answer, ""
    if doubted := answer.doubted:
        wheel = answer if answer.version else doubted
        doubt = f"{doubted.version} is in doubt. {answer.doubt}"
    runs = list(_runs_of(wheel, judged))
    known = {
        label(*key): first_line(message)
        for summary, _ in runs
        for key, message in known_failures(judged.history, summary).items()
    }
    listed = sorted(known.items(), key=lambda pair: (not pair[1], pair[0]))[:MOST_KNOWN_FAILURES]
    parts = wheel.family, wheel.os.capitalize(), wheel.python and f"Python {wheel.python}"
    return WheelPanel(
        name=wheel.name,
        title=" · ".join(filter(None, [f"PyTorch {wheel.channel}", *parts])),
        family=wheel.family,
        target=target,
        version=wheel.version,
        os=wheel.os,
        newer=wheel.newer,
        doubt=doubt,
        failed=_has_failed(wheel, target, judged),
        inspected="" if wheel.version or wheel.newer else _last_inspected(wheel, judged),
        suites=wheel.suites,
        tested=day_of(wheel.tested),
        targets=wheel.targets,
        hardware=" and ".join(
            dict.fromkeys(filter(None, (facts.gpu_models(one.run) for _, one in runs)))
        ),
        install=wheel.install,
        note=wheel.note and f"{wheel.note[0].upper()}{wheel.note[1:]}.",
        capabilities=list(
            dict.fromkeys(c for _, one in runs for c in capabilities.listed(one.run))
        ),
        known=[FailingTest(*pair) for pair in listed],
        known_total=len(known),
    )
