"""Reading which builds an index holds."""

import platform
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion

from gfxgate import versions
from gfxgate.catalog import Catalog, Channel, Family
from gfxgate.errors import BadInput, Unreachable
from gfxgate.text import redact

TIMEOUT = 30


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
    place: IndexUrl
    tags: frozenset[Tag]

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


def places(catalog: Catalog, channel: Channel, family: Family, index: str) -> list[IndexUrl]:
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


def builds(place: IndexUrl, project: str = "torch") -> list[Build]:
    """The project's builds at `place`, newest first."""
    listing = _read_page(place, f"{project}/")
    if listing is None:
        place, listing = replace(place, flat=True), _read_page(place, "") or []
    tags: dict[str, frozenset[Tag]] = {}
    for version, own in _wheels_of(project, listing):
        tags[version] = tags.get(version, frozenset()) | own
    newest_first = sorted(tags, key=versions.build_order, reverse=True)
    return [Build(version, place, tags[version]) for version in newest_first]


def _wheels_of(project: str, file_names: list[str]) -> Iterator[tuple[str, frozenset[Tag]]]:
    for file_name in file_names:
        try:
            name, version, _, tags = parse_wheel_filename(file_name)
        except (InvalidWheelFilename, InvalidVersion):
            continue
        if name == project:
            yield str(version), tags


def _read_page(place: IndexUrl, page: str) -> list[str] | None:
    """The file names on a page, or None if the index says that there is no such page."""
    # Imported here because it takes longer than all the rest of a warm start.
    import requests
    from pypi_simple import ACCEPT_ANY, ProjectPage, PyPISimple, UnsupportedContentTypeError

    def names(content: ProjectPage) -> list[str]:
        return [file.filename.strip() for file in content.packages if not file.is_yanked]

    try:
        parts = urlsplit(place.url)
        path = f"{parts.path.rstrip('/')}/{page}"
        if parts.scheme == "file":
            folder = Path(url2pathname(path))
            if (folder / "index.html").is_file():
                return names(ProjectPage.from_html("", (folder / "index.html").read_bytes()))
            return [file.name for file in folder.iterdir()] if folder.is_dir() else None
        with PyPISimple() as client:
            url = parts._replace(path=path).geturl()
            response = client.s.get(url, headers={"Accept": ACCEPT_ANY}, timeout=TIMEOUT)
        # repo.amd.com answers 403 for a path that does not exist.
        if response.status_code in (403, 404):
            return None
        if not response.ok:
            raise Unreachable(
                f"the index {place} answered {response.status_code} {response.reason}. "
                "Check its address and credentials, or choose another with --index."
            )
        return names(ProjectPage.from_response(response, ""))
    except (requests.ConnectionError, requests.Timeout) as error:
        said = re.search(
            r"\[(?:Errno|WinError) -?\d+\] ([^'\")]+)|(timed out)|(SSL\w*)", str(error)
        )
        raise Unreachable(
            f"cannot reach the index {place} ({said[said.lastindex or 0] if said else 'no answer'})"
            ". Check the network and proxy, or choose another with --index."
        ) from None
    except (OSError, ValueError, UnsupportedContentTypeError) as error:
        raise Unreachable(
            f"{place} does not read as a package index ({type(error).__name__}). Check its address."
        ) from None
