"""Keeps a run within its --budget, and divides that time among the files.

Each file has a turn, in which it runs its tests in their ranked order until its quota is spent.
The lightest files go first, so that what they do not use passes to the heavier ones. Time that is
left after the last turn goes to the files that were cut short.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

from gfxgate.planning.plan import STARTUP_SECONDS
from gfxgate.planning.ranking import Ranking
from gfxgate.records import Task, task_of
from gfxgate.results.journal import BudgetSpent, Event
from gfxgate.results.ledger import Ledger
from gfxgate.results.outcomes import Outcome
from gfxgate.runner.backlog import Backlog
from gfxgate.runner.pool import Pool
from gfxgate.runner.scheduler import Scheduler
from gfxgate.runner.worker import Kill, Phase, Worker
from gfxgate.text import duration

_WITH_EXIT = 1.25
"""What a process costs in all, as a multiple of its import."""
_MOST_FOR_REGRESSED, _MOST_FOR_RETRIES = 0.5, 0.25
"""The parts of the time that may be set aside for them."""
_FILLER = 0.01
"""A test that is under this part of a quota is queued even after the quota is full, in case the
machine is faster than the durations say."""
# A test may hang once it has taken this part of the time, and this multiple of its own duration.
_STALLED_PART, _STALLED_MULTIPLE = 0.25, 3


@dataclass(frozen=True)
class Budget:
    seconds: float
    """Until the workers must have stopped."""
    ranking: Ranking


class Sampler:
    def __init__(
        self,
        budget: Budget,
        now: Callable[[], float],
        ledger: Ledger,
        record: Callable[[Event], None],
        pool: Pool,
        backlog: Backlog,
        scheduler: Scheduler,
    ) -> None:
        self._ranking, self._now, self._ledger, self._record = budget.ranking, now, ledger, record
        self._pool, self._backlog, self._scheduler = pool, backlog, scheduler
        self._seconds = budget.seconds
        resumed_after = sum(one.seconds for own in ledger.attempts.values() for one in own)
        self._end = now() + budget.seconds - resumed_after / pool.size
        self._last_tick = now()
        self._startups: list[float] = []

        tasks = {job.task.key: job.task for job in backlog.open_jobs()}
        self._weights = {task.key: self._weigh(task) for task in tasks.values()}
        self._for_regressed = {
            key: sum(self._ranking.seconds(task, test) for test in self._ranking.regressed(task))
            for key, task in tasks.items()
        }
        # If the time may not reach every file, it is the light ones that are left out.
        reaches_all = len(tasks) * STARTUP_SECONDS / pool.size < budget.seconds / 2
        order = sorted(tasks.values(), key=self._weight, reverse=not reaches_all)
        order.sort(key=lambda task: not self._for_regressed[task.key])
        self._positions = {task.key: position for position, task in enumerate(order)}
        backlog.reorder(self._positions)

        # In a resumed run, the files that were tried last go on with their turns.
        had_turn = list(dict.fromkeys(map(task_of, ledger.attempts)))[: -pool.size]
        self._waiting = [task for task in order if task.key not in had_turn]
        self._quotas: dict[Task, float] = {}
        """For each file that is having its turn, the seconds of a slot that it may still use."""
        self._withheld: dict[Task, list[str]] = {}
        """For each file whose turn has begun, the tests that are not queued."""
        for task in (task for task in order if task.key in had_turn):
            self._end_turn(task)
        self.steer()

    @property
    def is_over(self) -> bool:
        return self._ledger.budget_spent or self._now() >= self._end

    def on_collected(self, task: Task, startup_seconds: float) -> None:
        """Begin a file's turn, now that its tests are known."""
        self._startups.append(startup_seconds * _WITH_EXIT)
        if task in self._waiting:
            quota = self._quota_for(task)
            self._waiting.remove(task)
            self._begin_turn(task, self._withhold(task), quota, at_least_one=True)

    def steer(self) -> None:
        """Charge the time since the last call, and end and begin turns accordingly."""
        elapsed, self._last_tick = self._now() - self._last_tick, self._now()
        working = self._scheduler.working
        for worker in working:
            if worker.slot and not worker.job.retry and worker.job.task in self._quotas:
                self._quotas[worker.job.task] -= elapsed

        left, jobs = self._left(), self._backlog.open_jobs()
        unfinished = {job.task for job in jobs if not job.retry}
        without_slot = unfinished - {worker.job.task for worker in working if worker.slot}
        self._waiting = [task for task in self._waiting if task in unfinished]
        for task, quota in list(self._quotas.items()):
            if left <= 0 or task not in unfinished or (quota <= 0 and without_slot - {task}):
                self._end_turn(task)
        if self._startups and left < self._startup:
            for task in set(self._waiting) - {worker.job.task for worker in working}:
                self._backlog.abandon(task)
        if without_slot and left < self._seconds / 2:
            self._stop_stalled_workers()
        if not without_slot and self._pool.has_free_slot and left > 2 * self._startup:
            self._begin_another_turn(left - self._startup)

    def finish(self) -> None:
        """Leave what has not run out of the sample."""
        if not self._ledger.budget_spent:
            self._stop_stalled_workers()
            self._record(BudgetSpent())

    @property
    def _startup(self) -> float:
        return fmean(self._startups or [0])

    def _left(self) -> float:
        """The seconds that are left for new tests. A failure should still get the check of its GPU
        and its retry, each of which starts a process."""
        retries = sum(job.has_work for job in self._backlog.retries.jobs)
        retries += bool(self._ledger.run.options.retries)
        processes = retries if self._pool.on_cpu else 2 * retries
        reserve = min(processes * self._startup, _MOST_FOR_RETRIES * self._seconds)
        return self._end - self._now() - reserve

    def _weight(self, task: Task) -> float:
        return self._weights[task.key]

    def _weigh(self, task: Task) -> float:
        """A file of many test functions has more subjects than one that repeats a few for every
        operator and type. The root gives a small file more than its proportion."""
        seconds = task.weight * task.shares[self._ledger.run.options.shard - 1]
        return math.sqrt(seconds * max(1, len(self._ranking.functions(task)))) or 1

    def _quota_for(self, task: Task) -> float:
        promised = sum(max(0, quota) for quota in self._quotas.values())
        imports = (len(self._waiting) - 1) * self._startup
        free = max(0, self._left() * self._pool.size - promised - imports)
        wanted = sum(self._for_regressed[one.key] for one in self._waiting)
        set_aside = min(wanted, free if len(self._waiting) == 1 else free * _MOST_FOR_REGRESSED)
        quota = (free - set_aside) * self._weight(task) / sum(map(self._weight, self._waiting))
        quota += set_aside * self._for_regressed[task.key] / wanted if wanted else 0
        return max(quota, self._startup / 4)  # Less would not repay the import.

    def _begin_turn(
        self, task: Task, tests: list[str], quota: float, *, at_least_one: bool = False
    ) -> bool:
        """Queue those of `tests` that are expected to fit, and say whether there are any."""
        expected = {test: self._ranking.seconds(task, test) for test in tests}
        possible = [test for test in tests if expected[test] < self._end - self._now()]
        fitting, planned = [], 0.0
        for test in possible:
            if planned + expected[test] <= quota or expected[test] <= quota * _FILLER:
                fitting.append(test)
                planned += expected[test]
        fitting = fitting or (possible[:1] if at_least_one else [])
        queued = set(fitting)
        self._withheld[task] = [test for test in tests if test not in queued]
        if fitting:
            self._quotas[task] = quota
            self._backlog.add(task, fitting)
            self._backlog.reorder(self._positions)
        return bool(fitting)

    def _begin_another_turn(self, quota: float) -> None:
        """Give a free slot to the heaviest file that has tests left."""
        for task in sorted(self._withheld.keys() - self._quotas, key=self._weight, reverse=True):
            if self._begin_turn(task, self._withheld[task], quota):
                return
            del self._withheld[task]  # None of its tests fits, and the time only gets less.

    def _end_turn(self, task: Task) -> None:
        """Its workers finish the tests that they hold, and exit."""
        self._withheld[task] = self._withhold(task) + self._withheld.get(task, [])
        self._quotas.pop(task, None)

    def _withhold(self, task: Task) -> list[str]:
        """A test that was begun and has no result is in the sample, and so stays queued."""
        tests = self._backlog.withhold(task)
        begun = {*self._ledger.strandings, *self._ledger.withdrawn}
        self._backlog.add(task, [test for test in tests if (test, task.variant) in begun])
        self._backlog.reorder(self._positions)
        return [test for test in tests if (test, task.variant) not in begun]

    def _stop_stalled_workers(self) -> None:
        """Whether such a test hangs or is slow cannot be told, so it is `not-run`."""
        for worker in filter(self._is_stalled, self._scheduler.working):
            name = worker.test or worker.job.task.file
            message = (
                f"no result after {duration(worker.seconds_in_phase)}, when the budget needed its "
                "time. If it is only slow, give --history or --durations, or --exclude it."
            )
            self._record(worker.attempted(name, Outcome.NOT_RUN, message))
            if worker.phase is Phase.IMPORTING:
                self._backlog.abandon(worker.job.task)
            worker.test = ""
            worker.kill(Kill.UNWANTED)

    def _is_stalled(self, worker: Worker) -> bool:
        expected = self._ranking.seconds(worker.job.task, worker.test)
        if worker.phase is Phase.IMPORTING:
            expected = self._startup or worker.seconds_in_phase
        elif worker.phase is not Phase.TESTING:
            return False
        limit = max(_STALLED_PART * self._seconds, _STALLED_MULTIPLE * expected)
        return not worker.killed and worker.seconds_in_phase > limit
