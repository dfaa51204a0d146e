"""The results on each GPU since it last passed a check, and which of them a fault puts in doubt."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from gfxgate.records import Gpu
from gfxgate.results.journal import Attempted
from gfxgate.results.outcomes import FAILURES, Outcome
from gfxgate.text import first_line

_SHORTEST_STREAK = 3


class Unverified:
    def __init__(self) -> None:
        self._results: defaultdict[Gpu, list[Attempted]] = defaultdict(list)
        """Each GPU's results in order. Of several passes in a row, only the first is kept."""
        self._dropped: Counter[Gpu] = Counter()

    def add(self, gpus: Iterable[Gpu], result: Attempted) -> None:
        for gpu in gpus:
            results = self._results[gpu]
            if not (results and _passed(result) and _passed(results[-1])):
                results.append(result)

    def all_passed(self, gpu: Gpu) -> bool:
        return all(map(_passed, self._results[gpu]))

    def has_failures(self, gpu: Gpu) -> bool:
        return any(map(_failed, self._results[gpu]))

    def mark(self, gpu: Gpu) -> int:
        """How many results a check that starts now can vouch for."""
        return self._dropped[gpu] + len(self._results[gpu])

    def verify(self, gpu: Gpu, mark: int) -> None:
        if mark > self._dropped[gpu]:
            del self._results[gpu][: mark - self._dropped[gpu]]
            self._dropped[gpu] = mark

    def take(self, gpu: Gpu) -> list[Attempted]:
        return self._results.pop(gpu, [])


def in_doubt(results: Sequence[Attempted], *, sudden: bool) -> list[Attempted]:
    """The failures and skips that a GPU's fault may have caused: all, unless it can be dated.

    It is dated to after the last pass if it was `sudden`, which means that the GPU died under a
    test, or if a streak of failures follows that pass. A test can pass without using the GPU, so
    the date then moves back to the first failure that reads like one of the later ones.
    """
    start = 1 + max((at for at, result in enumerate(results) if _passed(result)), default=-1)
    if not sudden and sum(map(_failed, results[start:])) < _SHORTEST_STREAK:
        start = 0
    symptoms = set(map(_symptom, results[start:]))
    alike = [at for at, one in enumerate(results) if _failed(one) and _symptom(one) in symptoms]
    return [result for result in results[min([start, *alike]) :] if not _passed(result)]


def _passed(result: Attempted) -> bool:
    return result.attempt.outcome is Outcome.PASSED


def _failed(result: Attempted) -> bool:
    return result.attempt.outcome in FAILURES


def _symptom(result: Attempted) -> tuple[Outcome, str]:
    return result.attempt.outcome, re.sub(r"[\d.]+", "0", first_line(result.attempt.message))
