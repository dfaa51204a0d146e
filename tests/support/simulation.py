"""A simulated machine under the real supervisor: no processes, no clock and no GPU.

A suite is made of tests whose behaviour is known, and the machine keeps a log of what really
happened, so a run's results can be held against the truth.
"""

import heapq
import itertools
import random
from collections import Counter, deque
from dataclasses import dataclass, field

from msgspec.structs import replace

from gfxgate import ids
from gfxgate.errors import StopKind
from gfxgate.options import Options
from gfxgate.planning.ranking import Ranking
from gfxgate.records import Cell, Gpu, Plan, Run, Stop, Task, Wheel
from gfxgate.results.ledger import Ledger
from gfxgate.results.outcomes import Outcome
from gfxgate.results.verdict import concluded
from gfxgate.runner import messages
from gfxgate.runner.intake import Intake
from gfxgate.runner.pool import Pool
from gfxgate.runner.sampler import Budget
from gfxgate.runner.supervisor import Hooks, Supervisor
from gfxgate.runner.system import GpuFault, GpusChecked

CELL = Cell("2.10", "gfx110X", "linux", "3.12", "core")
NOT_CLOSE = "AssertionError: Scalars are not close"
NO_CODE = "RuntimeError: HIP error: invalid device function"
NO_SPACE = "OSError: [Errno 28] No space left on device"
OUT_OF_MEMORY = "OutOfMemoryError: HIP out of memory"
CRASH, HANG = "crash", "hang"
IMPORT_SECONDS, CHECK_SECONDS = 2, 3


@dataclass(frozen=True)
class Test:
    """What a test does on a healthy machine, in a fresh process."""

    __test__ = False

    does: str = "pass"
    """pass, skip, CRASH, HANG, or the message to fail with."""
    once: bool = False
    """After its first execution, it passes."""
    seconds: float = 0.01
    uses_gpu: bool = True
    serial: bool = False
    leaks: bool = False
    """It leaves a memory cap in its process."""
    needs_memory: bool = False
    poisons: bool = False
    needs_restart: bool = False
    teardown_fails: bool = False
    breaks_gpu: str = ""
    """dead, wrong, gone or closed."""
    kills_machine: bool = False
    late: bool = False
    """The first process on its file does not collect it."""


@dataclass(frozen=True)
class File:
    tests: dict[str, Test] = field(default_factory=dict)
    at_import: str = ""
    """skip, raise, CRASH or HANG."""
    at_exit: str = ""
    shares: tuple[float, ...] = (1,)
    skips_on_shard: int = 0


@dataclass(frozen=True)
class Execution:
    test: str
    did: str
    worker: str
    gpus: tuple[Gpu, ...]
    machine_at_fault: bool
    began: float


class Died(BaseException):
    """The machine has died, or gfxgate was killed."""


