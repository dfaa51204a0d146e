"""Runs the supervisor over a prepared run."""

import time

from gfxgate.errors import BadInput
from gfxgate.options import Options
from gfxgate.pipeline import worker_config
from gfxgate.pipeline.recording import Recording
from gfxgate.pipeline.steps import Prepared
from gfxgate.provision.device import Prober
from gfxgate.records import Gpu, Stop
from gfxgate.reports.progress import Progress
from gfxgate.request import Request
from gfxgate.runner.intake import Intake
from gfxgate.runner.pool import Pool
from gfxgate.runner.supervisor import Supervisor, Watchers
from gfxgate.text import first_line


def refuse_debuggers(options: Options) -> None:
    for flag in {"--pdb", "--trace"}.intersection(options.pytest_arg):
        raise BadInput(
            f"{flag} needs a terminal, which workers lack. Use `gfxgate debug ID --pdb`."
        )


def run_tests(request: Request, prepared: Prepared, recording: Recording) -> Stop | None:
    options, device = request.options, prepared.machine
    pool = Pool(device.gpus, options.workers, options.gpu_policy)
    with worker_config.opened(request, prepared, recording, pool.size) as config:
        ledger = recording.begin_tests()
        with Progress(ledger) as progress:
            watchers = Watchers(
                sickness=lambda gpu: _lasting_sickness(device.prober, gpu),
                should_stop=recording.should_stop,
                on_event=progress.on_event,
                on_tick=lambda workers: progress.on_tick(worker.activity for worker in workers),
            )
            return Supervisor(
                config, pool, ledger, Intake(recording.run, prepared.durations), watchers
            ).run()


def _lasting_sickness(prober: Prober, gpu: Gpu) -> str:
    """A driver may be in the middle of resetting the GPU, so a bad probe is tried once more."""
    if not prober.trouble(gpu):
        return ""
    time.sleep(prober.timeout / 10)
    trouble = prober.trouble(gpu)
    return first_line(str(trouble), 300) if trouble else ""
