"""Runs the supervisor over a prepared run."""

import time
from collections.abc import Iterable

from msgspec.structs import replace

from gfxgate.errors import BadInput, GfxgateError
from gfxgate.options import Options
from gfxgate.pipeline import worker_config
from gfxgate.pipeline.recording import Recording
from gfxgate.pipeline.steps import Prepared
from gfxgate.records import Gpu, Stop
from gfxgate.reports.progress import Progress
from gfxgate.request import Request
from gfxgate.results import journal
from gfxgate.runner.intake import Intake
from gfxgate.runner.local import LocalSystem
from gfxgate.runner.pool import Pool
from gfxgate.runner.supervisor import Hooks, Supervisor


def refuse_debuggers(options: Options) -> None:
    for flag in {"--pdb", "--trace"}.intersection(options.pytest_arg):
        raise BadInput(
            f"{flag} needs a terminal, which workers lack. Use `gfxgate debug ID --pdb`."
        )


def run_tests(request: Request, prepared: Prepared, recording: Recording) -> Stop | None:
    options, machine, suite = request.options, prepared.machine, request.suite
    pool = Pool(machine.gpus, options.workers, options.gpu_policy, gpus_needed=suite.gpus)
    with worker_config.opened(request, prepared, recording.folder, pool.size) as config:
        variables = worker_config.recorded_variables(config, prepared)
        recording.save(replace(recording.run, variables=variables))

        def probe(gpu: Gpu, thorough: bool) -> GfxgateError | None:
            # Only a check that passed before the run can show that a GPU has changed since.
            if thorough and not suite.is_smoke:
                return machine.prober.health(gpu, basics=True).error
            return machine.prober.trouble(gpu)

        system, ledger = LocalSystem(config, probe), recording.begin_tests()
        intake = Intake(recording.run, prepared.durations)
        with Progress(ledger) as progress:
            hooks = Hooks(
                recording.should_stop, progress.on_event, lambda now: progress.on_tick(_since(now))
            )
            writer = journal.Writer(recording.folder.journal)
            return Supervisor(system, pool, ledger, intake, writer, hooks).run()


def _since(activities: Iterable[tuple[str, float]]) -> Iterable[tuple[str, float]]:
    return ((name, time.monotonic() - seconds) for name, seconds in activities)
