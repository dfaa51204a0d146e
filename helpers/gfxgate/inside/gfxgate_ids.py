"""Test ids that are the same in every process, and that fit on one line of any report."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest

_ADDRESS = re.compile(r"(?<= at 0x)[0-9a-fA-F]+")


def identify(items: Iterable[pytest.Item], file: str) -> dict[str, pytest.Item]:
    """The items of one file by id, in their order."""
    by_id: dict[str, pytest.Item] = {}
    for item in items:
        name = item.nodeid.partition("::")[2]
        if " at 0x" in name:
            name = _ADDRESS.sub("", name)
        if not name.isprintable() or name.endswith(" "):
            name = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name).rstrip()
        test, copy = f"{file}::{name}", 1
        while test in by_id:
            copy += 1
            test = f"{file}::{name}#{copy}"
        by_id[test] = item
    return by_id
