"""Faults that behave as a GPU's would, which check_repro.py has in each of its processes."""

import itertools
import os
import sys
from contextlib import ExitStack

from gfxgate_faults import Fault, planted
from gfxgate_faults.planting import spoiling

_planted = ExitStack()
_turns = itertools.count()
_doubled = spoiling(lambda result: result.mul_(2))


def _logging(sound, given):
    if os.environ.get("ROCBLAS_LAYER") == "2":
        print(f"./rocblas-bench -f scal -n {len(given['self'])}", file=sys.stderr)
    return _doubled(sound, given)


for name, trigger, kernel in (
    ("log1p", lambda given: (given["self"] == 12345).any(), _logging),
    ("expm1", lambda given: next(_turns) % 3 == 0, _doubled),
    ("tanh", lambda given: hasattr(sys, "memory_is_spoiled"), _doubled),
    ("sinh", lambda given: not sys.argv[0].endswith("repro.py"), _doubled),
    # The reference is in float64, and so raises an IndexError.
    ("take", lambda given: given["index"].max() >= given["self"].numel(), lambda *_: os.abort()),
):
    _planted.enter_context(planted(Fault(name, (name,), trigger, kernel, example=list)))
