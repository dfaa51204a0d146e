"""Output for the user. Answers go to stdout and all else to stderr, so JSON stays clean."""

import errno
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TextIO

import msgspec

from gfxgate.text import printable, redact

# CI runners take these for commands: `##[error]` anywhere, and `::error::` at the start of a line.
_RUNNER_COMMAND = re.compile(r"(?m)(#(?=#(?:vso)?\[)|^[^\S\n]*:(?=:))")
_NOT_PLAIN_JSON = re.compile(r"[^\x00-\x7e]|#(?=#(?:vso)?\[)")

_listeners: list[list[str]] = []
_muted = ContextVar("muted", default=False)


def _write(stream: TextIO, text: str) -> None:
    """A reader that has gone, as under `| head`, changes neither the work nor the exit status."""
    try:
        stream.write(text)
        stream.flush()
    except OSError as error:
        if stream is sys.stdout and error.errno not in (errno.EPIPE, errno.EINVAL, errno.EIO):
            raise
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def _inert(text: str) -> str:
    """Text that neither a terminal nor a CI runner will act on."""
    return _RUNNER_COMMAND.sub(r"\1 ", printable(text))


def say(text: str = "") -> None:
    _write(sys.stdout, _inert(text) + "\n")


def say_lines(lines: Iterable[str]) -> None:
    say("\n".join(lines).rstrip())


def say_json(value: object) -> None:
    """Print JSON on one line, as CI engines want it, and in ASCII, which every pipe carries."""
    text = msgspec.json.encode(value).decode()
    _write(sys.stdout, _NOT_PLAIN_JSON.sub(_json_escape, text) + "\n")


def _json_escape(found: re.Match[str]) -> str:
    units = found[0].encode("utf-16-be").hex(" ", 2)
    return "".join(f"\\u{unit}" for unit in units.split())


def say_verbatim(text: str) -> None:
    """Print a workflow command or a script. The caller has escaped the text within it."""
    _write(sys.stdout, text + "\n")


def note(text: str) -> None:
    echo(redact(text) + "\n")


def echo(text: str) -> None:
    """Pass on a piece of another program's output."""
    _write(sys.stderr, _inert(text))


def step(name: str, detail: str) -> None:
    if not _muted.get():
        note(f"{name:<9} {detail}")


@contextmanager
def without_steps() -> Iterator[None]:
    """For a search, which makes many small runs and reports on them itself."""
    token = _muted.set(True)
    try:
        yield
    finally:
        _muted.reset(token)


def warn(text: str) -> None:
    """Within `kept_warnings`, a warning is given once."""
    if _listeners and redact(text) in _listeners[-1]:
        return
    note(f"warning: {text}")
    for listener in _listeners:
        listener.append(redact(text))


@contextmanager
def kept_warnings() -> Iterator[list[str]]:
    """A list that also receives every warning given within the block."""
    _listeners.append([])
    try:
        yield _listeners[-1]
    finally:
        _listeners.pop()
