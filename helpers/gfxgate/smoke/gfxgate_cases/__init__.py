"""The smoke suite's cases. They need only torch, and `gfxgate_aten` on the path.

for case in cases().values():
    case.run("cuda")
"""

import functools

from gfxgate_cases import sweeps
from gfxgate_cases.case import Case

__all__ = ["Case", "cases"]


@functools.cache
def cases() -> dict[str, Case]:
    """Every case, by its id."""
    return {case.id: case for case in sweeps.cases()}
