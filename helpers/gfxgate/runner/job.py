"""A job: tests of one file that may share processes."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from gfxgate.records import Task
from gfxgate.runner.pool import Exclusivity

_BATCH_SECONDS = 0.25
_LARGEST_BATCH = 256
_LONG_FILE_SECONDS = 120


@dataclass(eq=False)
class Job:
    task: Task
    exclusivity: Exclusivity
    pending: deque[str] = field(default_factory=deque)
    collected: bool = True
    """Until its file has been collected, a job's tests are unknown."""
    isolated: bool = False
    """Each test gets a process of its own."""
    retry: bool = False
    active_workers: int = 0
    """How many of the job's workers may still be assigned tests."""
    deaths_before_a_test: int = 0
    streaks: int = 0
    """How often a streak of failures has ended one of its workers."""
    startup_seconds: float = 0
    test_seconds: float = 0
    tests_run: int = 0
    last_progress: float = 0

    @property
    def has_work(self) -> bool:
        return not self.collected or bool(self.pending)

    @property
    def needs_worker(self) -> bool:
        needed = len(self.pending) if self.isolated and self.pending else 1
        return self.has_work and self.active_workers < needed

    def worth_splitting(self, now: float) -> bool:
        """Whether one more process would save more time than it takes to start."""
        if self.isolated or self.retry or self.exclusivity is not Exclusivity.SHARED:
            return False
        workers = max(1, self.active_workers)
        if not self.collected:  # The plan's weight is all that is known.
            return not self.task.ids and self.task.weight / workers > _LONG_FILE_SECONDS
        pace = (self.test_seconds + now - self.last_progress) / (self.tests_run + 1)
        return pace * len(self.pending) / workers > 2 * self.startup_seconds + 1

    def next_batch(self, slots: int) -> list[str]:
        """A batch is large enough to make the round trip cheap, and leaves other workers some."""
        if not self.pending:
            return []
        by_time = int(_BATCH_SECONDS * self.tests_run / (self.test_seconds or 1))
        most = min(by_time, self.tests_run, _LARGEST_BATCH, len(self.pending) // (2 * slots))
        return [self.pending.popleft() for _ in range(1 if self.isolated else max(1, most))]

    def put_back(self, tests: Iterable[str]) -> None:
        """Return tests to the front of the queue, in their order."""
        self.pending.extendleft(reversed(list(tests)))

    def count(self, seconds: float, now: float) -> None:
        self.tests_run += 1
        self.test_seconds += seconds
        self.last_progress = now