class Process:
    """Follows the protocol of inside/gfxgate_plugin.py. Its generators yield seconds to sleep."""

    def __init__(self, machine, name, gpus):
        self.machine, self.name, self.gpus = machine, name, gpus
        self.alive, self.capped, self.waiting = True, False, False
        self.answers = deque()

    def open(self, task):
        self.steps = self.main(task.file, self.machine.files[task.file])
        self.step()

    def assign(self, tests):
        self.answers.append(tests)
        if self.waiting:
            self.waiting = False
            self.machine.after(0, self.step)

    def kill(self):
        self.exit(-9, delay=self.machine.seconds_to_die)

    def last_output(self):
        return "", ""

    def clear_in_flight(self):
        if not self.machine.dead:
            self.machine.in_flight.pop(self.name, None)

    def exit(self, code, delay=0):
        if self.alive:
            self.alive = False
            self.machine.after(delay, lambda: self.send(messages.Exited(code)))

    def send(self, message):
        self.machine.inbox.append((self.name, [message]))

    def step(self):
        if self.alive and (seconds := next(self.steps, None)) is not None:
            self.machine.after(seconds, self.step)

    def ask(self):
        self.send(messages.Need())
        self.waiting = True
        yield None
        return self.answers.popleft()

    def die(self, how):
        if how == CRASH:
            self.exit(-11)
        yield None

    @property
    def fault(self):
        return next(filter(None, map(self.machine.faults.get, self.gpus)), "")

    def main(self, name, file):
        machine = self.machine
        machine.in_flight[self.name] = name
        machine.imports[name] += 1
        first = machine.imports[name] == 1
        yield IMPORT_SECONDS
        if file.at_import in (CRASH, HANG):
            yield from self.die(file.at_import)
        del machine.in_flight[self.name]
        if self.fault == "gone":
            self.send(messages.Unusable(Outcome.FAILED, "the worker sees no GPU"))
        elif file.at_import == "raise":
            self.send(messages.Unusable(Outcome.FAILED, "NameError"))
        elif file.at_import == "skip" or file.skips_on_shard == machine.run.options.shard:
            self.send(messages.Unusable(Outcome.SKIPPED, "not here"))
        else:
            tests = {ids.join(name, n): t for n, t in file.tests.items() if not (t.late and first)}
            serial = [test for test in tests if tests[test].serial]
            self.send(messages.Collected(list(tests), [], serial, []))
            queue = deque((yield from self.ask()))
            while queue:
                test = queue.popleft()
                queue.extend([] if queue else (yield from self.ask()))
                yield from self.execute(test, tests.get(test))
            self.send(messages.Done())
            machine.in_flight.pop(self.name, None)
            yield 0.5
            if file.at_exit == CRASH:
                machine.faulty_files.add(name)
            if file.at_exit:
                yield from self.die(file.at_exit)
        self.exit(0)

    def execute(self, name, test):
        machine = self.machine
        machine.in_flight[self.name] = name
        self.send(messages.Start(name))
        if not test:
            self.send(messages.Result(Outcome.NOT_RUN, 0, False, "it was not collected again"))
            return
        began = machine.time
        yield test.seconds
        did, at_fault = self.behaviour(name, test)
        machine.log.append(Execution(name, did, self.name, self.gpus, at_fault, began))
        if test.kills_machine:
            machine.die()
        if test.breaks_gpu and self.gpus:
            machine.faults.setdefault(self.gpus[0], test.breaks_gpu)
        self.capped |= test.leaks
        if did in (CRASH, HANG):
            yield from self.die(did)
        outcome = {"pass": Outcome.PASSED, "skip": Outcome.SKIPPED}.get(did, Outcome.FAILED)
        failed = outcome is Outcome.FAILED
        poisoned = failed and bool(self.gpus) and (test.poisons or self.fault == "dead")
        restart = failed and test.needs_restart
        self.send(messages.Result(outcome, test.seconds, poisoned, did * failed, restart=restart))
        if poisoned or restart:
            yield None
        if test.teardown_fails:
            machine.faulty_files.add(ids.file_of(name))
            self.send(messages.FileFailed("tearDownClass raised"))

    def behaviour(self, name, test):
        """What it does here, and whether the machine is the reason."""
        machine = self.machine
        machine.executions[name] += 1
        fault = self.fault if test.uses_gpu else ""
        if fault == "gone":
            return "skip", True
        if fault and not (fault == "wrong" and test.does in (CRASH, HANG, "skip")):
            return f"RuntimeError: the GPU is {fault} at {len(machine.log)}", True
        if test.needs_memory and self.capped:
            return OUT_OF_MEMORY, False
        does = "pass" if test.once and machine.executions[name] > 1 else test.does
        return does, does == NO_SPACE


class Journal:
    def __init__(self, machine):
        self.machine, self.events, self.waiting, self.synced = machine, [], [], 0

    def add(self, event):
        self.waiting.append(event)

    def flush(self):
        self.events += [] if self.machine.dead else self.waiting
        self.waiting = []

    def sync(self):
        self.flush()
        self.synced = self.synced if self.machine.dead else len(self.events)

    close = sync


