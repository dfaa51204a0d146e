"""Error texts that show whether a failure is the wheel's fault or the machine's."""

from functools import cache
from pathlib import Path
from typing import Literal

import msgspec

from gfxgate import files, rlimits
from gfxgate.text import wildcard

Culprit = Literal["wheel", "machine"]
Fault = Culprit
"""Its released name, which is kept for old callers."""


class Sign(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An entry of signs.toml."""

    fault: Culprit
    meaning: str
    """A clause, such as "the disk is full"."""
    advice: str
    """A sentence that gives the next step."""
    texts: tuple[str, ...]
    limits: tuple[str, ...] = ()
    """If there are any, the sign counts only while one of these resource limits is too low."""

    def is_in(self, text: str) -> bool:
        """`text` must be in lower case."""
        found = any(_in_a_line(pattern.lower(), text) for pattern in self.texts)
        return found and not (self.limits and rlimits.too_low().keys().isdisjoint(self.limits))


def of_wheel(text: str) -> Sign | None:
    """The sign of a broken wheel in a message or in a process's output."""
    return _find("wheel", text)


def of_machine(text: str) -> Sign | None:
    """The sign of a machine's fault in a message or in a process's output."""
    return _find("machine", text)


def texts() -> list[str]:
    """The error texts of all signs."""
    return [text for sign in _signs() for text in sign.texts]


def _find(culprit: Culprit, text: str) -> Sign | None:
    text = text.lower()
    return next((sign for sign in _signs() if sign.fault == culprit and sign.is_in(text)), None)


def _in_a_line(pattern: str, text: str) -> bool:
    if pattern.partition("*")[0] not in text:
        return False
    return any(wildcard(f"*{pattern}*", line) for line in text.splitlines())


@cache
def _signs() -> tuple[Sign, ...]:
    path = Path(__file__).with_name("signs.toml")
    table = files.parse_toml(files.read_text(path), path.name)
    return msgspec.convert(table["sign"], tuple[Sign, ...])
