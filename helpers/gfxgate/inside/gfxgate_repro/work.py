"""The folder through which gfxgate and these steps talk. investigate/repro/steps.py is the peer."""

from __future__ import annotations

import json
import mmap
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

WRONG, RAISES, CRASHES, HANGS = "wrong", "raises", "crashes", "hangs"
"""The ways in which a call fails."""


class Work:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.order: dict[str, Any] = json.loads((self.path / "order.json").read_bytes())
        """It has the fields of Order in investigate/repro/steps.py."""
        self.captured = self.path / "captured.pickle"
        self.values = self.path / "values.pt"
        self.journal = self.path / "trials.pickle"
        with (self.path / "progress").open("r+b") as stream:
            self._progress = mmap.mmap(stream.fileno(), 0)

    def mark(self, *words: object) -> None:
        """Say where the process is. The mark costs no system call, and outlives a crash."""
        size = len(self._progress)
        self._progress[:] = " ".join(map(str, words)).encode().ljust(size)[:size]

    def report(self, name: str, /, **fields: object) -> None:
        (self.path / f"{name}.json").write_text(json.dumps(fields))


def leave() -> NoReturn:
    """End the process at once. A program could catch SystemExit, and a sick GPU may block exit."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    os._exit(0)
