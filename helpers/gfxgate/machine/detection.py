"""Tells the machine's family when no --family is given."""

import os
from contextlib import suppress
from pathlib import Path

from gfxgate import paths
from gfxgate.catalog import Catalog, Family
from gfxgate.errors import GfxgateError, MachineFault
from gfxgate.install.venv import Venv, interpreter_in
from gfxgate.machine import adapters, driver, visibility
from gfxgate.machine.driver import Listing
from gfxgate.machine.probe import Prober


def family(catalog: Catalog, timeout: float, listed: Listing | None = None) -> Family:
    """The family of the GPUs that the driver or the system lists, or that a ROCm torch sees."""
    listed = listed or driver.listing()
    targets = listed.targets or _targets_from_torch(timeout)
    if found := driver.family_of(catalog, targets):
        return found
    if targets:
        cause = f"no family has {', '.join(targets)}. Add one in gfxgate.toml, or name one"
    elif reason := driver.problem():
        cause = f"{reason} Name the family"
    elif listed.unidentified:
        cause = f"the target of {', '.join(listed.unidentified)} is not known. Name the family"
    elif adapters.applies():
        cause = (
            "neither clinfo nor Windows' list of adapters names an AMD GPU. Install AMD's driver, "
            "let a ROCm torch look with --venv, or name the family"
        )
    else:
        cause = "no GPU was found. Name the family"
    raise MachineFault(f"cannot detect the family: {cause} with --family.")


def newest_venv(family: Family | None = None) -> Path | None:
    """The last finished venv that a run or a nox session made for `family`, or for any AMD GPU."""
    name = family.name if family else "gfx*"
    made = [
        *paths.venvs().glob(f"*-{name}-py*"),
        *Path.cwd().glob(f".nox/torch-*-{name.lower()}"),
    ]
    finished = [path for path in made if Venv(path).stamp()]
    return max(finished, key=lambda path: path.stat().st_mtime, default=None)


def _targets_from_torch(timeout: float) -> tuple[str, ...]:
    if driver.problem() or not (venv := newest_venv()):
        return ()
    environ = {k: v for k, v in os.environ.items() if k not in visibility.VARIABLES}
    every_gpu = visibility.Visibility(visibility.HIP, None)
    with suppress(GfxgateError):
        return (
            Prober(interpreter_in(venv), environ, every_gpu, timeout).describe(on_cpu=False).targets
        )
    return ()
