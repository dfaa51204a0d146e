"""The tests that fail now, by the run in which they began to, and those that rules cover."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from gfxgate.history.questions.timelines import changes_between
from gfxgate.history.storage import vectors
from gfxgate.history.storage.reading import History, Timeline
from gfxgate.history.storage.vectors import EXECUTED, FAILING, RED, Code
from gfxgate.records import Key
from gfxgate.results.compare import Difference
from gfxgate.results.summaries import Summary

_COVERED_BY_A_RULE = vectors.table(lambda code: code in FAILING or code == Code.DESELECTED)


@dataclass(frozen=True)
class Break:
    """Tests of one cell that began to fail in the same run, and still fail."""

    first: Summary
    last_passed: Summary | None
    changes: list[Difference]
    tests: dict[Key, str]
    """With the message of each test's latest failure."""


def breaks(history: History, timeline: Timeline) -> Iterator[Break]:
    """The newest first. A test that the last whole run skipped or lacked no longer fails."""
    runs, keys = timeline.runs, history.columns(timeline.cell.suite).keys
    whole = max((n for n, run in enumerate(runs) if run.complete and not run.narrowed), default=0)
    groups: defaultdict[tuple[int, int], dict[int, int]] = defaultdict(dict)
    for column in timeline.failed_columns:
        codes = timeline.outcomes.column(column)
        last = len(codes.rstrip(bytes([0, Code.NOT_RUN]))) - 1
        if last >= whole and codes[last] in RED:
            groups[_series_ending_at(codes, last)][column] = last
    for (first, passed), columns in sorted(groups.items(), reverse=True):
        changes = []
        if passed >= 0:
            records = history.record(runs[passed]), history.record(runs[first])
            runners = (timeline.runner(index, min(columns)) for index in (passed, first))
            changes = list(changes_between(*records, *runners))
        tests = {keys[column]: _message(timeline, at, column) for column, at in columns.items()}
        before = runs[passed] if passed >= 0 else None
        yield Break(runs[first], before, changes, dict(sorted(tests.items())))


def known_failures(history: History, run: Summary) -> dict[Key, str]:
    """The tests that a rule excused in a run, with their messages, and those that one hid."""
    timeline, keys = Timeline(history.database, [run]), history.columns(run.cell.suite).keys
    columns = vectors.positions(timeline.outcomes.row(0).translate(_COVERED_BY_A_RULE))
    return {keys[column]: _message(timeline, 0, column) for column in columns}


def _series_ending_at(codes: bytes, last: int) -> tuple[int, int]:
    """The first run of a series of failures, and the run with the pass before it, or -1."""
    first = last
    for index in range(last, -1, -1):
        if codes[index] in FAILING:
            first = index
        elif codes[index] in EXECUTED:
            return first, index
    return first, -1


def _message(timeline: Timeline, index: int, column: int) -> str:
    failure = timeline.failure(index, column)
    return failure.message if failure else ""
