"""The newest wheel that passed in full, for each channel, family, system and Python."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence

from gfxgate import versions
from gfxgate.catalog import Catalog
from gfxgate.history.counts import MAX_DROP, ExpectedCounts
from gfxgate.history.reading import EVERYTHING, Filters, History
from gfxgate.history.summaries import Summary
from gfxgate.records import Cell, Record, Run, Verdict
from gfxgate.text import shell_command

RECENT_BUILDS = 5
"""A suite that ran on most of this many builds is expected of the next."""
_COMPANIONS = ("torchvision", "torchaudio")


class GoodWheel(Record, frozen=True):
    channel: str
    family: str
    os: str
    python: str
    version: str = ""
    """Empty if no wheel has passed in full."""
    rocm: str = ""
    commit: str = ""
    index: str = ""
    tested: str = ""
    suites: tuple[str, ...] = ()
    install: str = ""
    newer: int = 0
    """How many newer builds were tested and are not good."""


def good_wheels(
    history: History, catalog: Catalog, filters: Filters = EVERYTHING, max_drop: float = MAX_DROP
) -> list[GoodWheel]:
    found = []
    for wheel, cells in itertools.groupby(history.cells(filters), key=_wheel_of):
        builds: dict[str, dict[str, Summary | None]] = {}
        has_runs = False
        for cell in cells:
            runs = history.runs(cell)
            expected = ExpectedCounts(history, cell, runs)
            for run in (run for run in runs if run.started >= filters.since):
                has_runs = True
                if run.version and not run.narrowed:
                    # The last run that came to a verdict decides.
                    suites = builds.setdefault(run.version, {})
                    if run.verdict is Verdict.FAILED:
                        suites[cell.suite] = None
                    elif expected.ran_in_full(run, max_drop):
                        suites[cell.suite] = run
                    suites.setdefault(cell.suite, None)
        if has_runs:
            passed, newer = _newest_that_passed(builds)
            records = [history.record(run) for run in passed]
            found.append(_good(wheel, records, passed, newer, catalog))
    return found


def _wheel_of(cell: Cell) -> tuple[str, str, str, str]:
    return cell.channel, cell.family, cell.os, cell.python


def _newest_that_passed(builds: Mapping[str, Mapping[str, Summary | None]]) -> tuple[list[Summary], int]:
    """The run of each suite of that build, and the number of builds after it."""
    newest_first = list(reversed(list(builds)))
    if all(map(versions.is_version, builds)):
        newest_first.sort(key=versions.build_order, reverse=True)
    for newer, version in enumerate(newest_first):
        recent = newest_first[newer + 1 :][:RECENT_BUILDS]
        tried = Counter(suite for build in recent for suite in builds[build])
        usual = {suite for suite, times in tried.items() if 2 * times > len(recent)}
        passed = {suite: run for suite, run in builds[version].items() if run}
        if passed.keys() >= usual | builds[version].keys():
            return list(passed.values()), newer
    return [], len(builds)


def _good(wheel: tuple[str, str, str, str], records: Sequence[Run], passed: Sequence[Summary], newer: int, catalog: Catalog) -> GoodWheel:
    if not passed or not (build := passed[0].wheel):
        return GoodWheel(*wheel, newer=newer)
    return GoodWheel(
        *wheel,
        build.version,
        build.rocm,
        build.commit,
        build.index,
        tested=max(run.started for run in passed),
        suites=tuple(run.cell.suite for run in passed),
        install=_install_command(records, build.index, catalog),
        newer=newer,
    )


def _install_command(records: Sequence[Run], index: str, catalog: Catalog) -> str:
    """torch, and the companions that were tested with it, from their own index alone."""
    run = records[0]
    packages = {name: version for one in records for name, version in one.packages.items()}
    targets = _device_targets(run, packages, index, catalog)
    extras = f"[{','.join(f'device-{target}' for target in targets)}]" if targets else ""
    pins = {f"torch{extras}": run.version} | {
        name + (extras if name == "torchvision" else ""): packages[name]
        for name in _COMPANIONS
        if name in packages and not run.options.venv
    }
    wanted = run.options.wheel or [f"{name}=={version}" for name, version in pins.items()]
    source = ["--index-url", index] if index else []
    return shell_command(["pip", "install", *source, *wanted], run.cell.os)


def _device_targets(run: Run, packages: Mapping[str, str], index: str, catalog: Catalog) -> list[str]:
    """The targets whose device wheels were installed. A per-family wheel has none."""
    family = catalog.find_family(run.options.family or run.cell.family)
    targets = family.targets if family else ()
    if installed := [t for t in targets if any(name.endswith(f"-device-{t}") for name in packages)]:
        return installed
    multi_arch = {one.url.rstrip("/") for one in catalog.indexes.values() if one.device_extras}
    return list(targets) if index.rstrip("/") in multi_arch else []
