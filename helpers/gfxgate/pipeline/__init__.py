"""The steps from a request to a verdict. A run, --install-only and --dry-run all take them."""

from collections.abc import Callable
from contextlib import ExitStack

from gfxgate.install.environment import Environment
from gfxgate.interrupts import Interrupts
from gfxgate.pipeline import device, host, measuring, preview, steps
from gfxgate.pipeline.device import Machine
from gfxgate.pipeline.recording import Recording as Recording
from gfxgate.pipeline.steps import Prepared as Prepared
from gfxgate.pipeline.workers import Workers, refuse_debuggers
from gfxgate.records import Run, Stop
from gfxgate.request import Request


def run(request: Request) -> Recording:
    """Test a wheel. The recording has the verdict, the results and the folder."""
    refuse_debuggers(request.options)
    recording = Recording(request)

    def work() -> Stop | None:
        with ExitStack() as in_use:
            workers = Workers(request, recording, in_use)
            prepared = prepare(request, recording.run, in_use, recording.save, workers.start_early)
            recording.save_plan(prepared)
            host.check_for_plan(prepared.run, prepared.machine)
            return workers.run(measuring.step(request, prepared, recording.save))

    recording.keep(work)
    return recording


def install(request: Request) -> None:
    """Get the venv and the source ready for a later run. It needs no GPU."""
    with Interrupts(request.options.time_limit).caught(), ExitStack() as in_use:
        prepare(request, steps.begin(request), in_use)


def dry_run(request: Request) -> None:
    """Print what would be installed, fetched and run. `request` must have the dry_run option."""
    with Interrupts(request.options.time_limit).caught(), ExitStack() as in_use:
        preview.show(request, prepare(request, steps.begin(request), in_use))


def prepare(
    request: Request,
    run: Run,
    in_use: ExitStack,
    save: Callable[[Run], Run] = lambda run: run,
    before_probe: Callable[[Environment, Machine | None], None] = lambda *_: None,
) -> Prepared:
    """Every step before the tests. `in_use` holds the locks on the venv and the checkout.

    `save` gets the record after each step, so that a run that stops says how far it came.
    """
    run = save(host.recorded(run))
    host.check_disks(request.options)
    environment, family = request.environment()
    with environment.preparing(then_in_use=in_use):
        wheel = environment.choose_wheel()
        run = save(steps.with_wheel(run, wheel, family))
        environment.install_wheel()

        before_probe(environment, None)
        machine = device.describe(request, environment, family)
        run = save(host.recorded(steps.with_torch(run, machine), machine))
        before_probe(environment, machine)
        machine = device.with_gpus(machine, request, environment)
        run = save(device.recorded(run, machine))

        run = save(steps.with_source(run, request, in_use))
        durations = steps.durations_for(run, request)
        run = steps.with_plan(run, request, machine, durations)
        run = steps.with_packages(run, request, machine, environment)
    return Prepared(run, machine, environment, durations)
