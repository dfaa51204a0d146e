"""Reads the libraries and archives of a build, one file at a time."""

import dataclasses
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gfxgate.files import MEGABYTE
from gfxgate.inspection import binaries, bundles, inputs, kpack
from gfxgate.inspection.inputs import File
from gfxgate.inspection.model import TORCH_HIP, Build, DamagedFile, Library, Package, TwoBuilds
from gfxgate.inspection.region import MOST_GB, Damaged, Region, UnknownLayout


def read(paths: Sequence[Path]) -> Build:
    with ExitStack() as opened:
        sources = list(inputs.sources(paths, opened))
        packages = _packages_of(sources)
        files = [file for source in sources for file in source.files]
        archives, unknown = {}, {}
        for file in (file for file in files if file.open and file.path.endswith(kpack.SUFFIX)):
            try:
                with _region_of(file) as region:
                    archives[file.path] = kpack.read_archive(region)
            except UnknownLayout as error:
                archives[file.path], unknown[file.path] = {}, f"for {file.path}, {error}"
        named = [file for file in files if file.open and file.has_library_name]
        libraries = tuple(_library(file, archives, unknown) for file in named if _is_library(file))
    paths_read = {library.path for library in libraries}
    referred_to = {path for library in libraries for path in library.archives or ()}
    others = tuple(
        Library(
            file.path,
            file.package,
            bundles=dict.fromkeys(archives[file.path].values(), 1),
            unknown=unknown.get(file.path, ""),
        )
        for file in files
        if file.path in archives and file.path not in referred_to
    )
    return Build(
        packages,
        libraries,
        archives=others,
        sizes={file.path: file.size for file in files},
        not_libraries={file.path: file.package for file in named if file.path not in paths_read},
    )


def _packages_of(sources: Sequence[inputs.Source]) -> dict[str, Package]:
    found: dict[str, Package] = {}
    for source in sources:
        own = {package.name: package for package in source.packages}
        for name in own.keys() & found.keys():
            raise TwoBuilds(
                f"{name} is given twice ({found[name].version} and {own[name].version}). Give the "
                "wheels of one build for one Python and system, and an earlier build after "
                "--baseline."
            )
        found |= own
    return found


def _is_library(file: File) -> bool:
    assert file.open
    with _naming(file), file.open() as stream:
        return stream.read(len(binaries.ELF)).startswith((binaries.ELF, binaries.PE))


def _library(
    file: File, archives: Mapping[str, kpack.Contents], unknown: Mapping[str, str]
) -> Library:
    library = Library(file.path, file.package, is_opaque=True)
    try:
        with _region_of(file) as region:
            binary = binaries.read(region)
            library = Library(file.path, file.package, binary.needed, binary.soname)
            if binary.kpack_reference:
                reference = kpack.read_reference(binary.kpack_reference)
                return _split(library, reference.targets_in(archives, file.path), unknown)
            found = bundles.read(binary.bundles) if binary.bundles else {}
        if not found and (binary.registers_code or library.component == TORCH_HIP):
            raise UnknownLayout("it has neither bundles nor a reference to kpack archives")
    except UnknownLayout as error:
        return dataclasses.replace(library, unknown=str(error))
    return dataclasses.replace(library, bundles=found)


def _split(library: Library, found: Mapping[str, set[str]], unknown: Mapping[str, str]) -> Library:
    targets = frozenset(target for own in found.values() for target in own)
    return dataclasses.replace(
        library,
        bundles={targets: 1} if targets else {},
        archives=tuple(found),
        unknown=next((unknown[path] for path in found if path in unknown), ""),
    )


@contextmanager
def _region_of(file: File) -> Iterator[Region]:
    """A wheel's member is unpacked to a temporary file, since its formats need seeking."""
    assert file.open
    with _naming(file), file.open() as stream:
        if file.size > MOST_GB << 30:
            raise Damaged(f"it is over the limit of {MOST_GB} GB")
        if not file.wheel:
            yield Region.whole(stream)
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy, MEGABYTE)
            yield Region.whole(copy)


@contextmanager
def _naming(file: File) -> Iterator[None]:
    try:
        yield
    except (Damaged, *inputs.ZIP_ERRORS) as error:
        where = f"{file.path} in {file.wheel}" if file.wheel else file.path
        raise DamagedFile(f"{where} is damaged: {error}. Download or build it again.") from None
