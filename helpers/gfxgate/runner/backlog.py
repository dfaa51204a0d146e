"""The work that is left, as jobs in the order in which they should start."""

from collections.abc import Iterable, Mapping

from gfxgate.records import Key, Task
from gfxgate.results.ledger import Ledger
from gfxgate.rules.match import hides_file
from gfxgate.runner.job import Job
from gfxgate.runner.pool import Exclusivity
from gfxgate.runner.retries import Retries


def _is_suspected(job: Job) -> bool:
    return job.exclusivity is Exclusivity.MACHINE and not job.task.distributed


class Backlog:
    def __init__(self, ledger: Ledger, *, longest_first: bool, gpus_are_shared: bool) -> None:
        self._ledger = ledger
        self._gpus_are_shared = gpus_are_shared
        self._abandoned: set[Key] = set()
        self.retries = Retries(ledger, self._exclusivity_of_test)
        tasks = ledger.tasks
        tasks = sorted(tasks, key=lambda task: -task.weight) if longest_first else tasks
        self._jobs = [
            Job(task, self._exclusivity_of(task), collected=False, isolated=task.isolated)
            for task in tasks
            if self._may_import(task)
        ]
        for job in [job for job in self._jobs if job.task.key in ledger.collected]:
            tests = ledger.collected[job.task.key].ids
            self.add(job.task, tests)
            for test in tests:
                self.retries.consider(job.task, test)
        # What may have killed the machine runs last.
        self._jobs.sort(key=_is_suspected)

    def open_jobs(self) -> list[Job]:
        return [job for job in (*self.retries.jobs, *self._jobs) if self.is_open(job)]

    def is_open(self, job: Job) -> bool:
        return job.has_work and job.task.key not in self._abandoned

    def add(self, task: Task, tests: Iterable[str]) -> None:
        """Queue those of a collected file's tests that have no attempt and are not deselected."""
        ledger = self._ledger
        jobs = {(job.exclusivity, job.isolated): job for job in self._jobs if job.task is task}
        for job in jobs.values():
            job.collected = True
        for test in tests:
            key = test, task.variant
            if key in ledger.attempts or ledger.is_deselected(key):
                continue
            if key in ledger.strandings:  # It runs alone, so that a second death points at it.
                needs = Exclusivity.MACHINE, True
            else:
                needs = self._exclusivity_of_test(task, test), task.isolated or self._is_risky(key)
            if needs not in jobs:
                jobs[needs] = Job(task, needs[0], isolated=needs[1])
                self._jobs.append(jobs[needs])
            jobs[needs].pending.append(test)

    def requeue(self, task: Task, name: str) -> None:
        """Run a test or a file again, after an attempt at it was withdrawn."""
        if name == task.file:
            if task.key not in self._ledger.attempts:
                self._abandoned.discard(task.key)
        elif not self.retries.is_queued((name, task.variant)):
            self.add(task, [name])
            self.retries.consider(task, name)

    def withhold(self, task: Task) -> list[str]:
        """Take a file's tests out of the queue, apart from retries. `add` queues them again."""
        tests: list[str] = []
        for job in (job for job in self._jobs if job.task is task):
            tests += job.pending
            job.pending.clear()
        return tests

    def reorder(self, positions: Mapping[Key, int]) -> None:
        """Start the files in the order of their positions. What must run alone, because it may
        have killed the machine, goes before them: later, no time may be left for it."""
        self._jobs.sort(key=lambda job: (not _is_suspected(job), positions.get(job.task.key, 0)))

    def abandon(self, task: Task) -> None:
        """Start no more processes on a file."""
        self._abandoned.add(task.key)

    def _may_import(self, task: Task) -> bool:
        """A file is not imported again if its import ended it, or may have killed a GPU."""
        earlier = self._ledger.attempts.get(task.key, ())
        if any(attempt.suspect and not attempt.position for attempt in earlier):
            return False
        return not earlier or task.key in self._ledger.collected

    def _exclusivity_of(self, task: Task) -> Exclusivity:
        if task.distributed or self._ledger.strandings[task.key]:
            return Exclusivity.MACHINE
        return Exclusivity.GPU if task.alone else Exclusivity.SHARED

    def _exclusivity_of_test(self, task: Task, test: str) -> Exclusivity:
        of_file = self._exclusivity_of(task)
        shared = of_file is Exclusivity.SHARED and self._gpus_are_shared
        return (
            Exclusivity.GPU if shared and self._ledger.is_serial((test, task.variant)) else of_file
        )

    def _is_risky(self, key: Key) -> bool:
        """A test that a `skip` rule names runs only under --debug."""
        rule = self._ledger.rule(key)
        return bool(rule and rule.action == "skip" and not hides_file(rule))
