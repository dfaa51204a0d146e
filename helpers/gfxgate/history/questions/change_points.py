"""Finding where a series of times steps up and stays up.

Times are on the logarithmic scale of vectors.py, so a difference is a ratio.
"""

import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median_low

from gfxgate.history.storage.reading import Grid
from gfxgate.history.storage.vectors import SECONDS, STEP, step_of, table

RUNS_BEFORE, RUNS_AFTER = 2, 3
SIGNIFICANCE = 5.5
"""In standard errors. Normal noise reaches it about once in 50 million tries."""
ENOUGH_CHANGES = 1000
_TOO_SHORT = bytes(range(step_of(0.1)))
"""Such times vary far more than those that can be reported."""
_IN_DOUBLE_STEPS = table(lambda step: step // 2 if step else 127)
"""A missing time counts as the longest, so that it is never the lowest."""


@dataclass(frozen=True)
class Threshold:
    """The least slowdown that is worth reporting."""

    factor: float
    seconds: float

    def met_by(self, before: float, after: float) -> bool:
        return after >= max(before * self.factor, before + self.seconds)


def noise_of(many_series: Iterable[bytes]) -> float:
    """The usual standard deviation of one time. A median, so that real steps do not add to it."""
    changes: list[int] = []
    for series in many_series:
        times = series.translate(None, _TOO_SHORT)
        changes += map(abs, map(operator.sub, times, times[1:]))
        if len(changes) >= ENOUGH_CHANGES:
            break
    # Half a step makes up for rounding. With normal noise, the median change is 0.95 sigma.
    return (median_low(changes or [0]) + 0.5) / 0.95


@dataclass(frozen=True)
class Detector:
    threshold: Threshold
    noise: float

    @property
    def margin(self) -> int:
        """The least rise that `step_in` can report, in double steps."""
        least = max(math.log(self.threshold.factor, STEP), 3.5 * self.noise)
        return min(math.ceil(least) // 2, 127)

    def may_step(self, series: bytes) -> bool:
        """A quick way to rule out most series."""
        times = series.replace(b"\0", b"")
        return self.threshold.met_by(SECONDS[min(times)], SECONDS[max(times)])

    def step_in(self, series: bytes) -> int | None:
        """The index of the first slow time, if all the times from there on are slow."""
        size, sums = len(series), [0, *itertools.accumulate(series)]

        def score(split: int) -> float:
            """The rise of the mean, in standard errors if the noise were one step."""
            rise = (sums[-1] - sums[split]) / (size - split) - sums[split] / split
            return rise / math.sqrt(1 / split + 1 / (size - split))

        split = max(range(RUNS_BEFORE, size - RUNS_AFTER + 1), key=score, default=0)
        if not split:
            return None
        before, after = series[:split], series[split:]
        low, high = median_low(before), median_low(after)
        # A stray time counts as half the step, so that one slow night does not hide a real step.
        deviations = [abs(time - low) for time in before] + [abs(time - high) for time in after]
        own_noise = 1.25 * sum(min(one, (high - low) / 2) for one in deviations) / size
        holds = (
            self.threshold.met_by(SECONDS[low], SECONDS[high])
            and score(split) >= SIGNIFICANCE * max(self.noise, own_noise)
            and before[-1] <= (low + high) / 2 < min(after)
        )
        return split if holds else None


def candidates(rows: Sequence[bytes], margins: bytes, least_seconds: float) -> bytes:
    """A mask of the columns whose last times are all a margin above two earlier ones."""
    grid, mask = Grid(rows), bytearray(len(margins))
    for column, latest in enumerate(map(max, *rows[-RUNS_AFTER:])):
        if SECONDS[latest] >= least_seconds:  # Only a test that is slow now has become slower.
            times = grid.column(column).translate(_IN_DOUBLE_STEPS)
            before, after = sorted(times[:-RUNS_AFTER]), times[-RUNS_AFTER:]
            mask[column] = min(after) - before[RUNS_BEFORE - 1] >= margins[column]
    return bytes(mask)
