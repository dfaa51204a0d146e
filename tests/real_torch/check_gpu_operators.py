"""The references for operators that only a GPU has, against torch's own layers on the CPU.

Each operator gets a CPU kernel that returns the layer's result. torch's real autograd formulas
then call its backward operator, with the arguments that a GPU would see.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from gfxgate_aten import Checker, WrongResult
from gfxgate_aten.formulas import FORMULAS

aten = torch.ops.aten


@dataclass
class Example:
    arguments: list
    layer: Callable
    """Gives the operator's first outputs. The others are workspaces."""
    leaves: list | None = None
    """If the backward operator has a reference: what it gives the gradients of, in order."""
    options: dict | None = None


def new(*shape):
    return torch.randn(shape, requires_grad=True)


def attention(kind):
    shared, bias = (2, None) if kind == "flash" else (4, new(2, 4, 9, 9))
    inputs = [new(2, 4, 9, 16), new(2, shared, 9, 16), new(2, shared, 9, 16)]
    rest = [0.0, True] if kind == "flash" else [bias.detach() if kind == "cudnn" else bias, True]
    layer = partial(F.scaled_dot_product_attention, *inputs, bias, is_causal=kind == "flash")
    return Example(
        inputs + rest,
        lambda: [layer(scale=0.3, enable_gqa=True)],
        inputs + [bias] * (kind == "efficient"),
        {"scale": 0.3},
    )


def convolution(kind):
    x, weight, bias, z = new(2, 4, 9, 9), new(4, 2, 3, 3), new(4), new(2, 4, 5, 5)
    padding, stride, dilation, flags = [2, 2], [2, 2], [2, 2], [False, False]
    plain = partial(F.conv2d, x, weight, stride=2, padding=2, dilation=2, groups=2)
    arguments, layer = {
        "cudnn": ([padding, stride, dilation, 2, *flags, False], plain),
        "miopen": ([bias, padding, stride, dilation, 2, *flags], lambda: plain(bias)),
        "transpose": (
            [bias, padding, [1, 0], stride, dilation, 2, *flags],
            lambda: F.conv_transpose2d(x, weight, bias, 2, 2, [1, 0], 2, 2),
        ),
        "relu": ([bias, stride, padding, dilation, 2], lambda: plain(bias).relu()),
        "add": ([z, 3, bias, stride, padding, dilation, 2], lambda: F.relu(plain(bias) + 3 * z)),
    }[kind]
    return Example([x, weight, *arguments], lambda: [layer()])


def batch_norm():
    x, weight, bias, statistics = new(3, 4, 5, 5), new(4), new(4), torch.rand(2, 4).unbind()
    return Example(
        [x, weight, bias, *statistics, True, 0.2, 0.01],
        lambda: [F.batch_norm(x, *statistics, weight, bias, True, 0.2, 0.01)],
        [x, weight, bias],
    )


def rms_norm():
    x, weight = new(3, 5, 8), new(8)

    def layer():
        scale = (x.square().mean(-1, keepdim=True) + 0.01).rsqrt()
        return [x * scale * weight, scale.detach()]

    return Example([x, [8], weight, 0.01], layer, [x, weight])


def recurrent(library, kind):
    module = kind(6, 8, 2, batch_first=True, bidirectional=True)
    x, hx, cx = new(3, 5, 6), new(4, 3, 8), new(4, 3, 8) if kind is nn.LSTM else None
    mode, weights = 2 if kind is nn.LSTM else 3, list(module.parameters())
    rest = [2, True, 0.0, True, True, [], None]

    def layer():
        if cx is None:
            return module(x, hx)
        output, state = module(x, (hx, cx))
        return [output, *state]

    if library == "cudnn":
        return Example([x, weights, 4, None, hx, cx, mode, 8, 0, *rest], layer)
    return Example([x, weights, 4, hx, cx, mode, 8, *rest], layer, [x, hx, cx, weights])


