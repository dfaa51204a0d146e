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
_FREE_RESTARTS = 10
"""How many restarts in a run may prove useless before they are spaced out."""
_BACKOFF = 4


@dataclass(eq=False)
class SharedRetry(Job):
    """The failures of one file that are rerun together."""

    unconfirmed: list[str] = field(default_factory=list)
    """Those that have failed again since the last restart, but after other tests."""
    restarted_for: str = ""
    restart_after: int = 1
    """How many of them lead to the next restart."""


class Retries:
    def __init__(self, ledger: Ledger, exclusivity_of: Callable[[Task, str], Exclusivity]) -> None:
        self.jobs: list[Job] = []
        self._ledger = ledger
        self._options = ledger.run.options
        self._exclusivity_of = exclusivity_of
        self._alone = {key for key, attempts in ledger.attempts.items() if len(attempts) > 1}
        self._queued: set[Key] = set()
        self._shared: dict[tuple[Key, Exclusivity], SharedRetry] = {}
        self._useless_restarts = 0
        self._opening_failures: dict[str, tuple[str, int]] = {}
        """By worker: the message that its first tests all failed with, and how many they are."""
        self._deferred: defaultdict[Key, list[str]] = defaultdict(list)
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
                self._learn_from_restart(job, paid=attempt.outcome is Outcome.PASSED)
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
        may_be_alone = key in self._alone or len(self._alone) < self._options.max_retried
        if may_be_alone and len(attempts) <= self._options.retries:
            self._queue_alone(task, test)
        elif not all(attempt.position for attempt in attempts):
            return  # It has failed in a fresh process.
        elif repeats and task.key not in self._files_with_flakes:
            self._deferred[task.key].append(test)
        else:
            self._queue_shared(task, test)

    def _still_fails(self, key: Key) -> bool:
        attempts = self._ledger.attempts.get(key)
        return bool(
            attempts and attempts[-1].outcome in _RETRIED and self._ledger.outcome(key) in _RETRIED
        )

    def _repeats_opening_failure(self, attempt: Attempt) -> bool:
        """Whether every test of its process has failed alike, which no leftover state explains."""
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
            job.restart_after = 1 if self._useless_restarts < _FREE_RESTARTS else _BACKOFF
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

    def _learn_from_restart(self, job: SharedRetry, *, paid: bool) -> None:
        """One that made a test pass may do the same for those that failed just before it."""
        unconfirmed, job.unconfirmed, job.restarted_for = job.unconfirmed, [], ""
        if paid:
            job.restart_after = 1
            for test in unconfirmed:
                self._queue_shared(job.task, test)
        else:
            self._useless_restarts += 1
            if self._useless_restarts >= _FREE_RESTARTS:
                job.restart_after *= _BACKOFF
