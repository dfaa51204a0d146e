"""The smoke suite's cases. They need only torch, and `gfxgate_aten` on the path.

for case in cases().values():
    case.run("cuda")
"""

import functools
import importlib
import pkgutil

from gfxgate_cases.case import Case

__all__ = ["Case", "cases"]


@functools.cache
def cases() -> dict[str, Case]:
    """Every case by its id, from each module of this package that has a function `cases`."""
    modules = [
        importlib.import_module(f"{__name__}.{one.name}") for one in pkgutil.iter_modules(__path__)
    ]
    return {case.id: case for one in modules if hasattr(one, "cases") for case in one.cases()}
