"""References for the operators that the CPU does not have in float64.

Each takes the arguments by name, in float64, and gives the returned values in order. A value that
is None or left out, such as a workspace, is not compared.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from gfxgate_aten import attention
from gfxgate_aten.calls import Named, Unchecked, is_inexact

Formula = Callable[[Named], list[Any]]
aten = torch.ops.aten
_RECURRENT_MODES = (torch.rnn_relu, torch.rnn_tanh, torch.lstm, torch.gru)


def _gradients(
    function: Callable[..., Sequence[Any]], inputs: Sequence[Any], incoming: Sequence[Any]
) -> list[Any]:
    """The gradient of each input, by autograd. Inputs and incoming gradients may be None."""
    with torch.enable_grad():
        inputs = [one if one is None else one.clone().requires_grad_() for one in inputs]
        pairs = zip(function(*inputs), incoming, strict=False)
        sum((out * grad.view_as(out)).sum() for out, grad in pairs if grad is not None).backward()  # type: ignore[union-attr]
    return [one if one is None else one.grad for one in inputs]


def _product(given: Named) -> list[Any]:
    """Also for the overloads with another type of output, and for int8."""
    left, right = (
        one if is_inexact(one) else one.double() for one in (given["self"], given["mat2"])
    )
    return [left @ right]


def _product_plus(given: Named) -> list[Any]:
    add, names = (torch.addmm, "mat") if "mat1" in given else (torch.baddbmm, "batch")
    factors = given[f"{names}1"], given[f"{names}2"]
    return [add(given["self"], *factors, beta=given["beta"], alpha=given["alpha"])]


def _scaled_product(given: Named) -> list[Any]:
    left, right = given["self"], given["mat2"]
    scale_a, scale_b = given["scale_a"], given["scale_b"]
    by_rows = scale_a.shape == (len(left), 1) and scale_b.shape == (1, right.shape[1])
    if given["scale_result"] is not None or not (
        by_rows or scale_a.numel() == scale_b.numel() == 1
    ):
        raise Unchecked("it is scaled by blocks, or its result is scaled")
    return [(left * scale_a) @ (right * scale_b) + (0 if given["bias"] is None else given["bias"])]


def _grouped_product(given: Named) -> list[Any]:
    left, right, ends = given["self"], given["mat2"], given["offs"]
    if ends is None:
        return [left @ right]
    parts = [slice(*pair) for pair in itertools.pairwise([0, *ends.tolist()])]
    if left.dim() == right.dim():
        return [torch.stack([left[:, part] @ right[part] for part in parts])]
    if parts[-1].stop != (len(left) if left.dim() == 2 else right.shape[1]):
        raise Unchecked("the output past the last group is not initialised")
    if left.dim() == 2:
        return [torch.cat([left[part] @ one for part, one in zip(parts, right, strict=True)])]
    return [torch.cat([one @ right[:, part] for part, one in zip(parts, left, strict=True)], 1)]


def _convolution(given: Named) -> list[Any]:
    geometry = [given[name] for name in ("stride", "padding", "dilation")]
    extra = given.get("output_padding")
    operands = given["self"], given["weight"], given.get("bias")
    return [torch.convolution(*operands, *geometry, bool(extra), extra or [0], given["groups"])]


def _convolution_relu(given: Named) -> list[Any]:
    alpha = 1 if given.get("alpha") is None else given["alpha"]
    return [(_convolution(given)[0] + alpha * given.get("z", 0)).relu()]


def _batch_norm(given: Named) -> list[Any]:
    """It also updates the running statistics among the arguments."""
    names = "input weight bias running_mean running_var training exponential_average_factor epsilon"
    return [aten.native_batch_norm(*(given[name] for name in names.split()))[0]]


def _batch_norm_backward(given: Named) -> list[Any]:
    def forward(x: Tensor, weight: Tensor, bias: Tensor) -> Any:
        return aten.native_batch_norm(x, weight, bias, None, None, True, 0, given["epsilon"])[:1]

    inputs = given["input"], given["weight"], torch.zeros_like(given["weight"])
    return _gradients(forward, inputs, [given["grad_output"]])


def _rms_norm(given: Named) -> list[Any]:
    x, dims = given["input"], list(range(-len(given["normalized_shape"]), 0))
    if given["eps"] is None:
        raise Unchecked("its default epsilon depends on the type and the release")
    scale = (x.square().mean(dims, keepdim=True) + given["eps"]).rsqrt()
    return [x * scale * (1 if given["weight"] is None else given["weight"])]


def _rms_norm_backward(given: Named) -> list[Any]:
    count, x = len(given["normalized_shape"]), given["input"]
    scale = given["rstd"].reshape(*x.shape[:-count], *[1] * count)
    normed, grad = x * scale, given["grad_out"]
    weighted = grad if given["weight"] is None else grad * given["weight"]
    along = (weighted * normed).mean(list(range(-count, 0)), keepdim=True)
    by_weight = (grad * normed).reshape(-1, *given["normalized_shape"]).sum(0)
    return [(weighted - normed * along) * scale, by_weight]


def _recurrent(given: Named, x: Tensor, hx: Tensor, cx: Any, *weights: Tensor) -> list[Any]:
    """MIOpen's and cuDNN's layers, which number their kinds alike."""
    if (given["dropout"] and given["train"]) or given.get("proj_size"):
        raise Unchecked("it has dropout or a projection")
    layer, state = _RECURRENT_MODES[given["mode"]], hx if cx is None else (hx, cx)
    options = given["weight_stride0"] == 4, given["num_layers"], 0.0, False, given["bidirectional"]
    if given["batch_sizes"]:
        return list(layer(x, torch.tensor(given["batch_sizes"]), state, weights, *options))
    return list(layer(x, state, weights, *options, given["batch_first"]))


def _recurrent_inputs(given: Named) -> list[Any]:
    return [given["input"], given["hx"], given["cx"], *given["weight"]]


def _recurrent_backward(given: Named) -> list[Any]:
    incoming = [given[name] for name in ("grad_output", "grad_hy", "grad_cy")]
    found = _gradients(lambda *all: _recurrent(given, *all), _recurrent_inputs(given), incoming)
    return [*found[:3], found[3:]]


def _lstm_layer(given: Named, x: Tensor, *rest: Tensor) -> list[Any]:
    """One direction of one layer, as oneDNN runs it on the CPU."""
    *weights, hx, cx = rest
    state, biased = (
        (hx.view(1, -1, hx.shape[-1]), cx.view(1, -1, cx.shape[-1])),
        given["has_biases"],
    )
    steps = x.flip(0) if given["reverse"] else x
    out, hy, cy = torch.lstm(
        steps, state, weights[: 4 if biased else 2], biased, 1, 0.0, False, False, False
    )
    return [out.flip(0) if given["reverse"] else out, hy.view_as(hx), cy.view_as(cx)]


def _lstm_layer_backward(given: Named) -> list[Any]:
    incoming = [given[name] for name in ("grad_output", "grad_hy", "grad_cy")]
    return _gradients(lambda *all: _lstm_layer(given, *all), list(given.values())[:7], incoming)


def _gates(given: Named) -> tuple[Tensor, Tensor]:
    biased = given["input_bias"] is not None
    return (
        given["input_gates"] + (given["input_bias"] if biased else 0),
        given["hidden_gates"] + (given["hidden_bias"] if biased else 0),
    )


def _lstm_cell(given: Named) -> list[Any]:
    enter, forget, cell, leave = torch.add(*_gates(given)).chunk(4, 1)
    cy = forget.sigmoid() * given["cx"] + enter.sigmoid() * cell.tanh()
    return [leave.sigmoid() * cy.tanh(), cy]


def _gru_cell(given: Named) -> list[Any]:
    (reset_x, update_x, new_x), (reset_h, update_h, new_h) = (
        one.chunk(3, 1) for one in _gates(given)
    )
    new = (new_x + (reset_x + reset_h).sigmoid() * new_h).tanh()
    return [new + (update_x + update_h).sigmoid() * (given["hx"] - new)]


def _ctc_loss_backward(given: Named) -> list[Any]:
    """From the inputs alone, since each device fills the forward pass's table differently."""
    names = "targets input_lengths target_lengths blank zero_infinity".split()

    def forward(log_probs: Tensor) -> Any:
        return aten._ctc_loss(log_probs, *(given[name] for name in names))[:1]

    return _gradients(forward, [given["log_probs"]], [given["grad"]])


