"""Reading which builds an index holds."""

import platform
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from packaging.tags import Tag, compatible_tags, cpython_tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion

from gfxgate import versions, waits
from gfxgate.catalog import Catalog, Channel, Family
from gfxgate.errors import BadInput
from gfxgate.install import index_page
from gfxgate.text import redact


@dataclass(frozen=True)
class IndexUrl:
    """An index's address for one family."""

    url: str
    device_extras: bool = False
    flat: bool = False
    """A plain listing of files rather than a page for each project."""

    def __str__(self) -> str:
        return redact(self.url)


@dataclass(frozen=True)
class Build:
    version: str
    index: IndexUrl
    tags: frozenset[Tag]
    missing_targets: tuple[str, ...] = ()
    """The targets asked for whose device wheel the index has for other builds, but not this."""
    files: tuple[tuple[frozenset[Tag], str], ...] = ()
    """The tags and the SHA-256 of each of its wheels."""

    def fits(self, python: str, os: str) -> bool:
        return fits(self.tags, python, os)

    def sha256(self, python: str, os: str) -> str:
        """The hash of the wheel that will be installed. Empty if several fit, since uv chooses."""
        fitting = [digest for tags, digest in self.files if fits(tags, python, os)]
        return fitting[0] if len(fitting) == 1 else ""


def fits(tags: frozenset[Tag], python: str, os: str) -> bool:
    """Whether any of these wheel tags suits this Python and system."""
    machine = "aarch64" if platform.machine() == "aarch64" else "x86_64"
    system = "win_amd64" if os == "windows" else rf"(many)?linux.*_{machine}"
    return any(
        (tag.interpreter, tag.abi) in _interpreters_and_abis(python)
        and re.fullmatch(f"any|{system}", tag.platform)
        for tag in tags
    )


@cache
def _interpreters_and_abis(python: str) -> frozenset[tuple[str, str]]:
    version, cpython = tuple(map(int, python.split(".")[:2])), "cp" + python.replace(".", "")
    tags = [*cpython_tags(version, [cpython], ["any"]), *compatible_tags(version, cpython, ["any"])]
    return frozenset((tag.interpreter, tag.abi) for tag in tags)


def urls_for(catalog: Catalog, channel: Channel, family: Family, index: str) -> list[IndexUrl]:
    """The indexes to look in, in order. An empty result means the user's usual index."""
    names = channel.indexes
    if index:
        names = (index,)
    elif family.kind != "rocm":
        reference = channel.reference_indexes.get(family.name)
        names = (reference,) if reference else ()
    found = [
        IndexUrl(entry.url.replace("{folder}", folder), entry.device_extras)
        for entry in map(catalog.index, names)
        for folder in (family.folders if "{folder}" in entry.url else [""])
    ]
    if not found and (names or family.kind == "rocm"):
        raise BadInput(
            f"{family.name} has no folder on a per-family index, and no other index is named. "
            "Choose a multi-arch one with --index."
        )
    return found


def builds(index: IndexUrl, project: str = "torch") -> list[Build]:
    """The project's builds on an index, newest first."""
    listing = None if index.flat else index_page.read(index.url, f"{project}/")
    if listing is None:
        index, listing = replace(index, flat=True), index_page.read(index.url, "") or {}
    return _builds_in(listing, project, index)


def device_builds(index: IndexUrl, targets: Sequence[str]) -> dict[str, list[Build]]:
    """The builds of each target's device wheel. `index` is that of one of torch's builds."""
    projects = [f"amd-torch-device-{target}" for target in targets]
    if index.flat:
        listings = [index_page.read(index.url, "")] * len(projects)
    else:
        listings = waits.map_in_threads(
            lambda name: index_page.read(index.url, f"{name}/"), projects
        )
    return {
        target: _builds_in(listing or {}, project, index)
        for target, project, listing in zip(targets, projects, listings, strict=True)
    }


def _builds_in(listing: index_page.Listing, project: str, index: IndexUrl) -> list[Build]:
    files: defaultdict[str, list[tuple[frozenset[Tag], str]]] = defaultdict(list)
    for file_name, digest in listing.items():
        try:
            name, version, _, tags = parse_wheel_filename(file_name)
        except (InvalidWheelFilename, InvalidVersion):
            continue
        if name == project:
            files[str(version)].append((tags, digest))
    found = (
        Build(version, index, frozenset().union(*(tags for tags, _ in own)), files=tuple(own))
        for version, own in files.items()
    )
    return sorted(found, key=lambda build: versions.build_order(build.version), reverse=True)
