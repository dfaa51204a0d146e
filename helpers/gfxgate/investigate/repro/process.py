"""Runs a process that marks each aten call in a file, and sees which call kills or stalls it."""

import codecs
import re
import subprocess
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gfxgate import console, processes
from gfxgate.processes.clock import RunningClock
from gfxgate.processes.output import Clip, chunks

_MARK = re.compile(r"(\S+)(?: (\d+) (\d+) (\d+\.\d+))?")
_MARK_SIZE = 160


@dataclass(frozen=True)
class Patience:
    """The seconds after which the process is killed. 0 means never."""

    in_a_call: float
    between_calls: float = 0
    in_all: float = 0


@dataclass(frozen=True)
class Progress:
    """The last mark that the process made."""

    in_flight: str = ""
    """The call that it was in, such as `mm#12` for the twelfth of `aten.mm`."""
    calls: int = 0
    checked: int = 0
    seconds: float = 0
    """The time that the checks took."""

    @classmethod
    def read(cls, marks: Path) -> "Progress":
        if not (found := _MARK.match(marks.read_text("utf-8", "replace"))):
            return cls()
        name, calls, checked, seconds = found.groups("0")
        return cls(name.strip("-"), int(calls), int(checked), float(seconds))


@dataclass(frozen=True)
class Ending:
    code: int | None
    """None if the process was killed."""
    out_of_time: bool
    progress: Progress
    seconds: float
    output: str

    @property
    def failed(self) -> bool:
        return self.code != 0 and not self.out_of_time

    @property
    def kind(self) -> str:
        """What the call in flight did."""
        return "hangs" if self.code is None else "crashes"


def run(
    command: Sequence[str],
    environ: Mapping[str, str],
    cwd: Path,
    marks: Path,
    patience: Patience,
    *,
    echo: bool = False,
) -> Ending:
    marks.write_bytes(b" " * _MARK_SIZE)
    tree = processes.Tree(command, environ, cwd)
    tree.stdin.close()
    clips = Clip(0, 1 << 16), Clip(0, 1 << 16)
    readers = [
        threading.Thread(target=_read, args=[chunks(stream), clip, echo], daemon=True)
        for stream, clip in zip((tree.stdout, tree.stderr), clips, strict=True)
    ]
    clock = RunningClock()
    try:
        for reader in readers:
            reader.start()
        code, out_of_time = _wait(tree, marks, patience, clock)
    finally:
        tree.kill()
        with suppress(subprocess.TimeoutExpired):
            tree.wait(processes.KILL_WAIT)
    for reader in readers:
        reader.join(2)
    output = "".join(clip.text() for clip in clips)
    return Ending(code, out_of_time, Progress.read(marks), clock.now(), output)


def _wait(
    tree: processes.Tree, marks: Path, patience: Patience, clock: RunningClock
) -> tuple[int | None, bool]:
    """The exit status if the process ends by itself, and whether it used up all of its time."""
    progress, since = Progress(), 0.0
    while True:
        with suppress(subprocess.TimeoutExpired):
            return tree.wait(0.1), False
        now = clock.now()
        if (latest := Progress.read(marks)) != progress:
            progress, since = latest, now
        if 0 < (patience.in_a_call if progress.in_flight else patience.between_calls) < now - since:
            return None, False
        if 0 < patience.in_all < now:
            return None, True


def _read(pieces: Iterable[bytes], clip: Clip, echo: bool) -> None:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    for piece in pieces:
        clip.add(piece)
        if echo:
            console.echo(decoder.decode(piece).replace("\r\n", "\n").replace("\r", "\n"))
