"""PyTorch's list of disabled tests, in its published form and in its local one."""

import re
from dataclasses import dataclass
from pathlib import Path

import msgspec

from gfxgate import files, ids
from gfxgate.errors import BadInput
from gfxgate.records import Rule

_KEY = re.compile(r"(\S+)\s+\((?:\w+\.)*(\w+)\)")
_DTYPES = ["bfloat16", "bool", "complex*", "float*", "int*", "uint*"]
# The conditions that each platform stands for. The others (mac, xpu, asan...) never occur here.
_PLATFORMS: dict[str, dict[str, tuple[str, ...]]] = {
    "": {},
    "rocm": {"family": ("gfx*",)},
    "linux": {"os": ("linux",)},
    "win": {"os": ("windows",)},
    "windows": {"os": ("windows",)},
    "inductor": {"suite": ("inductor",)},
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
        scopes = [_PLATFORMS[name] for name in entry.platforms or [""] if name in _PLATFORMS]
        if not named:
            remarks.append(f"{path}: left out {key!r}, which is not `test (module.Class)`")
            continue
        if not scopes:
            remarks.append(
                f"{path}: left out {key}, which is for {', '.join(entry.platforms)} only"
            )
        # PyTorch matches the class by prefix, and the name with or without a device and a dtype.
        test = ids.join(f"{named[2]}*", named[1])
        variants = (
            [f"{test}_{dtype}" for dtype in _DTYPES] if re.search("_(cuda|cpu)$", test) else []
        )
        if not re.search("_(cuda|cpu)(_|$)", test):
            variants = [
                f"{test}_{device}{rest}" for device in ("cuda", "cpu") for rest in ("", "_*")
            ]
        link = entry.url if re.match(r"https?://\S+$", entry.url) else ""
        rule = Rule("*", (test, *variants), "Disabled in PyTorch's own CI.", issue=link)
        rules += (msgspec.structs.replace(rule, **scope) for scope in scopes)
    return list(dict.fromkeys(rules)), remarks
