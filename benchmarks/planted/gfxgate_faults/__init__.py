"""Faults and sound variations for the CPU kernels of real torch, which then stand for a GPU's.

with planted(named("silu-16-bit")):
    ...
"""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from gfxgate_faults import drawn
from gfxgate_faults.planting import Fault, planted, striking_once
from gfxgate_faults.published import PUBLISHED, STOPPING
from gfxgate_faults.variations import VARIATIONS

__all__ = ["PUBLISHED", "STOPPING", "VARIATIONS", "Fault", "named", "planted"]

_for_good = ExitStack()


def named(name: str) -> Fault:
    """One of the tables' entries, or `random-SEED-NUMBER`."""
    if name.startswith("random-"):
        return drawn.fault(*map(int, name.split("-")[1:]))
    known = {one.name: one for one in (*PUBLISHED, *STOPPING, *VARIATIONS)}
    if name not in known:
        raise ValueError(f"no fault is named {name!r}; choose from {', '.join(known)}")
    return known[name]


def plant_for_good(names: Iterable[str], marker: str = "") -> None:
    for fault in [named(name) for name in names]:
        _for_good.enter_context(planted(striking_once(fault, Path(marker)) if marker else fault))
