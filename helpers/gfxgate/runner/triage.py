"""Decides whether a failure is the test's or the machine's, and records it accordingly."""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from gfxgate import ids
from gfxgate.errors import StopKind
from gfxgate.records import Gpu, Stop, task_of
from gfxgate.results.journal import Attempted, Event, Fault, Suspected, Withdrawn
from gfxgate.results.ledger import Ledger
from gfxgate.results.outcomes import FAILURES, Outcome
from gfxgate.runner import blame
from gfxgate.runner.backlog import Backlog
from gfxgate.runner.pool import Exclusivity, Pool
from gfxgate.runner.scheduler import Scheduler, kill_all
from gfxgate.runner.system import GpuFault, System
from gfxgate.runner.unverified import Unverified, in_doubt
from gfxgate.runner.worker import Kill, Phase, Worker
from gfxgate.text import first_line

_MOST_MACHINE_FAULTS = 10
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
        self.machine_fault: Stop | None = None
        """Why the run is blocked, even if it goes on to its end."""
        self.must_stop = False
        self._system = system
        self._ledger = ledger
        self._record = record
        self._pool = pool
        self._backlog = backlog
        self._scheduler = scheduler
        self._tasks = {task.key: task for task in ledger.tasks}
        self._unverified = Unverified()
        self._machine_faults = 0

    def accept(self, worker: Worker, found: Attempted, *, verified: bool = False) -> None:
        """Record an attempt. Unless it is `verified`, a later GPU check may withdraw it."""
        failed = found.attempt.outcome in FAILURES
        if failed and self._excuse_for_machine(worker, found):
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
        worker, found = check.worker, check.found
        faulty = [gpu for gpu in check.marks if gpu in faults or gpu not in self._pool.gpus]
        suspect = found if worker and not worker.unusable else None
        if worker and found and not faulty:
            self._conclude(worker, found, verified=True)
        elif worker and suspect:
            self._record(blame.as_suspect(suspect, _GPU_FAILED))
            if ids.is_file(suspect.id) and not worker.tests_run:
                self._backlog.abandon(worker.job.task)
        for gpu, mark in check.marks.items():
            if gpu not in faulty:
                self._unverified.verify(gpu, mark)
                continue
            fault = faults.get(gpu)
            sudden = bool(
                fault and not fault.wrong_results and suspect and not ids.is_file(suspect.id)
            )
            results = self._unverified.take(gpu)
            for number, result in enumerate(in_doubt(results, sudden=sudden)):
                self._withdraw(result, gpu, first=not (number or suspect))
            if fault and gpu in self._pool.gpus:
                self._retire(gpu, fault.message, suspect)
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
        job = worker.job
        if not found:
            worker.assigned.extendleft(filter(None, [worker.test]))
        elif (
            found.attempt.outcome is Outcome.SKIPPED and worker.poisoned_by and worker.tests_run > 1
        ):
            # It skipped itself because an earlier test had broken the process's device.
            self._record(Withdrawn(*found.key, worker.name, found.attempt.position))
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
        suspect = _failed_teardown(result) or (first and key in self._ledger.withdrawn)
        message = f"{gpu} failed its check after this test had {attempt.outcome}"
        self._record(Withdrawn(*key, attempt.worker, attempt.position, _quoting(message, result)))
        if suspect:
            self._record(blame.as_suspect(result, _GPU_FAILED))
        else:
            self._backlog.requeue(self._tasks[task_of(key)], result.id)

    def _retire(self, gpu: Gpu, fault: str, suspect: Attempted | None) -> None:
        self._pool.gpus.remove(gpu)
        named = f" (the suspect is {suspect.id})" if suspect else ""
        message = f"{gpu} was retired{named}: {fault}"
        self._record(Fault(message))
        kill_all((w for w in self._scheduler.workers.values() if gpu in w.gpus), Kill.FAULTY_GPU)
        if self._pool.exhausted:
            left = "too few healthy GPUs are" if self._pool.gpus else "no healthy GPU is"
            self.machine_fault = Stop(StopKind.MACHINE, f"{left} left: {message}")
            self.must_stop = True

    def _excuse_for_machine(self, worker: Worker, found: Attempted) -> bool:
        """If a failure comes from a full disk or the like, leave its test for --resume."""
        attempt = found.attempt
        if folder := self._system.full_disk():
            cause, advice = f"the disk that holds {folder} is full", "Free space, or move TMPDIR."
        elif (sign := blame.machine_sign(attempt)) and not self._rule_names_error(found):
            cause, advice = sign.meaning, sign.advice
        else:
            return False
        message = _quoting(cause, found)
        if ids.is_file(found.id) and attempt.position:
            not_run = replace(attempt, outcome=Outcome.NOT_RUN, message=message)
            self._record(replace(found, attempt=not_run))
        else:
            self._record(Withdrawn(*found.key, attempt.worker, attempt.position, message))
        fault = f"{cause}, so {found.id} is not blamed"
        self._record(Fault(fault))
        self._machine_faults += 1
        self.machine_fault = Stop(StopKind.MACHINE, f"{fault}. {advice} Then use --resume.")
        self.must_stop |= bool(folder) or self._machine_faults >= _MOST_MACHINE_FAULTS
        return True

    def _rule_names_error(self, found: Attempted) -> bool:
        rules = self._ledger.rules(found.key)
        return any(rule.error and rule.excuses(found.attempt.message) for rule in rules)


def _failed_teardown(result: Attempted) -> bool:
    return ids.is_file(result.id) and result.attempt.outcome in FAILURES


def _quoting(reason: str, result: Attempted) -> str:
    said = first_line(result.attempt.message)
    return f"{reason}: {said}" if said else reason
