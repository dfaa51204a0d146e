"""A row of the table, and the points at which it is tried."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from unittest import SkipTest

import torch
from torch import Tensor, bfloat16, float16, float32, float64
from torch.utils._python_dispatch import _disable_current_modes

from gfxgate_aten.calls import tensors
from gfxgate_aten.mismatches import type_name
from gfxgate_cases.case import Case
from gfxgate_cases.sweeps import composite
from gfxgate_cases.sweeps.operands import LAYOUTS, RARE_LAYOUTS, Operands

Size = tuple[int, ...]
Options = Mapping[str, Sequence[Any]]
FLOATS = (float32, float16, bfloat16)
WIDE_RANGE = (float32, bfloat16)
WITH_NAN = ("normal", "not finite")
"""The kinds of values for an operator that has one right answer for NaN and infinity."""

SMALL = ((33, 77), (1, 4096), (67, 1), (64, 256), (2, 35, 200), (2, 24, 9, 7))
"""Odd sizes, one row, one column, whole tiles, a batch of sequences, and a batch of images."""
TALL, WIDE, SQUARE = (2**16 + 1, 5), (5, 2**16 + 1), (1040, 1056)
"""A side of over 2^16 is more than one grid dimension can hold. SQUARE has over 2^20 elements."""
ROWS = (*SMALL, TALL, WIDE, SQUARE)
FEW_ROWS = (*SMALL, (4099, 9), (9, 4099), (1025, 1031))
"""For operators that are rare, or that share their loop with one that has all of ROWS."""
IMAGES = (
    *((2, 6, 13, 11), (1, 3, 64, 64), (9, 32, 14, 14), (2, 520, 7, 7)),
    *((1, 4, 259, 261), (3, 96, 56, 40)),
)


@contextmanager
def _deterministic() -> Iterator[None]:
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


_MODES: dict[str, Callable[[], AbstractContextManager[Any]]] = {
    "": nullcontext,
    "inference": torch.inference_mode,
    "deterministic": _deterministic,
}

_SINGLY = "one gradient at a time"
"""As when some parameters are frozen. Kernels then skip work, or others take their place."""


class Point(NamedTuple):
    size: Size
    dtype: Any
    layout: str
    options: dict[str, Any]
    mode: str = ""
    values: str = ""

    def __str__(self) -> str:
        options = (f"{name}={value}" for name, value in self.options.items())
        words = f"{type_name(self.dtype)}{list(self.size)}", self.layout, *options, self.mode
        return ", ".join(filter(None, words))


@dataclass(frozen=True)
class Sweep:
    name: str
    call: Callable[..., Any]
    """Takes an `Operands` and one value of each option."""
    sizes: Sequence[Size] = ROWS
    """The first is small, and meets every combination of type, layout and options."""
    options: Options = field(default_factory=dict)
    """Each further size meets each type, each layout and each value of these at least once."""
    crossed: Options = field(default_factory=dict)
    """Options that change what a size means, as `dim` does. Each value counts as a further size."""
    dtypes: Sequence[Any] = FLOATS
    layouts: Sequence[str] = LAYOUTS
    values: Sequence[str] = ("normal",)
    """The kinds of values. Those after the first are tried at the first size."""
    backward: bool = False
    """Set where the gradient has kernels of its own."""
    composite: bool = False
    """Set where torch makes the call out of other operators. Its results are then compared too."""
    needs: Callable[[str, Any], None] | None = None
    """Takes the device and the type, and raises SkipTest if the chip lacks the feature."""

    def cases(self, area: str) -> Iterator[Case]:
        for dtype in self.dtypes:
            yield Case(area, f"{self.name}-{type_name(dtype)}", functools.partial(self._run, dtype))

    def points(self) -> Iterator[Point]:
        first, *others = self.sizes
        every = _combinations({**self.crossed, **self.options})
        rare = RARE_LAYOUTS if self.layouts == LAYOUTS else ()
        for dtype in self.dtypes:
            for layout, options in itertools.product(self.layouts, every):
                yield Point(first, dtype, layout, options)
            unusual = [
                *(Point(first, dtype, layout, {}) for layout in rare),
                *(Point(first, dtype, self.layouts[0], {}, mode) for mode in _MODES if mode),
            ]
            for point, options in zip(unusual, itertools.cycle(every)):
                yield point._replace(options=options)
            for options in every if self.backward else ():
                yield Point(first, dtype, self.layouts[0], options, _SINGLY)
            for values, options in itertools.product(self.values[1:], every):
                yield Point(first, dtype, self.layouts[0], options, values=values)

        # The factors turn at different rates, so that other values meet at each size.
        factors = [self.dtypes, self.layouts, *self.options.values()]
        for turn, (crossed, size) in enumerate(
            itertools.product(_combinations(self.crossed), others)
        ):
            for step in range(max(map(len, factors))):
                dtype, layout, *chosen = (
                    levels[(step + _shift(turn, index)) % len(levels)]
                    for index, levels in enumerate(factors)
                )
                options = crossed | dict(zip(self.options, chosen, strict=True))
                yield Point(size, dtype, layout, options)

    def _run(self, dtype: Any, device: str) -> None:
        if self.needs:
            self.needs(device, dtype)
        for point in self.points():
            if point.dtype == dtype:
                with _MODES.get(point.mode, nullcontext)():
                    self._try(point, device)

    def _try(self, point: Point, device: str) -> None:
        values = point.values or self.values[0]
        tracked = self.backward and point.mode != "inference"
        new = Operands(device, point.size, point.dtype, point.layout, values, tracked)
        before = torch.get_rng_state()
        results = self._results(new, point)
        new.require_gaps_untouched()
        if self.composite and not point.values:
            torch.set_rng_state(before)  # The reference draws the same operands.
            with _disable_current_modes():
                wide = replace(new, device="cpu", dtype=float64, leaves=[])
                expected = self._results(wide, point)
                composite.require_near(results, expected, self.name, str(point))

    def _results(self, new: Operands, point: Point) -> list[Tensor]:
        """The outputs, and then the gradients."""
        results = tensors(self.call(new, **point.options))
        if outputs := [one for one in results if one.requires_grad]:
            incoming = [_gradient(new, one) for one in outputs]
            singly = point.mode == _SINGLY
            # A recurrent layer has many weights, for which the last stands.
            few = new.leaves[:2] + new.leaves[2:][-1:]
            for wanted in [[leaf] for leaf in few] if singly else [new.leaves]:
                found = torch.autograd.grad(
                    outputs, wanted, incoming, retain_graph=singly, allow_unused=True
                )
                results += tensors(found)
        return results


def _gradient(new: Operands, output: Tensor) -> Tensor:
    gradient = new(*output.shape or [1], values="normal", dtype=output.dtype, constant=True)
    return gradient if output.dim() else gradient[0]


def _shift(turn: int, factor: int) -> int:
    return turn * factor + turn // 2 * (factor // 2) + turn // 3 * (factor // 3)


def wrong_on_the_cpu(why: str) -> Callable[[str, Any], None]:
    """For a defect in 16 bits that upstream PyTorch has, and that no ROCm wheel is to blame for."""

    def needs(device: str, dtype: Any) -> None:
        if device == "cpu" and dtype.itemsize == 2:
            raise SkipTest(f"in 16 bits, PyTorch's CPU kernel {why}")

    return needs


def _combinations(options: Options) -> list[dict[str, Any]]:
    return [dict(zip(options, one, strict=True)) for one in itertools.product(*options.values())]


def applying(function: Callable[..., Any], *args: Any) -> Callable[..., Any]:
    """The call of a function on one tensor of the point's size."""
    return lambda new, **options: function(new(), *args, **options)


def each(namespace: Any, names: str, *args: Any, tag: str = "", **settings: Any) -> list[Sweep]:
    """A sweep for each named function of one tensor. `tag` follows the name of each."""
    return [
        Sweep(name + tag, applying(getattr(namespace, name), *args), **settings)
        for name in names.split()
    ]
