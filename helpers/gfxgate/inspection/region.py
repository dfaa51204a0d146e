"""A part of a file, whose every read is checked against its end."""

import os
import struct
from dataclasses import dataclass
from typing import IO, Any

MOST_GB = 8
"""Of a file, and of a bundle when it is unpacked."""


class Damaged(Exception):
    """The file contradicts its own format. The message is a clause that says how."""


class UnknownLayout(Exception):
    """The file may be sound, but is not in a format that we know. The message is a clause."""


@dataclass(frozen=True)
class Region:
    stream: IO[bytes]
    start: int
    size: int
    name: str

    @classmethod
    def whole(cls, stream: IO[bytes]) -> "Region":
        return cls(stream, 0, stream.seek(0, os.SEEK_END), "the file")

    def part(self, offset: int, size: int, name: str) -> "Region":
        if size < 0 or offset + size > self.size:
            raise Damaged(f"{name} lies past the end of {self.name}")
        return Region(self.stream, self.start + offset, size, name)

    def after(self, offset: int, name: str) -> "Region":
        return self.part(offset, self.size - offset, name)

    def head(self, most: int) -> bytes:
        self.stream.seek(self.start)
        return self.stream.read(min(most, self.size))

    def read(self, most_kb: int) -> bytes:
        if self.size > most_kb << 10:
            raise Damaged(f"{self.name} is over the limit of {most_kb:,} KB")
        return self.head(self.size)

    def unpack(self, layout: str, name: str) -> tuple[Any, ...]:
        size = struct.calcsize(layout)
        return struct.unpack(layout, self.part(0, size, name).head(size))
