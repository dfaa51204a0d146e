"""gfxgate doctor: makes a run's checks of the machine, and prints what each one finds."""

import dataclasses
import os
from pathlib import Path

from gfxgate import console
from gfxgate.catalog import Catalog, Family
from gfxgate.errors import GfxgateError, MachineFault
from gfxgate.install.active import activated_python
from gfxgate.install.environment import ExistingEnv
from gfxgate.install.missing import PackageCheck
from gfxgate.machine import checks, detection, driver, facts, gpus, libraries, limits, visibility
from gfxgate.options import Options
from gfxgate.pipeline import device, diagnosis, host
from gfxgate.pipeline.device import Machine
from gfxgate.request import Request
from gfxgate.text import first_line


def examine(catalog: Catalog, family: Family | None, venv: Path | None, timeout: float) -> None:
    """Raises the first fault that would stop a run."""
    listed = driver.listing()
    _show_system(catalog, listed)
    host.check_disks(Options())

    def request_for(path: Path) -> Request:
        options = Options(venv=str(path), device_timeout=timeout, default_skips=False)
        return dataclasses.replace(Request.of(options, catalog), family=family)

    if venv:
        machine = _examine_torch(request_for(venv))
        _check_packages(catalog, machine)
    elif (active := activated_python()) and _has_torch(request_for(active)):
        machine = _examine_torch(request_for(active))
        try:
            _check_packages(catalog, machine)
        except MachineFault as fault:  # A run without --venv makes an environment of its own.
            console.warn(str(fault))
    else:
        if not family and (problem := driver.problem()):
            raise MachineFault(problem)
        family = family or detection.family(catalog, timeout, listed)
        driver.require(family)
        if not (ours := detection.newest_venv(family)):
            libraries.without_other_rocm(os.environ, None)
            _warn_of_shared_memory()
            console.say(
                "No kernel was run, since no environment with torch is active or was given with "
                "--venv. The driver and the disks show no fault."
            )
            return
        machine = _examine_torch(request_for(ours))  # A run installs what it lacks.

    if len(machine.gpus) > 1:
        host.check_distributed(machine)
    else:
        _warn_of_shared_memory()
    working = ", ".join(map(str, machine.gpus)) or "the CPU"
    console.say(f"Ready for {machine.family.name}: {working} computed correctly.")
    console.say("That took a few small kernels. `gfxgate check` tries those that models use.")


def _has_torch(request: Request) -> bool:
    """The active environment may be the one that holds gfxgate, and nothing else."""
    environment, family = request.environment()
    if device.prober_for(request, environment, family).has_torch():
        return True
    console.say(f"The active environment, {environment.path}, has no torch")
    return False


def _examine_torch(request: Request) -> Machine:
    """Run kernels on the GPUs. If that fails, name the usual mistakes that could be why."""
    environment, machine = ExistingEnv(Path(request.options.venv)), None
    try:
        machine = device.describe(request, environment, request.family)
        _show_torch(request.catalog, machine, environment.path)
        return device.with_working_gpus(machine, request, environment)
    except GfxgateError:
        sees_gpu = bool(machine and machine.torch.gpus)
        for mistake in diagnosis.installation(request, sees_gpu=sees_gpu).mistakes():
            console.say_lines(mistake.lines())
        raise


def _check_packages(catalog: Catalog, machine: Machine) -> None:
    prober = machine.prober
    PackageCheck(prober.python, prober.environ).for_any_suite(catalog.packages.always)


def _show_system(catalog: Catalog, listed: driver.Listing) -> None:
    here = facts.describe()
    console.say(f"Host: {here.name}, {here.system}")
    console.say(f"System: {driver.driver()}")
    console.say(f"CPU: {here.cpu}, of which this job may use {limits.usable()}")
    for name in (visibility.ROCR, *visibility.VARIABLES, driver.OVERRIDE):
        if name in os.environ:
            console.say(f"Inherited: {name}={os.environ[name]}")
    for target in listed.targets:
        console.say(f"The driver lists {target}, {_family_in_words(catalog, target)}")
    for name in listed.unidentified:
        console.say(f"The driver lists {name}, whose target is not known")


def _show_torch(catalog: Catalog, machine: Machine, venv: Path) -> None:
    console.say(f"torch {machine.wheel.version} in {venv}")
    for gpu in gpus.visible_gpus(machine.torch, machine.prober.visibility):
        kind = "integrated" if gpu.integrated else "discrete"
        parts = (kind, checks.size(gpu.memory), _family_in_words(catalog, gpu.target), gpu.identity)
        console.say(f"torch sees {gpu}: {', '.join(filter(None, parts))}")


def _warn_of_shared_memory() -> None:
    """Only distributed files need it, and a machine with one GPU may never run them."""
    try:
        checks.shared_memory()
    except MachineFault as fault:
        console.warn(first_line(str(fault).removesuffix(driver.SKIP_ADVICE), 300))


def _family_in_words(catalog: Catalog, target: str) -> str:
    family = catalog.find_family("cuda" if target.startswith("sm_") else target)
    return f"family {family.name}" if family else "in no known family"
