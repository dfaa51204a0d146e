"""Reading a failure's text: the error that was really raised, and the line that raised it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gfxgate.results.outcomes import Attempt

# Python's tracebacks have a comma before "in" and a line of source; faulthandler's have neither.
_PYTHON_FRAME = re.compile(
    r'^ *File "(?P<path>[^"\n]+)", line \d+,? in (?P<function>\S+)(?:\n {4,}(?P<source>\S.*))?',
    re.M,
)
_SHORT_FRAME = re.compile(r"^(?P<path>\S.*\.py):\d+: in (?P<function>\S+)\n +(?P<source>.*)", re.M)
_LONG_LOCATION = re.compile(r"(\S.*\.py):\d+: ?\w*")
_DEFINITION = re.compile(r"[ >] +(?:async )?def (\w+)")
_CHAINED = "\nThe above exception was the direct cause of the following exception:\n"
_SAMPLE_WRAPPER = re.compile(r"Caused by \w+ input at index ")
_PROCESS_WRAPPER = re.compile(r".*Process \d+ exited with error code \d+ and exception:\n")
_HINT = re.compile(
    r"\n+(?:E +)?To execute this test, run the following from the base repo dir:\n.*"
    r"(?:\n(?:E *)?\n(?:E +)?This message can be suppressed by .*)?"
)
# The frames of the test runner, and faulthandler's last line: the same for every failure.
_RUNNER_LINES = re.compile(
    r'^ *File "[^"\n]*[/\\]'
    r'(?:(?:_pytest|pluggy)[/\\][^"\n]+|unittest[/\\]case\.py|gfxgate_\w+\.py)"'
    r", line \d+,? in .*\n?(?: {4}.*\n)*"
    r"|^Extension modules: .*\n?",
    re.M,
)


class Frame(NamedTuple):
    file: str
    """The name alone, since the folder differs from machine to machine."""
    function: str
    source: str
    installed: bool
    """Whether the frame belongs to a package, such as torch, and not to the tree of tests."""


def without_hint(text: str) -> str:
    """The text without the lines that PyTorch adds to each error on how to run the test."""
    return _HINT.sub("", text) if "To execute this test" in text else text


def unwrapped(message: str, detail: str) -> tuple[str, str]:
    """The message and traceback of the error inside those that PyTorch wraps around it.

    OpInfo tests raise a second error that names the sample, and distributed tests one that quotes
    their child's traceback.
    """
    if wrapper := _PROCESS_WRAPPER.match(message):
        detail = message[wrapper.end() :]
        message = _error_in(detail) or message
    if _SAMPLE_WRAPPER.search(message) and _CHAINED in detail:
        detail = detail.rpartition(_CHAINED)[0]
        message = _error_in(detail) or message
    return message, detail


def text_of(attempt: Attempt) -> str:
    """The traceback with its message, each of them once, for a person to read."""
    message = without_hint(attempt.message).strip()
    detail = _RUNNER_LINES.sub("", without_hint(attempt.detail)).strip()
    quoted = all(line in detail for line in message.splitlines())
    others = (f"It also raised: {without_hint(other)}" for other in attempt.other_messages)
    return "\n\n".join(filter(None, ["" if quoted else message, detail, *others]))


def frames(detail: str) -> list[Frame]:
    """The frames of a traceback in any of pytest's styles or faulthandler's, innermost first."""
    if "(most recent call first)" in detail:
        # After a crash the thread at fault is marked. After a hang the main thread comes last.
        marked = detail.partition("Current thread ")[2].partition("\n\n")[0]
        stack = marked or detail.rpartition("(most recent call first)")[2]
        return [_frame(**found.groupdict("")) for found in _PYTHON_FRAME.finditer(stack)]
    matches = [*_PYTHON_FRAME.finditer(detail), *_SHORT_FRAME.finditer(detail)]
    found = [(match.start(), _frame(**match.groupdict(""))) for match in matches]
    return [frame for _, frame in sorted([*found, *_long_frames(detail)], reverse=True)]


def _long_frames(detail: str) -> Iterator[tuple[int, Frame]]:
    """pytest's default style: a function's source, `>` at the line, and then its location."""
    function = source = ""
    position = 0
    for line in detail.split("\n"):
        if (definition := _DEFINITION.match(line)) and not function:
            function = definition[1]
        if line.startswith("> "):
            source = line[1:]
        elif source and (location := _LONG_LOCATION.fullmatch(line)):
            yield position, _frame(location[1], function or "<module>", source)
            function = source = ""
        position += len(line) + 1


def _frame(path: str, function: str, source: str) -> Frame:
    *folders, file = re.split(r"[/\\]", path)
    installed = not {"site-packages", "dist-packages"}.isdisjoint(folders)
    return Frame(file, function, source.strip(), installed)


def _error_in(traceback: str) -> str:
    """The text of the exception that a traceback ends with."""
    if marked := re.findall(r"^E(?: +(.*))?$", traceback, re.M):
        return "\n".join(marked)
    last = traceback.rpartition("Traceback (most recent call last):\n")[2]
    error = re.search(r"^\S(?s:.*)", last, re.M)
    return error[0].strip() if error else ""
