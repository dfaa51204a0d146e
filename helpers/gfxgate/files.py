"""Reading files as people save them, and writing them so that no reader sees half of one."""

import codecs
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import tomli

from gfxgate.errors import BadInput

MEGABYTE = 1 << 20


def read_bytes(path: Path, limit_mb: int) -> bytes:
    try:
        with path.open("rb") as stream:
            too_big = os.fstat(stream.fileno()).st_size > limit_mb * MEGABYTE
            data = b"" if too_big else stream.read(limit_mb * MEGABYTE + 1)
    except OSError as error:
        raise BadInput(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    if too_big or len(data) > limit_mb * MEGABYTE:
        raise BadInput(f"{path}: is over the limit of {limit_mb} MB. Is it the right file?")
    return data


def decode(data: bytes) -> str:
    """Decode UTF-8, UTF-16 with a BOM, or else Windows' western code page."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    try:
        return data.decode("utf-8").lstrip("\ufeff")
    except UnicodeDecodeError:
        return data.removeprefix(codecs.BOM_UTF8).decode("cp1252", "replace")


def read_text(path: Path, limit_mb: int = 16) -> str:
    """The file's text, with no BOM and with \\n for every line ending."""
    return decode(read_bytes(path, limit_mb)).replace("\r\n", "\n").replace("\r", "\n")


def parse_toml(text: str, name: str) -> dict[str, Any]:
    try:
        return tomli.loads(text.replace("\u00a0", " "))  # As pasted from a web page.
    except tomli.TOMLDecodeError as error:
        raise BadInput(
            f"{name}:{error.lineno}: not valid TOML: {error.msg} (column {error.colno}). "
            "Correct that line."
        ) from None
    except RecursionError:
        raise BadInput(f"{name}:1: nested too deeply. Is it the right file?") from None


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A stream whose content replaces `path` once all of it is on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write(path: Path, content: str | bytes) -> None:
    with replacing(path) as stream:
        stream.write(content.encode("utf-8", "replace") if isinstance(content, str) else content)


def remove_tree(path: Path) -> None:
    """Remove a folder as far as can be done, even if it holds read-only files (git makes some)."""
    shutil.rmtree(path, ignore_errors=True)
    if path.exists() and not path.is_symlink():
        for folder, subfolders, names in os.walk(path):
            for entry in (Path(folder, name) for name in subfolders + names):
                if not entry.is_symlink():
                    with suppress(OSError):
                        entry.chmod(0o700)
        shutil.rmtree(path, ignore_errors=True)
