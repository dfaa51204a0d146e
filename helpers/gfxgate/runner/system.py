"""All that the supervisor needs from outside: processes, a clock, GPU probes and the disk.

local.py implements it for this machine. The tests have a simulated one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from gfxgate.records import Gpu, Key, Task
from gfxgate.results.journal import Event
from gfxgate.runner import messages


@dataclass(frozen=True)
class GpuFault:
    message: str
    wrong_results: bool = False
    """The GPU still runs kernels, so it may have been faulty for some time."""


@dataclass(frozen=True)
class GpusChecked:
    faults: dict[Gpu, GpuFault]
    """The fault of each GPU that failed the check."""


Incoming = messages.Message | messages.Exited | GpusChecked
Delivery = tuple[str, Sequence[Incoming]]
"""The name of a process or of a GPU check, and some of its messages."""


class Process(Protocol):
    """A worker's process. Its messages come through `System.receive`, and Exited comes last."""

    name: str
    gpus: tuple[Gpu, ...]

    def open(self, task: Task) -> None:
        """Have the worker import and collect the task's file."""

    def assign(self, tests: list[str]) -> None:
        """Answer the worker's Need. An empty list tells it to exit."""

    def kill(self) -> None: ...

    def last_output(self) -> tuple[str, str]:
        """What the worker printed since its last test began, and its Python stacks."""

    def clear_in_flight(self) -> None:
        """Remove the worker's in-flight marker, so that --resume suspects none of its tests."""


class System(Protocol):
    cores: int
    spares: Sequence[Process]
    """Processes that were started before the supervisor, and wait for a file."""

    def now(self) -> float:
        """Seconds from any origin."""

    def start(self, gpus: tuple[Gpu, ...], task: Task | None) -> Process:
        """Start a process for `task`, or a spare that imports torch and waits."""

    def may_preload(self, task: Task) -> bool:
        """Whether a spare may run this task."""

    def check_gpus(self, name: str, gpus: tuple[Gpu, ...], *, thorough: bool) -> None:
        """Begin a check, whose GpusChecked is delivered under `name`. It may take minutes."""

    def receive(self, timeout: float) -> list[Delivery]:
        """The deliveries that have arrived, after a wait of up to `timeout` for the first."""

    def has_unread(self) -> bool: ...

    def has_spare_memory(self) -> bool: ...

    def full_disk(self) -> str:
        """The folder that the workers write to, if its disk is full."""

    def take_in_flight(self) -> list[Key]:
        """What was running when the last supervisor died."""


class Journal(Protocol):
    def add(self, event: Event) -> None: ...

    def flush(self) -> None: ...

    def sync(self) -> None: ...

    def close(self) -> None: ...
