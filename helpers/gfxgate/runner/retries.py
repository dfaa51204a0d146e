"""Which failures run again, and in which process.

The first --max-retried failures are each retried in a process of their own. The rest may still be
victims of state that an earlier test left behind, so each file's are rerun together in a fresh
process. They run in reverse order, which puts a victim before a culprit that itself failed.
"""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field

from gfxgate.records import Key, Task
from gfxgate.results.ledger import Ledger
from gfxgate.results.outcomes import Attempt, Outcome
from gfxgate.runner.job import Job
from gfxgate.runner.pool import Exclusivity

_RETRIED = (Outcome.FAILED, Outcome.CRASHED)


class RestartBudget:
    """Spaces restarts out once they prove useless, so that 300 real failures cost 36 processes."""

    _FREE = 10
    """How many useless restarts a run makes first. Each costs an import of about 10 s."""
    _GROWTH = 4
    """The spacing then grows by this factor, so that restarts are logarithmic in the failures."""

    def __init__(self) -> None:
        self._useless = 0

    def first_spacing(self) -> int:
        """How many failures lead to a file's first restart."""
        return self._spaced_out(1)

    def next_spacing(self, spacing: int, *, helped: bool) -> int:
        """How many failures lead to the next restart. The last `helped` if its test passed."""
        self._useless += not helped
        return 1 if helped else self._spaced_out(spacing)

    def _spaced_out(self, spacing: int) -> int:
        return spacing if self._useless < self._FREE else spacing * self._GROWTH


@dataclass(eq=False)
class SharedRetry(Job):
    """The failures of one file that are rerun together."""

    unconfirmed: list[str] = field(default_factory=list)
    """The tests that have failed again since the last restart, but after other tests."""
    restarted_for: str = ""
    restart_after: int = 1
    """How many such failures lead to the next restart."""


class Retries:
    def __init__(self, ledger: Ledger, exclusivity_of: Callable[[Task, str], Exclusivity]) -> None:
        self.jobs: list[Job] = []
        self._ledger = ledger
        self._options = ledger.run.options
        self._exclusivity_of = exclusivity_of
        self._alone = {key for key, attempts in ledger.attempts.items() if len(attempts) > 1}
        self._queued: set[Key] = set()
        self._shared: dict[tuple[Key, Exclusivity], SharedRetry] = {}
        self._budget = RestartBudget()
        self._opening_failures: dict[str, tuple[str, int]] = {}
        """By worker: the message that its first tests all failed with, and how many they are."""
        self._deferred: defaultdict[Key, list[str]] = defaultdict(list)
        """By file: failures that repeat an opening one, and wait for a retry in it to pass."""
        self._sampled: set[tuple[Key, str]] = set()
        """The files and messages for which one such failure is being retried."""
        self._files_with_flakes: set[Key] = set()

    def is_queued(self, key: Key) -> bool:
        return key in self._queued

    def after_attempt(self, job: Job, test: str, attempt: Attempt, *, last: bool) -> bool:
        """Take in a recorded attempt, and say whether the test must open a new process now.

        `last` is whether the job has no test after this one.
        """
        key = test, job.task.variant
        self._queued.discard(key)
        if isinstance(job, SharedRetry) and len(self._ledger.attempts[key]) > 1:
            if test == job.restarted_for and not attempt.position:
                self._learn_from_restart(job, helped=attempt.outcome is Outcome.PASSED)
            if attempt.position and self._still_fails(key):
                return self._restart_for(job, test, now=last or attempt.outcome is Outcome.CRASHED)
        self.consider(job.task, test)
        return False

    def consider(self, task: Task, test: str) -> None:
        """Queue a retry of a test if its attempts call for one."""
        key = test, task.variant
        attempts = self._ledger.attempts.get(key, ())
        if len(attempts) > 1 and attempts[-1].outcome is Outcome.PASSED:
            self._files_with_flakes.add(task.key)
            for deferred in self._deferred.pop(task.key, ()):
                self._queue_shared(task, deferred)
        if not (self._options.retries and self._still_fails(key)):
            return
        repeats = self._repeats_opening_failure(attempts[0])
        sample = task.key, attempts[0].message
        may_be_alone = key in self._alone or len(self._alone) < self._options.max_retried
        if may_be_alone and len(attempts) <= self._options.retries:
            self._queue_alone(task, test)
            self._sampled.update([sample] if repeats and attempts[0].position else [])
        elif not all(attempt.position for attempt in attempts):
            return  # It has failed in a fresh process.
        elif repeats and task.key not in self._files_with_flakes:
            # The first test may have leaked as it failed. One retry tells, for all of them.
            if sample not in self._sampled:
                self._sampled.add(sample)
                self._queue_shared(task, test)
            self._deferred[task.key].append(test)
        else:
            self._queue_shared(task, test)

    def _still_fails(self, key: Key) -> bool:
        attempts = self._ledger.attempts.get(key)
        return bool(
            attempts and attempts[-1].outcome in _RETRIED and self._ledger.outcome(key) in _RETRIED
        )

    def _repeats_opening_failure(self, attempt: Attempt) -> bool:
        """Whether every test of its process has failed alike, as when a file is broken."""
        alike = attempt.message, attempt.position
        if attempt.position and self._opening_failures.get(attempt.worker) != alike:
            return False
        self._opening_failures[attempt.worker] = attempt.message, attempt.position + 1
        return True

    def _queue_alone(self, task: Task, test: str) -> None:
        self._alone.add((test, task.variant))
        self._queued.add((test, task.variant))
        job = Job(task, self._exclusivity_of(task, test), deque([test]), isolated=True, retry=True)
        self.jobs.insert(len(self.jobs) - len(self._shared), job)

    def _queue_shared(self, task: Task, test: str) -> None:
        key, exclusivity = (test, task.variant), self._exclusivity_of(task, test)
        if key in self._queued or not self._still_fails(key):
            return
        if not (job := self._shared.get((task.key, exclusivity))):
            job = self._shared[task.key, exclusivity] = SharedRetry(task, exclusivity, retry=True)
            job.restart_after = self._budget.first_spacing()
            self.jobs.append(job)
        self._queued.add(key)
        job.pending.appendleft(test)

    def _restart_for(self, job: SharedRetry, test: str, *, now: bool) -> bool:
        if not now and len(job.unconfirmed) + 1 < job.restart_after:
            job.unconfirmed.append(test)
            return False
        job.restarted_for = test
        self._queued.add((test, job.task.variant))
        return True

    def _learn_from_restart(self, job: SharedRetry, *, helped: bool) -> None:
        """If a restart made a test pass, requeue the failures that were not restarted."""
        unconfirmed, job.unconfirmed, job.restarted_for = job.unconfirmed, [], ""
        job.restart_after = self._budget.next_spacing(job.restart_after, helped=helped)
        for test in unconfirmed if helped else ():
            self._queue_shared(job.task, test)
