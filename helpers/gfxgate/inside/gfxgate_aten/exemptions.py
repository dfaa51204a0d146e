"""The calls that have no single right answer."""

from __future__ import annotations

import functools
import math
from typing import Any

import torch
from torch import Tensor

from gfxgate_aten import families
from gfxgate_aten.calls import Call, Named, is_inexact, is_plain, signature_of, tensors
from gfxgate_aten.formulas import FORMULAS

NOTHING = "it computes nothing"
_COMPUTE_NOTHING = frozenset(
    """
    empty empty_like empty_strided empty_permuted new_empty new_empty_strided resize resize_as set
    _unsafe_view _reshape_alias unsafe_split unsafe_split_with_sizes lift_fresh record_stream
    is_pinned _pin_memory is_same_size is_set_to _has_compatible_shallow_copy_type
    _efficientzerotensor _local_scalar_dense _assert_async _linalg_check_errors
    _use_cudnn_ctc_loss _use_miopen_ctc_loss _cudnn_rnn_flatten_weight
    """.split()
)
_DEPEND_ON_REPRESENTATION = frozenset(
    """
    nextafter hash_tensor view_copy as_strided_copy as_strided_scatter _convert_weight_to_int4pack
    _convert_weight_to_int4pack_for_cpu linalg_ldl_factor_ex geqrf linalg_pinv _amp_update_scale
    """.split()
)
# In float64 this is 1 GB for each copy, and the check makes several.
_MOST_ELEMENTS = 1 << 27
_NEAREST = 1
# A GPU pads these with infinities, or leaves parts of them unwritten. No reference reads them.
_WORKSPACES = ("logsumexp", "log_alpha", "weight_buf")


@functools.cache
def of_operator(op: Any) -> str:
    """Why no call of the operator is checked, or nothing."""
    name = signature_of(op).name
    if op.namespace != "aten":
        return "it is not an aten operator"
    if op.is_view or torch.Tag.inplace_view in op.tags or name in _COMPUTE_NOTHING:
        return NOTHING
    if name in _DEPEND_ON_REPRESENTATION:
        return "its result depends on the type, the strides or the library"
    if torch.Tag.nondeterministic_seeded in op.tags and name not in FORMULAS:
        return "it is random"
    return ""


def of_call(call: Call, result: Any) -> str:
    """Why the call is not checked, or nothing."""
    involved = tensors([call.inputs, result])
    if not all(map(is_plain, involved)):
        return "it has a sparse, nested, quantized or subclassed tensor"
    if any(one.numel() > _MOST_ELEMENTS for one in involved):
        return "it is too large for a reference"
    return of_operator(call.op)


def of_difference(call: Call, inputs: Named, expected: Tensor, dtype: Any) -> str:
    """Why a sound kernel may differ from the reference in this call, or nothing."""
    name, given = call.name, call.with_defaults(inputs)
    read = [value for argument, value in inputs.items() if argument not in _WORKSPACES]
    values = [one for one in tensors(read) if is_inexact(one)]
    if (
        name in ("_to_copy", "copy")
        and values
        and not (dtype.is_floating_point or dtype.is_complex)
    ):
        if dtype != torch.bool and not _within(values[-1].real, torch.iinfo(dtype)):
            return "it converts a number that the integer type cannot hold"
    elif name not in families.EXACT and name != "_amp_foreach_non_finite_check_and_unscale":
        # Masks hold minus infinity, so that is an ordinary input.
        if any((one.real.isnan() | one.real.isposinf()).any() for one in values):
            return "an input is not finite"
        sums = name in families.PRODUCTS | families.CONVOLUTIONS or name.endswith("_backward")
        if sums and dtype == torch.float16 and expected.abs().max() > torch.finfo(dtype).max / 8:
            return "a partial sum may overflow"
    if _writes_twice(name, given):
        return "it writes an element twice, and either write may come last"
    if "upsample_nearest" in name and _falls_between_pixels(given):
        return "a position falls on the border of two pixels"
    if name.startswith("grid_sampler") and dtype.itemsize == 2 and _jumps_at_pixels(name, given):
        return "a position in 16 bits may fall in the next pixel"
    if name == "_fft_c2r" and not _is_hermitian(given):
        return "no real signal has this spectrum, and each library ignores another part of it"
    if name.startswith("_scaled_dot_product_flash") and "cpu" not in name:
        square = given["query"].shape[-2] == given["key"].shape[-2]
        if given["is_causal"] and not square:
            return "releases align a causal mask that is not square differently"
    return ""


def _within(values: Tensor, info: Any) -> bool:
    return bool(((values > info.min - 1) & (values < info.max + 1)).all())


def _writes_twice(name: str, given: Named) -> bool:
    if name.startswith("max_unpool"):
        places = given["indices"].flatten(-int(name[-2])).sort().values
        return bool((places.diff() == 0).any())
    if given.get("accumulate") or given.get("reduce"):
        return False
    if name in ("index_copy", "put"):
        return bool(given["index"].unique().numel() < given["index"].numel())
    if name == "scatter" and "src" in given:
        return bool(
            (
                torch.atleast_1d(given["index"]).sort(given["dim"]).values.diff(dim=given["dim"])
                == 0
            ).any()
        )
    if "index_put" in name:
        counts = torch.zeros(given["self"].shape, dtype=torch.float64)
        torch.ops.aten.index_put_(counts, given["indices"], counts.new_ones(()), True)
        return bool(counts.max() > 1)
    return False


def _falls_between_pixels(given: Named) -> bool:
    """A ratio of sizes that binary fractions cannot hold may be rounded to either side."""
    new = given["output_size"]
    old = (given.get("input_size") or given["self"].shape)[-len(new) :]
    denominators = (
        after // math.gcd(before, after) for before, after in zip(old, new, strict=True)
    )
    return any(one & (one - 1) for one in denominators)


def _jumps_at_pixels(name: str, given: Named) -> bool:
    return name.endswith("_backward") or given["interpolation_mode"] == _NEAREST


def _is_hermitian(given: Named) -> bool:
    spectrum, dims = given["self"], given["dim"]
    sides = [*(spectrum.shape[dim] for dim in dims[:-1]), given["last_dim_size"]]
    again = torch.fft.rfftn(torch.fft.irfftn(spectrum, sides, dims), sides, dims)
    close = 1e-5 * float(spectrum.abs().max())
    return bool(again.shape == spectrum.shape and torch.allclose(again, spectrum, 0, close))
