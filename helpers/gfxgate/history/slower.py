"""Files and tests whose time stepped up and stayed up on like hardware."""

import functools
import itertools
import random
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from statistics import median_low

from gfxgate import ids
from gfxgate.history import steps, vectors
from gfxgate.history.reading import EVERYTHING, Filters, History, Timeline
from gfxgate.history.steps import RUNS_AFTER, RUNS_BEFORE, Threshold
from gfxgate.history.summaries import Summary
from gfxgate.history.vectors import PASSING, SECONDS, Code
from gfxgate.records import Cell, Key, Record

FOR_A_TEST = Threshold(factor=1.5, seconds=0.2)
FOR_A_FILE = Threshold(factor=1.25, seconds=0.5)
NOISE_SAMPLE = 100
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
    """The largest loss of time first."""

    files: list[Slowdown]
    tests: list[Slowdown]


def slowdowns(history: History, filters: Filters = EVERYTHING) -> Slowdowns:
    found: list[Slowdown] = []
    samples = functools.cache(functools.partial(_samples, history))
    for cell in history.cells(filters):
        by_hardware: dict[str, list[Summary]] = {}
        for run in history.runs(cell, filters.since):
            if run.executed:
                by_hardware.setdefault(run.hardware, []).append(run)
        for runs in by_hardware.values():
            if len(runs) >= RUNS_BEFORE + RUNS_AFTER:
                found += _slowdowns_in(
                    history, Timeline(history.database, runs), samples(cell.suite)
                )
    found.sort(
        key=lambda one: (
            one.seconds_before - one.seconds_after,
            one.id,
            one.variant,
            one.cell.name,
            one.hardware,
        )
    )
    return Slowdowns(
        [one for one in found if ids.is_file(one.id)],
        [one for one in found if not ids.is_file(one.id)],
    )


def _slowdowns_in(
    history: History, timeline: Timeline, samples: Sequence[list[int]]
) -> Iterator[Slowdown]:
    runs, suite, width = timeline.runs, timeline.cell.suite, timeline.times.width
    collected = 0
    for index in range(len(runs) - RUNS_AFTER, len(runs)):
        collected |= vectors.marked(timeline.outcomes.row(index).translate(_IS_FILE), 1)
    is_file = vectors.as_vector(collected).ljust(width, b"\0")[:width]
    thresholds = FOR_A_TEST, FOR_A_FILE
    noises = [_noise(timeline, sample) for sample in samples]
    margins = [one.margin(noise) for one, noise in zip(thresholds, noises, strict=True)]
    mask = steps.candidates(
        [timeline.times.row(index) for index in range(len(runs))],
        is_file.translate(vectors.table(lambda file: min(margins[bool(file)], 127))),
        FOR_A_TEST.seconds,
    )
    for slot in vectors.positions(mask):
        indexes, times = _passing_times(timeline, slot)
        split = steps.step_in(times, noises[is_file[slot]], thresholds[is_file[slot]])
        if split is None:
            continue
        key, first = history.key(suite, slot), indexes[split]
        before, after = _medians(times, split)
        if is_file[slot]:
            before, after = _totals_of_common_tests(history, timeline, key, first)
        if thresholds[is_file[slot]].met_by(before, after):
            builds = runs[indexes[split - 1]].version, runs[first].version
            where = timeline.cell, runs[first].hardware
            yield Slowdown(
                *key, *where, before, after, *builds, runs[first].started, split, len(times) - split
            )


def _samples(history: History, suite: str) -> tuple[list[int], list[int]]:
    """Slots of tests, and of files, picked by name, since slots depend on the order of adding."""
    named = history.slots_by_name(suite)
    tests = [
        slot
        for test, slot in named[:: len(named) // (20 * NOISE_SAMPLE) + 1]
        if not ids.is_file(test)
    ]
    files = [slot for test, slot in named if ids.is_file(test)]
    for slots in (tests, files):
        random.Random(0).shuffle(slots)
    return tests, files


def _noise(timeline: Timeline, slots: list[int]) -> float:
    column, floor = timeline.times.column, vectors.step_of(0.1)
    series = (times for slot in slots if max(times := column(slot)) >= floor)
    return steps.noise_of(itertools.islice(series, NOISE_SAMPLE))


def _passing_times(timeline: Timeline, slot: int) -> tuple[list[int], bytes]:
    """The runs in which a test passed, and its times in them. A failure's time means nothing."""
    outcomes, times = timeline.outcomes.column(slot), timeline.times.column(slot)
    indexes = [index for index, code in enumerate(outcomes) if code in PASSING and times[index]]
    return indexes, bytes(times[index] for index in indexes)


def _medians(times: bytes, split: int) -> tuple[float, float]:
    return SECONDS[median_low(times[:split])], SECONDS[median_low(times[split:])]


def _totals_of_common_tests(
    history: History, timeline: Timeline, file: Key, first: int
) -> tuple[float, float]:
    """A file's time before and after a run, without the tests that were added, fixed or removed."""
    medians = []
    for slot in history.slots_in_file(timeline.cell.suite, file):
        indexes, times = _passing_times(timeline, slot)
        if 0 < (split := bisect_left(indexes, first)) < len(times):
            medians.append(_medians(times, split))
    return round(sum(one[0] for one in medians), 2), round(sum(one[1] for one in medians), 2)
