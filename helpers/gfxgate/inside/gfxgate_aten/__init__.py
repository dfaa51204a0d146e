"""Checks one aten call: the device's result against float64 on the CPU, from the same inputs.

    with Checker():  # Raises WrongResult at the first wrong call, in backward too.
        model(x).sum().backward()

    call = Call.before(torch.ops.aten.mm.default, (a, b))
    mismatch = check(call, a @ b)

It needs only torch and the standard library. docs/smoke.md explains the bounds.
"""

from gfxgate_aten.calls import Call, Unchecked
from gfxgate_aten.checking import check, verify
from gfxgate_aten.mismatches import Mismatch, WrongResult
from gfxgate_aten.mode import Checker

__all__ = ["Call", "Checker", "Mismatch", "Unchecked", "WrongResult", "check", "verify"]
