"""The newest wheel that passed in full, for each channel, family, system and Python."""

import itertools
from collections import Counter
from collections.abc import Iterable

from gfxgate import versions
from gfxgate.catalog import Catalog
from gfxgate.commands import install_command
from gfxgate.history.storage.counts import ExpectedCounts
from gfxgate.history.storage.reading import EVERYTHING, Filters, History, Timeline
from gfxgate.history.storage.summaries import Summary
from gfxgate.records import Record, Verdict
from gfxgate.results.review import MOST_DROP
from gfxgate.results.wheels import wheel_of

RECENT_BUILDS = 5
"""A suite that ran on most of this many builds is expected of the next."""
_NO_INDEX = "it was tested in an existing venv, so its index is not known: add --index-url"
_Builds = dict[str, dict[str, Summary | None]]
"""By version, then by each suite that was tried: the run in which it passed in full, if any."""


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
        parts = self.channel, self.family, self.os, self.python and f"py{self.python}"
        return " ".join(filter(None, parts))


def good_wheels(
    history: History, catalog: Catalog, filters: Filters = EVERYTHING, max_drop: float = MOST_DROP
) -> list[GoodWheel]:
    found = []
    timelines = history.timelines(filters)
    for wheel, suites in itertools.groupby(timelines, key=lambda one: wheel_of(one.cell)):
        passed, newer = _newest_that_passed(_builds(history, suites, max_drop))
        records = [history.record(run) for run in passed]
        if not passed or not (build := passed[0].wheel):
            found.append(GoodWheel(*wheel, newer=newer))
            continue
        found.append(
            GoodWheel(
                *wheel,
                version=build.version,
                rocm=build.rocm,
                commit=build.commit,
                index=build.index,
                tested=max(run.started for run in passed),
                suites=tuple(run.cell.suite for run in passed),
                install=install_command(records, build.index, catalog),
                note=_NO_INDEX if records[0].options.venv else "",
                newer=newer,
            )
        )
    return found


def _builds(history: History, timelines: Iterable[Timeline], max_drop: float) -> _Builds:
    builds: _Builds = {}
    for timeline in timelines:
        cell = timeline.cell
        expected = ExpectedCounts(history, cell, history.runs(cell))
        for run in (run for run in timeline.runs if run.version and not run.narrowed):
            suites = builds.setdefault(run.version, {})
            suites.setdefault(cell.suite, None)
            # The last run that came to a verdict decides.
            if run.verdict is Verdict.FAILED:
                suites[cell.suite] = None
            elif expected.ran_in_full(run, max_drop):
                suites[cell.suite] = run
    return builds


def _newest_that_passed(builds: _Builds) -> tuple[list[Summary], int]:
    """The run of each suite of that build, and the number of builds after it."""
    newest_first = list(reversed(builds))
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
