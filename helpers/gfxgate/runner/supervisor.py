"""The event loop that gives every test exactly one outcome, whatever its process or its GPU does.

One thread makes all decisions, and reaches the outside only through a System.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from gfxgate import console
from gfxgate.errors import StopKind
from gfxgate.records import Stop
from gfxgate.results.journal import Attempted, Ended, Event, Fault, Started, Suspected
from gfxgate.results.ledger import Ledger
from gfxgate.results.outcomes import FAILURES, Attempt, Outcome
from gfxgate.runner import blame, messages, recovery
from gfxgate.runner.backlog import Backlog
from gfxgate.runner.intake import Intake
from gfxgate.runner.pool import Pool
from gfxgate.runner.sampler import Budget, Sampler
from gfxgate.runner.scheduler import Scheduler, kill_all
from gfxgate.runner.system import GpusChecked, Incoming, Journal, System
from gfxgate.runner.triage import Triage
from gfxgate.runner.worker import Kill, Phase, Worker

_TICK = 0.1
_SHUTDOWN_WAIT = 3
# A worker on a GPU is ended early, so that the GPU can be checked, after a streak of failures:
# many of them, or a few over a long time. Each time, the file needs more to count as many.
_MANY_FAILURES, _BACKOFF = 10, 4
_FEW_FAILURES, _LONG_TIME = 3, 300


@dataclass(frozen=True)
class Hooks:
    should_stop: Callable[[], Stop | None]
    on_event: Callable[[Event], None]
    """Called once the ledger has the event, and so before any retry that follows from it."""
    on_tick: Callable[[Iterable[tuple[str, float]]], None]
    """Gets what each worker with a slot is doing, and for how many seconds it has been."""
    warn: Callable[[str], None] = console.warn


class Supervisor:
    def __init__(
        self,
        system: System,
        pool: Pool,
        ledger: Ledger,
        intake: Intake,
        journal: Journal,
        hooks: Hooks,
        budget: Budget | None = None,
    ) -> None:
        self._system = system
        self._options = options = ledger.run.options
        self._ledger = ledger
        self._intake = intake
        self._journal = journal
        self._hooks = hooks
        self._record_what_needs_no_worker()
        self._backlog = backlog = Backlog(
            ledger,
            longest_first=pool.size > 1 or bool(options.keyword),
            gpus_are_shared=pool.slots_per_gpu > 1,
        )
        self._scheduler = Scheduler(system, options, pool, backlog)
        self._triage = Triage(system, ledger, self._record, pool, backlog, self._scheduler)
        self._sampler = budget and Sampler(
            budget, system.now, ledger, self._record, pool, backlog, self._scheduler
        )

    def run(self) -> Stop | None:
        """Work until all is done, or return why not."""
        try:
            while self._has_work() and not self._triage.machine_faults.fatal:
                if stop := self._hooks.should_stop() or self._schedule():
                    return stop
                for name, batch in self._system.receive(_TICK):
                    for message in batch:
                        self._handle(name, message)
                self._enforce_deadlines()
                if self._sampler:
                    self._sampler.steer()
                self._flush()
                working = self._scheduler.working
                self._hooks.on_tick((w.activity, w.seconds_in_phase) for w in working if w.slot)
            if self._sampler and not self._triage.machine_faults.stop:
                self._sampler.finish()
            return self._triage.machine_faults.stop
        finally:
            self._shut_down()
            self._journal.close()
            self._ledger.events_on_disk = self._ledger.events

    def _flush(self) -> None:
        self._journal.flush()
        self._ledger.events_on_disk = self._ledger.events

    def _record(self, event: Event) -> None:
        self._journal.add(event)
        if isinstance(event, Suspected):  # The GPU's fault may take the machine down next.
            self._journal.sync()
        self._ledger.apply(event)
        self._hooks.on_event(event)
        if isinstance(event, Attempted) and (explanation := blame.explanation(event.attempt)):
            self._hooks.warn(explanation)

    def _record_what_needs_no_worker(self) -> None:
        for event in recovery.events(self._ledger, self._system.take_in_flight()):
            self._record(event)
        for task in self._ledger.tasks:
            if task.key not in self._ledger.collected and (hidden := self._intake.hidden(task)):
                self._record(hidden)
        self._flush()

    def _has_work(self) -> bool:
        if self._sampler and self._sampler.is_over:
            return False
        if self._scheduler.working or self._triage.checks or self._backlog.open_jobs():
            return True
        self._triage.check_at_the_end()
        return bool(self._triage.checks)

    def _schedule(self) -> Stop | None:
        jobs = self._backlog.open_jobs()
        if jobs and self._too_many_failures():
            # A retry or a GPU check may still take a failure back, so only those go on.
            jobs = [job for job in jobs if job.retry]
            if not (jobs or self._scheduler.working or self._triage.checks):
                most = self._options.max_failures
                return Stop(StopKind.MAX_FAILURES, f"stopped by --max-failures {most}")
        self._scheduler.schedule(jobs)
        return None

    def _too_many_failures(self) -> bool:
        most = self._options.max_failures
        return bool(most) and sum(self._ledger.tally[outcome] for outcome in FAILURES) >= most

    def _handle(self, name: str, message: Incoming) -> None:
        if isinstance(message, GpusChecked):
            self._triage.on_checked(name, message.faults)
        elif worker := self._scheduler.workers.get(name):
            if isinstance(message, messages.Exited):
                self._on_exit(worker, message.code)
            elif self._may_come_of_cancellation(message):
                worker.kill(Kill.UNWANTED)
            elif not worker.killed:  # Ignore messages from a worker that we have killed.
                self._on_message(worker, message)
        if self._too_many_failures():
            # One that has run its last test is left to exit, since it may crash as it does.
            testing = (
                w for w in self._scheduler.working if w.accepts_tests or w.assigned or w.test
            )
            kill_all(worker for worker in testing if not worker.job.retry)

    def _may_come_of_cancellation(self, message: messages.Message) -> bool:
        """A cancelled job's signal also ends a test's children, so that it fails or skips."""
        if not isinstance(message, messages.Result | messages.Unusable):
            return False
        stop = message.outcome is not Outcome.PASSED and self._hooks.should_stop()
        return bool(stop and stop.kind is StopKind.INTERRUPTED)

    def _on_message(self, worker: Worker, message: messages.Message) -> None:
        match message:
            case messages.Start():
                worker.test = worker.assigned.popleft()
                worker.enter(Phase.TESTING, self._options.timeout)
            case messages.Result():
                self._on_result(worker, message)
            case messages.Need():
                self._scheduler.answer(worker)
            case messages.Collected():
                self._on_collected(worker, message)
            case messages.FileFailed():
                file = worker.job.task.file
                found = worker.attempted(file, Outcome.FAILED, message.message, message.detail)
                self._triage.accept(worker, found)
            case messages.Unusable() | messages.Done():
                worker.unusable = message if isinstance(message, messages.Unusable) else None
                worker.enter(Phase.EXITING, self._options.exit_grace)

    def _on_collected(self, worker: Worker, found: messages.Collected) -> None:
        job, task = worker.job, worker.job.task
        job.startup_seconds = worker.seconds_in_phase
        worker.enter(Phase.TESTING, self._options.timeout)
        self._record(Started(worker.name, *task.key, self._ledger.events))
        earlier = self._ledger.collected.get(task.key)
        for event in self._intake.admit(task, found, earlier):
            self._record(event)
        if (collected := self._ledger.collected[task.key]) is not earlier:
            self._backlog.add(task, collected.ids[len(earlier.ids) if earlier else 0 :])
        if self._sampler:
            self._sampler.on_collected(task, job.startup_seconds)
        if not job.tests_run:
            job.last_progress = self._system.now()

    def _on_result(self, worker: Worker, result: messages.Result) -> None:
        attempt = Attempt(
            result.outcome,
            result.seconds,
            worker.name,
            worker.tests_run,
            result.message,
            result.detail,
            result.output,
            result.poisoned,
            other_messages=tuple(result.other_messages),
        )
        found = Attempted(worker.test, worker.job.task.variant, attempt)
        worker.job.count(result.seconds, self._system.now())
        worker.tests_run += 1
        worker.test = ""
        worker.enter(Phase.TESTING, self._options.timeout)  # For the teardown of its class.
        if result.poisoned:
            worker.poisoned_by = found
            worker.kill(Kill.POISONED)
            return
        if result.restart and result.outcome is Outcome.NOT_RUN and attempt.position:
            worker.assigned.appendleft(found.id)  # An earlier test kept it from running.
        else:
            self._triage.accept(worker, found)
        if result.restart:
            worker.kill(Kill.UNWANTED)
        elif result.outcome is Outcome.FAILED and self._on_a_streak(worker):
            worker.job.streaks += 1
            worker.stop_assigning()

    def _on_a_streak(self, worker: Worker) -> bool:
        if not (worker.gpus and worker.accepts_tests) or self._options.in_order:
            return False
        times = worker.failure_times
        many = len(times) >= _MANY_FAILURES * _BACKOFF**worker.job.streaks
        return many or (len(times) >= _FEW_FAILURES and times[-1] - times[0] > _LONG_TIME)

    def _enforce_deadlines(self) -> None:
        now = self._system.now()
        for worker in [w for w in self._scheduler.workers.values() if now > w.deadline]:
            if self._system.has_unread():  # If we are the slow one, its result may be waiting.
                continue
            if worker.killed:
                self._record(Fault(f"worker {worker.name} cannot be killed, and was given up"))
                self._on_exit(worker, 1)
            else:
                worker.kill(Kill.OVERDUE)

    def _on_exit(self, worker: Worker, code: int) -> None:
        self._scheduler.remove(worker)
        if not worker.is_spare:
            if worker.killed is Kill.OVERDUE and worker.phase is Phase.EXITING:
                self._hooks.warn(
                    f"{worker.job.task.file}: the process hung at exit, and was ended after "
                    f"{self._options.exit_grace:g} s"
                )
            first = not (self._ledger.attempts or self._intake.has_admitted)
            found = worker.poisoned_by or blame.finding(worker, code, self._options, first=first)
            self._triage.on_exit(worker, found)
        if worker.name in self._ledger.running:
            self._record(Ended(worker.name, self._ledger.events))
        self._flush()
        worker.process.clear_in_flight()

    def _shut_down(self) -> None:
        left = dict(self._scheduler.workers)
        for worker in left.values():
            self._suspect_if_stuck(worker)
        kill_all(left.values())
        deadline = self._system.now() + _SHUTDOWN_WAIT
        while left and self._system.now() < deadline:
            for name, batch in self._system.receive(_TICK):
                if any(isinstance(message, messages.Exited) for message in batch):
                    left.pop(name, None)
        for worker in self._scheduler.workers.values():
            worker.process.clear_in_flight()

    def _suspect_if_stuck(self, worker: Worker) -> None:
        """A process on a wedged GPU is slow to die, and the run may be stopped meanwhile."""
        found = worker.poisoned_by
        if worker.gpus and worker.test and worker.killed in (Kill.OVERDUE, Kill.FAULTY_GPU):
            found = worker.attempted(worker.test, Outcome.NOT_RUN)
        if found:
            suspect = blame.as_suspect(found, "the run was stopped before the check of its GPU")
            self._record(Suspected(*found.key, suspect.attempt))
