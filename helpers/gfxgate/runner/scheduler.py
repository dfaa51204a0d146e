"""Starts workers, gives them slots and assigns them tests."""

from collections.abc import Iterable

from gfxgate.options import Options
from gfxgate.records import Gpu, Task
from gfxgate.runner.backlog import Backlog
from gfxgate.runner.job import Job
from gfxgate.runner.pool import Pool, Slot
from gfxgate.runner.system import Process, System
from gfxgate.runner.worker import Kill, Phase, Worker

_MOST_STARTED_EARLY = 8


class Scheduler:
    def __init__(self, system: System, options: Options, pool: Pool, backlog: Backlog) -> None:
        self.workers: dict[str, Worker] = {}
        """The live ones, by name."""
        self._system = system
        self._options = options
        self._pool = pool
        self._backlog = backlog
        self._starts_early = options.speedups
        for process in system.spares:
            self._adopt(process)

    @property
    def working(self) -> list[Worker]:
        return [worker for worker in self.workers.values() if not worker.is_spare]

    def schedule(self, jobs: list[Job]) -> None:
        """Fill the free slots in the order of `jobs`, then start the next processes early."""
        for job in jobs:
            while self._pool.has_free_slot and (job.needs_worker or self._started_early(job)):
                if not self._give_slot(job):
                    break
        if self._pool.has_free_slot and not self._options.in_order:
            now = self._system.now()
            long = [job for job in jobs if job.worth_splitting(now) and not self._is_starting(job)]
            if long:
                self._give_slot(max(long, key=lambda job: len(job.pending)))
        if self._starts_early:
            self._start_early(jobs)

    def answer(self, worker: Worker) -> None:
        """Answer a worker that asks for tests, as soon as it has a slot or there are none."""
        job = worker.job
        if job.pending and worker.accepts_tests and not worker.slot:
            worker.enter(Phase.WAITING)
            return
        if not (job.pending or worker.assigned or worker.tests_run) and self._options.speedups:
            worker.kill(Kill.UNWANTED)  # It ran nothing, and torch takes a second to exit.
            return
        tests = job.next_batch(self._pool.size) if worker.accepts_tests else []
        if job.isolated or not tests:
            worker.stop_assigning()
        worker.assign(tests)

    def remove(self, worker: Worker) -> None:
        """Forget a process that has exited. Its slot and its tests are held until `release`."""
        del self.workers[worker.name]
        if worker.is_spare and not worker.killed:
            self._starts_early = False  # The next spare would die too.

    def release(self, worker: Worker) -> None:
        worker.stop_assigning()
        worker.job.put_back(worker.assigned)
        if worker.slot:
            self._pool.release(worker.slot)
        waiting = (w for w in self.working if w.phase is Phase.WAITING)
        kill_all(w for w in waiting if not self._backlog.is_open(w.job))

    def _started_early(self, job: Job) -> Worker | None:
        own = (w for w in self.workers.values() if w.works_on(job))
        return next((w for w in own if w.accepts_tests and not (w.slot or w.killed)), None)

    def _is_starting(self, job: Job) -> bool:
        """Whether a collected file has a worker whose effect on the pace is not yet known."""
        own = (w for w in self.workers.values() if w.works_on(job))
        return job.collected and any(w.phase is not Phase.TESTING for w in own)

    def _give_slot(self, job: Job) -> bool:
        slot = self._pool.take(job.exclusivity, distributed=job.task.distributed)
        if not slot:
            return False
        worker = self._started_early(job) or self._open(job, slot)
        worker.slot = slot
        if worker.phase is Phase.WAITING:
            self.answer(worker)
        return True

    def _open(self, job: Job, slot: Slot | None) -> Worker:
        gpus = slot.gpus if slot else ()
        worker = self._spare_for(gpus)
        if not (worker and self._system.may_preload(job.task)):
            worker = self._start(gpus, job.task)
        worker.open(job)
        return worker

    def _spare_for(self, gpus: tuple[Gpu, ...]) -> Worker | None:
        spares = (w for w in self.workers.values() if w.is_spare and not w.killed)
        return next((spare for spare in spares if spare.gpus == gpus), None)

    def _start_early(self, jobs: list[Job]) -> None:
        """On the CPU, idle cores collect the next files.

        Test files open a GPU as they are imported, so with GPUs a spare imports only torch.
        """
        upcoming = next((job for job in jobs if job.needs_worker), None)
        if not upcoming:
            return
        workers = self.workers.values()
        if self._pool.on_cpu:
            idle_cores = min(self._system.cores - self._pool.size, _MOST_STARTED_EARLY)
            if (
                sum(not worker.slot for worker in workers) < idle_cores
                # An import beside a job that may kill the machine would be suspected with it.
                and self._pool.can_run_beside_others(upcoming.exclusivity)
                and self._system.has_spare_memory()
            ):
                self._open(upcoming, None)
        else:
            for gpus in [w.gpus for w in workers if w.phase is Phase.TESTING and not w.killed]:
                if not self._spare_for(gpus) and self._system.has_spare_memory():
                    self._start(gpus, None)

    def _start(self, gpus: tuple[Gpu, ...], task: Task | None) -> Worker:
        return self._adopt(self._system.start(gpus, task))

    def _adopt(self, process: Process) -> Worker:
        worker = self.workers[process.name] = Worker(process, self._options, self._system.now)
        return worker


def kill_all(workers: Iterable[Worker], why: Kill = Kill.UNWANTED) -> None:
    for worker in workers:
        worker.kill(why)
