"""The append-only record of a run. Results, progress and --resume are all derived from it."""

import codecs
import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from gfxgate.records import Key
from gfxgate.results.outcomes import Attempt

SYNC_EVERY = 1.0


class _Event(msgspec.Struct, frozen=True, omit_defaults=True, tag_field="event", tag=str.lower):
    pass


class Collected(_Event, frozen=True):
    """A file's tests that belong to this run. Rules are given by their index in run.json."""

    file: str
    variant: str
    ids: list[str]
    total: int
    digest: str
    serial: list[str] = []
    ruled: dict[str, int] = {}
    hits: dict[int, int] = {}
    matching: dict[int, list[str]] = {}
    """The names of each rule that match something in the file, even if it is not in this run."""
    speedups: list[str] = []
    also_ruled: dict[str, list[int]] = {}
    """The rules after the one in `ruled`, by precedence, for a test that several name."""
    empty: bool = False
    """The file has no tests at all, whatever was selected."""

    @property
    def key(self) -> Key:
        return self.file, self.variant


class _AboutOne(_Event, frozen=True):
    id: str
    """An event about one test, or about a file as a whole."""
    variant: str

    @property
    def key(self) -> Key:
        return self.id, self.variant


class Attempted(_AboutOne, frozen=True):
    attempt: Attempt


class Suspected(_AboutOne, frozen=True):
    """An attempt that stands until the check of its GPU has ended, and an Attempted replaces it."""

    attempt: Attempt


class Withdrawn(_AboutOne, frozen=True):
    """The attempt that a worker made at this position is no evidence, and may be made again."""

    worker: str
    position: int
    message: str = ""


class Stranded(_AboutOne, frozen=True):
    """This test or import was in flight when gfxgate itself, or the machine, died."""


class Started(_Event, frozen=True):
    """A worker has collected its file."""

    worker: str
    file: str
    variant: str
    events: int
    """How many events were written before this one. A reader that has seen fewer has lost some."""


class Ended(_Event, frozen=True):
    """A worker has exited, and any fault in its exit has been recorded."""

    worker: str
    events: int


class Fault(_Event, frozen=True):
    message: str


class BudgetSpent(_Event, frozen=True):
    """The sample of --budget is closed. A test or a file that has not been tried is not in it."""


class Unreadable(_Event, frozen=True):
    """Stands for a damaged line. It is never written."""


Event = (
    Collected
    | Attempted
    | Suspected
    | Withdrawn
    | Stranded
    | Started
    | Ended
    | Fault
    | BudgetSpent
    | Unreadable
)
_decoder = msgspec.json.Decoder(Event)


def read(path: Path) -> Iterator[Event]:
    """The events on disk. A last line that a crash tore is ignored, and its test runs again.

    A journal with no Started events may have such lines in the middle, from earlier crashes.
    """
    strict = False
    with suppress(FileNotFoundError), path.open("rb") as stream:
        for line in stream:
            if event := _decode(line):
                strict = strict or isinstance(event, Started)
                yield event
            elif strict and line.endswith(b"\n") and line.strip():
                yield Unreadable()


def _decode(line: bytes) -> Event | None:
    try:
        event: Event = _decoder.decode(line.removeprefix(codecs.BOM_UTF8))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    return event


class Writer:
    def __init__(self, path: Path) -> None:
        self._stream = path.open("a+b", buffering=0)
        self._encoder = msgspec.json.Encoder()
        self._waiting = bytearray()
        self._synced = time.monotonic()
        with path.open("rb") as stream:
            last = b"".join(deque(stream, maxlen=1))
        if last.endswith(b"\n") or not last:
            return
        if _decode(last):
            self._waiting += b"\n"
        else:  # Left in place, a torn line could not be told from a damaged one.
            self._stream.truncate(path.stat().st_size - len(last))

    def add(self, event: Event) -> None:
        self._encoder.encode_into(event, self._waiting, -1)
        self._waiting += b"\n"

    def flush(self) -> None:
        """Make the events safe from kill -9 now, and from a power cut within a second."""
        wrote = bool(self._waiting)
        while self._waiting:
            del self._waiting[: self._stream.write(self._waiting)]
        if wrote and time.monotonic() - self._synced > SYNC_EVERY:
            self.sync()

    def sync(self) -> None:
        """Make the events safe from a power cut now."""
        self._synced = time.monotonic()
        self.flush()
        os.fsync(self._stream.fileno())

    def close(self) -> None:
        with self._stream:
            self.sync()
