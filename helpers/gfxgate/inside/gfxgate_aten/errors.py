"""Measures a result's error against a bound, by its worst element, its worst line and its bias.

The limits are in allowances. An allowance is the most that one rounding can cost an element, and
one rounding to nearest has a root mean square of under 0.6 allowances.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

ELEMENT_LIMIT = 8
"""Eight roundings that all err the most, in one direction."""
LINE_LIMIT = 2
"""The root mean square of a long row or column: more than ten independent roundings."""
BIAS_LIMIT = 3
"""The error of the overall scale. Truncating two operands and the result gives 2.2."""
_PIECE = 1 << 15


@dataclass(frozen=True)
class Bound:
    unit: float
    """The relative error of one rounding."""
    smallest: float = 0
    """The smallest normal number of the output's type. Anything below may be flushed to 0."""
    largest: float = math.inf
    exact: bool = False
    """Nothing is computed, so at most a conversion rounds."""
    noise: float = 1
    """Multiplies the limits on random errors, for kernels that round many times."""
    absolute: Tensor | float = 0
    """Added to the allowance of each element."""
    sensitivity: Tensor | None = None
    """How far each element moves when the inputs are rounded once more."""


@dataclass(frozen=True)
class Error:
    kind: str
    """`shape`, `not finite`, `element`, `row`, `column` or `bias`."""
    text: str
    excess: float = math.inf
    """The error as a multiple of its limit."""


def measure(got: Tensor, expected: Tensor, bound: Bound) -> Error | None:
    """Both tensors are float64, of one shape, and not empty."""
    if not bound.exact and _is_clearly_right(got, expected, bound.unit):
        return None
    difference, size = got - expected, expected.abs()
    if not (size.max() < bound.largest / 2 and math.isfinite(difference.sum())):
        got, expected = _without_agreed_extremes(got, expected, bound)
        difference, size = got - expected, expected.abs()
        if (wrong := ~difference.isfinite()).any():
            return Error("not finite", _elements(wrong, wrong.double(), got, expected))

    allowance = _allowance(size, bound)
    scaled = difference.div_(allowance)
    lowest, highest = scaled.aminmax()
    if max(-lowest, highest) <= LINE_LIMIT:
        return None
    scaled[(got == 0) & (expected.abs() <= bound.smallest)] = 0

    limit = LINE_LIMIT if bound.exact else ELEMENT_LIMIT * bound.noise
    if (wrong := scaled.abs() > limit).any():
        excess = float(scaled.abs().max()) / limit
        text = _elements(wrong, scaled.abs(), got, expected)
        return Error(
            "element", text + (f", {excess:.3g} times the bound" * bool(bound.unit)), excess
        )
    # Equal subnormal results share one rounding error, which is no bias.
    signal = expected.masked_fill(expected.abs() < bound.smallest, 0) * bound.unit / allowance
    return _bias(scaled, signal, bound) or _worst_line(scaled, bound)


def _is_clearly_right(got: Tensor, expected: Tensor, unit: float) -> bool:
    """A stricter test than the full one, in pieces that fit the cache. Most results pass it."""
    pieces = expected.flatten().split(_PIECE)
    typical = sum(float(piece.abs().sum()) for piece in pieces) / expected.numel()
    for one, piece in zip(got.flatten().split(_PIECE), pieces, strict=True):
        size = piece.abs().clamp_min_(typical)
        if not float((one - piece).abs_().sub_(size, alpha=LINE_LIMIT * unit).max()) <= 0:
            return False
    return math.isfinite(typical)


def _allowance(size: Tensor, bound: Bound) -> Tensor:
    """An element that is small because its terms cancel has the error of a typical element."""
    typical = 0 if bound.exact else float(size.sum()) / max(int(size.count_nonzero()), 1)
    allowance = size.clamp_min_(max(typical, bound.smallest)).mul_(bound.unit)
    if bound.sensitivity is not None:
        allowance = allowance.maximum(bound.sensitivity.clamp_min(bound.sensitivity.median()))
    return allowance.add_(bound.absolute + 1e-300)


def _without_agreed_extremes(got: Tensor, expected: Tensor, bound: Bound) -> tuple[Tensor, Tensor]:
    """Both with zeros where they agree on NaN, or on a value at or past the end of the range."""
    edge = bound.largest * max(1 - ELEMENT_LIMIT * bound.unit, 0.5)
    agreed = (expected.abs() >= edge) & (got * expected.sign() >= edge * 0.9)
    agreed |= expected.isnan() & ~got.isfinite()
    agreed |= (expected.abs() > bound.largest) & expected.isfinite() & got.isnan()  # As in float8.
    return got.masked_fill(agreed, 0), expected.masked_fill(agreed, 0)


def _elements(wrong: Tensor, badness: Tensor, got: Tensor, expected: Tensor) -> str:
    places = wrong.nonzero()
    worst = tuple(int(one) for one in torch.unravel_index(badness.argmax(), wrong.shape))
    return (
        f"{len(places)} of {wrong.numel()} elements, from {places[0].tolist()} to "
        f"{places[-1].tolist()}; at {list(worst)} it gave {float(got[worst]):.7g} "
        f"for {float(expected[worst]):.7g}"
    )


def _bias(scaled: Tensor, signal: Tensor, bound: Bound) -> Error | None:
    """The least-squares factor between result and reference. Random errors average out of it."""
    weight = float(signal.square().sum())
    if not weight:
        return None
    bias = float((scaled * signal).sum()) / weight
    limit = BIAS_LIMIT + ELEMENT_LIMIT * bound.noise / math.sqrt(weight)
    if abs(bias) <= limit:
        return None
    excess, way = abs(bias) / limit, "large" if bias > 0 else "small"
    text = f"the values are {abs(bias) * bound.unit:.3%} too {way}, {excess:.3g} times the bound"
    return Error("bias", text, excess)


def _worst_line(scaled: Tensor, bound: Bound) -> Error | None:
    squares = scaled.square().reshape(-1, scaled.shape[-1] if scaled.dim() else 1)
    for kind, along in (("row", 1), ("column", 0)):
        worst, index = squares.mean(along).sqrt().max(0)
        short = (ELEMENT_LIMIT - LINE_LIMIT) / math.sqrt(squares.shape[along])
        excess = float(worst) / ((LINE_LIMIT + short) * bound.noise)
        if excess > 1:
            text = f"the error of {kind} {int(index)} as a whole is {excess:.3g} times the bound"
            return Error(kind, text, excess)
    return None
