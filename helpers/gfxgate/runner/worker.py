"""One pytest process, as its supervisor sees it."""

import math
from collections import deque
from collections.abc import Callable
from enum import Enum, auto

from gfxgate.options import Options
from gfxgate.processes import KILL_WAIT
from gfxgate.results.journal import Attempted
from gfxgate.results.outcomes import Attempt, Outcome
from gfxgate.runner import messages
from gfxgate.runner.job import Job
from gfxgate.runner.pool import Slot
from gfxgate.runner.system import Process

_STACK_TIME = 0.5
"""How long after a limit the worker is killed, so that it can print its stacks first."""


class Phase(Enum):
    SPARE = auto()
    IMPORTING = auto()
    WAITING = auto()
    """It has asked for tests, and has no slot yet."""
    TESTING = auto()
    EXITING = auto()


class Kill(Enum):
    """Why we killed it."""

    OVERDUE = auto()
    POISONED = auto()
    FAULTY_GPU = auto()
    UNWANTED = auto()
    """It has no work, or its work belongs in another process."""


class Worker:
    job: Job
    """Set by `open`; a spare has none."""

    def __init__(self, process: Process, options: Options, now: Callable[[], float]) -> None:
        self.process = process
        self.name = process.name
        self.gpus = process.gpus
        self.slot: Slot | None = None
        self.phase = Phase.SPARE
        self.killed: Kill | None = None
        self.accepts_tests = False
        """Whether the worker counts among its job's active workers."""
        self.assigned: deque[str] = deque()
        self.test = ""
        """The test in flight."""
        self.tests_run = 0
        self.failure_times: list[float] = []
        self.since = now()
        self.deadline = math.inf
        self.unusable: messages.Unusable | None = None
        self.poisoned_by: Attempted | None = None
        """The result after which its device was dead. It is recorded once the GPU is checked."""
        self._options = options
        self._now = now

    @property
    def is_spare(self) -> bool:
        return self.phase is Phase.SPARE

    @property
    def activity(self) -> str:
        return self.test or f"{self.job.task.file} ({self.phase.name.lower()})"

    @property
    def seconds_in_phase(self) -> float:
        return self._now() - self.since

    def works_on(self, job: Job) -> bool:
        return not self.is_spare and self.job is job

    def open(self, job: Job) -> None:
        """Have the process import and collect the job's file."""
        self.job, self.accepts_tests = job, True
        job.active_workers += 1
        self.enter(Phase.IMPORTING, self._options.startup_timeout)
        self.process.open(job.task)

    def enter(self, phase: Phase, limit: float = math.inf) -> None:
        self.phase = phase
        self.since = self._now()
        self.deadline = self.since + limit + _STACK_TIME

    def assign(self, tests: list[str]) -> None:
        self.assigned += tests
        self.enter(Phase.TESTING, self._options.timeout)
        self.process.assign(tests)

    def stop_assigning(self) -> None:
        if self.accepts_tests:
            self.job.active_workers -= 1
        self.accepts_tests = False

    def kill(self, why: Kill) -> None:
        if not self.killed:
            self.killed = why
            self.deadline = self._now() + KILL_WAIT
            self.process.kill()

    def attempted(
        self, name: str, outcome: Outcome, message: str = "", detail: str = "", output: str = ""
    ) -> Attempted:
        """An attempt at a test or at the file that ends now, in this process."""
        seconds = round(self.seconds_in_phase, 3)
        attempt = Attempt(outcome, seconds, self.name, self.tests_run, message, detail, output)
        return Attempted(name, self.job.task.variant, attempt)
