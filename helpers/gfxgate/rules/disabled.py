"""PyTorch's list of disabled tests, in its published form and in its local one."""

import re
from dataclasses import dataclass
from pathlib import Path

import msgspec

from gfxgate import files, ids
from gfxgate.errors import BadInput
from gfxgate.records import Rule
from gfxgate.text import is_link

_KEY = re.compile(r"(\S+)\s+\((?:\w+\.)*(\w+)\)")
_ELSEWHERE = ("mac", "macos", "xpu", "asan", "slow")
"""The platforms that never occur here."""
# The conditions that each other platform stands for. Testing with inductor implies dynamo.
_PLATFORMS: dict[str, dict[str, tuple[str, ...]]] = {
    "": {},
    "rocm": {"family": ("gfx*",)},
    "linux": {"os": ("linux",)},
    "win": {"os": ("windows",)},
    "windows": {"os": ("windows",)},
    **{name: {"variant": ("inductor",)} for name in ("inductor", "dynamo", "dynamo_wrapped")},
}


@dataclass(frozen=True)
class Disabled:
    url: str
    platforms: list[str]


def read(path: Path) -> dict[str, Disabled]:
    shape = dict[str, list[str | int | list[str]]]
    try:
        entries = msgspec.json.decode(files.read_text(path, 64), type=shape)
    except msgspec.DecodeError as error:
        raise BadInput(f"{path}: not PyTorch's disabled-tests JSON ({error}). Check it.") from None
    found = {}
    for key, entry in entries.items():
        match entry:
            case [str(url), list(platforms)] | [_, str(url), list(platforms)]:
                found[key.strip()] = Disabled(url.strip(), [p.strip().lower() for p in platforms])
            case _:
                raise BadInput(
                    f"{path}: {key!r} must map to [URL, platforms], with or without a number first."
                )
    return found


def local_form(path: Path) -> bytes:
    """The file as DISABLED_TESTS_FILE must have it."""
    return msgspec.json.encode({key: [one.url, one.platforms] for key, one in read(path).items()})


def as_rules(path: Path) -> tuple[list[Rule], list[str]]:
    """The rules, and a remark on each entry that gives none."""
    rules: list[Rule] = []
    remarks = []
    for key, entry in read(path).items():
        named = _KEY.fullmatch(key)
        # PyTorch drops a platform that it does not know, and takes an empty list for all.
        known = [name for name in entry.platforms if name in (*_PLATFORMS, *_ELSEWHERE)]
        scopes = [_PLATFORMS[name] for name in known or [""] if name in _PLATFORMS]
        if not named:
            remarks.append(f"{path}: left out {key!r}, which is not `test (module.Class)`")
            continue
        if not scopes:
            remarks.append(
                f"{path}: left out {key}, which is for {', '.join(entry.platforms)} only"
            )
        test = ids.join(f"{named[2]}*", named[1])  # PyTorch matches the class by its prefix.
        link = entry.url if is_link(entry.url) else ""
        rule = Rule("*", (test,), "Disabled in PyTorch's own CI.", issue=link, dtypes=True)
        rules += (msgspec.structs.replace(rule, **scope) for scope in scopes)
    return list(dict.fromkeys(rules)), remarks
