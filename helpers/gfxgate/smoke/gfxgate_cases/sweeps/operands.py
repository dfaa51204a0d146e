"""Makes a call's tensors, in the type and the layout of one point of a sweep."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from gfxgate_aten import WrongResult
from gfxgate_aten.mismatches import describe_value
from gfxgate_cases.case import seed

LAYOUTS = ("plain", "transposed", "sliced")
"""`transposed` means channels-last for an image. `sliced` has gaps between its rows."""
RARE_LAYOUTS = ("unaligned", "stepped")

# A prime, so that the values of a larger tensor do not repeat with its rows or tiles.
_POOL = 1_299_709
_VALUES: dict[str, Callable[[Tensor], Tensor]] = {
    "normal": lambda normal: normal,
    "wide": lambda normal: normal * 8,
    "large": lambda normal: normal * 100,  # exp overflows float32, and a square float16.
    "small": lambda normal: normal / 512,  # The variance is below a norm's epsilon.
    "offset": lambda normal: normal + 4096,  # The mean square says nothing about the variance.
    "far": lambda normal: normal * 2**16,  # As the angles of a long context's positions are.
    "tiny": lambda normal: normal * 2**-26,  # Like `far`, outside the range of float16.
    "masked": lambda normal: normal.where(normal > -1, -math.inf),
    "huge": lambda normal: normal * 2**32,  # For integers that need all of their 64 bits.
    "not finite": lambda normal: _with_infinities(normal).where(normal < 2.7, math.nan),
    "shifted": lambda normal: normal + 1,
    "positive": lambda normal: normal.abs() + 0.1,
    "fraction": torch.sigmoid,
    "integer": torch.round,
}


def _with_infinities(normal: Tensor) -> Tensor:
    return normal.where(normal.abs() < 2.5, normal * math.inf)


@functools.cache
def _pool(values: str, dtype: Any, of_seed: int) -> Tensor:
    """Random values to cut tensors from. Drawing them anew would cost more than most checks."""
    generator = torch.Generator().manual_seed(of_seed)
    drawn = torch.randn(_POOL, 2 if dtype.is_complex else 1, generator=generator).double()
    if dtype.is_complex:
        return torch.view_as_complex(_VALUES[values](drawn)).to(dtype)
    drawn = _VALUES[values](drawn[:, 0])
    if dtype == torch.bool:
        return drawn > 0
    return (drawn if dtype.is_floating_point else (drawn * 16).long()).to(dtype)


def _cut(pool: Tensor, start: int, length: int) -> Tensor:
    whole, rest = divmod(start + length, _POOL)
    parts = [pool] * whole + [pool[:rest]]
    return torch.cat([parts[0][start:], *parts[1:]])


def _strides(shape: Sequence[int], layout: str) -> list[int]:
    order = list(range(len(shape)))  # From the outermost dimension to the innermost.
    if layout == "transposed":
        order = [0, *order[2:], 1] if len(shape) > 3 else order[:-2] + order[-2:][::-1]
    strides, step = [0] * len(shape), 2 if layout == "stepped" else 1
    for dim in reversed(order):
        strides[dim] = step
        step *= shape[dim] + (3 if layout == "sliced" and dim == order[-1] else 0)
    return strides


@dataclass
class Operands:
    """`new(3, 4)` gives a tensor of that shape, and `new()` one of the point's size."""

    device: str
    size: tuple[int, ...]
    dtype: Any
    layout: str = "plain"
    values: str = "normal"
    tracked: bool = False
    """Whether the tensors require gradients."""
    leaves: list[Tensor] = field(default_factory=list)
    _with_gaps: list[tuple[Tensor, int, Callable[[], Tensor]]] = field(default_factory=list)
    """Each such tensor, its version when it was made, and a function that gives its memory then."""

    def __call__(
        self,
        *shape: int,
        values: str = "",
        dtype: Any = None,
        layout: str = "",
        constant: bool = False,
        then: Callable[[Tensor], Tensor] | None = None,
    ) -> Tensor:
        """A `constant` gets no gradient. `then` changes the values, on the CPU in 64 bits."""
        shape, layout = shape or self.size, layout or self.layout
        strides, offset = _strides(shape, layout), int(layout in ("sliced", "unaligned"))
        length = offset + 1 + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
        # Checking these copies would double the suite's time, and copies have their own sweeps.
        with _disable_current_modes(), torch.inference_mode(False), torch.no_grad():
            pool = _pool(values or self.values, dtype or self.dtype, seed())
            cut = functools.partial(_cut, pool, int(torch.randint(_POOL, ())), length)
            memory = cut()
            if then:
                tensor = memory.as_strided(shape, strides, offset)
                tensor.copy_(then(tensor.to(torch.promote_types(pool.dtype, torch.float64))))
            tensor = memory.to(self.device).as_strided(shape, strides, offset).detach()
            if length > tensor.numel():
                self._with_gaps.append((tensor, tensor._version, cut))
            if self.tracked and not constant and (pool.is_floating_point() or pool.is_complex()):
                self.leaves.append(tensor.requires_grad_())
        return tensor

    def require_gaps_untouched(self) -> None:
        """A kernel that writes to a slice must leave the memory between its elements alone."""
        for tensor, version, cut in self._with_gaps:
            if tensor._version == version:
                continue
            geometry = tensor.shape, tensor.stride(), tensor.storage_offset()
            with _disable_current_modes():
                before = cut()
                after = tensor.detach().as_strided(before.shape, [1], 0).to("cpu", copy=True)
                for memory in (before, after):
                    memory.as_strided(*geometry).zero_()
                if not before.view(torch.uint8).equal(after.view(torch.uint8)):
                    raise WrongResult(
                        f"a kernel wrote outside its output\noutput: {describe_value(tensor)}"
                    )

    def heavy_tail(self, dim: int, *shape: int, layout: str = "") -> Tensor:
        """Its last element along `dim` weighs as much as all the others, so that its loss shows."""

        def weighted(tensor: Tensor) -> Tensor:
            tensor.select(dim, -1).mul_(math.isqrt(tensor.shape[dim]))
            return tensor

        return self(*shape, layout=layout, then=weighted)

    def mask(self, *shape: int) -> Tensor:
        return self(*shape, dtype=torch.bool, values="shifted")

    def indices(self, limit: int, *shape: int, dtype: Any = torch.int64) -> Tensor:
        """Random indices below the limit, with repeats. The last is the highest."""
        with _disable_current_modes():
            drawn = torch.randint(limit, shape, dtype=dtype)
            drawn.view(-1)[-1] = limit - 1
            return drawn.to(self.device)

    def given(self, values: Any, dtype: Any = None) -> Tensor:
        """A tensor of these values, such as a scale or the ends of some groups."""
        with _disable_current_modes():
            return torch.as_tensor(values, dtype=dtype).to(self.device)

    def permutation(self, length: int) -> Tensor:
        with _disable_current_modes():
            return torch.randperm(length).to(self.device)
