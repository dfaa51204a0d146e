"""Chooses the comparison that a script makes: which output, by which measure, with which limit.

The check of a call says how many times its bound the error is. So the error, divided by that, is
the bound in the script's own measure. The limit lies between the bound and the error.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from gfxgate_aten import Mismatch
from gfxgate_aten.calls import signature_of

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


def outputs_of(mismatch: Mismatch) -> list[str]:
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


def tests(mismatch: Mismatch, got: Tensor, expected: Tensor, dtype: Any) -> Iterator[list[str]]:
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
