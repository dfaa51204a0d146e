"""Arithmetic, functions, comparisons and activations."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, complex64, float32, float64, int8, int16, int32, int64, uint8
from torch.nn import functional as F

from gfxgate_cases.sweeps.operands import Operands
from gfxgate_cases.sweeps.sweep import FEW_ROWS, ROWS, SMALL, WITH_NAN, Sweep, applying, each

_WIDE = ("normal", "wide")
_INTEGERS = (int64, int32, int16, int8, uint8)
_LARGE_IMAGES = ((9, 520, 7, 7), (1, 4, 259, 261))
_OTHERS = ("same", "row", "column")
_COMPARED = ("number", "same", "row")


def _binary(function: Callable[..., Any], values: str = "") -> Callable[..., Any]:
    def call(new: Operands, other: str, **options: Any) -> Any:
        if other == "number":
            return function(new(), 1.5 if new.dtype.is_floating_point else 3, **options)
        shape = {"row": new.size[-1:], "column": (*new.size[:-1], 1)}.get(other, new.size)
        settings: dict[str, Any] = {"plain": {"layout": "plain"}, "mixed": {"dtype": float32}}
        return function(new(), new(*shape, values=values, **settings.get(other, {})), **options)

    return call


def _binaries(
    names: str, sizes: Any, others: Any = _OTHERS, values: str = "", **settings: Any
) -> list[Sweep]:
    tag = "" if others == _OTHERS else f"-{others[0]}"
    return [
        Sweep(
            name + tag, _binary(getattr(Tensor, name), values), sizes, {"other": others}, **settings
        )
        for name in names.split()
    ]


def _ternary(name: str, **options: Any) -> Sweep:
    function = getattr(Tensor, name)
    return Sweep(
        name, lambda new: function(new(), new(), new(values="positive"), **options), FEW_ROWS
    )


def _gradient_of(name: str, function: Callable[..., Any], sizes: Any = FEW_ROWS) -> Sweep:
    return Sweep(name, applying(function), sizes, values=(*_WIDE, "large"), backward=True)


SWEEPS = [
    *_binaries("add mul", (*ROWS, *_LARGE_IMAGES)),
    *_binaries("sub", ROWS),
    *_binaries("div", ROWS, values="positive"),
    *_binaries("add_ mul_ sub_ maximum minimum", FEW_ROWS),
    *_binaries("div_ remainder fmod atan2", FEW_ROWS[:-1], values="positive"),
    *_binaries("add mul div sub", FEW_ROWS, ("number", "plain", "mixed")),
    *_binaries("add_ mul_ div_", FEW_ROWS, ("number",)),
    *_binaries("eq lt gt", FEW_ROWS, _COMPARED, "integer"),
    *_binaries("ne le ge", FEW_ROWS[:-1], _COMPARED, "integer"),
    *_binaries("add mul", FEW_ROWS[:-1], dtypes=(*_INTEGERS, float64, complex64)),
    *_binaries("sub eq lt maximum", FEW_ROWS[:-1], dtypes=(int64, int32)),
    *_binaries("floor_divide remainder", SMALL, ("number",), dtypes=(int64, int32)),
    *_binaries("bitwise_and bitwise_or bitwise_xor", SMALL, dtypes=(int32, uint8, torch.bool)),
    *_binaries("bitwise_left_shift bitwise_right_shift", SMALL, ("number",), dtypes=(int32, uint8)),
    *_binaries("__lshift__ __rshift__ __and__", SMALL[:4], ("number",), dtypes=(int32, uint8)),
    *_binaries("logical_and logical_or", FEW_ROWS, dtypes=[torch.bool]),
    *each(torch, "logical_not bitwise_not", sizes=FEW_ROWS, dtypes=[torch.bool]),
    Sweep("add-alpha", lambda new: new().add(new(), alpha=-0.25), FEW_ROWS),
    Sweep("sub-alpha", lambda new: new().sub(new(), alpha=3), SMALL),
    Sweep(
        "div-rounding",
        applying(torch.div, 7),
        SMALL,
        {"rounding_mode": ("floor", "trunc", None)},
        dtypes=(int64, int32),
    ),
    Sweep("add-out", lambda new: torch.add(new(), new(), out=new()), FEW_ROWS),
    Sweep("add-huge", lambda new: new() + new(), [(77,), (2**22 + 3,)], layouts=["plain"]),
    Sweep("rsub", lambda new: 1 - new(), FEW_ROWS),
    Sweep("pow", applying(torch.pow), ROWS, {"exponent": (2, 3, 2)}),
    Sweep(
        "pow-fraction",
        applying(torch.pow),
        FEW_ROWS,
        {"exponent": (0.5, -0.5, 1.7)},
        values=["positive"],
    ),
    Sweep("pow-tensor", lambda new: new(values="positive") ** new(), SMALL),
    Sweep("pow-number", lambda new: 10000 ** new(values="fraction"), SMALL),
    *(_ternary(name, value=0.5) for name in ("addcmul", "addcmul_", "addcdiv", "addcdiv_")),
    _ternary("lerp"),
    Sweep("lerp_", lambda new: new().lerp_(new(), 0.1), FEW_ROWS),
    Sweep("where", lambda new: torch.where(new.mask(), new(), new())),
    Sweep("masked_fill", lambda new: new().masked_fill(new.mask(*new.size[-1:]), -2.5)),
    Sweep("masked_fill_", lambda new: new().masked_fill_(new.mask(), -torch.inf), FEW_ROWS),
    *each(Tensor, "clamp", -1, 0.5, values=WITH_NAN),
    *each(Tensor, "clamp_ clamp_min clamp_max", 0.25, sizes=FEW_ROWS),
    Sweep("clamp-tensors", lambda new: new().clamp(new(new.size[-1]), new()), SMALL),
    Sweep("relu-nan", applying(torch.relu), SMALL, values=["not finite"]),
    *each(torch, "exp neg abs", values=_WIDE),
    *each(torch, "sin cos", values=(*_WIDE, "large")),
    *each(torch, "sin cos", tag="-far", sizes=SMALL, dtypes=[float32], values=["far"]),
    *each(torch, "erf expm1 exp2 atan sgn sign floor ceil round", sizes=FEW_ROWS, values=_WIDE),
    *each(torch, "tan sinh cosh asinh erfc trunc frac", sizes=SMALL),
    *each(torch, "isnan isinf nan_to_num", sizes=SMALL, values=["not finite"]),
    *each(torch, "log sqrt rsqrt", values=["positive"]),
    *each(torch, "log1p log2 log10 reciprocal", sizes=FEW_ROWS, values=["positive"]),
    *each(torch, "asin acos logit erfinv lgamma digamma", sizes=SMALL, values=["fraction"]),
    *each(Tensor, "sqrt_ exp_ sigmoid_ tanh_ neg_", sizes=FEW_ROWS[:-1], values=["positive"]),
    *(_gradient_of(name, getattr(F, name), (*ROWS, *_LARGE_IMAGES)) for name in ("relu", "silu")),
    *(_gradient_of(name, getattr(F, name), ROWS) for name in ("gelu", "sigmoid", "tanh")),
    _gradient_of("gelu-tanh", lambda x: F.gelu(x, approximate="tanh"), ROWS),
    _gradient_of("elu-scaled", lambda x: F.elu(x, 0.5), SMALL),
    _gradient_of("softplus-sharp", lambda x: F.softplus(x, 4, 30), SMALL),
    _gradient_of("leaky_relu_-steep", lambda x: F.leaky_relu_(x.clone(), 0.2), SMALL),
    *(
        _gradient_of(name, getattr(F, name))
        for name in "leaky_relu elu softplus mish hardswish hardsigmoid relu6 logsigmoid".split()
    ),
    *(
        Sweep(f"{name}_", applying(getattr(F, name)), FEW_ROWS, {"inplace": [True]})
        for name in "relu silu leaky_relu hardswish hardtanh".split()
    ),
    Sweep("glu", lambda new: F.glu(new(*new.size[:-1], 2 * new.size[-1])), SMALL, backward=True),
    Sweep("prelu", lambda new: F.prelu(new(), new(new.size[1])), SMALL, backward=True),
]
