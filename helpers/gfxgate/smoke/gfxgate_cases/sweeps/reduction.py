"""Reductions and scans, along the last dimension, the first, and all of them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, float32, float64, int32, int64, uint8
from torch.linalg import vector_norm

from gfxgate_cases.sweeps.operands import Operands
from gfxgate_cases.sweeps.sweep import (
    FEW_ROWS,
    IMAGES,
    ROWS,
    SMALL,
    TALL,
    WIDE,
    WITH_NAN,
    Sweep,
    applying,
    each,
)

_ENDS = {"dim": (-1, 0)}
_KEPT = {"keepdim": (False, True)}
_VARIED = [size for size in ROWS if min(size) > 1]


def _along(
    name: str,
    function: Callable[..., Any],
    sizes: Any = ROWS,
    values: Any = ("normal",),
    **options: Any,
) -> Sweep:
    def call(new: Operands, dim: int, **chosen: Any) -> Any:
        return function(new.heavy_tail(dim), dim=dim, **chosen)

    return Sweep(name, call, sizes, _KEPT | options, _ENDS, values=values)


def _product(new: Operands, dim: int, function: Callable[..., Tensor]) -> Tensor:
    return function(new(then=lambda x: 1 + x / 64), dim)


SWEEPS = [
    *(_along(name, getattr(torch, name)) for name in ("sum", "mean")),
    _along("logsumexp", torch.logsumexp, values=("normal", "large", "masked")),
    *(_along(name, getattr(torch, name), ROWS, WITH_NAN) for name in ("amax", "max", "argmax")),
    *(_along(name, getattr(torch, name), FEW_ROWS, WITH_NAN) for name in ("amin", "min", "argmin")),
    _along("aminmax", torch.aminmax, SMALL),
    *(_along(name, getattr(torch, name), _VARIED, correction=(1, 0)) for name in ("var", "std")),
    *each(
        torch,
        "var std var_mean",
        tag="-offset",
        sizes=SMALL[:2],
        dtypes=[float32],
        values=["offset"],
    ),
    *each(
        torch,
        "std var_mean",
        tag="-planes",
        sizes=IMAGES[:3],
        options={"dim": [(2, 3)], "correction": (0, 1)},
    ),
    # The sum overflows float16, and soon outgrows its terms.
    Sweep(
        "mean-one-sign",
        lambda new, dim: new(then=lambda x: x + 8).mean(dim),
        (SMALL[0], TALL, WIDE),
        crossed=_ENDS,
    ),
    _along("var_mean", torch.var_mean, _VARIED[:-1]),
    _along("norm", vector_norm, ord=(2, 1, torch.inf)),
    Sweep(
        "norm-other",
        applying(vector_norm),
        SMALL,
        {"ord": (3, 0.5, 0), "dim": [-1]},
        dtypes=[float32],
    ),
    Sweep("norm-large", applying(vector_norm), SMALL, {"dim": (-1, None)}, values=["large"]),
    Sweep("sum-exact", applying(torch.sum), FEW_ROWS, _ENDS, values=["integer"]),
    Sweep("sum-to-float32", applying(torch.sum), FEW_ROWS, {**_ENDS, "dtype": [float32]}),
    Sweep("sum", applying(torch.sum), FEW_ROWS, _ENDS, dtypes=(int64, int32, torch.bool, float64)),
    *(
        Sweep(
            f"{name}-images",
            applying(getattr(torch, name)),
            IMAGES,
            {"dim": ((0, 2, 3), (2, 3), 1), **_KEPT},
        )
        for name in ("sum", "mean", "var", "amax")
    ),
    *(
        Sweep(f"{name}-all", applying(getattr(torch, name)), FEW_ROWS)
        for name in "sum mean max min argmax var norm count_nonzero".split()
    ),
    Sweep(
        "sum-huge", lambda new: new.heavy_tail(0).sum(), [(77,), (2**22 + 3,)], layouts=["plain"]
    ),
    *each(
        torch, "any all", sizes=FEW_ROWS, options={"dim": (-1, 0, None)}, dtypes=(torch.bool, uint8)
    ),
    Sweep(
        "prod",
        _product,
        SMALL,
        {**_ENDS, "function": (torch.prod, torch.cumprod)},
        dtypes=[float32],
    ),
    Sweep("cumsum", applying(torch.cumsum), ROWS, crossed=_ENDS, values=("normal", "integer")),
    Sweep("cumsum-to-float32", applying(torch.cumsum), SMALL, {"dim": (-1, 1), "dtype": [float32]}),
    Sweep("cumsum-flat", applying(torch.cumsum, 0), ((77,), (2**20 + 1,)), dtypes=(float32, int64)),
    Sweep("cumsum", applying(torch.cumsum), FEW_ROWS, _ENDS, dtypes=(int64, int32, torch.bool)),
    *each(
        torch,
        "sum cumsum amax",
        tag="-huge",
        sizes=SMALL,
        options=_ENDS,
        dtypes=[int64],
        values=["huge"],
    ),
    *each(torch, "cummax cummin", sizes=FEW_ROWS[:-1], options=_ENDS),
    *each(torch, "logcumsumexp", sizes=SMALL, options=_ENDS, dtypes=[float32]),
    Sweep(
        "cdist",
        lambda new, p: torch.cdist(new(), new(), p),
        ((17, 40), (2, 65, 130)),
        {"p": (2, 1)},
        dtypes=[float32],
    ),
]
