"""Test ids that are the same in every process, and that fit on one line of any report."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest

_SEPARATOR = "::"
_ADDRESS = re.compile(r"(?<= at 0x)[0-9a-fA-F]+")


def file_of(test: str) -> str:
    return test.partition(_SEPARATOR)[0]


def is_file(test: str) -> bool:
    return _SEPARATOR not in test


def is_under(test: str, parent: str) -> bool:
    """Whether `parent` is the test's file or class, or the test without its parameters."""
    return test.startswith((parent + _SEPARATOR, f"{parent}["))


def identify(items: Iterable[pytest.Item], file: str) -> dict[str, pytest.Item]:
    """The items of one file by id, in their order."""
    by_id: dict[str, pytest.Item] = {}
    for item in items:
        name = item.nodeid.partition(_SEPARATOR)[2]
        if " at 0x" in name:
            name = _ADDRESS.sub("", name)
        if not name.isprintable() or name.endswith(" "):
            name = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name).rstrip()
        test, copy = f"{file}{_SEPARATOR}{name}", 1
        while test in by_id:
            copy += 1
            test = f"{file}{_SEPARATOR}{name}#{copy}"
        by_id[test] = item
    return by_id
