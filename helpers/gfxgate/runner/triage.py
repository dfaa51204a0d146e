"""Decides whether a failure is the test's or the machine's, and records it accordingly."""

from collections.abc import Callable
from dataclasses import dataclass

from gfxgate import ids
from gfxgate.records import Gpu, task_of
from gfxgate.results.journal import Attempted, Event, Fault, Suspected
from gfxgate.results.ledger import Ledger
from gfxgate.results.outcomes import FAILURES, Outcome
from gfxgate.runner import blame
from gfxgate.runner.backlog import Backlog
from gfxgate.runner.machine_faults import MachineFaults
from gfxgate.runner.pool import Exclusivity, Pool
from gfxgate.runner.scheduler import Scheduler, kill_all
from gfxgate.runner.system import GpuFault, System
from gfxgate.runner.unverified import Unverified, in_doubt
from gfxgate.runner.worker import Kill, Phase, Worker

_GPU_FAILED = "its GPU stopped working"


@dataclass(frozen=True)
class _Check:
    marks: dict[Gpu, int]
    """For each GPU under check, how far its results reached when the check began."""
    worker: Worker | None
    """The worker whose exit led to it. Its slot stays taken meanwhile."""
    found: Attempted | None


class Triage:
    def __init__(
        self,
        system: System,
        ledger: Ledger,
        record: Callable[[Event], None],
        pool: Pool,
        backlog: Backlog,
        scheduler: Scheduler,
    ) -> None:
        self.checks: dict[str, _Check] = {}
        """The checks in progress, by name."""
        self.machine_faults = MachineFaults(system, ledger, record)
        self._system = system
        self._ledger = ledger
        self._record = record
        self._pool = pool
        self._backlog = backlog
        self._scheduler = scheduler
        self._tasks = {task.key: task for task in ledger.tasks}
        self._unverified = Unverified()

    def accept(self, worker: Worker, found: Attempted, *, verified: bool = False) -> None:
        """Record an attempt. Unless it is `verified`, a later GPU check may withdraw it."""
        failed = found.attempt.outcome in FAILURES
        if failed and self.machine_faults.absorb(found):
            return
        self._record(found)
        if not (verified or blame.shows_broken_wheel(found.attempt)):
            self._unverified.add(worker.gpus, found)
        if failed and self._ledger.outcome(found.key) in FAILURES:
            worker.failure_times.append(self._system.now())
        if not ids.is_file(found.id):
            last = not (worker.assigned or worker.job.pending)
            if self._backlog.retries.after_attempt(worker.job, found.id, found.attempt, last=last):
                worker.assigned.appendleft(found.id)
                worker.kill(Kill.UNWANTED)

    def on_exit(self, worker: Worker, found: Attempted | None) -> None:
        """After any trouble, the worker's GPUs are checked before they get other work."""
        if worker.killed is Kill.FAULTY_GPU:
            if worker.test:
                in_flight = worker.attempted(worker.test, Outcome.NOT_RUN)
                self._record(blame.as_suspect(in_flight, _GPU_FAILED))
            self._scheduler.release(worker)
            return
        failed = bool(found and found.attempt.outcome in FAILURES)
        trouble = failed or worker.failure_times or worker.killed in (Kill.OVERDUE, Kill.POISONED)
        if not (trouble and worker.slot and worker.gpus):
            self._conclude(worker, found, verified=False)
            self._scheduler.release(worker)
            return
        if not found or blame.shows_broken_wheel(found.attempt):
            self._conclude(worker, found, verified=True)
            found = None
        elif not worker.unusable:  # A file that only raised did not do this to the GPU.
            suspect = blame.as_suspect(found, "the run was stopped during the check of its GPU")
            self._record(Suspected(*found.key, suspect.attempt))
        if worker.slot.exclusivity is Exclusivity.SHARED:
            worker.slot.exclusivity = Exclusivity.GPU
        self._check(f"check of {worker.name}", worker.gpus, worker, found)

    def check_at_the_end(self) -> None:
        """A faulty GPU can also be the reason for a skip, or for a failure that is expected."""
        for gpu in self._pool.gpus:
            if not self._unverified.all_passed(gpu):
                self._check(f"last check of {gpu}", (gpu,), None, None)

    def on_checked(self, name: str, faults: dict[Gpu, GpuFault]) -> None:
        check = self.checks.pop(name)
        worker, found, suspect = check.worker, check.found, None
        healthy = [gpu for gpu in check.marks if gpu in self._pool.gpus and gpu not in faults]
        for gpu in healthy:
            self._unverified.verify(gpu, check.marks[gpu])
        if worker and found and len(healthy) == len(check.marks):
            self._conclude(worker, found, verified=True)
        elif worker and found and not worker.unusable:
            suspect = found
            self._record(blame.as_suspect(suspect, _GPU_FAILED))
            if ids.is_file(suspect.id) and not worker.tests_run:
                self._backlog.abandon(worker.job.task)
        for gpu, fault in faults.items():
            if gpu in self._pool.gpus:
                self._retire(gpu, fault, suspect)
        if worker:
            self._scheduler.release(worker)

    def _check(
        self, name: str, gpus: tuple[Gpu, ...], worker: Worker | None, found: Attempted | None
    ) -> None:
        raised = found is not None and found.attempt.outcome is Outcome.FAILED
        thorough = raised or any(map(self._unverified.has_failures, gpus))
        self.checks[name] = _Check({gpu: self._unverified.mark(gpu) for gpu in gpus}, worker, found)
        self._system.check_gpus(name, gpus, thorough=thorough)

    def _conclude(self, worker: Worker, found: Attempted | None, *, verified: bool) -> None:
        """Act on the exit of a worker whose GPUs, if it had any, are not the cause."""
        job = worker.job
        if not found:
            worker.assigned.extendleft(filter(None, [worker.test]))
        elif (
            worker.poisoned_by
            and found.attempt.outcome is Outcome.SKIPPED
            and found.attempt.position
        ):
            self._record(blame.withdrawn(found, "an earlier test had broken the process's device"))
            worker.assigned.appendleft(found.id)
        else:
            self.accept(worker, found, verified=verified)
        if found and ids.is_file(found.id):
            # A restart needs progress. One death before the first test may be bad luck.
            job.deaths_before_a_test += not worker.tests_run
            if worker.unusable or worker.phase is Phase.IMPORTING or job.deaths_before_a_test > 1:
                self._backlog.abandon(job.task)

    def _withdraw(self, result: Attempted, gpu: Gpu, *, first: bool) -> None:
        """Take back a result from a faulty GPU, so that its test runs again on another."""
        key, attempt = result.key, result.attempt
        if attempt not in self._ledger.attempts.get(key, ()):
            return  # Its worker had a second faulty GPU.
        # A teardown cannot be run again, and a test that a second GPU fails under may be the cause.
        teardown = ids.is_file(result.id) and attempt.outcome in FAILURES
        suspect = teardown or (first and key in self._ledger.withdrawn)
        self._record(
            blame.withdrawn(result, f"{gpu} failed its check after this {attempt.outcome}")
        )
        if suspect:
            self._record(blame.as_suspect(result, _GPU_FAILED))
        else:
            self._backlog.requeue(self._tasks[task_of(key)], result.id)

    def _retire(self, gpu: Gpu, fault: GpuFault, suspect: Attempted | None) -> None:
        sudden = not fault.wrong_results and suspect is not None and not ids.is_file(suspect.id)
        for number, result in enumerate(in_doubt(self._unverified.take(gpu), sudden=sudden)):
            self._withdraw(result, gpu, first=not (number or suspect))
        self._pool.gpus.remove(gpu)
        named = f" (the suspect is {suspect.id})" if suspect else ""
        message = f"{gpu} was retired{named}: {fault.message}"
        self._record(Fault(message))
        kill_all((w for w in self._scheduler.workers.values() if gpu in w.gpus), Kill.FAULTY_GPU)
        if self._pool.exhausted:
            left = "too few healthy GPUs are" if self._pool.gpus else "no healthy GPU is"
            self.machine_faults.block(f"{left} left: {message}", fatal=True)
