"""The append-only record of a run. Results, progress and --resume are all derived from it."""

import os
import time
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
    """For a test that several rules name: those after the one in `ruled`, by precedence."""

    @property
    def key(self) -> Key:
        return self.file, self.variant


class Attempted(_Event, frozen=True):
    """One attempt at a test, or at a file as a whole."""

    id: str
    variant: str
    attempt: Attempt


class Stranded(_Event, frozen=True):
    """This test or import was in flight when gfxgate itself, or the machine, died."""

    id: str
    variant: str


class Fault(_Event, frozen=True):
    message: str


Event = Collected | Attempted | Stranded | Fault


def read(path: Path) -> Iterator[Event]:
    """The events on disk. A line that a crash tore is passed over, and its test runs again."""
    decoder = msgspec.json.Decoder(Event)
    with suppress(FileNotFoundError), path.open("rb") as stream:
        for line in stream:
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                yield decoder.decode(line)


class Writer:
    def __init__(self, path: Path) -> None:
        self._stream = path.open("a+b", buffering=0)
        self._encoder = msgspec.json.Encoder()
        self._waiting = bytearray()
        self._synced = time.monotonic()
        if self._stream.seek(0, os.SEEK_END):
            self._stream.seek(-1, os.SEEK_END)
            if self._stream.read(1) != b"\n":
                self._waiting += b"\n"

    def add(self, event: Event) -> None:
        self._encoder.encode_into(event, self._waiting, -1)
        self._waiting += b"\n"

    def flush(self) -> None:
        """Make the events safe from kill -9 now, and from a power cut within a second."""
        wrote = bool(self._waiting)
        while self._waiting:
            del self._waiting[: self._stream.write(self._waiting)]
        if wrote and time.monotonic() - self._synced > SYNC_EVERY:
            os.fsync(self._stream.fileno())
            self._synced = time.monotonic()

    def close(self) -> None:
        with self._stream:
            self.flush()
            os.fsync(self._stream.fileno())
