"""Putting workers on jobs: who gets a seat, and who is started ahead of their turn."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from gfxgate.records import Gpu, Task
from gfxgate.runner import variables
from gfxgate.runner.backlog import Job
from gfxgate.runner.pool import Pool, Slot
from gfxgate.runner.process import WorkerConfig
from gfxgate.runner.worker import Inbox, Kill, Phase, Worker

_MEMORY_TO_SPARE = 4 << 30
_MOST_AHEAD = 8


class Scheduler:
    def __init__(self, config: WorkerConfig, pool: Pool, inbox: Inbox) -> None:
        self.workers: list[Worker] = []
        self.starts_ahead = config.options.speedups
        self._config = config
        self._pool = pool
        self._inbox = inbox
        earlier = [log.stem.rpartition("-")[2] for log in config.folder.logs.glob("*.log")]
        self._started = max(map(int, filter(str.isdigit, earlier)), default=0)

    def staff(self, jobs: list[Job], *, may_split: bool) -> None:
        """Fill the free seats in the order of `jobs`, then get the next processes ready."""
        for job in jobs:
            while self._pool.has_room and (self._unseated(job) or job.wants_worker):
                if not self._seat_on(job):
                    break
        if may_split and self._pool.has_room:
            needy = [job for job in jobs if job.wants_help and not self._help_is_coming(job)]
            if needy:
                self._seat_on(max(needy, key=lambda job: len(job.pending or ())))
        if self.starts_ahead:
            self._start_ahead(jobs)

    def feed(self, worker: Worker) -> None:
        """Answer a worker that asks for tests, as soon as it has a seat or there are none."""
        job = worker.job
        assert job
        if job.pending and worker.accepts_tests and not worker.seat:
            worker.enter(Phase.WAITING)
            return
        if not (job.pending or worker.handed or worker.tests_run) and self._config.options.speedups:
            worker.kill(Kill.RECALLED)  # It ran nothing, and torch takes a second to wind down.
            return
        tests = job.handful(self._pool.size) if worker.accepts_tests else []
        if job.one_each or not tests:
            worker.stop_assigning()
        worker.hand(tests)

    def recall(self, workers: Iterable[Worker], why: Kill = Kill.RECALLED) -> None:
        for worker in workers:
            worker.kill(why)

    def _unseated(self, job: Job) -> Worker | None:
        early = (
            w for w in self.workers if w.job is job and w.accepts_tests and not (w.seat or w.killed)
        )
        return next(early, None)

    def _help_is_coming(self, job: Job) -> bool:
        """Once a file is collected, each helper is judged by the pace with the last one at work."""
        starting = any(w.phase is not Phase.TESTING for w in self.workers if w.job is job)
        return starting and job.pending is not None

    def _seat_on(self, job: Job) -> bool:
        seat = self._pool.take(job.room, distributed=job.task.distributed)
        if not seat:
            return False
        worker = self._unseated(job) or self._open(job, seat)
        worker.seat = seat
        if worker.phase is Phase.WAITING:
            self.feed(worker)
        return True

    def _open(self, job: Job, seat: Slot | None) -> Worker:
        gpus = seat.gpus if seat else ()
        spare = self._spare_for(gpus)
        worker = (
            spare if spare and self._config.may_preload(job.task) else self._start(gpus, job.task)
        )
        worker.open(job)
        return worker

    def _spare_for(self, gpus: tuple[Gpu, ...]) -> Worker | None:
        spares = (w for w in self.workers if w.phase is Phase.SPARE and not w.killed)
        return next((spare for spare in spares if spare.gpus == gpus), None)

    def _start_ahead(self, jobs: list[Job]) -> None:
        """On the CPU, idle cores collect the next files. Test files open a GPU as they are
        imported, so there a spare imports only torch."""
        if self._pool.on_cpu:
            ahead = sum(not worker.seat for worker in self.workers)
            if ahead < min(variables.cores() - self._pool.size, _MOST_AHEAD):
                upcoming = next((job for job in jobs if job.wants_worker), None)
                # An import beside a job that may kill the machine would share the blame.
                if upcoming and self._pool.allows_company(upcoming.room) and _memory_to_spare():
                    self._open(upcoming, None)
        elif any(job.wants_worker for job in jobs):
            for gpus in {w.gpus for w in self.workers if w.phase is Phase.TESTING and not w.killed}:
                if not self._spare_for(gpus) and _memory_to_spare():
                    self._start(gpus, None)

    def _start(self, gpus: tuple[Gpu, ...], task: Task | None) -> Worker:
        self._started += 1
        name = f"{self._config.options.shard}-{self._started:04}"
        self.workers.append(Worker(self._config, name, self._inbox, gpus, task))
        return self.workers[-1]


def _memory_to_spare() -> bool:
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # A container's limit, where it has one.
        limit, used = (
            int(Path("/sys/fs/cgroup", f"memory.{n}").read_text()) for n in ("max", "current")
        )
        free = min(free, limit - used)
    return free > _MEMORY_TO_SPARE
