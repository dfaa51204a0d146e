"""Runs the steps of inside/gfxgate_repro, and reads their reports."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from gfxgate import files
from gfxgate.errors import MachineFault
from gfxgate.investigate.repro import process
from gfxgate.investigate.repro.process import Ending, Patience
from gfxgate.investigate.repro.programs import START_SECONDS, Program
from gfxgate.paths import INSIDE
from gfxgate.records import Record
from gfxgate.results.reproducer import FailedCall
from gfxgate.runner.variables import STEERING
from gfxgate.text import last_lines

_MOST_SEARCHES = 24
"""The search limits its own restarts, so this many means that it cannot start."""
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
    """The comment at the top of the script."""


class Refusal(Record, frozen=True):
    """An error that a sound wheel would raise too."""

    message: str
    call: str
    at: str


class LostCall(Record, frozen=True):
    """A call after whose error the device would not give up its inputs."""

    name: str
    message: str


@dataclass(frozen=True)
class Watched:
    ending: Ending
    failed: FailedCall | None
    refusal: Refusal | None
    lost: LostCall | None


class Draft(Record, frozen=True):
    """A script that has not been verified."""

    folder: str
    call: str
    facts: tuple[str, ...]


class Search(Record, frozen=True):
    drafts: tuple[Draft, ...]
    workarounds: dict[str, bool] = {}


@dataclass(frozen=True)
class Steps:
    work: Path
    program: Program
    order: Order
    time_limit: float
    """For each run of the program. 0 means none."""

    def watch(self) -> Watched:
        return self._watch(self.order, echo=not self.program.is_test)

    def capture_before(self, name: str, kind: str, message: str) -> Watched:
        """Run the program again, as far as the call that ended it."""
        order = replace(self.order, stop_before=name, kind=kind, message=message)
        return self._watch(order, echo=False)

    def search(self, variables: Mapping[str, str], header: Sequence[str]) -> Search:
        """Start it again after each trial that ends its process."""
        order, last = replace(self.order, header=tuple(header)), ""
        patience = Patience(order.timeout, START_SECONDS)
        for _ in range(_MOST_SEARCHES):
            ending = self._run("search", [last], order, patience, variables)
            if found := self._take("search", Search):
                return found
            last = ending.kind if ending.progress.in_flight else ""
            if ending.code == 1 and not last:
                break
        raise MachineFault(
            f"the search for a smaller call did not run:\n{last_lines(ending.output)}\n"
            "Check the machine with `gfxgate doctor`. If it is sound, please report this."
        )

    def _watch(self, order: Order, *, echo: bool) -> Watched:
        """A script may spend any time between two calls, as on a download. A test may not."""
        idle = max(order.timeout, START_SECONDS) if self.program.is_test else 0
        patience = Patience(order.timeout, idle, self.time_limit)
        return Watched(
            self._run("watch", self.program.words, order, patience, {}, echo=echo),
            self._take("failed", FailedCall),
            self._take("refused", Refusal),
            self._take("lost", LostCall),
        )

    def _run(
        self,
        step: str,
        words: Sequence[str],
        order: Order,
        patience: Patience,
        variables: Mapping[str, str],
        *,
        echo: bool = False,
    ) -> Ending:
        files.write(self.work / "order.json", msgspec.json.encode(order))
        program, main = self.program, str(INSIDE / "gfxgate_repro_main.py")
        command = [*program.interpreter, main, step, str(self.work), *words]
        # A compiled graph makes no aten calls, so the program runs eagerly.
        environ = {**program.environ, **variables, "TORCHDYNAMO_DISABLE": "1"}
        marks = self.work / "progress"
        return process.run(command, environ, program.cwd, marks, patience, echo=echo)

    def _take(self, name: str, kind: type[_Report]) -> _Report | None:
        """Read a report and remove it. One that a kill cut short counts as absent."""
        path = self.work / f"{name}.json"
        with suppress(FileNotFoundError, msgspec.DecodeError):
            content = path.read_bytes()
            path.unlink()
            return msgspec.json.decode(content, type=kind)
        return None
