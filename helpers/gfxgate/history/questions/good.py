"""The newest good wheel for each channel, family, system and Python."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from gfxgate import versions
from gfxgate.catalog import Catalog
from gfxgate.commands import install_command
from gfxgate.history.judged import JudgedHistory
from gfxgate.history.storage.reading import EVERYTHING, History, RunFilter
from gfxgate.records import Cell, Record, Verdict, Wheel
from gfxgate.results.facts import may_be_one_build
from gfxgate.results.judgement import Judged, describe, judge_build
from gfxgate.results.losses import MOST_DROP
from gfxgate.results.summaries import Summary
from gfxgate.results.wheels import hashes_of, wheel_of
from gfxgate.text import count

RETIRED_AFTER = timedelta(days=30)
"""A suite that has passed before, and has not run for this long, is no longer expected."""
_NO_INDEX = "it was tested in an existing venv, so its index is not known: add --index-url"
_Runs = Sequence[tuple[Summary, Judged]]


class GoodWheel(Record, frozen=True):
    channel: str
    family: str
    os: str
    python: str
    version: str = ""
    """The good wheel's version, or empty if there is none."""
    rocm: str = ""
    commit: str = ""
    index: str = ""
    tested: str = ""
    suites: tuple[str, ...] = ()
    install: str = ""
    note: str = ""
    """What `install` cannot know."""
    newer: int = 0
    """How many newer builds were tested and are not good."""
    sha256: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    """The GPU targets on which it is good."""
    capabilities: dict[str, bool] = {}
    runs: tuple[str, ...] = ()
    """The digests of the runs in which it passed."""
    doubted: "GoodWheel | None" = None
    """A newer build that was good until a later run of it failed."""
    doubt: str = ""
    """What failed in that later run."""

    @property
    def name(self) -> str:
        parts = self.channel, self.family, self.os, self.python and f"py{self.python}"
        return " ".join(filter(None, parts))


def good_wheels(
    history: History,
    catalog: Catalog,
    filters: RunFilter = EVERYTHING,
    max_drop: float = MOST_DROP,
    target: str = "",
    judged: JudgedHistory | None = None,
) -> list[GoodWheel]:
    """A wheel is judged on `target`, or else on those of `filters` that are of its family."""
    judged, found = judged or JudgedHistory(history, max_drop), []
    for wheel, cells in itertools.groupby(history.cells(filters), key=wheel_of):
        suites = {
            cell: runs
            for cell in cells
            if (runs := [pair for pair in judged.runs(cell) if filters.covers(pair[0].started)])
        }
        targets = [target] if target else filters.targets.get(wheel[1]) or [""]
        if suites and wheel[0]:  # A run that found no torch has no channel.
            found.append(_newest_good(GoodWheel(*wheel), suites, targets, catalog))
    return found


def _newest_good(
    empty: GoodWheel, suites: Mapping[Cell, _Runs], targets: Sequence[str], catalog: Catalog
) -> GoodWheel:
    builds, doubted = _builds(suites.values()), None
    for newer, runs in enumerate(builds):
        expected = list(_expected_suites(suites, runs))
        if good := _if_good(empty, runs, expected, targets, catalog):
            break
        if not doubted and (earlier := _before_it_failed(runs, targets)):
            doubted = _if_good(empty, earlier[0], expected, targets, catalog)
            doubted = doubted and replace(doubted, doubt=earlier[1], newer=newer)
    else:
        good, newer = empty, len(builds)
    return replace(good, newer=newer, doubted=doubted, doubt=doubted.doubt if doubted else "")