def cell(kind):
    module, x, hx, cx = kind(6, 8), new(3, 6), new(3, 8), new(3, 8)
    gates, biases = [x @ module.weight_ih.T, hx @ module.weight_hh.T], list(module.parameters())[2:]
    if kind is nn.GRUCell:
        return Example([*gates, hx, *biases], lambda: [module(x, hx)])
    return Example([*gates, cx, *biases], lambda: module(x, (hx, cx)))


EXAMPLES = [
    *(
        (f"_scaled_dot_product_{kind}_attention", partial(attention, kind))
        for kind in ("flash", "efficient", "cudnn")
    ),
    ("cudnn_convolution", partial(convolution, "cudnn")),
    ("miopen_convolution", partial(convolution, "miopen")),
    ("miopen_depthwise_convolution", partial(convolution, "miopen")),
    ("miopen_convolution_transpose", partial(convolution, "transpose")),
    ("miopen_convolution_relu", partial(convolution, "relu")),
    ("miopen_convolution_add_relu", partial(convolution, "add")),
    ("miopen_batch_norm", batch_norm),
    ("cudnn_batch_norm", batch_norm),
    ("_fused_rms_norm", rms_norm),
    *(("miopen_rnn", partial(recurrent, "miopen", kind)) for kind in (nn.LSTM, nn.GRU)),
    *(("_cudnn_rnn", partial(recurrent, "cudnn", kind)) for kind in (nn.LSTM, nn.GRU)),
    ("_thnn_fused_lstm_cell", partial(cell, nn.LSTMCell)),
    ("_thnn_fused_gru_cell", partial(cell, nn.GRUCell)),
]


def gradients(output, leaves, incoming):
    if isinstance(leaves, list):
        return [gradients(output, one, incoming) for one in leaves]
    if leaves is not None:
        return torch.autograd.grad(output, leaves, incoming, retain_graph=True)[0]
    return torch.empty(0)


def kernel(name, compute, factor):
    """The first output is multiplied by the factor, and those that `compute` lacks are made up."""
    returns = getattr(aten, name).default._schema.returns

    def run(*args, **kwargs):
        first, *others = compute()
        spare = [torch.rand(3) if str(one.type) == "Tensor" else 0 for one in returns]
        outputs = (first * factor, *others, *spare[len(others) + 1 :])
        return outputs if len(returns) > 1 else outputs[0]

    return run


def checked(name, example, forward=1, backward=1):
    """The operators that were compared with a reference."""
    output = example.layer()[0]
    incoming = torch.randn_like(output)
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl(name, kernel(name, example.layer, forward), "CPU")
        if example.leaves:
            found, back = gradients(output, example.leaves, incoming), f"{name}_backward"
            library.impl(back, kernel(back, lambda: found, backward), "CPU")
        with Checker("cpu") as checker:
            result = getattr(aten, name)(*example.arguments, **example.options or {})
            if example.leaves:
                result[0].backward(incoming)
    return set(checker.checked)


@pytest.mark.parametrize(("name", "make"), EXAMPLES, ids=[name for name, _ in EXAMPLES])
def test_a_sound_kernel_passes_and_one_that_is_slightly_wrong_fails(name, make):
    torch.manual_seed(0)
    assert name in checked(name, make())
    with pytest.raises(WrongResult, match=f"aten.{name} gave"):
        checked(name, make(), forward=1.01)
    if make().leaves:
        with pytest.raises(WrongResult, match=f"aten.{name}_backward gave"):
            checked(name, make(), backward=1.01)


def test_every_formula_for_an_operator_without_a_cpu_kernel_has_an_example():
    has_kernel = torch._C._dispatch_has_computed_kernel_for_dispatch_key
    known = [name for name in FORMULAS if hasattr(aten, name)]
    needed = {name for name in known if not has_kernel(f"aten::{name}", "CPU")}
    tried = {name for name, _ in EXAMPLES}
    tried |= {f"{name}_backward" for name, make in EXAMPLES if make().leaves}
    assert "miopen_rnn" in needed
    assert needed <= tried
