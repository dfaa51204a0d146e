"""The public calls that lead to operators which are hard to call by themselves.

Such an operator has no twin on the CPU, or takes what its forward pass saved. Its public call has
a reference, and stays valid when its sizes and values change.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from gfxgate_repro.snippets import RANDOM, Layout, Operand, Snippet

Given = dict[str, Any]
_F = "torch.nn.functional"
_GRADIENTS = ("grad_output", "grad_out", "grad_out_")
_LAYERS = ("rnn_relu", "rnn_tanh", "lstm", "gru")


def public_call(name: str, given: Given) -> Snippet | None:
    """The recipe for the operator of that name, given all of its arguments."""
    recipes = (recipe for pattern, recipe in _RECIPES.items() if re.fullmatch(pattern, name))
    if not (recipe := next(recipes, None)) or not (snippet := recipe(given)):
        return None
    if not name.endswith("_backward"):
        return replace(snippet, differentiated=())
    if not (gradient := next(filter(None, map(given.get, _GRADIENTS)), None)):
        return None
    return replace(snippet.with_arguments({"grad_output": gradient}), gradient="grad_output")


def _taken(given: Given, names: str) -> Given:
    return {name: given.get(name) for name in names.split()}


def _asked_for(given: Given, names: str) -> tuple[str, ...]:
    """The arguments whose gradients the call computed."""
    mask = given.get("output_mask") or given.get("grad_input_mask") or [True] * 3
    return tuple(name for name, asked in zip(names.split(), mask, strict=False) if asked)


def _bias(given: Given, size: int) -> Operand | None:
    """A bias for a backward operator that does not take one, if its gradient was asked for."""
    if "output_mask" in given and not given["output_mask"][2]:
        return None
    dtype = (given["weight"] or given["input"]).dtype
    return Operand(dtype, (size,), Layout.dense([0]), generator=RANDOM)


def _attention(given: Given) -> Snippet:
    mask = given.get("attn_mask") or given.get("attn_bias")
    shared = given["query"].shape[-3] != given["key"].shape[-3]
    arguments = _taken(given, "query key value") | {"attn_mask": mask}
    arguments |= _taken(given, "dropout_p is_causal scale") | {"enable_gqa": shared}
    implied = {"attn_mask": None, "dropout_p": 0, "is_causal": False, "scale": None}
    return Snippet(
        f"{_F}.scaled_dot_product_attention",
        arguments,
        positional=3,
        implied=implied | {"enable_gqa": False},
        differentiated=_asked_for(given, "query key value attn_mask"),
    )


def _convolution(given: Given) -> Snippet:
    arguments = _taken(given, "input weight bias stride padding dilation transposed")
    arguments |= _taken(given, "output_padding groups")
    if "grad_output" in given:
        arguments["bias"] = _bias(given, given["grad_output"].shape[1])
    plain = {name: [1] * len(given[name]) for name in ("stride", "dilation")}
    plain |= {name: [0] * len(given[name]) for name in ("padding", "output_padding")}
    return Snippet(
        "torch.convolution",
        arguments,
        positional=3,
        plain=plain | {"bias": None},
        differentiated=_asked_for(given, "input weight bias"),
    )


def _norm(function: str, given: Given, arguments: Given, **implied: Any) -> Snippet:
    return Snippet(
        f"{_F}.{function}",
        {"input": given["input"]} | arguments,
        implied={"weight": None, "bias": None, "eps": 1e-5} | implied,
        differentiated=_asked_for(given, "input weight bias"),
    )


def _layer_norm(given: Given) -> Snippet:
    return _norm("layer_norm", given, _taken(given, "normalized_shape weight bias"))


def _rms_norm(given: Given) -> Snippet:
    # The default epsilon depends on the type, so the reference would take another.
    arguments = _taken(given, "normalized_shape weight") | {"eps": given.get("eps") or 1e-6}
    return replace(_norm("rms_norm", given, arguments), implied={"weight": None})


def _group_norm(given: Given) -> Snippet:
    bias = given["bias"] if "bias" in given else _bias(given, given["C"])
    arguments = {"num_groups": given["group"], "weight": given["weight"], "bias": bias}
    snippet = _norm("group_norm", given, arguments | {"eps": given.get("eps", 1e-5)})
    return replace(snippet, plain={"num_groups": 1})


def _batch_norm(given: Given) -> Snippet:
    bias = given["bias"] if "bias" in given else _bias(given, given["input"].shape[1])
    arguments = _taken(given, "running_mean running_var weight") | {
        "bias": bias,
        "training": given.get("training", given.get("train", True)),
        "momentum": given.get("exponential_average_factor", 0.1),
        "eps": given.get("eps", given.get("epsilon")),
    }
    return _norm("batch_norm", given, arguments, training=False, momentum=0.1)


def _max_pool(given: Given) -> Snippet:
    dims = len(given["kernel_size"]) if len(given["kernel_size"]) > 1 else 2
    options = _taken(given, "kernel_size stride padding dilation ceil_mode")
    return Snippet(
        f"torch.max_pool{dims}d",
        {"input": given["self"]} | options,
        implied={"stride": [], "padding": [0] * dims, "dilation": [1] * dims, "ceil_mode": False},
        differentiated=("input",),
    )


def _recurrent(given: Given) -> Snippet | None:
    if given["batch_sizes"]:
        return None
    state = [given["hx"], given["cx"]] if given["cx"] else given["hx"]
    arguments = {"input": given["input"], "hx": state, "params": given["weight"]}
    arguments |= {"has_biases": given["weight_stride0"] == 4}
    arguments |= _taken(given, "num_layers dropout train bidirectional batch_first")
    return Snippet(
        f"torch.{_LAYERS[given['mode']]}",
        arguments,
        positional=3,
        plain={"dropout": 0.0},
        differentiated=("input", "params"),
        first_output=True,
    )


def _integer_product(given: Given) -> Snippet:
    reference = "self.double() @ mat2.double()"
    return Snippet("torch._int_mm", _taken(given, "self mat2"), 2, reference=reference)


def _scaled_product(given: Given) -> Snippet:
    arguments = _taken(given, "self mat2 scale_a scale_b bias out_dtype use_fast_accum")
    return Snippet(
        "torch._scaled_mm",
        arguments,
        positional=4,
        implied={"use_fast_accum": False} | ({} if given["bias"] else {"bias": None}),
        reference="(self * scale_a) @ (mat2 * scale_b)" + " + bias" * bool(given["bias"]),
    )


_RECIPES: dict[str, Callable[[Given], Snippet | None]] = {
    r"_scaled_dot_product_(flash|efficient|cudnn)_attention\w*": _attention,
    r"convolution(_backward)?": _convolution,
    r"native_layer_norm_backward": _layer_norm,
    r"_fused_rms_norm(_backward)?": _rms_norm,
    r"native_group_norm(_backward)?": _group_norm,
    r"(miopen|cudnn)_batch_norm(_backward)?|native_batch_norm_backward": _batch_norm,
    r"max_pool[23]d_with_indices_backward": _max_pool,
    r"(miopen|_cudnn)_rnn(_backward)?": _recurrent,
    r"_int_mm": _integer_product,
    r"_scaled_mm": _scaled_product,
}