class Machine:
    """One shard's machine, and the System of each run on it."""

    cores = 4
    spares = ()

    def __init__(self, files, gpus=0, rules=(), gpus_needed=1, **options):
        self.files, self.gpus_needed = files, gpus_needed
        self.gpus = tuple(Gpu(str(n), "Radeon", "gfx1100") for n in range(gpus))
        tasks = tuple(Task(name, shares=file.shares) for name, file in files.items())
        self.run = Run(
            cell=CELL,
            options=Options(**{"timeout": 30, "startup_timeout": 30} | options),
            wheel=Wheel("2.10.0"),
            plan=Plan(tasks),
            rules=tuple(rules),
            started="2026-01-01T00:00:00",
        )
        self.journal, self.ranking = Journal(self), Ranking()
        self.time, self.seconds_to_die, self.started, self.checks = 0, 0.01, 0, 0
        self.imports, self.executions, self.log = Counter(), Counter(), []
        self.in_flight, self.faults, self.shown, self.warnings = {}, {}, [], []
        self.faulty_files = set()
        """Those whose teardown or exit has really failed."""
        self.dead, self.disk_is_full = False, False
        self.order = itertools.count()

    def test(self, *, interrupt_at=None, kill_at=None):
        """Run or resume, after a reboot. The times count from now."""
        self.faults, self.timers, self.inbox, self.dead = {}, [], [], False
        began = self.time
        if kill_at is not None:
            self.after(kill_at, self.die)
        if interrupt_at is not None:
            self.after(interrupt_at, lambda: self.inbox.append(("", [])))

        def should_stop():
            assert self.time - began < 100_000, "the run does not end"
            if interrupt_at is not None and self.time >= began + interrupt_at:
                return Stop(StopKind.INTERRUPTED, "interrupted")
            return None

        options = self.run.options
        self.run = replace(self.run, stop=None, finished="")
        self.ledger = Ledger(self.run, self.journal.events)
        pool = Pool(self.gpus, options.workers, options.gpu_policy, self.gpus_needed)
        hooks = Hooks(should_stop, self.show, lambda doing: None, self.warnings.append)
        budget = Budget(options.budget, self.ranking) if options.budget else None
        intake = Intake(self.run, self.ranking.durations, budget and self.ranking)
        try:
            stop = Supervisor(self, pool, self.ledger, intake, self.journal, hooks, budget).run()
        except Died:
            self.ledger = Ledger(self.run, self.journal.events)
            stop = Stop(StopKind.UNFINISHED, "killed")
        self.results = list(self.ledger.results())
        ended = replace(self.ledger.summed_up(), stop=stop, finished="2026-01-01T01:00:00")
        self.ended = concluded(ended, self.results)
        self.run = self.run if self.dead else self.ended
        return self

    @property
    def outcomes(self):
        return {ids.name_of(one.id) or one.id: one.outcome.value for one in self.results}

    @property
    def verdict(self):
        return self.ended.verdict.value

    def result(self, name):
        return next(one for one in self.results if name in (one.id, ids.name_of(one.id)))

    def cut_power(self, chance: random.Random):
        """Lose some of what was written but not synced."""
        written = len(self.journal.events)
        del self.journal.events[chance.randint(min(self.journal.synced, written), written) :]

    def show(self, event):
        self.shown.append((self.time, event))

    def die(self):
        self.dead = True
        raise Died

    def after(self, seconds, action):
        heapq.heappush(self.timers, (self.time + seconds, next(self.order), action))

    # What follows is runner.system.System.

    def now(self):
        return self.time

    def start(self, gpus, task):
        self.started += 1
        return Process(self, f"{self.run.options.shard}-{self.started:04}", gpus)

    def may_preload(self, task):
        return True

    def check_gpus(self, name, gpus, *, thorough):
        def answer():
            faults = {
                gpu: GpuFault(fault, wrong_results=fault == "wrong")
                for gpu in gpus
                if (fault := self.faults.get(gpu)) and (thorough or fault != "wrong")
            }
            self.inbox.append((name, [GpusChecked(faults)]))

        self.checks += 1
        self.after(240 if any(map(self.faults.get, gpus)) else CHECK_SECONDS, answer)

    def receive(self, timeout):
        """Idle time passes in steps of five seconds, which keeps a hang cheap."""
        until = self.time + 5
        while not (self.dead or self.inbox) and self.timers and self.timers[0][0] <= until:
            self.time, _, action = heapq.heappop(self.timers)
            action()
        self.time = self.time if self.inbox else until
        delivered, self.inbox = self.inbox, []
        return delivered

    def has_unread(self):
        return bool(self.inbox)

    def has_spare_memory(self):
        return True

    def full_disk(self):
        return "/tmp" if self.disk_is_full else ""

    def take_in_flight(self):
        names, self.in_flight = self.in_flight.values(), {}
        return [(name, "") for name in names]
