"""Clang's offload bundles: the device code that is inside a library."""

import io
import struct
import zlib
from collections import Counter

import zstandard

from gfxgate.files import MEGABYTE
from gfxgate.inspection import targets
from gfxgate.inspection.region import MOST_GB, Damaged, Region, UnknownLayout

MOST_BUNDLES = 100_000
MOST_ENTRIES = 256
_MOST_NAME_BYTES = 256
_PLAIN, _COMPRESSED = b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"
_PLAIN_HEADER, _ENTRY = struct.Struct("<24sQ"), struct.Struct("<QQQ")
_MOST_HEADER_BYTES = _PLAIN_HEADER.size + MOST_ENTRIES * (_ENTRY.size + _MOST_NAME_BYTES)
# By version: the magic, the version, the method, the total size, the unpacked size and a hash.
_COMPRESSED_HEADERS = {2: "<4sHHIIQ", 3: "<4sHHQQQ"}
_ZLIB, _ZSTD = 0, 1
_PAGE = 4096


def read(section: Region) -> Counter[frozenset[str]]:
    """How many of a section's bundles have each set of targets. Zeros lie between bundles."""
    found: Counter[frozenset[str]] = Counter()
    offset = number = 0
    while offset < section.size:
        rest = section.after(offset, section.name)
        page = rest.head(_PAGE)
        if zeros := len(page) - len(page.lstrip(b"\0")):
            offset += zeros
            continue
        if (number := number + 1) > MOST_BUNDLES:
            raise Damaged(f"{section.name} is over the limit of {MOST_BUNDLES:,} bundles")
        if page.startswith(_COMPRESSED):
            own, size = _compressed(rest)
        elif page.startswith(_PLAIN):
            own, size = _plain(rest.head(_MOST_HEADER_BYTES), rest.size)
        else:
            raise UnknownLayout(f"{section.name} holds data that starts with {page[:8]!r}")
        found[own] += 1
        offset += size
    return found


def _plain(header: bytes, most_size: int) -> tuple[frozenset[str], int]:
    """The targets and the size of the bundle that starts with `header`."""
    stream = io.BytesIO(header)

    def take(size: int) -> bytes:
        if len(data := stream.read(size)) < size:
            raise Damaged("a bundle's header is cut short")
        return data

    magic, entries = _PLAIN_HEADER.unpack(take(_PLAIN_HEADER.size))
    if magic != _PLAIN:
        raise UnknownLayout(f"a compressed bundle holds data that starts with {magic[:8]!r}")
    if entries > MOST_ENTRIES:
        raise Damaged(f"a bundle is over the limit of {MOST_ENTRIES} entries")
    found, end = set(), 0
    for _ in range(entries):
        offset, size, length = _ENTRY.unpack(take(_ENTRY.size))
        if length > _MOST_NAME_BYTES:
            raise Damaged(f"a bundle entry's name is over the limit of {_MOST_NAME_BYTES} bytes")
        name = take(length).decode("ascii", "replace")
        if size and offset + size > most_size:
            raise Damaged(f"the code for {name} lies past the end of its bundle")
        end = max(end, offset + size if size else 0)
        if size and not name.startswith("host-"):
            if not (target := targets.of_bundle_entry(name)):
                raise UnknownLayout(f"a bundle has an entry named {name!r}")
            found.add(target)
    return frozenset(found), max(end, stream.tell())


def _compressed(rest: Region) -> tuple[frozenset[str], int]:
    """Only the start is unpacked, since the names of all entries come before any code."""
    _, version, method = rest.unpack("<4sHH", "a compressed bundle's header")
    if version not in _COMPRESSED_HEADERS or method not in (_ZLIB, _ZSTD):
        raise UnknownLayout(f"a compressed bundle has version {version} and method {method}")
    layout = _COMPRESSED_HEADERS[version]
    *_, size, unpacked_size, _ = rest.unpack(layout, "a compressed bundle's header")
    if unpacked_size > MOST_GB << 30:
        raise Damaged(f"a compressed bundle unpacks to more than the limit of {MOST_GB} GB")
    start = struct.calcsize(layout)
    # A zstd block holds at most 128 KB, so this much input is enough for the largest header.
    packed = rest.part(start, size - start, "a compressed bundle").head(MEGABYTE // 4)
    try:
        if method == _ZLIB:
            header = zlib.decompressobj().decompress(packed, _MOST_HEADER_BYTES)
        else:
            header = zstandard.ZstdDecompressor().stream_reader(packed).read(_MOST_HEADER_BYTES)
    except (zlib.error, zstandard.ZstdError) as error:
        raise Damaged(f"a compressed bundle does not unpack ({error})") from None
    return _plain(header, unpacked_size)[0], size
