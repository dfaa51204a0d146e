"""Chooses the comparison that a script makes: which output, by which measure, with which limit.

The check of a call says how many times its bound the error is. So the error, divided by that, is
the bound in the script's own measure. The limit lies between the bound and the error.
"""

from __future__ import annotations

import io
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from gfxgate_aten import Mismatch, references
from gfxgate_aten.calls import signature_of, tensors
from gfxgate_repro.snippets import Snippet

REFUSALS = (RuntimeError, IndexError, TypeError, ValueError, KeyError)
"""What torch raises for a call that is not valid."""
Scope = dict[str, Any]
"""A script's variables, by name."""
_WIDEST_MARGIN = 4
_POINTED_TO = "self.take_along_dim(result[1]{unsqueeze}, {dim})"
_POOLED = "self.flatten({0}).gather(-1, result[1].flatten({0}))"
# Sound kernels choose among equal values, and choose the signs and order of factors. These
# expressions are the same for all of them.
_FOR_INDICES = {
    "sort|topk|max|min|(nan)?median|kthvalue|mode|cummax|cummin": _POINTED_TO,
    "max_pool2d_with_indices|adaptive_max_pool2d": _POOLED.format(-2),
    "max_pool3d_with_indices|adaptive_max_pool3d": _POOLED.format(-3),
}
_FOR_ANY_OUTPUT = {
    "argmax|argmin": [_POINTED_TO.replace("[1]", "")],
    "linalg_qr": [
        "wide(result[0]) @ wide(result[1])",
        "wide(result[0]).mH @ wide(result[0])",
        "wide(result[1]).mH @ wide(result[1])",
    ],
    "_linalg_svd": [
        "result[1]",
        "wide(result[0])[..., : min(A.shape[-2:])] * wide(result[1]).unsqueeze(-2)"
        " @ wide(result[2])[..., : min(A.shape[-2:]), :]",
    ],
    "_linalg_eigh": [
        "result[0]",
        "wide(result[1]) * wide(result[0]).unsqueeze(-2) @ wide(result[1]).mH",
    ],
    "linalg_eig": ["torch.view_as_real(result[0]).sort(-2).values"],
    "linalg_lu": ["wide(result[0]) @ wide(result[1]) @ wide(result[2])"],
    "linalg_lu_factor_ex": ["(lambda p, l, u: p @ l @ u)(*torch.lu_unpack(result[0], result[1]))"],
}


@dataclass(frozen=True)
class Comparison:
    """How a script tells that `got` is wrong."""

    output: str
    """The expression that is compared, in terms of `result` and the arguments."""
    lines: tuple[str, ...]
    """They raise SystemExit if `got` is too far from `expected`."""


def showing(
    snippet: Snippet, mismatch: Mismatch, on_device: Scope, in_reference: Scope
) -> tuple[Comparison, Tensor] | None:
    """A comparison that shows the wrong result, with what it expects."""
    own = tensors([on_device.get(name) for name in ("result", *snippet.arguments)])
    outputs = _outputs(snippet, mismatch, on_device, in_reference)
    for output, got, expected in sorted(outputs, key=lambda one: -_distance(*one[1:])):
        # A kernel that rounds the exact result once is as sound as any can be.
        wide, rounded = got.cpu().double(), expected.to(got.dtype).double()
        for lines in _tests(mismatch, wide, expected, _type_of(got, own)):
            if _fails(lines, wide, expected) and not _fails(lines, rounded, expected):
                return Comparison(output, tuple(lines)), expected
    return None


def _outputs(
    snippet: Snippet, mismatch: Mismatch, on_device: Scope, in_reference: Scope
) -> Iterator[tuple[str, Tensor, Tensor]]:
    """Expressions that may be wrong, each with the device's value and the expected one."""
    if snippet.gradient:
        expressions = [f"result[{index}]" for index in range(len(on_device["result"]))]
    elif snippet.function.startswith("torch.ops."):
        expressions = _of_direct_call(mismatch)
    else:
        expressions = [mismatch.output if mismatch.output in snippet.arguments else "result"]
    for expression in expressions:
        with suppress(*REFUSALS):
            output = _as_real_tensor(expression, eval(expression, on_device))
            if snippet.saves_expected:
                call = mismatch.call
                expected = references.expected(call, references.inputs_of(call))[mismatch.output]
            else:
                expected = eval(output, in_reference)
            got = eval(output, on_device).detach()
            if got.shape == expected.shape or mismatch.error.kind == "shape":
                yield output, got, expected.detach().double()


def _as_real_tensor(expression: str, value: Any) -> str:
    if not isinstance(value, Tensor):
        return f"torch.tensor({expression})"
    return f"torch.view_as_real({expression})" if value.is_complex() else expression


