"""Which packages the planned tests need, and the versions that their checkout pins."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from gfxgate import files
from gfxgate.catalog import ALL_LISTED, Catalog, Packages, Suite
from gfxgate.install.companions import COMPANIONS
from gfxgate.install.torch import is_reserved
from gfxgate.text import wildcard
from gfxgate.tree import TestTree


@dataclass(frozen=True)
class Needs:
    packages: tuple[str, ...]
    """The run is blocked without these."""
    pins: tuple[Requirement, ...] = ()
    optional: tuple[Requirement, ...] = ()
    """The packages that cost only a warning if they cannot be installed."""
    companions: tuple[str, ...] = ()
    """These come from the wheel's index. One that is there and does not install blocks the run."""
    optional_companions: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    conftest: Path | None = None
    """The one that pytest loads for all of `files`."""
    empty_requirements: Path | None = None
    """The checkout's requirements, if they were looked for and pin nothing."""


def name_of(requirement: Requirement | str) -> str:
    parsed = Requirement(requirement) if isinstance(requirement, str) else requirement
    return canonicalize_name(parsed.name)


def needs(
    catalog: Catalog, suite: Suite, tree: TestTree, names: Iterable[str], own_pins: Iterable[str]
) -> Needs:
    """What the files of `tree` that are called `names` need. `own_pins` are those of --pin."""
    if tree.plain:
        return Needs(())
    lists = catalog.packages
    user_pins = tuple(map(Requirement, own_pins))
    named = suite.packages or lists.always
    companions = tuple(name for name in map(name_of, named) if name in COMPANIONS)
    packages = tuple(one for one in named if not is_reserved(name_of(one)))
    if "pytest" not in map(name_of, packages):
        packages += tuple(one for one in lists.always if name_of(one) == "pytest")
    names = list(dict.fromkeys(names))
    paths = tuple(map(tree.path_of, names))
    own = Needs(packages, user_pins, (), companions, (), paths, tree.path_of("conftest.py"))
    if not tree.is_checkout:
        return own

    pins = read_pins(tree)
    listed, overridden = set(map(name_of, pins)), set(map(name_of, user_pins))
    beyond = [tree.path_of(name) for name in names if name not in catalog.suites["core"].files]
    return replace(
        own,
        packages=packages + tuple(one for one in lists.if_listed if name_of(one) in listed),
        pins=(*user_pins, *(pin for pin in pins if name_of(pin) not in overridden)),
        optional=tuple(_beyond_core(lists, pins)) if beyond else (),
        optional_companions=("torchvision",) if _imports_torchvision(beyond) else (),
        empty_requirements=None if pins else tree.requirements,
    )


def read_pins(tree: TestTree) -> list[Requirement]:
    path = tree.requirements
    text = files.read_text(path) if path.is_file() else ""
    pins = []
    for line in text.replace("\\\n", " ").splitlines():
        with suppress(InvalidRequirement):  # Blank lines, and pip's own options.
            pins.append(Requirement(re.split(r"(?:^|\s)(?:#|--)", line)[0].strip()))
    return [pin for pin in pins if not pin.url and not is_reserved(pin.name)]


def _beyond_core(lists: Packages, pins: Sequence[Requirement]) -> Iterator[Requirement]:
    """The optional packages have no versions here, since pins are constraints that can relax."""
    listed = set(map(name_of, pins))
    by_name = [Requirement(one) for one in lists.beyond_core if one != ALL_LISTED]
    yield from (one for one in by_name if name_of(one) in listed)
    if ALL_LISTED not in lists.beyond_core:
        return
    for one in (*pins, *map(Requirement, lists.implied)):
        if not any(wildcard(canonicalize_name(denied), name_of(one)) for denied in lists.denied):
            extras = f"[{','.join(sorted(one.extras))}]" if one.extras else ""
            yield Requirement(f"{name_of(one)}{extras}{f'; {one.marker}' if one.marker else ''}")


def _imports_torchvision(paths: Iterable[Path]) -> bool:
    statement = re.compile(rb"(?m)^\s*(import|from) torchvision\b")
    return any(
        b"torchvision" in text and statement.search(text)
        for text in map(Path.read_bytes, filter(Path.is_file, paths))
    )
