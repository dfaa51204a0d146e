"""Sees every test to exactly one outcome, whatever its process or its GPU does.

One thread makes all decisions. Others only read pipes and probe GPUs, and post to the inbox.
"""

import queue
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from gfxgate import console
from gfxgate.errors import MachineFault, StopKind
from gfxgate.records import Gpu, Stop
from gfxgate.results import journal
from gfxgate.results.journal import Attempted, Event, Fault, Stranded
from gfxgate.results.ledger import Ledger
from gfxgate.results.outcomes import FAILURES, Attempt, Outcome
from gfxgate.runner import blame, messages
from gfxgate.runner.backlog import Backlog
from gfxgate.runner.intake import Intake
from gfxgate.runner.pool import Exclusivity, Pool
from gfxgate.runner.process import WorkerConfig
from gfxgate.runner.scheduler import Scheduler
from gfxgate.runner.worker import Inbox, Kill, Phase, Worker

_TICK = 0.1
# How often a test, or an import, may be in flight at the machine's death before it is given up.
# Imports get one more chance, since a run spends so much of its time in them.
_MOST_STRANDINGS = {"test": 2, "import": 3}
_NEARLY_FULL = 16 << 20


@dataclass(frozen=True)
class Checkup:
    """The state of a dead worker's GPUs, seen from outside."""

    sick: dict[Gpu, str]
    finding: Attempted | None


@dataclass(frozen=True)
class Watchers:
    """The supervisor's ties to the outside."""

    sickness: Callable[[Gpu], str]
    """Probes a GPU, and says what is wrong with it if it stays sick. It may take minutes."""
    should_stop: Callable[[], Stop | None]
    on_event: Callable[[Event], None]
    on_tick: Callable[[list[Worker]], None]


