"""Reading which builds an index holds."""

import platform
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from packaging.tags import Tag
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

    def fits(self, python: str, os: str) -> bool:
        return fits(self.tags, python, os)


def fits(tags: frozenset[Tag], python: str, os: str) -> bool:
    """Whether any of these wheel tags suits this Python and system."""
    cpython = "cp" + python.replace(".", "")
    machine = "aarch64" if platform.machine() == "aarch64" else "x86_64"
    system = "win_amd64" if os == "windows" else rf"(many)?linux.*_{machine}"
    return any(
        (
            (tag.interpreter in (cpython, "py3") and tag.abi in (cpython, "none"))
            or tag.abi == "abi3"
        )
        and re.fullmatch(f"any|{system}", tag.platform)
        for tag in tags
    )


def urls_for(catalog: Catalog, channel: Channel, family: Family, index: str) -> list[IndexUrl]:
    """Where to look, in order. None at all means the user's usual index."""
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
        index, listing = replace(index, flat=True), index_page.read(index.url, "") or []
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
        target: _builds_in(listing or [], project, index)
        for target, project, listing in zip(targets, projects, listings, strict=True)
    }


def _builds_in(file_names: list[str], project: str, index: IndexUrl) -> list[Build]:
    tags: dict[str, frozenset[Tag]] = {}
    for version, of_file in _wheels_of(project, file_names):
        tags[version] = tags.get(version, frozenset()) | of_file
    newest_first = sorted(tags, key=versions.build_order, reverse=True)
    return [Build(version, index, tags[version]) for version in newest_first]


def _wheels_of(project: str, file_names: list[str]) -> Iterator[tuple[str, frozenset[Tag]]]:
    for file_name in file_names:
        try:
            name, version, _, tags = parse_wheel_filename(file_name)
        except (InvalidWheelFilename, InvalidVersion):
            continue
        if name == project:
            yield str(version), tags
