"""The steps from a request to a verdict. A run, --install-only and --dry-run all take them."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

from gfxgate.errors import BadInput
from gfxgate.install.environment import Environment
from gfxgate.interrupts import Interrupts
from gfxgate.pipeline import device, earlier, host, inspecting, measuring, preview, steps
from gfxgate.pipeline.clock import Clock
from gfxgate.pipeline.device import Machine
from gfxgate.pipeline.device_check import DeviceCheck
from gfxgate.pipeline.recording import Recording as Recording
from gfxgate.pipeline.steps import Prepared as Prepared
from gfxgate.pipeline.workers import Workers, refuse_debuggers
from gfxgate.records import Run, Stop, Verdict
from gfxgate.request import Request


def run(request: Request) -> Recording:
    """Test a wheel. The recording has the verdict, the results and the folder."""
    refuse_debuggers(request.options)
    return _record(request, Recording(request), DeviceCheck([request.suite]))


def run_suites(requests: Sequence[Request]) -> Iterator[Recording]:
    """Test one wheel with several suites, after one install and one check of the device.

    Every folder gets a run.json at once, so that a suite which is never reached is `incomplete`.
    """
    refuse_debuggers(requests[0].options)
    check, began = DeviceCheck([request.suite for request in requests]), time.monotonic()
    recordings: deque[Recording] = deque()
    try:
        for number, request in enumerate(requests):
            recording = Recording(request, Clock(request.options, began, len(requests) - number))
            recording.reserve()
            recordings.append(recording)
        last: Run | None = None
        for request in requests:
            recording = recordings.popleft()
            if last and last.stop and (last.interrupted or not check.machine):
                recording.stop_as(last)
            else:
                _record(_following(last, request, check), recording, check)
            last = recording.run
            yield recording
    except BadInput:
        for recording in recordings:
            recording.restore()
        raise


def _following(last: Run | None, request: Request, check: DeviceCheck) -> Request:
    """The request, held to the last suite's build in case a newer one has been published."""
    if not (last and check.machine):
        return request
    family = check.machine.family
    if last.faults or last.verdict is Verdict.BLOCKED:
        check.machine = None  # A GPU may have failed, so they are checked again.
    return replace(request, build=last.version, family=family)


def _record(request: Request, recording: Recording, check: DeviceCheck) -> Recording:
    def work() -> Stop | None:
        if request.cell.is_inspection:
            return inspecting.run(request, recording)
        with ExitStack() as in_use:
            workers = Workers(request, recording, in_use)
            prepared = prepare(
                request, recording.run, in_use, recording.save, workers.start_early, check
            )
            recording.save_plan(prepared)
            host.check_for_plan(prepared.run, prepared.machine)
            return workers.run(measuring.step(request, prepared, recording.save))

    recording.keep(work)
    return recording


def install(request: Request) -> None:
    """Get the venv and the source ready for a later run. It needs no GPU."""
    with Interrupts(request.options.time_limit).caught(), ExitStack() as in_use:
        if request.cell.is_inspection:
            inspecting.install(request, in_use)
        else:
            prepare(request, steps.begin(request), in_use)


def dry_run(request: Request) -> None:
    """Print what would be installed, fetched and run. `request` must have the dry_run option."""
    with Interrupts(request.options.time_limit).caught(), ExitStack() as in_use:
        if request.cell.is_inspection:
            inspecting.dry_run(request, in_use)
        else:
            preview.show(request, prepare(request, steps.begin(request), in_use))


def prepare(
    request: Request,
    run: Run,
    in_use: ExitStack,
    save: Callable[[Run], Run] = lambda run: run,
    before_probe: Callable[[Environment, Machine | None], None] = lambda *_: None,
    check: DeviceCheck | None = None,
) -> Prepared:
    """Every step before the tests. `in_use` holds the locks on the venv and the checkout.

    `save` gets the record after each step, so that a run that stops says how far it came.
    """
    if request.cell.is_inspection:
        raise BadInput("an inspection reads files, and has no test to run. Use `gfxgate replay`.")
    check = check or DeviceCheck([request.suite])
    run = save(host.recorded(run))
    host.check_disks(request.options)
    environment, family = request.environment()
    with environment.preparing(then_in_use=in_use):
        wheel = environment.choose_wheel()
        run = save(steps.with_wheel(run, wheel, family))
        environment.install_wheel()

        before_probe(environment, None)
        machine = check.describe(request, environment, family)
        run = save(host.recorded(steps.with_torch(run, machine), machine))
        before_probe(environment, machine)
        machine = check.with_gpus(machine, request, environment)
        run = save(device.recorded(run, machine))

        run = save(steps.with_source(run, request, in_use))
        durations, recent = earlier.for_plan(run, request.options)
        run = steps.with_plan(run, request, machine, durations)
        run = steps.with_packages(run, request, machine, environment)
    return Prepared(run, machine, environment, durations, recent)
