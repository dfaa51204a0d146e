"""The check of one call."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gfxgate_aten import bounds, exemptions, families, references
from gfxgate_aten.calls import Call, Named, Unchecked, is_inexact, mapped, tensors
from gfxgate_aten.errors import Bound, Error, measure
from gfxgate_aten.mismatches import Mismatch, backend_of

_FEW_DRAWS, _MANY_DRAWS = 4, 16


def check(call: Call, result: Any) -> Mismatch | None:
    """What is wrong with the result of the call. None if it is right, or cannot be checked."""
    with suppress(Unchecked):
        return verify(call, result)
    return None


def verify(call: Call, result: Any, slack: float = 1) -> Mismatch | None:
    """As `check`, but raises Unchecked. `slack` multiplies the bounds."""
    if reason := exemptions.of_call(call, result):
        raise Unchecked(reason)
    returned = call.returned(result)
    types = {
        name: getattr(value, "dtype", None) or (tensors(call.inputs) or [torch.empty(0)])[0].dtype
        for name, value in call.outputs(returned, call.written).items()
    }
    inputs = references.inputs_of(call)
    expected = references.expected(call, inputs)
    got = references.comparable(call, inputs, *mapped(references.widened, [returned, call.written]))
    for name in filter(got.__contains__, expected):
        if error := _error(call, inputs, name, got[name], expected[name], types[name], slack):
            return Mismatch(call, name, error, backend_of(call))
    return None


def _error(
    call: Call, inputs: Named, name: str, got: Tensor, expected: Tensor, dtype: Any, slack: float
) -> Error | None:
    if got.shape != expected.shape:
        return Error("shape", f"its shape is {list(got.shape)}, not {list(expected.shape)}")
    if dtype == torch.int64 and is_inexact(got) and (got.isnan() > expected.isnan()).any():
        return Error("element", "an index is out of range, comes twice or points to a NaN")
    if is_inexact(expected) and not is_inexact(got):
        expected = expected.long().to(got.dtype)  # Integers wrap around.
    got, expected = got.double(), expected.double()
    if torch.equal(got, expected):
        return None
    bound = bounds.bound_of(call, inputs, name, dtype)
    bound = replace(bound, unit=bound.unit * slack)
    if not (error := measure(got, expected, bound)):
        return None
    if reason := exemptions.of_difference(call, inputs, expected, dtype):
        raise Unchecked(reason)

    # What follows costs a reference for each step, and few sound calls come this far.
    for other in _references(call, _readings(call, inputs), name, expected):
        # A kernel may read some of its inputs this way, so anything between the two is right.
        nearest = got.clamp(expected.minimum(other), expected.maximum(other))
        expected = nearest.where(nearest.isfinite(), expected)
        if not (error := measure(got, expected, bound)):
            return None
    if bound.exact or call.name in families.REDUCING_EXACTLY:
        return error
    moved = torch.zeros_like(expected)
    # A few draws may all happen to move one element little. Among many, the median stands in.
    draws = _MANY_DRAWS if expected.numel() < 4 else _FEW_DRAWS
    for other in _references(call, _perturbed(inputs, bound, draws), name, expected):
        moved = moved.maximum((other - expected).abs().nan_to_num(0, 0, 0))
        if not (error := measure(got, expected, replace(bound, sensitivity=moved / 2))):
            return None
    return error


def _references(call: Call, variants: Iterator[Named], name: str, like: Tensor) -> Iterator[Tensor]:
    for inputs in variants:
        with suppress(Unchecked):
            other = references.expected(call, inputs)[name].double()
            if other.shape == like.shape:
                yield other


def _readings(call: Call, inputs: Named) -> Iterator[Named]:
    """The inputs as a sound kernel may read them: subnormals as 0, and scalars in its own type."""
    operands = [one for one in tensors(call.inputs) if one.is_floating_point()]
    if not operands:
        return
    dtype = max(operands, key=lambda one: one.dim() > 0).dtype
    tiny = torch.finfo(dtype).tiny

    def flushed(value: Any) -> Any:
        return value.masked_fill(value.abs() < tiny, 0) if is_inexact(value) else value

    def rounded(value: Any) -> Any:
        if isinstance(value, Tensor):
            return (
                value.to(dtype).to(value.dtype)
                if value.is_floating_point() and not value.dim()
                else value
            )
        return torch.tensor(value, dtype=dtype).item() if isinstance(value, float) else value

    if any(((one != 0) & (one.abs() < tiny)).any() for one in tensors(inputs) if is_inexact(one)):
        yield mapped(flushed, inputs)
    if (
        torch.Tag.pointwise in call.op.tags
        or "threshold" in inputs
        or "min_val" in inputs
        or "lambd" in inputs
    ):
        yield mapped(rounded, inputs)


def _perturbed(inputs: Named, bound: Bound, draws: int) -> Iterator[Named]:
    """The inputs after one more rounding, in random directions and then in the opposite ones.

    A stable kernel gives the exact result for inputs that are this close to its own. Where terms
    cancel, or a matrix is ill-conditioned, that result is far from the reference.
    """
    for seed in range(draws):
        for unit in (bound.unit, -bound.unit):
            generator = torch.Generator().manual_seed(seed)  # The program's own stays as it is.

            def moved(value: Any, unit: float = unit, generator: Any = generator) -> Any:
                if not is_inexact(value) or value.dtype == torch.float32:
                    return value
                draw = (
                    torch.rand(value.shape, dtype=torch.float64, generator=generator, device="cpu")
                    - 0.5
                )
                return value * (1 + unit * (draw.sign() / 2 + 2 * draw))

            yield mapped(moved, inputs)
