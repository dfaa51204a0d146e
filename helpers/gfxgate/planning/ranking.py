"""Orders a file's tests by what each is worth for its time, so that any prefix is a good sample.

The order depends only on the ids, the file's source and the earlier runs that were given.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gfxgate import ids
from gfxgate.records import Task
from gfxgate.results.durations import Durations
from gfxgate.results.recent import Recent, Trend
from gfxgate.tree import TestTree

# What a test is worth if it is the first of its class, of its function, or of its operator or type.
# The first to combine two such traits is worth 1, and each repetition less.
_FIRST_OF_CLASS, _FIRST_OF_FUNCTION, _FIRST_OF_OPERATOR_OR_TYPE = 200_000, 20_000, 1_000
# Models compute in these. A test that names only other types counts for less.
_COMMON_TYPES = frozenset({"float32", "float16", "bfloat16"})
_WORTH_OF_A_RARE_TYPE = 1 / 8
# A test that has an independent reference can find a wrong value. Most others compare an operator
# with itself on another layout.
_HAS_REFERENCE = re.compile("reference|numpy|scipy|correctness|compare")
_WORTH_OF_A_REFERENCE = 4
_OVERHEAD_SECONDS = 0.002
"""What a test costs beyond its recorded time."""

_WORD = r"(?<![^\W_])(?:{})(?![^\W_])"
_TYPE = re.compile(_WORD.format(r"float8_e\dm\d[a-z]*|b?float\d+|complex\d+|q?u?int\d+|bool"))
_DEVICE = re.compile(_WORD.format("cpu|cuda"))
_DECOMPOSITION = "_refs_"
"""Marks the operator's Python decomposition, which mostly reaches the same kernels."""


class Traits(NamedTuple):
    """Of `TestUnaryUfuncsCUDA::test_non_contig_sin_cuda_float16`, they are the class,
    `test_non_contig`, `sin` and `float16`. A function with no parameters is its own operator."""

    owner: str
    function: str
    operator: str
    types: tuple[str, ...]

    @classmethod
    def of(cls, test: str, functions: Collection[str]) -> "Traits":
        owner, name = ids.split_class(ids.name_of(test))
        ends = [found.start() for found in re.finditer(r"[_\[]|$", name)]
        function = next((name[:end] for end in reversed(ends) if name[:end] in functions), "")
        rest = name.removeprefix(function)
        types = tuple(_TYPE.findall(rest))
        before, decomposed, after = _DEVICE.sub("", _TYPE.sub("", rest)).partition(_DECOMPOSITION)
        operator = (before + after).strip("_[]-") or function
        return cls(owner, function + decomposed, operator, types)


@dataclass(frozen=True)
class Ranking:
    tree: TestTree | None = None
    durations: Durations = field(default_factory=dict)
    recent: Recent = field(default_factory=dict)

    def seconds(self, task: Task, test: str) -> float:
        """What a test is expected to take, or 0 if that is not known."""
        return self.durations.get(task.variant, {}).get(test, 0)

    def regressed(self, task: Task) -> list[str]:
        trends = self.recent.get(task.variant, {})
        return [
            test
            for test, trend in trends.items()
            if trend is Trend.REGRESSED and ids.file_of(test) == task.file
        ]

    def order(self, task: Task, tests: Sequence[str], ruled: Collection[str]) -> list[str]:
        """What regressed lately, what is new, the rest, what skips, and last what is known to fail.

        `ruled` are the tests that a rule names.
        """
        trends, timed = self.recent.get(task.variant, {}), self.durations.get(task.variant, {})

        def group(test: str) -> int:
            trend = trends.get(test)
            if test in ruled or trend is Trend.FAILING:
                return 4
            return {Trend.REGRESSED: 0, None: 2 if test in timed else 1, Trend.SKIPPED: 3}[trend]

        def cost(test: str) -> float:
            seconds = timed.get(test, 0) + _OVERHEAD_SECONDS
            if (types := _TYPE.findall(test)) and _COMMON_TYPES.isdisjoint(types):
                seconds /= _WORTH_OF_A_RARE_TYPE
            return seconds / _WORTH_OF_A_REFERENCE if _HAS_REFERENCE.search(test) else seconds

        # The cheapest test with each trait is the one that is credited with it.
        candidates = sorted((group(test), cost(test), _shuffled(test), test) for test in tests)
        functions, seen = self.functions(task), Counter[object]()
        ranked = [
            (own_group, own_cost / _worth(Traits.of(test, functions), seen), tie, test)
            for own_group, own_cost, tie, test in candidates
        ]
        return [test for *_, test in sorted(ranked)]

    def functions(self, task: Task) -> set[str]:
        """The names of the test functions in a file's source."""
        source = self.tree.path_of(task.file).read_bytes() if self.tree else b""
        return {name.decode() for name in re.findall(rb"\bdef (test\w*)", source)}


def _worth(traits: Traits, seen: Counter[object]) -> float:
    """What a test adds to those that `seen` has counted. It is then counted too."""
    owner, function, operator, types = traits
    has_reference = bool(_HAS_REFERENCE.search(function))
    singles = [("operator", operator), *(("type", name) for name in types)]
    pairs = [(operator, types, has_reference), (owner, function, operator), (function, types)]
    if not seen[owner]:
        worth: float = _FIRST_OF_CLASS
    elif not seen["function", function]:
        worth = _FIRST_OF_FUNCTION
    elif not all(seen[single] for single in singles):
        worth = _FIRST_OF_OPERATOR_OR_TYPE
    else:
        worth = 1 / (1 + min(seen[pair] for pair in pairs)) ** 2
    seen.update([owner, ("function", function), *singles, *pairs])
    return worth


def _shuffled(test: str) -> bytes:
    """Breaks ties alike on every machine, without favouring the start of the alphabet."""
    return hashlib.sha256(test.encode(errors="replace")).digest()[:8]
