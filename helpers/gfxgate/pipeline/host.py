"""The steps that record which machine a run is on, and check what its tests will need of it."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from gfxgate import console, paths
from gfxgate.errors import StopKind
from gfxgate.machine import checks, driver, facts
from gfxgate.machine.gpus import visible_gpus
from gfxgate.options import Options
from gfxgate.pipeline.device import Machine
from gfxgate.records import Run
from gfxgate.results.outcomes import Attempt, Outcome, Result


def recorded(run: Run, machine: Machine | None = None) -> Run:
    """Add this machine to the run's hosts, with the GPUs that torch sees once it has been asked."""
    here = replace(facts.describe(), shard=run.options.shard)
    hosts = list(run.hosts)
    if hosts and replace(hosts[-1], gpus=()) == here:
        here = hosts.pop()
    if machine:
        gpus = tuple(visible_gpus(machine.torch, machine.prober.visibility))
        if here.gpus not in ((), gpus):  # Resumed here on other GPUs.
            hosts.append(here)
        here = replace(here, gpus=gpus)
    return replace(run, hosts=(*hosts, here), driver=driver.driver())


def with_kernel_log(run: Run, results: Iterable[Result]) -> Run:
    """After a GPU fault, add the driver's lines that the record does not have yet."""
    device_failed = run.stop and run.stop.kind in (StopKind.MACHINE, StopKind.BROKEN_WHEEL)
    attempts = (attempt for result in results for attempt in result.attempts)
    if run.cell.family == "cpu" or not (
        run.faults or device_failed or any(map(_may_be_gpu_fault, attempts))
    ):
        return run
    return replace(run, kernel_log=tuple(dict.fromkeys([*run.kernel_log, *facts.kernel_log()])))


def _may_be_gpu_fault(attempt: Attempt) -> bool:
    died = attempt.outcome in (Outcome.CRASHED, Outcome.TIMED_OUT)
    return died or attempt.poisoned or attempt.suspect


def check_disks(options: Options) -> None:
    """The first check of a run: free space, and the job's other resource limits."""
    if options.host_check and not options.dry_run:
        folders = [Path(options.out), Path(tempfile.gettempdir())]
        checks.free_disk(folders if options.venv else [*folders, paths.home()])
        checks.resource_limits()


def check_for_plan(run: Run, machine: Machine) -> None:
    """Check what the files of this shard need, beyond a working GPU."""
    options = run.options
    if not run.plan or not options.host_check or options.dry_run or options.install_only:
        return
    if any(task.distributed for task in run.plan.of_shard(options.shard)):
        check_distributed(machine)


def check_distributed(machine: Machine) -> None:
    checks.shared_memory()
    if backend := next((name for name in ("nccl", "gloo") if name in machine.backends), None):
        machine.prober.check_collective(backend, machine.gpus)
        console.step("device", f"a {backend} all-reduce works")
