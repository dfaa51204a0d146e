"""kpack archives, which hold the device code that was split off from libraries."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping
from typing import TypeVar

import msgspec

from gfxgate.inspection import targets
from gfxgate.inspection.bundles import MOST_BUNDLES
from gfxgate.inspection.region import Damaged, Region, UnknownLayout

SUFFIX = ".kpack"
MOST_TABLE_KB = 4096
"""An entry takes about 100 bytes, and an archive has one for each source file and target."""
MOST_REFERENCE_KB = 64
"""The HIP runtime reads no more of it."""
_TARGET = "@GFXARCH@"
_T = TypeVar("_T")

Contents = Mapping[str, frozenset[str]]
"""The targets that an archive has for each library, by the library's `kernel_name`."""


class Reference(msgspec.Struct, frozen=True):
    """What a library holds in place of its device code."""

    kernel_name: str
    kpack_search_paths: tuple[str, ...]

    def targets_in(self, archives: Mapping[str, Contents], library: str) -> dict[str, set[str]]:
        """For each archive that the library at this path would open: the targets it has there."""
        found: dict[str, set[str]] = {}
        for search in self.kpack_search_paths:
            path = posixpath.join(posixpath.dirname(library), search.replace("\\", "/"))
            before, marker, after = posixpath.normpath(path).partition(_TARGET)
            pattern = re.compile(re.escape(before) + (marker and "([^/]+)") + re.escape(after))
            for archive, contents in archives.items():
                if match := pattern.fullmatch(archive):
                    found[archive] = {
                        target
                        for target in contents.get(self.kernel_name, ())
                        if not marker or match[1].startswith(targets.chip_of(target))
                    }
        return found


class _Table(msgspec.Struct):
    toc: dict[str, dict[str, msgspec.Raw]]
    """By `<kernel_name>#<number>` and then by target."""
    zstd_offset: int = 0
    zstd_size: int = 0


def read_reference(section: Region) -> Reference:
    reference = _decoded(section.read(MOST_REFERENCE_KB).rstrip(b"\0"), Reference, section.name)
    if others := [path for path in reference.kpack_search_paths if not path.endswith(SUFFIX)]:
        raise UnknownLayout(f"{section.name} refers to {others[0]!r}, which is no kpack archive")
    return reference


def read_archive(file: Region) -> Contents:
    magic, version, offset = file.unpack("<4sIQ", "the header")
    if (magic, version) != (b"KPAK", 1):
        raise UnknownLayout(f"it starts with {magic!r} and version {version}")
    table = _decoded(file.after(offset, "the table").read(MOST_TABLE_KB), _Table, "the table")
    if table.zstd_offset + table.zstd_size > offset:
        raise Damaged("the kernels lie past the start of the table")
    if len(table.toc) > MOST_BUNDLES:
        raise Damaged(f"the table is over the limit of {MOST_BUNDLES:,} bundles")
    found: defaultdict[str, set[str]] = defaultdict(set)
    for key, entries in table.toc.items():
        found[key.rpartition("#")[0] or key].update(entries)
    return {name: frozenset(own) for name, own in found.items()}


def _decoded(data: bytes, shape: type[_T], name: str) -> _T:
    try:
        # Raw checks the syntax alone. With a shape, damage could pass for an unknown layout.
        msgspec.msgpack.decode(data, type=msgspec.Raw)
        return msgspec.msgpack.decode(data, type=shape)
    except msgspec.ValidationError as error:
        raise UnknownLayout(f"{name} has other fields ({error})") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Damaged(f"{name} is not valid MessagePack ({error})") from None
