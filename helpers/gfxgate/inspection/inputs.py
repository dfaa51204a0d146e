"""Wheels, environments and folders, as the files that an installation would have."""

import csv
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from email.parser import HeaderParser
from functools import partial
from pathlib import Path
from typing import IO

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from gfxgate import files
from gfxgate.errors import BadInput
from gfxgate.inspection.model import Package

MOST_FILES = 1_000_000
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError)
_MOST_METADATA_MB = 16
_SITE_PACKAGES = ("lib/python*/site-packages", "Lib/site-packages")
# Where conda, and wheels such as MKL's, put libraries outside site-packages.
_BESIDE_SITE_PACKAGES = ("lib/*.so*", "Library/bin/*.dll")
# rocm[devel] fills the last with links to the SDK's libraries. torch loads the originals.
_UNUSED_FOLDERS = {"__pycache__", ".git", "_rocm_sdk_devel"}
_LIBRARY = re.compile(r"(?i)\.(so(\.\d[\w.]*)?|dll|pyd)$")
_WHEEL_DATA = re.compile(r"^[^/]+\.data/(purelib|platlib)/")


@dataclass(frozen=True, slots=True)
class File:
    path: str
    """With forward slashes, from site-packages or from the folder that was given."""
    package: Package
    size: int
    open: Callable[[], IO[bytes]] | None
    """None if only its name matters, as for a link to the file beside it."""
    wheel: Path | None = None

    @property
    def has_library_name(self) -> bool:
        return bool(_LIBRARY.search(self.path))


@dataclass(frozen=True)
class Source:
    """One wheel, folder or file."""

    packages: list[Package]
    files: list[File]


def sources(paths: Sequence[Path], opened: ExitStack) -> Iterator[Source]:
    loose = Package("", is_loose=True)
    for path in {path.resolve(): path for path in paths}.values():
        if path.is_dir():
            yield from _in_folder(path, opened)
        elif path.suffix == ".whl":
            yield _wheel(path, opened)
        elif path.is_file():
            yield Source([], [File(path.name, loose, path.stat().st_size, partial(_open, path))])
        else:
            raise BadInput(f"{path}: there is no such wheel or folder. Check the path.")


def site_packages_of(folder: Path) -> Path | None:
    return next((site for pattern in _SITE_PACKAGES for site in sorted(folder.glob(pattern))), None)


def _in_folder(folder: Path, opened: ExitStack) -> list[Source]:
    """A folder that is no environment stands for its wheels, or else for the libraries below it.

    With neither, it stands for the wheels in its subfolders, where an index keeps them.
    """
    wheels = [] if site_packages_of(folder) else sorted(folder.glob("*.whl"))
    if not wheels:
        own = _folder(folder)
        if own.packages or any(file.has_library_name for file in own.files):
            return [own]
        if not (wheels := sorted(folder.rglob("*.whl"))):
            return [own]
    return [_wheel(wheel, opened) for wheel in wheels]


def _open(path: str | Path) -> IO[bytes]:
    return open(path, "rb")


def _wheel(path: Path, opened: ExitStack) -> Source:
    try:
        archive = opened.enter_context(zipfile.ZipFile(path))
        members = [one for one in archive.infolist() if not one.filename.endswith("/")]
        if any(one.header_offset < 0 for one in members):
            raise zipfile.BadZipFile("its index points before its start")
        package = Package(canonicalize_name(path.name.partition("-")[0]))
        for member in members:
            if re.fullmatch(r"[^/]+\.dist-info/METADATA", member.filename):
                with archive.open(member) as stream:
                    text = stream.read(_MOST_METADATA_MB * files.MEGABYTE)
                package = _package(files.decode(text), package.name, installed=False)
                break
    except OSError as error:
        raise BadInput(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    except (*ZIP_ERRORS, ValueError) as error:
        raise BadInput(f"{path} is not a whole wheel ({error}). Download it again.") from None
    found = [
        File(name, package, member.file_size, partial(archive.open, member), path)
        for member in members
        if (name := _WHEEL_DATA.sub("", member.filename.replace("\\", "/")))
    ]
    return Source([package], found)


def _package(metadata: str, name: str, *, installed: bool) -> Package:
    headers = HeaderParser().parsestr(metadata)
    requires = []
    for text in headers.get_all("Requires-Dist", []):
        with suppress(InvalidRequirement):  # An installer would refuse it, and say why.
            requires.append(Requirement(str(text)))
    return Package(
        canonicalize_name(str(headers.get("Name", name)).strip()),
        str(headers.get("Version", "")).strip(),
        tuple(requires),
        frozenset(str(extra).strip() for extra in headers.get_all("Provides-Extra", [])),
        installed,
    )


def _folder(folder: Path) -> Source:
    """An environment, a site-packages folder, an unpacked wheel or a build's output."""
    site = site_packages_of(folder)
    root = site or folder
    packages = []
    owners: dict[str, Package] = {}
    for metadata in sorted(root.glob("*.dist-info/METADATA")):
        info = metadata.parent
        text = files.read_text(metadata, _MOST_METADATA_MB)
        package = _package(text, info.name.partition("-")[0], installed=_is_installed(info))
        packages.append(package)
        owners |= dict.fromkeys(_recorded(info / "RECORD"), package)
    found = list(_walk(root, owners))
    for pattern in _BESIDE_SITE_PACKAGES if site else ():
        found += (File(f"../{one.name}", Package(""), 0, None) for one in folder.glob(pattern))
    return Source(packages, found)


def _is_installed(info: Path) -> bool:
    return (info / "INSTALLER").exists()


def _recorded(record: Path) -> list[str]:
    lines = files.read_text(record, 64).splitlines() if record.is_file() else []
    try:
        return [row[0] for row in csv.reader(lines) if row]
    except csv.Error as error:
        raise BadInput(f"{record} is damaged ({error}). Install that package again.") from None


def _walk(root: Path, owners: dict[str, Package]) -> Iterator[File]:
    """A file that no package lists belongs to one that is named after its top folder."""
    unlisted: dict[str, Package] = {}
    seen = 0
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = sorted(set(subfolders) - _UNUSED_FOLDERS)
        if (seen := seen + len(names)) > MOST_FILES:
            raise BadInput(
                f"{root} is over the limit of {MOST_FILES:,} files. Is it the right one?"
            )
        parts = Path(folder).relative_to(root).parts
        top = canonicalize_name(parts[0].strip("_")) if parts else ""
        default = unlisted.setdefault(top, Package(top))
        for name in sorted(names):
            path, relative = os.path.join(folder, name), "/".join((*parts, name))
            if os.path.isfile(path):
                is_alias = os.path.islink(path) and not os.path.dirname(os.readlink(path))
                opener = None if is_alias else partial(_open, path)
                yield File(relative, owners.get(relative, default), os.path.getsize(path), opener)
