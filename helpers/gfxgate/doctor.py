"""gfxgate doctor: the device check of a run, told step by step."""

import os
from pathlib import Path

from gfxgate import console, files
from gfxgate.catalog import Catalog, Family
from gfxgate.errors import MachineFault
from gfxgate.options import Options
from gfxgate.pipeline import device as machine
from gfxgate.provision import device, host, visibility
from gfxgate.provision.environment import ExistingEnv
from gfxgate.provision.venv import Venv
from gfxgate.request import Request


def examine(catalog: Catalog, family: Family | None, venv: Path | None, timeout: float) -> None:
    """Raises what is wrong."""
    found = host.inspect()
    console.say(f"System: {host.driver()}")
    for name in (*visibility.VARIABLES, "ROCR_VISIBLE_DEVICES", host.OVERRIDE):
        if name in os.environ:
            console.say(f"Inherited: {name}={os.environ[name]}")
    for target in found.targets:
        console.say(f"The driver lists {target}, {_family_in_words(catalog, target)}")

    if not venv:
        family = family or host.detect_family(catalog, found.targets)
        if family:
            host.require(family)
        elif found.problem or not found.targets:
            raise MachineFault(
                found.problem or "no GPU was found. Give --venv, so that torch can look."
            )
        else:
            raise MachineFault(
                f"no family has {', '.join(found.targets)}. Add one in gfxgate.toml."
            )
        venv = _venv_of(family)
    if not venv:
        console.say(
            "Nothing is wrong so far. No kernel was run: that needs a torch, so give --venv."
        )
        return

    options = Options(venv=str(venv), device_timeout=timeout, default_skips=False)
    request, environment = Request.of(options, catalog), ExistingEnv(venv)
    seen = machine.describe(request, environment, family)
    console.say(f"torch {seen.wheel.version} in {venv}")
    for gpu in device.visible_gpus(seen.torch, seen.prober.visibility):
        kind = "integrated" if gpu.integrated else "discrete"
        size, its_family = f"{gpu.memory / 2**30:.0f} GiB", _family_in_words(catalog, gpu.target)
        console.say(f"torch sees {gpu}: {kind}, {size}, {its_family}")
    working = ", ".join(map(str, machine.with_working_gpus(seen, request, environment).gpus))
    console.say(f"Ready for {seen.family.name}: {working or 'the CPU'} computed correctly.")


def _family_in_words(catalog: Catalog, target: str) -> str:
    family = catalog.find_family("cuda" if target.startswith("sm_") else target)
    return f"family {family.name}" if family else "in no known family"


def _venv_of(family: Family) -> Path | None:
    """The newest finished venv that a run or a nox session has made for the family."""
    made = [
        *files.home().glob(f"venvs/*-{family.name}-py*"),
        *Path.cwd().glob(f".nox/torch-*-{family.name.lower()}"),
    ]
    finished = [path for path in made if Venv(path).stamp()]
    return max(finished, key=lambda path: path.stat().st_mtime, default=None)