class Supervisor:
    def __init__(
        self, config: WorkerConfig, pool: Pool, ledger: Ledger, intake: Intake, watchers: Watchers
    ) -> None:
        self._config = config
        self._options = config.options
        self._pool = pool
        self._ledger = ledger
        self._intake = intake
        self._watchers = watchers
        self._inbox: Inbox = queue.SimpleQueue()
        self._crew = Scheduler(config, pool, self._inbox)
        self._checkups = 0
        self._journal = journal.Writer(config.folder.journal)
        self._settle_what_needs_no_worker()
        self._backlog = Backlog(
            ledger,
            longest_first=pool.size > 1 or bool(self._options.keyword),
            gpus_are_shared=pool.seats_per_gpu > 1,
        )

    def run(self) -> Stop | None:
        """Work until all is done, or say why not."""
        try:
            while self._busy():
                if stop := self._watchers.should_stop() or self._staff():
                    return stop
                self._read_inbox()
                self._enforce_deadlines()
                self._journal.flush()
                self._watchers.on_tick(self._crew.workers)
            return None
        finally:
            self._dismiss_everyone()
            self._journal.close()

    def _record(self, event: Event) -> None:
        self._journal.add(event)
        self._ledger.apply(event)
        self._watchers.on_event(event)

    def _settle_what_needs_no_worker(self) -> None:
        for key in self._config.folder.take_in_flight():
            self._record(Stranded(*key))
            kind = "test" if "::" in key[0] else "import"
            if (times := self._ledger.strandings[key]) >= _MOST_STRANDINGS[kind]:
                found = Attempted(*key, Attempt(Outcome.NOT_RUN))
                self._record(blame.as_suspect(found, f"the machine or gfxgate died, {times} times"))
                self._record(
                    Fault(f"the run died {times} times in {key[0]}, which is now left out")
                )
        for task in self._ledger.tasks:
            if task.key not in self._ledger.collected and (hidden := self._intake.hidden(task)):
                self._record(hidden)
        self._journal.flush()

    def _busy(self) -> bool:
        at_work = any(worker.job for worker in self._crew.workers)
        return at_work or bool(self._checkups) or any(self._backlog.open_jobs())

    def _staff(self) -> Stop | None:
        jobs = list(self._backlog.open_jobs())
        if self._pool.exhausted:
            return Stop(MachineFault.kind, f"no healthy GPU is left: {self._ledger.faults[-1]}")
        if self._too_many_failures():
            # A retry may yet take a failure back, so those go on, and only those.
            jobs = [job for job in jobs if job.retry]
            if not jobs and not any(w.job and w.job.retry for w in self._crew.workers):
                return Stop(
                    StopKind.MAX_FAILURES, f"stopped by --max-failures {self._options.max_failures}"
                )
        self._crew.staff(jobs, may_split=not self._options.in_order)
        return None

    def _too_many_failures(self) -> bool:
        most = self._options.max_failures
        return bool(most) and sum(self._ledger.tally[outcome] for outcome in FAILURES) >= most

    def _read_inbox(self) -> None:
        with suppress(queue.Empty):
            posts = [self._inbox.get(timeout=_TICK)]
            posts += (self._inbox.get() for _ in range(self._inbox.qsize()))
            for worker, batch in posts:
                for message in batch:
                    self._handle(worker, message)

    def _handle(self, worker: Worker, message: object) -> None:
        match message:
            case Checkup():
                self._on_checkup(worker, message)
            case messages.Exited() if worker in self._crew.workers:
                self._on_exit(worker, message.code)
            case _ if worker.killed:
                pass  # Its story was fixed at the moment that we struck.
            case messages.Start():
                worker.test = worker.handed.popleft()
                worker.enter(Phase.TESTING, self._options.timeout)
            case messages.Result():
                self._on_result(worker, message)
            case messages.Need():
                self._crew.feed(worker)
            case messages.Collected():
                self._on_collected(worker, message)
            case messages.Unusable() | messages.Done():
                worker.unusable = message if isinstance(message, messages.Unusable) else None
                worker.enter(Phase.EXITING, self._options.exit_grace)

    def _on_collected(self, worker: Worker, found: messages.Collected) -> None:
        job = worker.job
        assert job
        job.startup = time.monotonic() - worker.since
        worker.enter(Phase.TESTING, self._options.timeout)
        if job.pending is None:
            for event in self._intake.admit(job.task, found):
                self._record(event)
            self._backlog.fill(job)

    def _on_result(self, worker: Worker, result: messages.Result) -> None:
        assert worker.job
        attempt = Attempt(
            result.outcome,
            result.seconds,
            worker.name,
            worker.tests_run,
            result.message,
            result.detail,
            result.output,
            result.poisoned,
        )
        found = Attempted(worker.test, worker.job.task.variant, attempt)
        worker.job.count(result.seconds)
        worker.tests_run += 1
        worker.test = ""
        if result.poisoned:
            worker.held = found
            worker.kill(Kill.POISONED)
        else:
            self._accept(worker, found)

    def _accept(self, worker: Worker, found: Attempted) -> None:
        """Record an attempt that no sick GPU excuses."""
        assert worker.job
        task, failed = worker.job.task, found.attempt.outcome in FAILURES
        if failed and shutil.disk_usage(self._config.scratch).free < _NEARLY_FULL:
            raise MachineFault(
                f"the disk that holds {self._config.scratch.parent} is full, so {found.id} is not "
                "blamed. Free some space, or move TMPDIR, and go on with --resume."
            )
        self._record(found)
        if failed and found.id != task.file:
            self._backlog.retry_if_due(task, found.id)
        if failed and self._too_many_failures():
            self._crew.recall(w for w in self._crew.workers if w.job and not w.job.retry)

    def _enforce_deadlines(self) -> None:
        now = time.monotonic()
        for worker in [worker for worker in self._crew.workers if now > worker.deadline]:
            if worker.killed:
                self._record(Fault(f"worker {worker.name} cannot be killed, and was given up"))
                self._on_exit(worker, 1)
            elif self._inbox.empty():  # If we are the slow one, its news may be waiting there.
                worker.kill(Kill.OVERDUE)

    def _on_exit(self, worker: Worker, code: int) -> None:
        self._crew.workers.remove(worker)
        worker.forget()
        if not worker.job:
            self._crew.starts_ahead &= bool(worker.killed)  # Spares that die would do so for ever.
            return
        if worker.killed is Kill.OVERDUE and worker.phase is Phase.EXITING:
            console.warn(
                f"{worker.job.task.file}: the process hung at exit, and was ended after "
                f"{self._options.exit_grace:g} s"
            )
        found = worker.held or blame.finding(worker, code, self._options)
        alarming = worker.killed is Kill.OVERDUE or (
            found is not None and found.attempt.outcome is not Outcome.SKIPPED
        )
        if worker.killed is Kill.SICK_GPU and worker.test:
            found = Attempted(worker.test, worker.job.task.variant, Attempt(Outcome.NOT_RUN))
            self._record(blame.as_suspect(found, "its GPU fell sick"))
            self._release(worker)
        elif alarming and worker.seat and worker.gpus:
            self._start_checkup(worker, found)
        else:
            self._conclude(worker, found)

    def _start_checkup(self, worker: Worker, found: Attempted | None) -> None:
        def check() -> None:
            sick = {gpu: why for gpu in worker.gpus if (why := self._watchers.sickness(gpu))}
            self._inbox.put((worker, [Checkup(sick, found)]))

        assert worker.seat
        if worker.seat.room is Exclusivity.SHARED:
            worker.seat.room = Exclusivity.GPU  # Nobody new sits down until we know.
        self._checkups += 1
        threading.Thread(target=check, daemon=True).start()

    def _on_checkup(self, worker: Worker, checkup: Checkup) -> None:
        assert worker.job
        self._checkups -= 1
        if not checkup.sick:
            self._conclude(worker, checkup.finding)
            return
        # A file that merely raised, or died after its last test, did not do this to the GPU.
        found, task = checkup.finding, worker.job.task
        if found and (found.id != task.file or worker.phase is Phase.IMPORTING):
            self._record(blame.as_suspect(found, "its GPU fell sick"))
            if found.id == task.file:
                self._backlog.abandon(task)
        else:
            found = None
        for gpu, why in checkup.sick.items():
            if gpu in self._pool.gpus:
                self._pool.gpus.remove(gpu)
                suspect = f" (the suspect is {found.id})" if found else ""
                self._record(Fault(f"{gpu} was retired{suspect}: {why}"))
                self._crew.recall((w for w in self._crew.workers if gpu in w.gpus), Kill.SICK_GPU)
        self._release(worker)

    def _conclude(self, worker: Worker, found: Attempted | None) -> None:
        job = worker.job
        assert job
        if found:
            self._accept(worker, found)
        elif worker.test:
            worker.handed.appendleft(worker.test)
        if found and found.id == job.task.file:
            # A restart needs progress. One death before the first test may be bad luck.
            job.fruitless_deaths += not worker.tests_run
            if worker.unusable or worker.phase is Phase.IMPORTING or job.fruitless_deaths > 1:
                self._backlog.abandon(job.task)
        self._release(worker)

    def _release(self, worker: Worker) -> None:
        assert worker.job
        worker.stop_assigning()
        self._backlog.give_back(worker.job, worker.handed)
        if worker.seat:
            self._pool.give_back(worker.seat)
        waiting = (w for w in self._crew.workers if w.phase is Phase.WAITING)
        self._crew.recall(w for w in waiting if w.job and not w.job.has_work)

    def _dismiss_everyone(self) -> None:
        left = set(self._crew.workers)
        self._crew.recall(left)
        for worker in left:
            worker.forget()
        deadline = time.monotonic() + 3
        with suppress(queue.Empty):
            while left:
                worker, batch = self._inbox.get(timeout=max(0, deadline - time.monotonic()))
                if batch and isinstance(batch[0], messages.Exited):
                    worker.forget()
                    left.discard(worker)
