"""Files and tests whose time stepped up and stayed up on like hardware."""

import functools
import random
from bisect import bisect_left
from collections.abc import Iterator
from statistics import median_low

from gfxgate import ids
from gfxgate.history.questions import change_points
from gfxgate.history.questions.change_points import RUNS_AFTER, RUNS_BEFORE, Detector, Threshold
from gfxgate.history.storage import database, vectors
from gfxgate.history.storage.reading import EVERYTHING, History, RunFilter, Timeline
from gfxgate.history.storage.vectors import PASSING, SECONDS, Code
from gfxgate.records import Cell, Key, Record
from gfxgate.results.summaries import Summary

FOR_A_TEST = Threshold(factor=1.5, seconds=0.2)
FOR_A_FILE = Threshold(factor=1.25, seconds=0.5)
SAMPLE = 2000
_Samples = tuple[list[int], list[int]]
"""Columns of tests and of files, from which a cell's noise is measured."""
_IS_FILE = vectors.table(lambda code: code == Code.COLLECTED)


class Slowdown(Record, frozen=True):
    id: str
    variant: str
    cell: Cell
    hardware: str
    seconds_before: float
    seconds_after: float
    last_fast_build: str
    build: str
    """The first on which it was slow."""
    since: str
    runs_before: int
    runs_after: int


class Slowdowns(Record, frozen=True):
    """The files and tests that became slower, with the largest loss of time first."""

    files: list[Slowdown]
    tests: list[Slowdown]


def slowdowns(history: History, filters: RunFilter = EVERYTHING) -> Slowdowns:
    found: list[Slowdown] = []
    samples = functools.cache(functools.partial(_samples, history))
    for cell in history.cells(filters):
        by_hardware: dict[str, list[Summary]] = {}
        for run in history.runs(cell, filters.since):
            if run.executed:
                by_hardware.setdefault(run.hardware, []).append(run)
        for runs in by_hardware.values():
            if len(runs) >= RUNS_BEFORE + RUNS_AFTER:
                timeline = Timeline(history.database, runs)
                found += _slowdowns_in(history, timeline, samples(cell.suite))
    found.sort(key=lambda one: (one.id, one.variant))
    found.sort(key=lambda one: one.seconds_before - one.seconds_after)
    return Slowdowns(
        [one for one in found if ids.is_file(one.id)],
        [one for one in found if not ids.is_file(one.id)],
    )


def _slowdowns_in(history: History, timeline: Timeline, samples: _Samples) -> Iterator[Slowdown]:
    runs, is_file = timeline.runs, _files_in(history, timeline)
    detectors = [
        Detector(threshold, change_points.noise_of(map(timeline.times.column, columns)))
        for threshold, columns in zip((FOR_A_TEST, FOR_A_FILE), samples, strict=True)
    ]
    margins = is_file.translate(bytes(one.margin for one in detectors).ljust(256))
    rows = [timeline.times.row(index) for index in range(len(runs))]
    for column in vectors.positions(change_points.candidates(rows, margins, FOR_A_TEST.seconds)):
        detector = detectors[is_file[column]]
        if not detector.may_step(timeline.times.column(column)):
            continue
        indexes, times = _passing_times(timeline, column)
        if (split := detector.step_in(times)) is None:
            continue
        key, first = history.key(timeline.cell.suite, column), indexes[split]
        before, after = _medians(times, split)
        if is_file[column]:
            before, after = _totals_of_common_tests(history, timeline, key, first)
        if detector.threshold.met_by(before, after):
            yield Slowdown(
                *key,
                timeline.cell,
                hardware=runs[first].hardware,
                seconds_before=before,
                seconds_after=after,
                last_fast_build=runs[indexes[split - 1]].version,
                build=runs[first].version,
                since=runs[first].started,
                runs_before=split,
                runs_after=len(times) - split,
            )


def _files_in(history: History, timeline: Timeline) -> bytes:
    """A vector with 1 for each file that one of the last runs collected, and 0 for the rest."""
    collected, width = 0, timeline.times.width
    for run in timeline.runs[-RUNS_AFTER:]:
        outcomes = database.get(history.database, run.digest, "outcomes")
        collected |= vectors.marked(outcomes.translate(_IS_FILE), 1)
    return vectors.as_vector(collected).ljust(width, b"\0")[:width]


def _samples(history: History, suite: str) -> _Samples:
    """The draw goes by name, since the numbers of columns depend on the order of adding."""
    tests: list[int] = []
    files: list[int] = []
    for test, column in history.columns_by_name(suite):
        (files if ids.is_file(test) else tests).append(column)
    chance = random.Random(0)
    return chance.sample(tests, min(len(tests), SAMPLE)), chance.sample(files, len(files))


def _passing_times(timeline: Timeline, column: int) -> tuple[list[int], bytes]:
    """The runs in which a test passed, and its times in them. A failure's time means nothing."""
    outcomes, times = timeline.outcomes.column(column), timeline.times.column(column)
    indexes = [index for index, code in enumerate(outcomes) if code in PASSING and times[index]]
    return indexes, bytes(times[index] for index in indexes)


def _medians(times: bytes, split: int) -> tuple[float, float]:
    return SECONDS[median_low(times[:split])], SECONDS[median_low(times[split:])]


def _totals_of_common_tests(
    history: History, timeline: Timeline, file: Key, first: int
) -> tuple[float, float]:
    """A file's time before and after a run, without the tests that were added, fixed or removed."""
    medians = []
    for column in history.columns_in_file(timeline.cell.suite, file):
        indexes, times = _passing_times(timeline, column)
        if 0 < (split := bisect_left(indexes, first)) < len(times):
            medians.append(_medians(times, split))
    return round(sum(one[0] for one in medians), 2), round(sum(one[1] for one in medians), 2)
