"""Describes a live call as snippets, and keeps the values of its tensors."""

from __future__ import annotations

import math
import pickle
import re
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from gfxgate_aten import Call, families, references
from gfxgate_aten.calls import is_inexact, leaves, signature_of, tensors
from gfxgate_repro import backends, recipes
from gfxgate_repro.snippets import RANDOM, Code, Layout, Operand, Snippet
from gfxgate_repro.work import Work

# These take offsets, pivots, sorted or symmetric values, or what their forward pass saved.
_INTERDEPENDENT = re.compile(
    r"embedding_bag|ctc_loss|unpool|max_pool\w+_backward|attention\w*_backward|norm\w*_backward"
    r"|_cdist_backward|_thnn_|rnn|native_group_norm|_grouped_mm|int4pack|searchsorted|bucketize"
    r"|histogram|segment|repeat_interleave|lu_solve|lu_unpack|ldl_solve|ormqr|householder|_fft_c2r"
)
_WELL_CONDITIONED = "(torch.randn({shape}) / {last} + 2 * torch.eye({last}))"
_ALIGNMENT = 16


class NotCapturable(Exception):
    """An argument cannot be written in a script. The message says which."""


@dataclass(frozen=True)
class Captured:
    name: str
    """The operator, as `Call.name` gives it."""
    kind: str
    message: str
    """The error, if the call raises."""
    snippets: list[Snippet]
    """Ways to make the call, the most readable first."""


def capture(work: Work, call: Call, kind: str, message: str = "") -> None:
    device, describer = work.order["device"], _Describer(call)
    wide = references.inputs_of(call) if all(map(_is_dense, tensors(call.inputs))) else call.inputs
    given = {name: describer.argument(value, wide[name]) for name, value in call.inputs.items()}
    implied = {
        name: describer.argument(value, value)
        for name, value in signature_of(call.op).defaults.items()
    }
    direct = _direct_call(call, given, implied)
    snippets = [
        recipes.public_call(call.name, implied | given),
        direct,
        replace(direct, saves_expected=True, frozen=True),
    ]
    settings = backends.leading_to(call.name, device)
    ready = [replace(one, device=device, settings=settings) for one in snippets if one]
    torch.save(describer.values, work.values)
    work.captured.write_bytes(pickle.dumps(Captured(call.name, kind, message, ready)))


def _direct_call(call: Call, given: dict[str, Any], implied: dict[str, Any]) -> Snippet:
    schema = call.op._schema.arguments
    leading = ["Tensor" in str(one.type) and not one.kwarg_only for one in schema]
    # No argument can be passed by the name `from`.
    reserved = list(given).index("from") + 1 if "from" in given else 0
    return Snippet(
        f"torch.ops.{call.op}",
        given,
        positional=max([*leading, False].index(False), reserved),
        implied=implied,
        plain={one.name: None for one in schema if str(one.type) == "Optional[Tensor]"},
        checks_shapes="backward" not in call.name and not call.name.startswith("_fused"),
        frozen=bool(_INTERDEPENDENT.search(call.name))
        or not all(map(_is_dense, tensors(call.inputs))),
    )


def _is_dense(tensor: Tensor) -> bool:
    return bool(tensor.layout == torch.strided)


class _Describer:
    def __init__(self, call: Call) -> None:
        self._name = call.name
        self._on_gpu = call.on_gpu
        self._sizes = {size for one in tensors(call.inputs) for size in one.shape}
        self._sizes |= set(leaves(call.inputs.get("num_weights", ())))
        self.values: list[Tensor] = []

    def argument(self, value: Any, wide: Any) -> Any:
        """`wide` is what the reference takes in its place."""
        if isinstance(value, list | tuple):
            return [self.argument(*pair) for pair in zip(value, wide, strict=True)]
        if isinstance(value, Tensor):
            return self._operand(value, wide)
        if isinstance(value, torch.device):
            on_device = self._on_gpu and value.type != "cpu"
            return Code("DEVICE", '"cpu"') if on_device else value.type
        if isinstance(value, torch.dtype | torch.layout | torch.memory_format):
            return Code(str(value), "" if wide == value else str(wide))
        if isinstance(value, torch.Generator):
            return None
        if isinstance(value, float) and not math.isfinite(value):
            return Code(f'float("{value}")')
        if value is None or isinstance(value, int | float | complex | str):
            return Code(repr(value), repr(wide)) if wide != value else value
        raise NotCapturable(f"it takes a {type(value).__name__}")

    def _operand(self, tensor: Tensor, wide: Tensor) -> Operand:
        ordinary = type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__
        if tensor.is_nested or tensor.is_quantized or tensor.is_meta or not ordinary:
            raise NotCapturable("it takes a nested, quantized or subclassed tensor")
        operand = Operand(
            str(tensor.dtype).removeprefix("torch."),
            tuple(tensor.shape),
            Layout.of(tensor.shape, tensor.stride(), tensor.storage_offset() % _ALIGNMENT)
            if _is_dense(tensor)
            else None,
            key=len(self.values),
            on_device=tensor.is_cuda == self._on_gpu,
            widened=wide.dtype in (torch.float64, torch.complex128),
            conjugated=tensor.is_conj(),
        )
        values = tensor.detach()
        if not operand.layout:
            self.values.append(values.cpu())
            return replace(operand, widened=is_inexact(tensor))
        values = (values.conj() if operand.conjugated else values).resolve_neg()
        values = values[tuple(map(slice, operand.stored_shape))]
        self.values.append(values.cpu().clone(memory_format=torch.contiguous_format))
        return self._with_generators(operand, self.values[-1])

    def _with_generators(self, operand: Operand, values: Tensor) -> Operand:
        if families.is_solver(self._name) and operand.shape[-2:] == operand.shape[-1:] * 2:
            return replace(operand, generators=(_WELL_CONDITIONED,))
        if values.is_complex():
            return replace(operand, generators=("torch.randn({shape}, dtype=torch.cfloat)",))
        finite = (wide := values.double())[wide.isfinite()]
        if not finite.numel():
            return replace(operand, generators=() if values.numel() else (RANDOM,))
        low, high = map(float, finite.aminmax())
        if values.is_floating_point():
            return replace(operand, generators=_like_floats(finite, low, high))
        if low == high and finite.numel() == 1:
            return replace(operand, generators=(f"torch.full({{shape}}, {int(low)})",))
        if values.dtype == torch.bool:
            return replace(operand, generators=(f"(torch.rand({{shape}}) < {finite.mean():.2f})",))
        # Indices may point anywhere in a dimension, but negative ones have special meanings.
        fitting = [size for size in self._sizes if size > high and values.element_size() > 2]
        lows = dict.fromkeys([0, int(low)] if high >= 0 else [int(low)])
        return replace(
            operand,
            generators=tuple(f"torch.randint({one}, {{high}}, {{shape}})" for one in lows),
            high=min(fitting, default=min(int(high) + 1, 1 << 62)),
        )


def _like_floats(values: Tensor, low: float, high: float) -> tuple[str, ...]:
    """Values that were never negative stay so, since they may be variances or probabilities."""
    if low == high:
        return (f"torch.full({{shape}}, {float(f'{low:.6g}')!r})",)
    if low >= 0:
        alike = ["torch.rand({shape})", f"(torch.rand({{shape}}) * {high - low:.3g} + {low:.3g})"]
    else:
        alike = [RANDOM, f"({RANDOM} * {values.std():.3g} + {values.mean():.3g})"]
    if max(-low, high) < 1 << 24 and not values.frac().any():
        alike.append(f"torch.randint({int(low)}, {int(high) + 1}, {{shape}})")
    return tuple(alike)
