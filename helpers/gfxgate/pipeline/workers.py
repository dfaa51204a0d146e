"""Runs the supervisor over a prepared run."""

from contextlib import ExitStack

from msgspec.structs import replace

from gfxgate import console, ids
from gfxgate.errors import BadInput, GfxgateError
from gfxgate.install.environment import Environment
from gfxgate.machine import limits
from gfxgate.machine.gpus import choose
from gfxgate.options import Options
from gfxgate.pipeline import device, worker_config
from gfxgate.pipeline.device import Machine
from gfxgate.pipeline.recording import Recording
from gfxgate.pipeline.steps import Prepared
from gfxgate.pipeline.worker_config import Inputs
from gfxgate.planning.ranking import Ranking
from gfxgate.records import Gpu, Stop, Task
from gfxgate.reports.progress import Progress
from gfxgate.request import Request
from gfxgate.results import journal
from gfxgate.runner.command import may_preload
from gfxgate.runner.intake import Intake
from gfxgate.runner.local import LocalSystem
from gfxgate.runner.pool import Pool
from gfxgate.runner.process import WorkerConfig
from gfxgate.runner.sampler import Budget
from gfxgate.runner.supervisor import Hooks, Supervisor
from gfxgate.text import duration
from gfxgate.tree import TestTree

_SMOKE_WORKERS_ON_THE_CPU = 2
"""Smoke's cases are too small for threads to share them well. Each worker takes about 1 GB."""


def refuse_debuggers(options: Options) -> None:
    for flag in {"--pdb", "--trace"}.intersection(options.pytest_arg):
        raise BadInput(
            f"{flag} needs a terminal, which workers lack. Use `gfxgate debug ID --pdb`."
        )


def pool_for(request: Request, inputs: Inputs) -> Pool:
    size = request.options.workers
    if request.suite.is_smoke and not (size or inputs.gpus):
        size = min(_SMOKE_WORKERS_ON_THE_CPU, limits.usable())
    return Pool(inputs.gpus, size, request.options.gpu_policy, gpus_needed=request.suite.gpus)


class Workers:
    """The worker processes of a run. The first may start while the device is being checked."""

    def __init__(self, request: Request, recording: Recording, cleanup: ExitStack) -> None:
        self._request = request
        self._recording = recording
        self._cleanup = cleanup
        self._early: tuple[Inputs, WorkerConfig, LocalSystem] | None = None

    def start_early(self, environment: Environment, machine: Machine | None) -> None:
        """Have a spare import torch during the last probe. It opens no GPU and runs no test."""
        if not self._early and (inputs := _expected_inputs(self._request, environment, machine)):
            config, system = self._open(inputs)
            self._early = inputs, config, system
            system.start_spare(pool_for(self._request, inputs).groups(distributed=False)[0])

    def run(self, prepared: Prepared) -> Stop | None:
        inputs, recording = Inputs.of(self._request, prepared), self._recording
        if self._early and self._early[0] == inputs:
            _, config, system = self._early
        else:
            self._end_spares()
            config, system = self._open(inputs)
        variables = worker_config.recorded_variables(config, inputs)
        recording.save(replace(recording.run, variables=variables))

        ledger, budget = recording.begin_tests(), None
        if self._request.options.budget:
            ranking = Ranking(inputs.tree, prepared.durations, prepared.recent)
            budget = Budget(recording.clock.for_sample, ranking)
            console.step("budget", f"{duration(max(0, budget.seconds))} for the tests")
        intake = Intake(recording.run, prepared.durations, budget.ranking if budget else None)
        with Progress(ledger) as progress:
            hooks = Hooks(recording.should_stop, progress.on_event, progress.on_tick)
            writer = journal.Writer(recording.folder.journal)
            pool = pool_for(self._request, inputs)
            return Supervisor(system, pool, ledger, intake, writer, hooks, budget).run()

    def _open(self, inputs: Inputs) -> tuple[WorkerConfig, LocalSystem]:
        request, size = self._request, pool_for(self._request, inputs).size
        config = self._cleanup.enter_context(
            worker_config.opened(request, inputs, self._recording.folder, size)
        )
        self._cleanup.callback(self._end_spares)

        def probe(gpu: Gpu, thorough: bool) -> GfxgateError | None:
            # Only a check that passed before the run can show that a GPU has changed since.
            if thorough and not request.suite.is_smoke:
                return inputs.prober.health(gpu, basics=True).error
            return inputs.prober.trouble(gpu)

        return config, LocalSystem(config, probe)

    def _end_spares(self) -> None:
        for spare in self._early[2].spares if self._early else ():
            spare.kill()


def _expected_inputs(
    request: Request, environment: Environment, machine: Machine | None
) -> Inputs | None:
    """What the inputs will be if the device check passes. None while that cannot be told."""
    options, tree = request.options, request.suite.tree
    tree = tree or (TestTree.checkout(options.pytorch_dir) if options.pytorch_dir else None)
    if not (options.speedups and tree and _spare_may_serve(options, tree)) or environment.installs:
        return None
    if request.family and request.family.kind == "cpu":
        return Inputs(device.prober_for(request, environment, request.family), "cpu", (), tree)
    if not machine:
        return None
    gpus = choose(machine.torch, machine.family, machine.prober.visibility)
    return Inputs(machine.prober, machine.family.kind, device.queried(gpus, options), tree)


def _spare_may_serve(options: Options, tree: TestTree) -> bool:
    """False if files were named, and each of them must import torch itself."""
    named = {ids.file_of(ids.normalize(name)) for name in options.ids + options.include}
    return not named or any(
        not tree.path_of(file).is_file() or may_preload(tree, Task(file)) for file in named
    )
