"""Telling a test's flakes from its regressions, by the order of its passes and failures."""

import itertools
from collections.abc import Iterator, Sequence

from gfxgate.rules.upkeep.error_text import stable_part
from gfxgate.rules.upkeep.evidence import PASSES_AFTER_FLAKINESS, Observation

BROKEN_AFTER = 3
"""This many runs in a row in which every attempt failed are a break rather than chance."""


def streaks(series: Sequence[Observation]) -> Iterator[list[int]]:
    """The positions of each run of consecutive observations that failed at every attempt."""
    executed = (n for n, one in enumerate(series) if one.passed or one.failure)
    for passed, positions in itertools.groupby(executed, lambda n: series[n].passed):
        if not passed:
            yield list(positions)


def regressions(series: Sequence[Observation]) -> set[int]:
    """The positions of the failures that chance does not explain, in one cell and variant.

    A flake is a failure that a pass soon follows. Any other failure is taken for one only if it
    has the error of a flake. If no pass has followed it yet, that flake must also be recent, and
    the test must have recovered from as many failures in a row before.
    """
    passes = [n for n, one in enumerate(series) if one.passed]
    closed = list(streaks(series))
    latest = closed.pop() if closed and closed[-1][0] > max(passes, default=-1) else []
    flakes = [n for n in passes if series[n].failure]
    flakes += (n for streak in closed if len(streak) < BROKEN_AFTER for n in streak)
    known = {error for n in flakes for error in _errors(series[n])}
    found = {n for n in itertools.chain(*closed, latest) if not _errors(series[n]) <= known}
    last_flake = max(flakes, default=-1)
    calm = sum(n > last_flake for n in passes) >= PASSES_AFTER_FLAKINESS
    if calm or len(latest) > max([BROKEN_AFTER - 1, *map(len, closed)]):
        found.update(latest)
    return found


def _errors(seen: Observation) -> set[str]:
    return set(map(stable_part, seen.failure.errors)) if seen.failure else set()
