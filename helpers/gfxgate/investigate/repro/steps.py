"""Runs the steps of inside/gfxgate_repro, and sees which call kills or stalls their process."""

import codecs
import re
import subprocess
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from gfxgate import console, files, processes
from gfxgate.errors import MachineFault
from gfxgate.investigate.repro.programs import Program
from gfxgate.paths import INSIDE
from gfxgate.processes import deaths
from gfxgate.processes.clock import RunningClock
from gfxgate.processes.output import Clip, chunks
from gfxgate.records import Record
from gfxgate.results.reproducer import FailedCall
from gfxgate.runner.variables import STEERING
from gfxgate.text import last_lines

_MARK = re.compile(r"(\S+)(?: (\d+) (\d+) (\d+\.\d+))?")
_MARK_SIZE = 160
_MOST_SEARCHES = 24
"""The search limits its own restarts, so this many means that it cannot start."""
_START_SECONDS = 600
_Report = TypeVar("_Report")


class Order(Record, frozen=True):
    """What the steps are told."""

    device: str
    every_call: bool
    timeout: float
    steering: str = STEERING.pattern
    stop_before: str = ""
    """The call to capture without making it, such as `mm#12`, with its `kind` and `message`."""
    kind: str = ""
    message: str = ""
    header: tuple[str, ...] = ()


class _Error(Record, frozen=True):
    """An error whose call was not captured."""

    message: str
    name: str = ""
    call: str = ""
    at: str = ""


class Draft(Record, frozen=True):
    """A script that has not been verified."""

    folder: str
    call: str
    facts: tuple[str, ...] = ()


class Search(Record, frozen=True):
    drafts: tuple[Draft, ...]
    workarounds: dict[str, bool] = {}


@dataclass(frozen=True)
class Progress:
    in_flight: str = ""
    calls: int = 0
    checked: int = 0
    seconds: float = 0
    """The time that the checks took."""

    @classmethod
    def of(cls, mark: bytes) -> "Progress":
        if not (found := _MARK.match(mark.decode(errors="replace"))):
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
    def in_flight(self) -> str:
        return self.progress.in_flight

    @property
    def kind(self) -> str:
        """What the call in flight did."""
        return "hangs" if self.code is None else "crashes"

    def description(self, timeout: float) -> str:
        if self.code is None:
            return f"it did not return within {timeout:g} s"
        return f"the process {deaths.describe(self.code, self.output)}"


@dataclass(frozen=True)
class Watched:
    ending: Ending
    fault: FailedCall | None
    refused: _Error | None
    """The last error that is the caller's own."""
    lost: _Error | None
    """An error after which the device would not give up the call's inputs."""


class Steps:
    def __init__(self, work: Path, program: Program, order: Order) -> None:
        self.work = work
        self.order = order
        self._program = program

    def watch(self, time_limit: float) -> Watched:
        ending = self._watch(self.order, time_limit, echo=self._program.shows_output)
        errors = (self._report(name, _Error) for name in ("refused", "lost"))
        return Watched(ending, self._report("fault", FailedCall), *errors)

    def capture_before(self, name: str, kind: str, message: str) -> FailedCall | None:
        order = replace(self.order, stop_before=name, kind=kind, message=message)
        self._watch(order, 0, echo=False)
        fault = self._report("fault", FailedCall)
        return fault if fault and (fault.kind, fault.message) == (kind, message) else None

    def search(self, program: Program, header: Sequence[str]) -> Search:
        """Start it again after each trial that ends its process."""
        order, last = replace(self.order, header=tuple(header)), ""
        for _ in range(_MOST_SEARCHES):
            ending = self._run(program, order, ["search", str(self.work), last], _START_SECONDS)
            if found := self._report("search", Search):
                return found
            if ending.code == 1 and not ending.in_flight:
                break
            last = ending.kind if ending.in_flight else ""
        raise MachineFault(
            f"the search for a smaller call did not run:\n{last_lines(ending.output)}\n"
            "Check the machine with `gfxgate doctor`. If it is sound, please report this."
        )

    def _watch(self, order: Order, time_limit: float, *, echo: bool) -> Ending:
        """A script may spend any time between two calls, as on a download. A test may not."""
        program = self._program
        idle = max(order.timeout, _START_SECONDS) if program.is_test else 0
        words = ["watch", str(self.work), *program.words]
        return self._run(program, order, words, idle, time_limit, echo=echo)

    def _run(
        self,
        program: Program,
        order: Order,
        words: Sequence[str],
        idle: float,
        time_limit: float = 0,
        *,
        echo: bool = False,
    ) -> Ending:
        """Kill it after `idle` seconds outside a call, or `time_limit` in all. 0 means never."""
        files.write(self.work / "order.json", msgspec.json.encode(order))
        (marks := self.work / "progress").write_bytes(b" " * _MARK_SIZE)
        command = [*program.interpreter, str(INSIDE / "gfxgate_repro_main.py"), *words]
        # A compiled graph makes no aten calls, so the program runs eagerly.
        environ = {**program.environ, "TORCHDYNAMO_DISABLE": "1"}
        tree = processes.Tree(command, environ, program.cwd)
        tree.stdin.close()
        clips = Clip(0, 1 << 16), Clip(0, 1 << 16)
        readers = [
            threading.Thread(target=_read, args=[chunks(stream), clip, echo], daemon=True)
            for stream, clip in zip((tree.stdout, tree.stderr), clips, strict=True)
        ]
        clock, mark, since, code, out_of_time = RunningClock(), b"", 0.0, None, False
        try:
            for reader in readers:
                reader.start()
            while code is None and not out_of_time:
                with suppress(subprocess.TimeoutExpired):
                    code = tree.wait(0.1)
                now, latest = clock.now(), marks.read_bytes()
                mark, since = latest, since if latest == mark else now
                if 0 < (order.timeout if b"#" in mark else idle) < now - since:
                    break
                out_of_time = code is None and 0 < time_limit < now
        finally:
            tree.kill()
            with suppress(subprocess.TimeoutExpired):
                tree.wait(processes.KILL_WAIT)
        for reader in readers:
            reader.join(2)
        output = "".join(clip.text() for clip in clips)
        return Ending(code, out_of_time, Progress.of(marks.read_bytes()), clock.now(), output)

    def _report(self, name: str, kind: type[_Report]) -> _Report | None:
        path = self.work / f"{name}.json"
        with suppress(FileNotFoundError, msgspec.DecodeError):  # It was killed while it wrote.
            return msgspec.json.decode(path.read_bytes(), type=kind)
        return None


def _read(pieces: Iterable[bytes], clip: Clip, echo: bool) -> None:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    for piece in pieces:
        clip.add(piece)
        if echo:
            console.echo(decoder.decode(piece).replace("\r\n", "\n").replace("\r", "\n"))
