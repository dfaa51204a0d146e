"""Reading files as people save them, and writing them so that no reader sees half of one."""

import codecs
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import tomli
import webencodings

from gfxgate.errors import BadInput

MEGABYTE = 1 << 20


def chunks(path: Path, limit_mb: int) -> Iterator[bytes]:
    """The file, a megabyte at a time. A pipe has no size, so the limit also holds while reading."""
    too_big = BadInput(f"{path}: is over the limit of {limit_mb} MB. Is it the right file?")
    try:
        with path.open("rb") as stream:
            if os.fstat(stream.fileno()).st_size > limit_mb * MEGABYTE:
                raise too_big
            for _ in range(limit_mb + 1):
                if not (chunk := stream.read(MEGABYTE)):
                    return
                yield chunk
    except OSError as error:
        raise BadInput(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    raise too_big


def read_bytes(path: Path, limit_mb: int) -> bytes:
    return b"".join(chunks(path, limit_mb))


def _as_western(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


_WESTERN = "gfxgate-cp1252"
codecs.register_error(_WESTERN, _as_western)


def decoded(pieces: Iterable[bytes]) -> Iterator[str]:
    """Decode UTF-16 with a BOM, or UTF-8, in which other bytes are Windows' western code page."""
    texts, _ = webencodings.iter_decode(pieces, webencodings.UTF8, _WESTERN)
    return (text.lstrip("\ufeff") for text in texts)


def decode(data: bytes) -> str:
    return "".join(decoded([data]))


def encoded_like(old: bytes, text: str) -> bytes:
    """`text`, with the BOM, the width and the line endings of the file that it replaces."""
    before, encoding = webencodings.decode(old, webencodings.UTF8)
    mark = "\ufeff" if old.startswith("\ufeff".encode(encoding.name)) else ""
    return (mark + text.replace("\n", "\r\n" if "\r\n" in before else "\n")).encode(encoding.name)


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
