"""The names of GPU targets, and which code runs on which chip."""

import re
from collections.abc import Collection, Iterable

from gfxgate.text import wildcard

_SPIRV = "amdgcnspirv"
"""Portable code, which the runtime compiles for whatever chip it finds."""
_GROUPS = {
    # LLVM's generic targets.
    "gfx9-generic": ("gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"),
    "gfx9-4-generic": ("gfx94*", "gfx950"),
    "gfx10-1-generic": ("gfx101*",),
    "gfx10-3-generic": ("gfx103*",),
    "gfx11-generic": ("gfx110*", "gfx115*"),
    "gfx12-generic": ("gfx120*",),
    "gfx12-5-generic": ("gfx125*",),
    _SPIRV: ("*",),
    # AOTriton's groups.
    "gfx11xx": ("gfx110*", "gfx115*"),
    "gfx110x": ("gfx110*",),
    "gfx115x": ("gfx115*",),
    "gfx120x": ("gfx120*",),
}
_CHIP = re.compile(r"gfx\d{2,3}[0-9a-f](-strict)?")
_IN_FILE_NAME = re.compile(
    r"(?P<chip>gfx\d+(-\d)?-generic|gfx\d{2,3}[0-9a-f](-strict)?)(-(?P<xnack>xnack[+-]))?"
)
_IN_BUNDLE_ENTRY = re.compile(rf"-(gfx\d[\w:+-]*|{_SPIRV})$")


def chip_of(target: str) -> str:
    """`gfx90a` for `gfx90a:xnack-`."""
    return target.partition(":")[0]


def is_known(target: str) -> bool:
    return chip_of(target) in _GROUPS or bool(_CHIP.fullmatch(chip_of(target)))


def of_bundle_entry(name: str) -> str:
    """The target in a name such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`, or nothing."""
    found = _IN_BUNDLE_ENTRY.search(name)
    return found[1] if found else ""


def in_file_name(name: str) -> str:
    """The target in a name such as `Kernels.so-000-gfx90a-xnack-.hsaco`, or nothing."""
    found = _IN_FILE_NAME.search(name)
    return ":".join(filter(None, found.group("chip", "xnack"))) if found else ""


def runs_on(target: str, chip: str) -> bool:
    """Whether code for `target` loads on a chip in its usual mode: xnack off, and sramecc on."""
    name, *features = target.split(":")
    without_ecc = "sramecc-" in features and chip != "gfx906"  # The Radeon VII has no ECC.
    if "xnack+" in features or without_ecc:
        return False
    return name == chip or any(wildcard(pattern, chip) for pattern in _GROUPS.get(name, ()))


def serve(targets: Iterable[str], chip: str) -> bool:
    return any(runs_on(target, chip) for target in targets)


def cover(targets: Collection[str], other: str) -> bool:
    """Whether code for `targets` runs wherever code for `other` does, as far as names tell."""
    if other in targets or chip_of(other) in targets:
        return True
    if "xnack+" in other:
        return False
    # A pattern such as gfx110* stands for the first chip of its series.
    chips = _GROUPS.get(chip_of(other), (chip_of(other),))
    return all(serve(targets, chip.replace("*", "0")) for chip in chips)


def in_order(targets: Iterable[str]) -> tuple[str, ...]:
    """The distinct targets, with gfx9 before gfx10."""
    return tuple(sorted(set(targets), key=lambda target: (target.startswith("gfx1"), target)))
