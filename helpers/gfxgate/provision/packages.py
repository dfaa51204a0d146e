"""The packages that the tests import, at the versions that their checkout pins."""

import re
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from gfxgate import console, files
from gfxgate.catalog import Catalog, Suite
from gfxgate.provision.install import install_ordinary, is_reserved
from gfxgate.provision.uv import UvFailed
from gfxgate.provision.venv import Venv
from gfxgate.tree import TestTree

PINS = ".ci/docker/requirements-ci.txt"


@dataclass(frozen=True)
class Needs:
    packages: tuple[str, ...]
    pins: tuple[Requirement, ...]
    torchvision: bool = False


def needs(
    catalog: Catalog, suite: Suite, tree: TestTree, names: Iterable[str], own_pins: Iterable[str]
) -> Needs:
    """What the files called `names` need, in the checkout at `root`; the smoke suite has none."""
    given = [Requirement(pin) for pin in own_pins]
    packages = suite.packages or catalog.packages.always
    if not tree.is_checkout:
        return Needs(packages, tuple(given))
    pins = read_pins(tree.root)
    beyond = [name for name in names if name not in catalog.suites["core"].files]
    optional = catalog.packages.if_listed + (catalog.packages.beyond_core if beyond else ())
    listed = {_name(pin) for pin in pins}
    overridden = {_name(pin) for pin in given}
    return Needs(
        packages + tuple(one for one in optional if _name(Requirement(one)) in listed),
        (*given, *(pin for pin in pins if _name(pin) not in overridden)),
        any(_imports_torchvision(tree.path_of(name)) for name in beyond),
    )


def read_pins(root: Path) -> list[Requirement]:
    text = files.read_text(root / PINS) if (root / PINS).is_file() else ""
    pins = []
    for line in text.replace("\\\n", " ").splitlines():
        with suppress(InvalidRequirement):  # Blank lines, and pip's own options.
            pins.append(Requirement(re.split(r"(?:^|\s)(?:#|--)", line)[0].strip()))
    if not pins:
        console.warn(f"the checkout pins nothing in {PINS}, so the newest test packages are used")
    return [pin for pin in pins if not pin.url and not is_reserved(pin.name)]


def install(
    venv: Venv, packages: Sequence[str], pins: Iterable[Requirement], python: str
) -> list[str]:
    """Install `packages` within `pins`, and return a word on each pin that had to give way."""
    held = {_name(pin): str(pin.specifier) for pin in pins if venv.applies(pin)}
    # Naming torch's own needs again lets the pins reach them, within what torch allows.
    wanted = [*packages]
    wanted += [str(r) for r in venv.requirements_of("torch", set()) if not is_reserved(r.name)]
    relaxed: dict[str, str] = {}
    while True:
        try:
            _install_within(venv, wanted, held)
            return list(relaxed.values())
        except UvFailed as failure:
            culprits = _culprits(venv, failure, held, python) if failure.unsolvable else {}
            if not culprits:
                raise failure.as_error(
                    "install the test packages", "Set the version of the one at fault with --pin."
                ) from None
        for name, why in culprits.items():
            relaxed.setdefault(name, f"the pin {name}{held[name]} {why}, so it was relaxed")
            # First allow newer versions only; if that fails too, any.
            held[name] = (
                held[name].replace("==", ">=").replace(".*", "") if "==" in held[name] else ""
            )


def _install_within(venv: Venv, wanted: list[str], held: dict[str, str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder, "constraints.txt")
        constraints.write_text("\n".join(name + bound for name, bound in held.items()))
        install_ordinary(
            venv, wanted, "--only-binary=:all:", f"--constraints={constraints.as_uri()}"
        )


def _culprits(venv: Venv, failure: UvFailed, held: dict[str, str], python: str) -> dict[str, str]:
    """The pins that stand in the resolver's way, and why."""
    words = {canonicalize_name(word) for word in re.findall(r"[\w-]+", str(failure))}
    named = [name for name, bound in held.items() if bound and name in words]
    without_wheel = {}
    for name in named:
        try:
            venv.uv.pick(name + held[name], python)
        except UvFailed:
            without_wheel[name] = f"has no wheel for Python {python}"
    return without_wheel or dict.fromkeys(named[:1], "conflicts with another requirement")


def _name(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)


def _imports_torchvision(path: Path) -> bool:
    return bool(re.search(rb"(?m)^\s*(import|from) torchvision\b", path.read_bytes()))
