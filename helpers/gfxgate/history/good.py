"""The newest wheel that passed in full, for each channel, family, system and Python."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence

from gfxgate import versions
from gfxgate.catalog import Catalog
from gfxgate.history.counts import ExpectedCounts
from gfxgate.history.install import install_command
from gfxgate.history.reading import EVERYTHING, Filters, History
from gfxgate.history.summaries import Summary
from gfxgate.records import Record, Run, Verdict
from gfxgate.results.review import MOST_DROP
from gfxgate.results.wheels import wheel_of

RECENT_BUILDS = 5
"""A suite that ran on most of this many builds is expected of the next."""
_NO_INDEX = "it was tested in an existing venv, so its index is not known: add --index-url"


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
    note: str = ""
    """What `install` cannot know."""
    newer: int = 0
    """How many newer builds were tested and are not good."""

    @property
    def name(self) -> str:
        return " ".join(
            filter(None, (self.channel, self.family, self.os, self.python and f"py{self.python}"))
        )


def good_wheels(
    history: History, catalog: Catalog, filters: Filters = EVERYTHING, max_drop: float = MOST_DROP
) -> list[GoodWheel]:
    found = []
    for wheel, cells in itertools.groupby(history.cells(filters), key=wheel_of):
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


def _newest_that_passed(
    builds: Mapping[str, Mapping[str, Summary | None]],
) -> tuple[list[Summary], int]:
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


def _good(
    wheel: tuple[str, str, str, str],
    records: Sequence[Run],
    passed: Sequence[Summary],
    newer: int,
    catalog: Catalog,
) -> GoodWheel:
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
        install=install_command(records, build.index, catalog),
        note=_NO_INDEX if records[0].options.venv else "",
        newer=newer,
    )
