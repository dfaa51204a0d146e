"""One pytest process, as its supervisor sees it."""

import math
import queue
import time
from collections import deque
from enum import Enum, auto

from gfxgate.processes import KILL_WAIT
from gfxgate.records import Gpu, Task
from gfxgate.results.journal import Attempted
from gfxgate.runner import messages
from gfxgate.runner.backlog import Job
from gfxgate.runner.pool import Slot
from gfxgate.runner.process import WorkerConfig, WorkerProcess

_STACK_TIME = 0.5
"""How long after a limit we strike, so that the worker can print its stacks first."""
Inbox = queue.SimpleQueue[tuple["Worker", list[object]]]


class Phase(Enum):
    SPARE = auto()
    IMPORTING = auto()
    WAITING = auto()
    """It has asked for tests, and has no seat yet."""
    TESTING = auto()
    EXITING = auto()


class Kill(Enum):
    """Why we ended it."""

    OVERDUE = auto()
    POISONED = auto()
    SICK_GPU = auto()
    RECALLED = auto()


class Worker:
    def __init__(
        self,
        config: WorkerConfig,
        name: str,
        inbox: Inbox,
        gpus: tuple[Gpu, ...],
        task: Task | None,
    ) -> None:
        """Start a process for `task`, or a spare that imports torch and waits."""
        self.name = name
        self.gpus = gpus
        self.job: Job | None = None
        self.seat: Slot | None = None
        self.phase = Phase.SPARE
        self.killed: Kill | None = None
        self.accepts_tests = False
        """It counts among its job's hands."""
        self.handed: deque[str] = deque()
        self.test = ""
        """The test in flight."""
        self.tests_run = 0
        self.since = time.monotonic()
        self.deadline = math.inf
        self.unusable: messages.Unusable | None = None
        self.held: Attempted | None = None
        """A result that waits for word on the GPU."""
        self._config = config
        self.process = WorkerProcess(
            config, name, gpus, task, lambda batch: inbox.put((self, batch))
        )
        self.transcript = self.process.transcript

    def open(self, job: Job) -> None:
        """Have it import and collect the job's file."""
        self.job, self.accepts_tests = job, True
        job.hands += 1
        self.enter(Phase.IMPORTING, self._config.options.startup_timeout)
        self.process.open(job.task)

    @property
    def activity(self) -> tuple[str, float]:
        """What it is doing, if it has a seat, and since when."""
        if not (self.job and self.seat):
            return "", 0
        return self.test or f"{self.job.task.file} ({self.phase.name.lower()})", self.since

    def enter(self, phase: Phase, limit: float = math.inf) -> None:
        self.phase = phase
        self.since = time.monotonic()
        self.deadline = self.since + limit + _STACK_TIME

    def hand(self, tests: list[str]) -> None:
        self.handed += tests
        self.enter(Phase.TESTING, self._config.options.timeout)
        self.process.hand(tests)

    def stop_assigning(self) -> None:
        """It will be handed no more tests."""
        if self.job and self.accepts_tests:
            self.job.hands -= 1
        self.accepts_tests = False

    def kill(self, why: Kill) -> None:
        if not self.killed:
            self.killed = why
            self.deadline = time.monotonic() + KILL_WAIT
            self.process.kill()

    def forget(self) -> None:
        """Its end has been dealt with, so --resume must not take its test for stranded."""
        self.process.forget()
