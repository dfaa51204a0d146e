"""Losses, forward and backward."""

from typing import Any
from unittest import SkipTest

import torch
from torch import Tensor, float16, float32
from torch.nn import functional as F

from gfxgate_cases.sweeps.operands import Operands
from gfxgate_cases.sweeps.sweep import FEW_ROWS, IMAGES, SMALL, Sweep

_REDUCTIONS = {"reduction": ("mean", "none", "sum")}
# (rows, classes). More rows would overflow the float16 count of them.
_CLASSES = ((33, 77), (1, 4096), (67, 1), (64, 256), (2**15 + 1, 33), (17, 2**16 + 1), (1040, 1088))


def _classify(new: Operands, function: Any, weighted: bool = False, **options: Any) -> Any:
    rows, classes, *image = new.size
    weight = new(classes, values="fraction", layout="plain", constant=True) if weighted else None
    return function(new(), new.indices(classes, rows, *image), weight, **options)


def _between(name: str, sizes: Any, values: str = "normal", needs: Any = None) -> Sweep:
    def call(new: Operands, reduction: str) -> Any:
        target = new(values="fraction", constant=True)
        return getattr(F, name)(new(), target, reduction=reduction)

    return Sweep(name, call, sizes, _REDUCTIONS, values=[values], backward=True, needs=needs)


def _float16_gradient(device: str, dtype: Any) -> None:
    if device == "cpu" and dtype == float16 and torch.__version__.startswith("2.9."):
        raise SkipTest("PyTorch 2.9 has no CPU kernel for its gradient in float16")


def _ctc(new: Operands) -> Tensor:
    steps, batch, classes = new.size
    targets = new.indices(classes - 1, batch, steps // 4) + 1
    return F.ctc_loss(new().log_softmax(-1), targets, [steps] * batch, [steps // 4] * batch)


SWEEPS = [
    Sweep(
        "nll_loss",
        _classify,
        _CLASSES,
        {
            **_REDUCTIONS,
            "weighted": (False, True),
            "ignore_index": (-100, -100, 3),
            "function": [F.nll_loss],
        },
        backward=True,
    ),
    Sweep(
        "nll_loss2d",
        _classify,
        IMAGES[:4],
        {**_REDUCTIONS, "function": [F.nll_loss]},
        layouts=("plain", "sliced"),  # PyTorch refuses the gradient of a channels-last input.
        backward=True,
    ),
    Sweep(
        "cross_entropy",
        _classify,
        (SMALL[0], (4, 32000)),
        {"label_smoothing": (0, 0.1), "function": [F.cross_entropy]},
        backward=True,
    ),
    _between("mse_loss", FEW_ROWS),
    _between("smooth_l1_loss", FEW_ROWS, needs=_float16_gradient),
    _between("binary_cross_entropy_with_logits", FEW_ROWS),
    _between("huber_loss", SMALL),
    _between("binary_cross_entropy", SMALL, "fraction"),
    Sweep("ctc_loss", _ctc, ((20, 3, 11), (130, 4, 40)), dtypes=[float32], backward=True),
]
