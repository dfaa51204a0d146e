"""Reading a process's output at a bounded cost."""

import os
import time
from collections.abc import Iterable, Iterator
from typing import IO

from gfxgate.text import cut_mark

_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
"""In UTF-8, each byte but these begins a character."""


def chunks(stream: IO[bytes]) -> Iterator[bytes]:
    """What a pipe delivers until it closes.

    A pause after each small read lets a fast worker's many short writes arrive as one.
    """
    with stream:
        while chunk := os.read(stream.fileno(), 1 << 20):
            yield chunk
            if len(chunk) < 4096:
                time.sleep(0.004)


class Clip:
    """Keeps the head and the tail of any amount of bytes."""

    def __init__(self, head: int, tail: int) -> None:
        self._head_room, self._tail_size = head, tail
        self._head = bytearray()
        self._tail = bytearray()
        self._cut = 0

    def add(self, data: bytes) -> bytes:
        """Take in `data`, and return the part of it that went into the head."""
        first, rest = data[: self._head_room], data[self._head_room :]
        self._head += first
        self._head_room -= len(first)
        self._tail += rest
        if (excess := len(self._tail) - self._tail_size) > 0:
            self._cut += len(self._tail[:excess].translate(None, _CONTINUATION_BYTES))
            del self._tail[:excess]
        return first

    def extend(self, chunks: Iterable[bytes]) -> None:
        for chunk in chunks:
            self.add(chunk)

    def after_head(self) -> bytes:
        return (cut_mark(self._cut).encode() if self._cut else b"") + self._tail

    def text(self) -> str:
        return (self._head + self.after_head()).decode("utf-8", "replace").replace("\r\n", "\n")
