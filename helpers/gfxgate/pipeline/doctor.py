"""gfxgate doctor: makes a run's checks of the machine, and prints what each one finds."""

import os
from pathlib import Path

from gfxgate import console
from gfxgate.catalog import Catalog, Family
from gfxgate.errors import MachineFault
from gfxgate.install.environment import ExistingEnv
from gfxgate.install.missing import PackageCheck
from gfxgate.machine import checks, detection, driver, gpus, libraries, limits, visibility
from gfxgate.machine import facts as system
from gfxgate.options import Options
from gfxgate.pipeline import device as device_step
from gfxgate.pipeline import host as host_step
from gfxgate.pipeline.device import Machine
from gfxgate.request import Request
from gfxgate.text import first_line


def examine(catalog: Catalog, family: Family | None, venv: Path | None, timeout: float) -> None:
    """Raises the first fault that would stop a run."""
    listed = driver.listing()
    _show_system(catalog, listed)
    host_step.check_disks(Options())
    is_users_venv = venv is not None
    if not venv:
        if not family and (problem := driver.problem()):
            raise MachineFault(problem)
        family = family or detection.family(catalog, timeout, listed)
        driver.require(family)
        venv = detection.newest_venv(family)
    if not venv:
        libraries.without_other_rocm(os.environ, None)
        _warn_of_shared_memory()
        console.say(
            "Nothing stops a run so far. No kernel was run: that needs a torch, so give --venv."
        )
        return

    options = Options(venv=str(venv), device_timeout=timeout, default_skips=False)
    request, environment = Request.of(options, catalog), ExistingEnv(venv)
    machine = device_step.describe(request, environment, family)
    _show_torch(catalog, machine, venv)
    if is_users_venv:  # In one of ours, a run installs what is missing.
        packages = PackageCheck(environment.python, machine.prober.environ)
        packages.for_any_suite(catalog.packages.always)
    machine = device_step.with_working_gpus(machine, request, environment)
    if len(machine.gpus) > 1:
        host_step.check_distributed(machine)
    else:
        _warn_of_shared_memory()
    working = ", ".join(map(str, machine.gpus)) or "the CPU"
    console.say(f"Ready for {machine.family.name}: {working} computed correctly.")


def _show_system(catalog: Catalog, listed: driver.Listing) -> None:
    here = system.describe()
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
        facts = (kind, checks.size(gpu.memory), _family_in_words(catalog, gpu.target), gpu.identity)
        console.say(f"torch sees {gpu}: {', '.join(filter(None, facts))}")


def _warn_of_shared_memory() -> None:
    """Only distributed files need it, and a machine with one GPU may never run them."""
    try:
        checks.shared_memory()
    except MachineFault as fault:
        console.warn(first_line(str(fault).removesuffix(driver.SKIP_ADVICE), 300))


def _family_in_words(catalog: Catalog, target: str) -> str:
    family = catalog.find_family("cuda" if target.startswith("sm_") else target)
    return f"family {family.name}" if family else "in no known family"
