"""Tiny ELF and PE libraries, offload bundles and kpack archives. None of them can be loaded."""

import struct
import zlib
from collections.abc import Iterable, Mapping, Sequence

import msgspec
import zstandard

PAGE = 4096


def padded(data: bytes, step: int) -> bytes:
    return data + bytes(-len(data) % step)


def bundle(targets: Iterable[str], code: bytes = b"\x7fELF code") -> bytes:
    entries = {"host-x86_64-unknown-linux-gnu-": b""}
    entries |= {f"hipv4-amdgcn-amd-amdhsa--{target}": code for target in targets}
    offset = 32 + sum(24 + len(name) for name in entries)
    header = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(entries))
    for name, content in entries.items():
        header += struct.pack("<QQQ", offset, len(content), len(name)) + name.encode()
        offset += len(content)
    return header + b"".join(entries.values())


def compressed(plain: bytes, version: int = 3, method: int = 1) -> bytes:
    packed = zstandard.compress(plain) if method else zlib.compress(plain)
    layout = "<4sHHIIQ" if version == 2 else "<4sHHQQQ"
    size = struct.calcsize(layout) + len(packed)
    return struct.pack(layout, b"CCOB", version, method, size, len(plain), 0) + packed


def fatbin(*bundles: bytes) -> bytes:
    return b"".join(padded(one, PAGE) for one in bundles)


def kpack(contents: Mapping[str, Sequence[str]], version: int = 1) -> bytes:
    """An archive with the given targets for each library's `kernel_name`."""
    entry = {"type": "hsaco", "ordinal": 0, "original_size": 9}
    table = {
        "format_version": version,
        "gfx_arches": sorted({target for own in contents.values() for target in own}),
        "compression_scheme": "zstd-per-kernel",
        "zstd_offset": 64,
        "zstd_size": 4,
        "toc": {f"{name}#0": dict.fromkeys(own, entry) for name, own in contents.items()},
    }
    header = padded(struct.pack("<4sIQ", b"KPAK", version, 68), 64)
    return header + bytes(4) + msgspec.msgpack.encode(table)


def reference(kernel_name: str, search_path: str) -> bytes:
    return msgspec.msgpack.encode({"kpack_search_paths": [search_path], "kernel_name": kernel_name})


def elf(needed: Sequence[str] = (), code: bytes = b"", split: bytes = b"") -> bytes:
    """`code` is a row of bundles, and `split` a reference to kpack archives."""
    strings, dynamic = b"\0", b""
    for name in needed:
        dynamic += struct.pack("<QQ", 1, len(strings))
        strings += name.encode() + b"\0"
    sections = {".dynstr": (3, strings), ".dynamic": (6, dynamic + bytes(16))}
    if code or split:
        sections[".hip_fatbin"] = (8, b"") if split else (1, code)
        sections[".hipFatBinSegment"] = (1, padded(b"KPIH" if split else b"FPIH", 24))
    if split:
        sections[".rocm_kpack_ref"] = (1, split)
    names = "\0".join(["", *sections, ".shstrtab", ""]).encode()
    sections[".shstrtab"] = (3, names)
    offset, table = 64, bytes(64)
    for name, (kind, content) in sections.items():
        link, step = (1, 16) if name == ".dynamic" else (0, 0)
        at = names.index(name.encode() + b"\0")
        table += struct.pack("<IIQQQQIIQQ", at, kind, 0, 0, offset, len(content), link, 0, 1, step)
        offset += len(content)
    number = len(sections)
    fields = (3, 62, 1, 0, 0, offset, 0, 64, 56, 0, 64, number + 1, number)
    header = struct.pack("<16sHHIQQQIHHHHHH", b"\x7fELF\x02\x01\x01", *fields)
    return b"".join([header, *(content for _, content in sections.values()), table])


def pe(needed: Sequence[str] = (), code: bytes = b"", split: bytes = b"") -> bytes:
    """A DLL, which imports one function by its number from each of `needed`."""
    start = PAGE + 20 * (len(needed) + 1)
    imports, names = b"", struct.pack("<QQ", 1 << 63 | 1, 0)
    for name in needed:
        imports += struct.pack("<IIIII", start, 0, 0, start + len(names), start)
        names += name.encode() + b"\0"
    sections = {".idata": imports + bytes(20) + names}
    if code or split:
        sections[".hip_fat"] = code or bytes(8)
        sections[".hipFatB"] = padded(b"KPIH" if split else b"FPIH", 24)
    if split:
        sections[".kpackrf"] = split
    address, offset, table = PAGE, 1024, b""
    for name, content in sections.items():
        stored = len(padded(content, 512))
        fields = (len(content), address, stored, offset, 0x40000040)
        table += struct.pack("<8sIIII12xI", name.encode(), *fields)
        address, offset = address + len(padded(content, PAGE)), offset + stored
    optional = struct.pack(
        "<H22xQII16xII4xHH36xI", 0x20B, 0x180000000, PAGE, 512, address, 1024, 2, 0, 16
    )
    optional += padded(struct.pack("<8xII", PAGE, start - PAGE), 128)
    header = b"MZ" + bytes(58) + struct.pack("<I", 64) + b"PE\0\0"
    header += struct.pack("<HH12xHH", 0x8664, len(sections), len(optional), 0x2022)
    body = b"".join(padded(content, 512) for content in sections.values())
    return padded(header + optional + table, 1024) + body
