"""Finding where a series of times steps up and stays up.

Times are on the logarithmic scale of vectors.py, so a difference is a ratio.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median_low

from gfxgate.history.vectors import SECONDS, STEP, as_vector, step_of, table

RUNS_BEFORE, RUNS_AFTER = 2, 3
SIGNIFICANCE = 5.5
"""In standard errors. Chance gives this about once in 50 million series."""


@dataclass(frozen=True)
class Threshold:
    """The least slowdown that is worth reporting."""

    factor: float
    seconds: float

    def met_by(self, before: float, after: float) -> bool:
        return after >= max(before * self.factor, before + self.seconds)

    def margin(self, noise: float) -> int:
        """For `candidates`, in double steps."""
        return int(max(math.log(self.factor, STEP), 3.5 * noise) / 2)


def noise_of(many_series: Iterable[bytes]) -> float:
    """The usual standard deviation of one time. A median, so that real steps do not add to it."""
    floor = step_of(0.1)
    changes = sorted(
        abs(a - b)
        for series in many_series
        for a, b in itertools.pairwise(series)
        if min(a, b) >= floor
    )
    # Half a step makes up for rounding. For a normal distribution, the median change is 0.95 sigma.
    return (changes[len(changes) // 2] + 0.5) / 0.95 if changes else 0.5


def step_in(series: bytes, noise: float, threshold: Threshold) -> int | None:
    """The index of the first slow time, if all the times from there on are slow."""
    size, sums = len(series), [0, *itertools.accumulate(series)]

    def score(split: int) -> float:
        rise = (sums[-1] - sums[split]) / (size - split) - sums[split] / split
        return rise / math.sqrt(1 / split + 1 / (size - split))

    split = max(range(RUNS_BEFORE, size - RUNS_AFTER + 1), key=score, default=0)
    if not split or score(split) < SIGNIFICANCE * noise:
        return None
    before, after = series[:split], series[split:]
    low, high = median_low(before), median_low(after)
    # A stray time counts as half the step, so that one hiccup does not hide a real one.
    deviations = [abs(time - low) for time in before] + [abs(time - high) for time in after]
    own_noise = 1.25 * sum(min(one, (high - low) / 2) for one in deviations) / size
    middle = (low + high) / 2
    holds = (
        threshold.met_by(SECONDS[low], SECONDS[high])
        and score(split) >= SIGNIFICANCE * own_noise
        and min(after) > middle
        and before[-1] <= middle
    )
    return split if holds else None


def candidates(rows: Sequence[bytes], margins: bytes, least_seconds: float) -> bytes:
    """A mask of the columns whose last times are all a margin above two earlier ones.

    A Python loop over every test of every run would take half a minute. So each row becomes one
    integer with a seven-bit time in each byte, and one subtraction compares all of them: the
    eighth bit of a byte survives it where there was no need to borrow.
    """
    top = int.from_bytes(b"\x80" * len(margins), "little")
    halved = table(lambda step: step // 2 if step else 127)  # No time is never the lowest.
    slow_enough = table(lambda step: 128 * (SECONDS[step] >= least_seconds))

    def number(row: bytes, translation: bytes | None) -> int:
        return int.from_bytes(row.translate(translation), "little")

    margin = number(margins, None)
    last = [number(row, halved) for row in rows[-RUNS_AFTER:]]
    level, wanted = last[0], 0
    for row, times in zip(rows[-RUNS_AFTER:], last, strict=True):
        lower = ((((level | top) - times) & top) >> 7) * 127
        level = (times & lower) | (level & ~lower)
        wanted |= number(row, slow_enough)
    lowered = (level | top) - margin
    wanted &= lowered
    limit = lowered | top
    once = twice = 0
    for row in rows[:-RUNS_AFTER]:
        below = (limit - number(row, halved)) & wanted
        twice |= once & below
        once |= below
    return as_vector(twice)
