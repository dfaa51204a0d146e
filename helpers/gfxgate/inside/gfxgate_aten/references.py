"""What a call should give: the same operator in float64 on the CPU, or a formula for it."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from gfxgate_aten import forms
from gfxgate_aten.calls import Call, Named, Unchecked, is_inexact, leaves, mapped, signature_of
from gfxgate_aten.formulas import FORMULAS

# The CPU's kernels take these only in float32.
_KEPT = ("grad_scale", "found_inf", "inv_scale", "state_steps")
_ON_THE_CPU = {"device": "cpu", "pin_memory": False, "non_blocking": False, "half_to_float": False}
# float64 computes these exactly for small integers, with another kernel than the one under test.
_INTEGERS_IN_FLOAT64 = frozenset(
    """
    add sub mul sum cumsum sort topk amax amin max min argmax argmin cat gather index index_select
    scatter_add index_add eq ne lt le gt ge where flip
    """.split()
)
_OPERANDS = ("self", "other", "src", "source", "tensors")
_SMALL = 1 << 24


def widened(value: Any) -> Any:
    """A tensor as a contiguous one on the CPU, in 64 bits if it is inexact; a type likewise."""
    if isinstance(value, Tensor):
        on_cpu = value.detach().cpu().resolve_conj().resolve_neg()
        return on_cpu.to(widened(value.dtype), memory_format=torch.contiguous_format).contiguous()
    if isinstance(value, torch.dtype) and (value.is_floating_point or value.is_complex):
        return torch.complex128 if value.is_complex else torch.float64
    return value


def inputs_of(call: Call) -> Named:
    """The call's inputs for the reference."""
    inputs: Named = mapped(widened, call.inputs)
    inputs |= {name: value for name, value in _ON_THE_CPU.items() if name in inputs}
    for name in filter(inputs.__contains__, _KEPT):
        inputs[name] = mapped(lambda one: one if one is None else one.cpu(), call.inputs[name])
    if call.name in _INTEGERS_IN_FLOAT64 and not (inputs.get("dtype") or "out" in inputs):
        operands = {name: inputs[name] for name in _OPERANDS if name in inputs}
        if all(map(_is_small_integer, leaves(operands))):
            inputs |= mapped(lambda one: one.double() if isinstance(one, Tensor) else one, operands)
    return inputs


def _is_small_integer(value: Any) -> bool:
    if not isinstance(value, Tensor):
        return isinstance(value, int) and 0 <= value < 128
    if is_inexact(value) or value.dtype == torch.bool or not value.numel():
        return False
    return bool(value.double().abs().max() < _SMALL)


def expected(call: Call, inputs: Named) -> Named:
    """The outputs for those inputs, in the form in which they are compared."""
    written = {name: inputs[name] for name in signature_of(call.op).written if name in inputs}
    own = inputs | mapped(lambda one: one.clone() if isinstance(one, Tensor) else one, written)
    try:
        if formula := FORMULAS.get(call.name):
            # Inside a dispatch mode autograd is off, and some formulas need it.
            with torch.inference_mode(False), torch.no_grad():
                returned = formula(call.with_defaults(own))
        else:
            args, kwargs = call.arguments(own)
            returned = call.returned(call.op(*args, **kwargs))
    except (RuntimeError, IndexError, TypeError, ValueError) as error:
        reason = str(error).partition("\n")[0][:120]
        raise Unchecked(f"the CPU gives no reference: {reason}") from error
    return comparable(call, inputs, returned, own)


def comparable(call: Call, inputs: Named, returned: list[Any], written: Named) -> Named:
    """Outputs by name, as real tensors, without what sound kernels may choose freely."""
    returned = forms.unique(call.name, call.with_defaults(inputs), returned)
    outputs = call.outputs(returned, written)
    return {name: _real(value) for name, value in outputs.items() if value is not None}


def _real(value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        kind = torch.complex128 if isinstance(value, complex) else torch.float64
        value = torch.tensor(value, dtype=kind)
    value = widened(value)
    return torch.view_as_real(value) if value.is_complex() else value
