"""A run's results as vectors with one byte for each test: one of outcomes, and one of times."""

import re
from array import array
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

import msgspec

from gfxgate.history.storage import database
from gfxgate.history.storage.columns import Columns
from gfxgate.history.storage.database import Database
from gfxgate.records import Record
from gfxgate.results.causes import error_of
from gfxgate.results.excuses import ERROR_LIMIT, errors_of
from gfxgate.results.outcomes import FAILURES, NOT_EXECUTED, Attempt, Outcome, Result
from gfxgate.results.victims import victims_in


class Code(IntEnum):
    """A byte of an outcome vector. These numbers are stored."""

    ABSENT = 0
    PASSED = 1
    FAILED = 2
    CRASHED = 3
    TIMED_OUT = 4
    FLAKY = 5
    SKIPPED = 6
    DESELECTED = 7
    XFAILED = 8
    XPASSED = 9
    NOT_RUN = 10
    COLLECTED = 11
    """A file that works, and so has no result of its own."""
    EXCUSED_AS_FLAKY = 12
    """Failed every attempt, under a `flaky` rule."""
    EXCUSED_AS_XFAIL = 13


_CODES = {outcome: Code[outcome.name].value for outcome in Outcome}
_EXCUSED = {Outcome.FLAKY: Code.EXCUSED_AS_FLAKY, Outcome.XFAILED: Code.EXCUSED_AS_XFAIL}
OUTCOMES: dict[int, Outcome] = {
    **{code: outcome for outcome, code in (*_CODES.items(), *_EXCUSED.items())},
    Code.COLLECTED: Outcome.PASSED,
}
RED = frozenset(_CODES[outcome] for outcome in FAILURES)
"""The failures that make a run fail."""
FAILING = RED | set(_EXCUSED.values())
PASSING = frozenset({Code.PASSED, Code.XPASSED, Code.COLLECTED})
EXECUTED = frozenset(code for code, outcome in OUTCOMES.items() if outcome not in NOT_EXECUTED)
_WITH_A_MESSAGE = FAILING | {Code.FLAKY}

# A time is stored as its step on a logarithmic scale from 1 ms to a day. Step 0 is no time.
STEP = 1.075
SECONDS = [0.0, *(float(f"{0.001 * STEP**step:.3g}") for step in range(255))]
_EDGES = [0.0, *(0.001 * STEP ** (step + 0.5) for step in range(254))]


def step_of(seconds: float) -> int:
    return bisect(_EDGES, seconds)


def table(value: Callable[[int], int]) -> bytes:
    """A table for bytes.translate, which maps a whole vector at the speed of C."""
    return bytes(map(value, range(256)))


PASS, FAIL, RETRY = b"p", b"f", b"r"
_LETTERS: dict[int, bytes] = {
    **dict.fromkeys(PASSING, PASS),
    **dict.fromkeys(FAILING, FAIL),
    Code.FLAKY: RETRY,
}
LETTERS = table(lambda code: ord(_LETTERS.get(code, b" ")))
"""Turns outcomes into: passed, failed every attempt, passed on a retry, or a space."""


def marked(vector: bytes, mark: int) -> int:
    """The vector as one integer, with `mark` for each byte that is not zero."""
    return int.from_bytes(vector.translate(bytes([0, *[mark] * 255])), "little")


def as_vector(number: int) -> bytes:
    return number.to_bytes((number.bit_length() + 7) // 8, "little")


def positions(mask: bytes) -> Iterator[int]:
    """The positions of the bytes that are not zero."""
    return (found.start() for found in re.finditer(b"[^\0]", mask))


class StoredFailure(Record, frozen=True, omit_defaults=True, gc=False):
    message: str = ""
    ruled: bool = False
    """A rule covered the test."""
    suspect: bool = False
    """The test was in flight when a GPU or the machine died."""
    victim: bool = False
    """An earlier test in its process made it fail."""
    errors: tuple[str, ...] = ()
    """All the errors of its first failed attempt, unless `message` is the only one."""

    @property
    def all_errors(self) -> tuple[str, ...]:
        return self.errors or (self.message,)


@dataclass(frozen=True)
class Vectors:
    outcomes: bytes
    times: bytes
    """A file's time is the total of its tests that passed."""
    failures: dict[int, StoredFailure]
    """By column, the failure of each test that failed at least one attempt."""

    @classmethod
    def of(cls, results: Sequence[Result], columns: Columns) -> "Vectors":
        own = columns.assign([(result.id, result.variant) for result in results])
        width = max(columns.keys, default=-1) + 1
        outcomes, times = bytearray(width), bytearray(width)
        totals: defaultdict[int, float] = defaultdict(float)
        failed = {}
        files, passed, passed_code = columns.files, Outcome.PASSED, Code.PASSED.value
        for column, result in zip(own, results, strict=True):
            if result.attempts:
                times[column] = bisect(_EDGES, result.seconds)
            if result.outcome is passed:
                outcomes[column] = passed_code
                totals[files[column]] += result.seconds
                continue
            outcomes[column] = code = _code_of(result)
            if code != Code.NOT_RUN:
                totals[files[column]] += 0
            if code in _WITH_A_MESSAGE:
                failed[column] = result
        for column, seconds in totals.items():
            outcomes[column] = outcomes[column] or Code.COLLECTED
            times[column] = step_of(seconds)
        victims = victims_in(failed.values())
        failures = {column: _failure_of(one, one.key in victims) for column, one in failed.items()}
        return cls(bytes(outcomes.rstrip(b"\0")), bytes(times.rstrip(b"\0")), failures)

    def results(self, columns: Columns) -> list[Result]:
        """Results with just enough in them to be merged, and to give the same outcomes again."""
        keys, times = columns.keys, self.times.ljust(len(self.outcomes), b"\0")
        attempts = {
            code: (Attempt(Outcome.FAILED if code in _EXCUSED.values() else outcome),)
            for code, outcome in OUTCOMES.items()
        }
        del attempts[Code.COLLECTED]
        return [
            Result(*keys[column], OUTCOMES[code], SECONDS[step], attempts[code] if step else ())
            for column, (code, step) in enumerate(zip(self.outcomes, times, strict=True))
            if code in attempts
        ]

    def save(self, connection: Database, digest: str, *, fast: bool) -> None:
        database.put(connection, digest, "outcomes", self.outcomes)
        database.put(connection, digest, "times", self.times, fast=fast)
        database.put(connection, digest, "failures", msgspec.json.encode(self.failures))
        database.put(connection, digest, "failed slots", array("I", self.failures).tobytes())

    @classmethod
    def load(cls, connection: Database, digest: str) -> "Vectors":
        outcomes, times = (database.get(connection, digest, part) for part in ("outcomes", "times"))
        return cls(outcomes, times, failures_in(connection, digest))


def failures_in(connection: Database, digest: str) -> dict[int, StoredFailure]:
    return msgspec.json.decode(
        database.get(connection, digest, "failures"), type=dict[int, StoredFailure]
    )


def failed_columns_in(connection: Database, digest: str) -> Iterable[int]:
    """The keys of `failures_in`, without the cost of the messages."""
    return array("I", database.get(connection, digest, "failed slots"))


def _code_of(result: Result) -> int:
    excused = result.outcome in _EXCUSED and result.failed_every_attempt
    return _EXCUSED[result.outcome] if excused else _CODES[result.outcome]


def _failure_of(result: Result, victim: bool) -> StoredFailure:
    message, errors = error_of(result)[0][:ERROR_LIMIT], errors_of(result)
    others = () if errors == (message,) else errors
    return StoredFailure(message, result.rule is not None, result.suspect, victim, others)
