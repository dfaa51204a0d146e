"""Which tests come and go, and how often."""

import functools
import math
from collections.abc import Iterator
from datetime import datetime, timedelta

from gfxgate.history.questions.runners import only_on
from gfxgate.history.storage.reading import EVERYTHING, History, RunFilter, Timeline
from gfxgate.history.storage.vectors import FAIL, LETTERS, PASS, RETRY
from gfxgate.records import Cell, Record

BROKEN_AFTER = 3
"""This many failures in a row are a break rather than chance."""
HALF_LIFE = timedelta(days=14)
_ASSUMED_PASSES = 10


class FlakyInCell(Record, frozen=True):
    cell: Cell
    rate: float
    failures: int
    runs: int
    last_failed: str


class FlakyTest(Record, frozen=True):
    """A flaky test, counted over the cells in which it is flaky."""

    id: str
    variant: str
    rate: float
    failures: int
    """The runs in which its first attempt failed."""
    runs: int
    """The runs in which it was executed."""
    cells: list[FlakyInCell]


def flaky_tests(history: History, filters: RunFilter = EVERYTHING) -> list[FlakyTest]:
    """The flaky tests. Those come first whose rate is surely high, and that failed lately."""
    by_column: dict[tuple[str, int], list[FlakyInCell]] = {}
    newest = ""
    for timeline in history.timelines(filters):
        newest = max(newest, timeline.runs[-1].started)
        for column, found in _flaky_in(timeline):
            by_column.setdefault((timeline.cell.suite, column), []).append(found)
    by_key: dict[tuple[str, str], list[FlakyInCell]] = {}
    for (suite, column), cells in by_column.items():
        by_key.setdefault(history.key(suite, column), []).extend(cells)
    tests = []
    for key, cells in by_key.items():
        failures, runs = sum(one.failures for one in cells), sum(one.runs for one in cells)
        cells.sort(key=lambda one: one.cell.name)
        tests.append(FlakyTest(*key, round(failures / runs, 4), failures, runs, cells))
    return sorted(
        tests, key=lambda test: (-_weight(test, newest), -test.runs, test.id, test.variant)
    )


def _weight(test: FlakyTest, newest: str) -> float:
    """The least rate that its runs make likely, halved for each HALF_LIFE since it last failed.

    That is the lower end of Wilson's interval, with a few passes added so that a rate from one or
    two runs counts for little.
    """
    runs, z = test.runs + _ASSUMED_PASSES, 1.96
    rate = test.failures / runs
    spread = z * math.sqrt(rate * (1 - rate) / runs + (z / (2 * runs)) ** 2)
    least = (rate + z**2 / (2 * runs) - spread) / (1 + z**2 / runs)
    last = max(one.last_failed for one in test.cells)
    age = datetime.fromisoformat(newest) - datetime.fromisoformat(last)
    return math.pow(0.5, age // HALF_LIFE) * least


def _flaky_in(timeline: Timeline) -> Iterator[tuple[int, FlakyInCell]]:
    runs = timeline.runs
    for column in timeline.failed_columns:
        letters = timeline.outcomes.column(column).translate(LETTERS)
        ran = letters.replace(b" ", b"")
        if not _comes_and_goes(ran):
            if ran.count(FAIL) != 1 or not ran.endswith(PASS):
                continue
            # One failure may be a regression that the next build fixed, unless its own passed.
            others = timeline.same_build[letters.index(FAIL)]
            if not others or all(letters[index] != ord(PASS) for index in others):
                continue
        if RETRY not in ran and only_on(timeline, column):
            continue
        failures, last = len(ran) - ran.count(PASS), len(letters.rstrip(b" " + PASS)) - 1
        rate = round(failures / len(ran), 4)
        yield column, FlakyInCell(timeline.cell, rate, failures, len(ran), runs[last].started)


@functools.lru_cache(1 << 16)
def _comes_and_goes(ran: bytes) -> bool:
    *closed, trailing = map(len, ran.replace(RETRY, PASS).split(PASS))
    closed = [length for length in closed if length]
    if trailing >= BROKEN_AFTER and trailing > max(closed, default=0):
        return False
    if RETRY in ran:
        return True
    # Two series of failures are two regressions unless both are short. One that reaches the first
    # or the last run may be longer than it looks, so the other must have a pass on each side.
    lengths = [length for length in (*closed, trailing) if length]
    enclosed = FAIL in ran.strip(FAIL)
    return len(lengths) >= 3 or (len(lengths) == 2 and enclosed and max(lengths) < BROKEN_AFTER)
