"""Finding the earlier tests that make a test fail."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

CONFIRMATIONS = 3
"""A test that fails at random half the time gets through all the checks once in 256 searches."""


@dataclass(frozen=True)
class Answer:
    kind: Literal["order", "fails-alone", "random", "not-reproduced"]
    culprits: tuple[str, ...] = ()


def search(candidates: Sequence[str], fails_after: Callable[[Sequence[str]], bool]) -> Answer:
    """Find the fewest candidates after which the test fails, in about log2(n) runs for each."""
    if fails_after([]):
        steady = all(fails_after([]) for _ in range(CONFIRMATIONS + 1))
        return Answer("fails-alone" if steady else "random")
    if not candidates or not fails_after(candidates):
        return Answer("not-reproduced")

    # The shortest prefix that makes it fail ends in a culprit. With that one kept, look earlier.
    culprits: list[str] = []
    while candidates:
        lengths = range(1, len(candidates))
        last = bisect_left(lengths, True, key=lambda n: fails_after([*candidates[:n], *culprits]))
        culprits.insert(0, candidates[last])
        candidates = [] if not last or fails_after(culprits) else candidates[:last]

    confirmed = all(fails_after(culprits) and not fails_after([]) for _ in range(CONFIRMATIONS))
    return Answer("order", tuple(culprits)) if confirmed else Answer("random")
