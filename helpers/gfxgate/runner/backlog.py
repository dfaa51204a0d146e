"""The work that is left, as jobs that workers can be put on."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from gfxgate.records import Key, Task
from gfxgate.results.ledger import Ledger
from gfxgate.results.outcomes import Outcome
from gfxgate.rules.match import hides_file
from gfxgate.runner.pool import Exclusivity

_HANDFUL_SECONDS = 0.25
_LARGEST_HANDFUL = 256
_LONG_FILE_SECONDS = 120


@dataclass(eq=False)
class Job:
    """Tests of one file that may share processes."""

    task: Task
    room: Exclusivity
    pending: deque[str] | None = None
    """None until the file has been collected."""
    one_each: bool = False
    """Each test gets a process of its own."""
    retry: bool = False
    hands: int = 0
    """Its workers that may still be handed tests."""
    abandoned: bool = False
    fruitless_deaths: int = 0
    startup: float = 0
    spent: float = 0
    done: int = 0
    last_progress: float = field(default_factory=time.monotonic)

    @property
    def has_work(self) -> bool:
        return not self.abandoned and (self.pending is None or bool(self.pending))

    @property
    def wants_worker(self) -> bool:
        wanted = len(self.pending) if self.one_each and self.pending else 1
        return self.has_work and self.hands < wanted

    @property
    def wants_help(self) -> bool:
        """Whether one more process would save more time than it takes to start."""
        if not self.has_work or self.one_each or self.room is not Exclusivity.SHARED:
            return False
        if self.pending is None:  # A file that is known to be long need not prove it first.
            return not self.task.ids and self.task.weight / max(1, self.hands) > _LONG_FILE_SECONDS
        pace = (self.spent + time.monotonic() - self.last_progress) / (self.done + 1)
        return pace * len(self.pending) / max(1, self.hands) > 2 * self.startup + 1

    def handful(self, seats: int) -> list[str]:
        """Enough tests to make the round trip cheap, and few enough to leave others some."""
        if not self.pending:
            return []
        by_time = int(_HANDFUL_SECONDS * self.done / (self.spent or 1))
        most = min(by_time, self.done, _LARGEST_HANDFUL, len(self.pending) // (2 * seats))
        return [self.pending.popleft() for _ in range(1 if self.one_each else max(1, most))]

    def count(self, seconds: float) -> None:
        self.done += 1
        self.spent += seconds
        self.last_progress = time.monotonic()


class Backlog:
    def __init__(self, ledger: Ledger, *, longest_first: bool, gpus_are_shared: bool) -> None:
        self._ledger = ledger
        self._options = ledger.run.options
        self._gpus_are_shared = gpus_are_shared
        self._retried = {key for key, attempts in ledger.attempts.items() if len(attempts) > 1}
        self.jobs: list[Job] = []
        tasks = ledger.tasks
        for task in sorted(tasks, key=lambda task: -task.weight) if longest_first else tasks:
            earlier = ledger.attempts.get(task.key, ())
            if not earlier or (task.key in ledger.collected and not earlier[-1].suspect):
                self.jobs.append(Job(task, self._room_for(task), one_each=task.isolated))
        for job in [job for job in self.jobs if job.task.key in ledger.collected]:
            self.fill(job)
            for test in ledger.collected[job.task.key].ids:
                self.retry_if_due(job.task, test)
        self.jobs.sort(key=lambda job: job.room is Exclusivity.MACHINE and not job.task.distributed)

    def _room_for(self, task: Task) -> Exclusivity:
        if task.distributed or self._ledger.strandings[task.key]:
            return Exclusivity.MACHINE
        return Exclusivity.GPU if task.alone else Exclusivity.SHARED

    def fill(self, job: Job) -> None:
        """Give a file's job its tests. Those with needs of their own get jobs of their own."""
        ledger, task = self._ledger, job.task
        collected = ledger.collected[task.key]
        serial = set(collected.serial if self._gpus_are_shared else ())
        job.pending = deque()
        jobs = {(job.room, job.one_each): job}
        for test in collected.ids:
            key = test, task.variant
            if key in ledger.attempts or ledger.is_deselected(key):
                continue
            room = (
                Exclusivity.GPU if test in serial and job.room is Exclusivity.SHARED else job.room
            )
            needs = room, job.one_each or (test in collected.ruled and self._is_dangerous(key))
            # What may have killed the machine runs last and alone, so that a second death tells.
            needs = (Exclusivity.MACHINE, True) if key in ledger.strandings else needs
            if needs not in jobs:
                jobs[needs] = Job(task, needs[0], deque(), one_each=needs[1])
                self.jobs.append(jobs[needs])
            pending = jobs[needs].pending
            assert pending is not None
            pending.append(test)
        job.last_progress = time.monotonic()

    def _is_dangerous(self, key: Key) -> bool:
        """A test that a `skip` rule names only runs under --debug."""
        rule = self._ledger.rule(key)
        return bool(rule and rule.action == "skip" and not hides_file(rule))

    def retry_if_due(self, task: Task, test: str) -> None:
        key = test, task.variant
        attempts = self._ledger.attempts.get(key, ())
        if (
            0 < len(attempts) <= self._options.retries
            and attempts[-1].outcome in (Outcome.FAILED, Outcome.CRASHED)
            and self._ledger.outcome(key) in (Outcome.FAILED, Outcome.CRASHED)
            and (key in self._retried or len(self._retried) < self._options.max_retried)
        ):
            self._retried.add(key)
            room = self._room_for(task)
            if room is Exclusivity.SHARED and test in self._ledger.collected[task.key].serial:
                room = Exclusivity.GPU
            after_retries = sum(job.retry for job in self.jobs)
            self.jobs.insert(
                after_retries, Job(task, room, deque([test]), one_each=True, retry=True)
            )

    def give_back(self, job: Job, tests: Iterable[str]) -> None:
        if job.pending is not None:
            job.pending.extendleft(reversed(list(tests)))

    def abandon(self, task: Task) -> None:
        """Start no more processes on a file that does not import."""
        for job in self.jobs:
            job.abandoned |= job.task is task

    def open_jobs(self) -> Iterator[Job]:
        return (job for job in self.jobs if job.has_work)