def _type_of(result: Tensor, own: Sequence[Tensor]) -> Any:
    """The result's type. One that the comparison itself has widened counts as float32."""
    doubles = (torch.float64, torch.complex128)
    was_double = any(one.dtype in doubles for one in own)
    return torch.float32 if result.dtype in doubles and not was_double else result.dtype


def _distance(result: Tensor, expected: Tensor) -> float:
    if result.shape != expected.shape or not result.numel():
        return 0
    difference = (result.cpu().double() - expected).abs().nan_to_num(1e300)
    return float(difference.max() / (expected.abs().nan_to_num(0, 0, 0).max() + 1e-300))


def _fails(lines: Sequence[str], got: Tensor, expected: Tensor) -> bool:
    try:
        with redirect_stdout(io.StringIO()):
            exec("\n".join(lines), {"torch": torch, "got": got, "expected": expected})
    except SystemExit:
        return True
    return False


def _of_direct_call(mismatch: Mismatch) -> list[str]:
    """Expressions for the wrong output of a direct call, in terms of `result` and the arguments."""
    call = mismatch.call
    given, returns = call.with_defaults(call.inputs), signature_of(call.op).returns
    name, bracket, index = mismatch.output.partition("[")
    if name not in returns:
        return [mismatch.output]
    own = ["result" + f"[{returns.index(name)}]" * (len(returns) > 1) + bracket + index]
    if own == ["result[1]"] and not given.get("stable"):
        own = [
            text for names, text in _FOR_INDICES.items() if re.fullmatch(names, call.name)
        ] or own
    for names, texts in _FOR_ANY_OUTPUT.items():
        own = texts if re.fullmatch(names, call.name) else own
    dim = given.get("dim")
    unsqueeze = f".unsqueeze({dim})" * (dim is not None and not given.get("keepdim", True))
    own = [text.format(dim=dim, unsqueeze=unsqueeze) for text in own]
    return own if given.get("sorted", True) else [f"{text}.sort({dim}).values" for text in own]


def _tests(mismatch: Mismatch, got: Tensor, expected: Tensor, dtype: Any) -> Iterator[list[str]]:
    """Lines that may tell `got` from `expected`, the plainest first. `dtype` is the result's."""
    if got.shape != expected.shape:
        yield _failing_if("got.shape != expected.shape", "shape {got.shape}, not {expected.shape}")
        return
    if (got.isfinite() != expected.isfinite()).any():
        yield _elementwise("got.isfinite() != expected.isfinite()")
    if not dtype.is_floating_point:
        yield _elementwise("got != expected")
        return
    if not (finite := got.isfinite() & expected.isfinite()).any():
        return
    excess, rounding = mismatch.error.excess, torch.finfo(dtype).eps / 2

    def limit(error: Tensor) -> float:
        bound = max(float(error) / excess, 2 * rounding)
        margin = min(math.sqrt(float(error) / bound), _WIDEST_MARGIN)
        return float(f"{bound * max(margin, 1):.2g}")

    got, expected = got.where(finite, 0), expected.where(finite, 0)
    typical = float(f"{expected.abs().sum() / expected.count_nonzero().clamp(min=1):.2g}")
    relative = ((got - expected) / (expected.abs() + typical)).nan_to_num(0, 1, -1)
    if mismatch.error.kind == "bias":
        bias = ((got - expected) * expected).sum() / expected.square().sum()
        yield [
            "bias = ((got - expected) * expected).nansum() / expected.square().nansum()",
            *_failing_if(f"abs(bias) > {limit(bias.abs())}", "the values are off by {bias:+.2%}"),
        ]
    elif mismatch.error.kind in ("row", "column"):
        along = int(mismatch.error.kind == "row")
        width = "got.shape[-1]" if got.dim() else "1"
        lines = relative.reshape(-1, got.shape[-1] if got.dim() else 1).square().mean(along)
        yield [
            f"errors = ((got - expected) / (expected.abs() + {typical})).reshape(-1, {width})",
            f"worst = errors.square().nanmean({along}).sqrt().max()",
            *_failing_if(
                f"worst > {limit(lines.sqrt().max())}",
                f"a {mismatch.error.kind} is off by {{worst:.2%}}",
            ),
        ]
    else:
        rtol = limit(relative.abs().max())
        tolerances = f"rtol={rtol}, atol={rtol * typical:.2g}, equal_nan=True"
        yield _elementwise(f"~torch.isclose(got, expected, {tolerances})")


def _elementwise(wrong: str) -> list[str]:
    return [
        f"wrong = {wrong}",
        "if wrong.any():",
        '    print("got", got[wrong][:4].tolist(), "for", expected[wrong][:4].tolist())',
        '    raise SystemExit(f"FAILED: {wrong.sum()} of {wrong.numel()} elements are wrong")',
    ]


def _failing_if(condition: str, message: str) -> list[str]:
    return [f"if {condition}:", f'    raise SystemExit(f"FAILED: {message}")']
