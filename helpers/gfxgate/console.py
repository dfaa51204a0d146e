"""Talking to the user. Answers go to stdout and all else to stderr, so JSON stays clean."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

import msgspec

from gfxgate.text import printable, redact

_listeners: list[list[str]] = []
_muted = ContextVar("muted", default=False)


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def say_lines(lines: Iterable[str]) -> None:
    say("\n".join(lines).rstrip())


def say_json(value: object) -> None:
    """Print JSON on one line, which is how CI engines want a step's output."""
    print(msgspec.json.encode(value).decode(), flush=True)


def note(text: str) -> None:
    # A closed terminal must not cost the run its reports.
    with suppress(OSError):
        print(printable(redact(text)), file=sys.stderr, flush=True)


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
