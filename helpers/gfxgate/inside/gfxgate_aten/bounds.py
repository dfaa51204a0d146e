"""How much a sound kernel may err, from the rounding of its types and the length of its sums."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from gfxgate_aten import families, references
from gfxgate_aten.calls import Call, Named, is_inexact, leaves, mapped, tensors
from gfxgate_aten.errors import LINE_LIMIT, Bound

_FLOAT32, _BFLOAT16, _FLOAT16 = 2.0**-24, 2.0**-8, 2.0**-11
# 16-bit kernels compute in float32, so their functions are as good as exact. In float32 itself,
# OpenCL allows a GPU's pow and erf 16 ulp, which is 32 roundings, and a kernel may chain several.
_ROUNDINGS_OF_FUNCTIONS = 128
# Winograd's transforms for 6x6 tiles amplify float32's errors about a thousand times.
_WINOGRAD_NOISE = 16
# Rounding a running sum after each of 16 terms costs sqrt(17 / 2) roundings of the result.
_NOISE_OF_16_ADDITIONS = 3
# A conversion rounds once, or twice by way of float32. Truncation errs twice as much.
_TO_NEAREST = 1.1 / LINE_LIMIT
# Matrix units need not round as IEEE 754 does, so even a sum of integers may be a little off.
_NEAR_INTEGER = 2.0**-10


def roundoff(dtype: Any) -> float:
    return float(torch.finfo(dtype).eps) / 2


def bound_of(call: Call, inputs: Named, output: str, dtype: Any) -> Bound:
    """The bound for one output, which has that type. `inputs` are in float64."""
    if not (dtype.is_floating_point or dtype.is_complex):
        if not families.is_solver(call.name):
            return Bound(0, exact=True)
        dtype = torch.float32
    name, info = call.name, torch.finfo(dtype)
    if name in families.EXACT:
        share = _TO_NEAREST if name in families.CONVERSIONS else 1
        return Bound(share * roundoff(dtype), info.tiny, info.max, exact=True)

    rounding = _rounding(call, dtype)
    if name in families.SUMS_OF_INPUTS and _sums_fit(call, inputs, output, rounding):
        return Bound(roundoff(dtype) / 4, info.tiny, info.max, exact=True, absolute=_NEAR_INTEGER)

    length = _length_of_sums(call, output)
    # float64 is its own reference, which errs as much.
    working = _FLOAT32 if rounding >= _FLOAT32 else 16 * rounding
    # The errors of n additions in a row grow as the square root of n.
    unit = max(rounding, working * max(_ROUNDINGS_OF_FUNCTIONS, math.sqrt(length)))
    narrow = rounding > _FLOAT32
    noise = 1.0
    absolute: Tensor | float = 0.0

    if name in families.PRODUCTS or name in families.CONVOLUTIONS:
        # A split sum may round to 16 bits 16 times, or after each 64 terms, and flush subnormals.
        if narrow and length >= 64:
            noise = min(max(_NOISE_OF_16_ADDITIONS, math.sqrt(length) / 20), 8)
        absolute = info.tiny / 2
        if name in families.CONVOLUTIONS:
            noise = max(noise, 2) if narrow else _WINOGRAD_NOISE
    elif families.is_attention(name):
        # The scaled query, the probabilities and their gradients may each be rounded to 16 bits.
        noise, absolute = 2, info.tiny / 2
        if name.endswith("_backward") and _flushes_operands(call):
            absolute *= math.sqrt(length)  # Among many keys, most probabilities are subnormal.
    elif name in families.LAYERS:
        unit, noise, absolute = 2 * unit, 2, info.tiny / 2
        if name == "_ctc_loss_backward":
            # It is the exponential of a logarithm as large as the loss, which each step rounds.
            loss = float(inputs["neg_log_likelihood"].nan_to_num(0, 0, 0).abs().max())
            unit = max(unit, working * loss * math.sqrt(len(inputs["log_probs"])))
    elif families.is_solver(name):
        # Their errors grow with the order of the matrix, and some iterate up to a tolerance.
        unit, noise = 8 * unit, 2
    elif name.startswith(("_fused_ada", "_fused_sgd")):
        # 1 - beta is formed in float32, where beta = 0.999 costs it a factor of 1,000.
        unit = max(unit, 1000 * working)
    elif name.endswith("loss_backward") and "target" in inputs:
        # A mean's factor of 1/n may be a subnormal number of the output's type.
        unit = max(unit, info.tiny * roundoff(dtype) * inputs["target"].numel())
    elif name.startswith("nll_loss") and narrow:
        # The CPU adds 16 terms at a time in 16 bits, and a GPU adds the images that way.
        noise = _NOISE_OF_16_ADDITIONS
    elif "norm" in name or "_fft_" in name:
        # A variance may be the difference of two means, and an FFT may be three (Bluestein's).
        noise = 2 if narrow else 4
        of_parameter = name == "native_layer_norm_backward" and output != "grad_input"
        if narrow and of_parameter and not call.on_gpu:
            # The CPU adds the parameters' gradients row by row, in 16 bits.
            noise += math.sqrt(inputs["mean"].numel()) / 3
            absolute = _absorbed(inputs, output, rounding) / (LINE_LIMIT * noise)
    elif families.is_resampling(name):
        # Positions are computed in float32, so the error of a weight grows with the image.
        sides = [side for one in tensors(inputs) for side in one.shape[2:]]
        unit, noise = max(unit, 4 * working * max(sides, default=1)), 2
    elif name in families.SATURATING:
        if name == "binary_cross_entropy_with_logits":
            noise = 2  # It rounds three terms of the logit's size, which then cancel.
        absolute = (
            4 * working * float(tensors(inputs)[0].nan_to_num(0, 0, 0).abs().max().clamp(max=100))
        )

    if families.is_accumulating(name):
        absolute = _accumulated(call, inputs, output, rounding)
    return Bound(unit, info.tiny, info.max, noise=noise, absolute=absolute)


def _rounding(call: Call, dtype: Any) -> float:
    """The roundoff of the coarsest type that the kernel may compute in."""
    given = [one.dtype for one in tensors(call.inputs) if is_inexact(one)]
    # Products of 8-bit numbers are exact, but matrix units keep only about 13 bits of their sums.
    rounding = max(
        roundoff(dtype),
        *(roundoff(one) if one.itemsize > 1 else _FLOAT16 for one in [dtype, *given]),
    )
    convolution = call.name in families.CONVOLUTIONS or "rnn" in call.name
    if not (convolution or call.name in families.PRODUCTS or call.name in families.LAYERS):
        return rounding
    if rounding == _FLOAT16 and (call.backward or call.name.endswith("_backward")):
        return _BFLOAT16  # gfx90a computes float16 gradients through bfloat16.
    if rounding == _FLOAT32 and _allows_tf32(call, convolution):
        return 2 * _FLOAT16  # It has float16's ten bits, and is truncated.
    return rounding


def _flushes_operands(call: Call) -> bool:
    """The matrix units of gfx90a read a subnormal float16 as 0, also within a fused kernel."""
    amd = call.on_gpu and torch.version.hip
    return bool(amd and torch.cuda.get_device_properties().gcnArchName.startswith("gfx90a"))


def _allows_tf32(call: Call, convolution: bool) -> bool:
    if not call.on_gpu:
        return False
    library = torch.backends.cudnn if convolution else torch.backends.cuda.matmul
    try:
        return bool(library.allow_tf32)
    except RuntimeError:  # The program chose a precision through the newer interface.
        return True


def _length_of_sums(call: Call, output: str) -> int:
    """About how many terms make up one element."""
    given, name = call.inputs, call.name
    if name in families.PRODUCTS:
        first = next(given[one] for one in ("mat1", "batch1", "mat", "self") if one in given)
        return int(first.shape[-1])
    if name in families.CONVOLUTIONS:
        if output in ("grad_weight", "grad_bias"):
            return int(given["grad_output"].numel() // given["grad_output"].shape[1])
        return int(given["weight"].numel() // min(given["weight"].shape[:2]))
    if name in families.LAYERS or "norm" in name or "softmax" in name or "loss" in name:
        return max((one.numel() for one in tensors(given)), default=1) // 16
    return max((side for one in tensors(given) for side in one.shape), default=1)


def _with_terms(call: Call, inputs: Named, output: str, change: Any) -> Tensor:
    """The size of the output when each term of its sums is changed."""
    changed = mapped(lambda one: change(one).to(one.dtype) if is_inexact(one) else one, inputs)
    changed |= {name: inputs[name] for name in ("grid",) if name in inputs}
    changed |= {name: abs(inputs[name]) for name in ("alpha", "beta") if name in inputs}
    if changed.get("reduce") == "mean":
        changed["reduce"] = "sum"
    return references.expected(call, changed)[output].abs().nan_to_num()


def _sums_fit(call: Call, inputs: Named, output: str, rounding: float) -> bool:
    """Whether all terms are integers, and the type holds every partial sum in any order."""
    for one in leaves(inputs):
        if isinstance(one, complex) or (isinstance(one, float) and not one.is_integer()):
            return False
        if is_inexact(one) and (
            one.is_complex() or one.flatten()[:64].frac().any() or one.frac().any()
        ):
            return False
    return bool(_with_terms(call, inputs, output, torch.abs).max() <= 1 / rounding)


def _accumulated(call: Call, inputs: Named, output: str, rounding: float) -> Tensor:
    """The allowance for adding n terms one by one, with a rounding after each.

    Terms of random sign cost less than one rounding of the sum of their sizes. Terms of one sign
    cost sqrt(n) roundings of the result, and up to n once they are near the sum's last bit.
    """
    sizes = _with_terms(call, inputs, output, torch.abs)
    count = _with_terms(call, inputs, output, torch.ones_like)
    result = _with_terms(call, inputs, output, lambda one: one)
    growth = count.sqrt() + (count.square() * rounding / 2).minimum(count)
    return (sizes + growth * result) * (rounding / 2)


def _absorbed(inputs: Named, output: str, rounding: float) -> Tensor:
    """The total of the terms of a layer norm's parameter that are near the running sum's last bit.

    If they have one sign they are all rounded one way, or lost, so their errors do not average out.
    """
    terms = inputs["grad_out"]
    if output == "grad_weight":
        terms = terms * (inputs["input"] - inputs["mean"]) * inputs["rstd"]
    terms = terms.reshape(-1, *inputs["normalized_shape"])
    return terms.where(terms.abs() < 4 * rounding * terms.cumsum(0).abs(), 0).sum(0).abs()
