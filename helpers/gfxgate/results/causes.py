"""Telling which failures are the same failure."""

import re
from typing import NamedTuple

from gfxgate.results import tracebacks
from gfxgate.results.outcomes import FAILURES, Result
from gfxgate.text import first_line

_ADDRESS = re.compile(r"\b0x(?![C8]0000[0-9A-F]{3}\b)[0-9a-fA-F]+")  # Not Windows' exception codes.
_TEMPORARY = re.compile(r"\S*[/\\](?:gfxgate-|tmp)\w+\S*")
_NUMBER = re.compile(r"(?<![\w])-?\d+(?:[.,]\d+)*(?:e[-+]?\d+)?(?![\w])")
# Messages that unrelated faults share, as `pattern_of` leaves them.
_GENERIC = re.compile(
    r"""
      ^[\w.]+:?$ | (^|:\ )assert\                      # No message, or a plain assert.
    | are\ not\ (close|equal|almost\ equal) | Not\ equal\ to\ tolerance | values\ for\ attribute
    | Jacobian\ (mismatch|computed)
    | ^AssertionError:\ .*(\ [!=]=\ | \ is\ not\ (true|false|None) | \ differ: | unexpectedly
                          | \ not\ (raised|triggered|less|greater|found\ in))
    | DID\ NOT\ RAISE
    | ^no\ result\ after | the\ process\ (died|exited)[^:]*$ | Memory\ access\ fault
    """,
    re.VERBOSE,
)
# Only the absolute difference counts: the relative one is infinite wherever a zero was expected.
_NOT_FINITE = {
    "NaN": re.compile(r"(?:[aA]bsolute difference:|Expected|but got) nan\b|nan location"),
    "inf": re.compile(r"(?:[aA]bsolute difference:|Expected|but got) -?inf\b|inf location"),
}


class Signature(NamedTuple):
    """Failures with equal signatures have one cause. A specific message is enough by itself."""

    message: str
    values: str = ""
    """`NaN` or `inf`, if a comparison met one."""
    where: str = ""
    """The file and function of the tests in which it was raised."""
    statement: str = ""
    caller: str = ""
    """The test's own function and line, if `where` is a helper that it called."""

    @property
    def context(self) -> str:
        """The words that tell this cause from others with the same message."""
        where = ": ".join(filter(None, [self.where, self.statement]))
        place = where and f"in {where}" + (f", called from {self.caller}" if self.caller else "")
        return " ".join(filter(None, [self.values, place]))

    def __str__(self) -> str:
        return f"{self.message} ({self.context})" if self.context else self.message


def cause_of(result: Result) -> str:
    """A failure's message and the place that raised it, as one line. Kept for old callers."""
    return str(signature_of(result)._replace(caller=""))


def signature_of(result: Result) -> Signature:
    message, detail = error_of(result)
    pattern = pattern_of(message) or str(result.outcome)
    if not _GENERIC.search(pattern):
        return Signature(pattern)
    values = next((name for name, sign in _NOT_FINITE.items() if sign.search(message)), "")
    frames = _frames_of_tests(result, tracebacks.frames(detail))
    if not frames:
        return Signature(pattern, values)
    inner, outer = frames[0], next((one for one in frames if _is_test(one)), frames[-1])
    caller = "" if outer is inner else ": ".join(filter(None, _place(outer)))
    return Signature(pattern, values, *_place(inner), caller)


def error_of(result: Result) -> tuple[str, str]:
    """The message and traceback of what a test really raised, even if a rule excused it."""
    failed = next((one for one in result.attempts if one.outcome in FAILURES), None)
    if not failed:
        return result.message, ""
    return tracebacks.unwrapped(failed.message or result.message, failed.detail)


def pattern_of(message: str) -> str:
    """A message's first line, with numbers, addresses and temporary paths taken out."""
    line = first_line(message, 300)
    return _NUMBER.sub("#", _TEMPORARY.sub("<temp>", _ADDRESS.sub("0x#", line)))


def _frames_of_tests(result: Result, frames: list[tracebacks.Frame]) -> list[tracebacks.Frame]:
    """The frames in test files, innermost first. The frames below are assertEqual and its like."""
    own = result.file.rpartition("/")[2]
    in_tests = [
        frame
        for frame in frames
        if frame.file == own or (frame.file.startswith("test_") and not frame.installed)
    ]
    return in_tests or frames[:1]


def _is_test(frame: tracebacks.Frame) -> bool:
    return frame.function.startswith("test")


def _place(frame: tracebacks.Frame) -> tuple[str, str]:
    return f"{frame.file}:{frame.function}", first_line(frame.source, 120)
