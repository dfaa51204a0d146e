"""Compares the results of a call that torch makes out of other operators with float64's.

Each of those operators has its own, close check. This one finds a mistake in how they are put
together, such as a mask that is padded wrongly for a GPU's kernel, so its limit is wide.
"""

from collections.abc import Sequence

from torch import Tensor

from gfxgate_aten import WrongResult
from gfxgate_aten.references import widened

# The error's root mean square, as a part of the result's, by the size of the type. That is 16
# roundings in bfloat16, which gfx90a also uses for float16 gradients.
# float32 gets one such rounding.
_LIMITS = {2: 2.0**-4, 4: 2.0**-8}
# The operands are near 1, so a result that is much smaller has terms that cancel.
_SMALLEST = 0.1


def require_near(got: Sequence[Tensor], expected: Sequence[Tensor], name: str, call: str) -> None:
    for index, (one, right) in enumerate(zip(got, expected, strict=True)):
        error = _size(widened(one) - right.detach()) / max(_size(right.detach()), _SMALLEST)
        if not error <= _LIMITS[one.dtype.itemsize]:
            raise WrongResult(
                f"{name} gave a wrong result, though none of its aten calls did\n"
                f"{call}: result {index} is off by {error:.1%}"
            )


def _size(values: Tensor) -> float:
    return float(values.square().mean().sqrt())