FORMULAS: dict[str, Formula] = {
    **dict.fromkeys(["mm", "bmm", "_int_mm"], _product),
    **dict.fromkeys(["addmm", "baddbmm"], _product_plus),
    "_scaled_mm": _scaled_product,
    "_grouped_mm": _grouped_product,
    "_weight_int8pack_mm": lambda given: [
        given["self"] @ given["mat2"].double().T * given["scales"]
    ],
    **dict.fromkeys(
        """
        cudnn_convolution miopen_convolution miopen_depthwise_convolution
        miopen_convolution_transpose
        """.split(),
        _convolution,
    ),
    **dict.fromkeys(["miopen_convolution_relu", "miopen_convolution_add_relu"], _convolution_relu),
    **dict.fromkeys(["miopen_batch_norm", "cudnn_batch_norm"], _batch_norm),
    **dict.fromkeys(
        ["miopen_batch_norm_backward", "cudnn_batch_norm_backward"], _batch_norm_backward
    ),
    "_fused_rms_norm": _rms_norm,
    "_fused_rms_norm_backward": _rms_norm_backward,
    **dict.fromkeys(
        ["miopen_rnn", "_cudnn_rnn"], lambda given: _recurrent(given, *_recurrent_inputs(given))
    ),
    "miopen_rnn_backward": _recurrent_backward,
    "mkldnn_rnn_layer": lambda given: _lstm_layer(given, *list(given.values())[:7]),
    "mkldnn_rnn_layer_backward": _lstm_layer_backward,
    "_thnn_fused_lstm_cell": _lstm_cell,
    "_thnn_fused_gru_cell": _gru_cell,
    "_ctc_loss_backward": _ctc_loss_backward,
    "log_sigmoid_backward": lambda given: [given["grad_output"] * (-given["self"]).sigmoid()],
    **attention.FORMULAS,
}