def _builds(suites: Iterable[_Runs]) -> list[_Runs]:
    """The runs of each build that a whole suite was tried on, from the newest build down."""
    builds: list[_Runs] = []
    by_version: dict[str, list[list[tuple[Summary, Judged]]]] = {}
    for pair in sorted(itertools.chain(*suites), key=lambda pair: pair[0].started):
        if wheel := pair[0].wheel:
            namesakes = by_version.setdefault(wheel.version, [])
            if own := next((one for one in reversed(namesakes) if _may_hold(one, wheel)), None):
                own.append(pair)
            else:
                namesakes.append([pair])
                builds.append(namesakes[-1])
    tried = [runs for runs in reversed(builds) if any(map(_is_whole_suite, runs))]
    if all(versions.is_version(runs[0][0].version) for runs in tried):
        tried.sort(key=lambda runs: versions.build_order(runs[0][0].version), reverse=True)
    return tried


def _may_hold(build: _Runs, wheel: Wheel) -> bool:
    return all(may_be_one_build(one.wheel, wheel) for one, _ in build if one.wheel)


def _is_whole_suite(pair: tuple[Summary, Judged]) -> bool:
    return not pair[1].narrowed and not pair[0].cell.is_inspection


def _expected_suites(suites: Mapping[Cell, _Runs], build: _Runs) -> Iterator[str]:
    """The suites that were in use when a build was tested, and those that have only ever failed."""
    first, last = (datetime.fromisoformat(build[index][0].started) for index in (0, -1))
    for cell, runs in suites.items():
        whole = list(filter(_is_whole_suite, runs))
        starts = (datetime.fromisoformat(summary.started) for summary, _ in whole)
        verdicts = {one.verdict for _, one in whole}
        never_passed = Verdict.FAILED in verdicts and Verdict.PASSED not in verdicts
        if never_passed or any(first - RETIRED_AFTER <= start <= last for start in starts):
            yield cell.suite


def _if_good(
    empty: GoodWheel, runs: _Runs, suites: Sequence[str], targets: Sequence[str], catalog: Catalog
) -> GoodWheel | None:
    # A narrowed run of a suite that is not expected can count against the build, and never for it.
    judged = [
        one
        for _, one in runs
        if one.run.cell.suite in suites or one.run.cell.is_inspection or _has_failed(one, runs)
    ]
    judgements = [judge_build(judged, suites, target) for target in targets]
    if not all(one.good for one in judgements):
        return None
    proofs = [
        (summary, one) for summary, one in runs if any(one is p for p in judgements[0].proofs)
    ]
    proofs.sort(key=lambda pair: pair[0].cell.suite)
    records = [one.run for _, one in proofs]
    if not (wheel := records[0].wheel):
        return None
    tried = sorted({target for one in judged for target in one.targets})
    return replace(
        empty,
        version=wheel.version,
        rocm=wheel.rocm,
        commit=wheel.commit,
        index=wheel.index,
        tested=max(summary.started for summary, _ in proofs),
        suites=tuple(run.cell.suite for run in records),
        install=install_command(records, wheel.index, catalog),
        note=_NO_INDEX if records[0].options.venv else "",
        sha256=hashes_of(records[0]),
        targets=tuple(one for one in tried if judge_build(judged, suites, one).good),
        capabilities={name: has for run in records for name, has in run.capabilities.items()},
        runs=tuple(summary.digest for summary, _ in proofs),
    )


def _has_failed(one: Judged, runs: _Runs) -> bool:
    """Whether a failure stands after the last run of this one's suite."""
    return bool([other for _, other in runs if other.run.cell == one.run.cell][-1].standing)


def _before_it_failed(runs: _Runs, targets: Sequence[str]) -> tuple[_Runs, str] | None:
    """The runs before the failures that stand, and a sentence about those."""
    last = {one.run.cell: one for _, one in runs}
    failures = [
        failure
        for one in last.values()
        for failure in one.standing
        if any(map(failure.is_on, targets))
    ]
    if not failures:
        return None
    earlier = list(runs)
    while earlier and any(one.standing for one in {o.run.cell: o for _, o in earlier}.values()):
        earlier.pop()
    passes = count(sum(one.is_proof for _, one in earlier), "run")
    return earlier, f"It passed {passes}. Then {describe(failures[-1])}."
