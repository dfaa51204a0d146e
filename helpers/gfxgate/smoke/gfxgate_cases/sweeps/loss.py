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


def _padded(new: Operands, **options: Any) -> Tensor:
    """Every third label is padding, as in a batch of texts."""
    rows, classes = new.size
    labels = torch.randint(classes, [rows]).masked_fill(torch.arange(rows) % 3 == 1, -100)
    return F.cross_entropy(new(), new.given(labels), **options)


def _between(
    name: str, sizes: Any, values: str = "normal", needs: Any = None, **more: Any
) -> Sweep:
    def call(new: Operands, **options: Any) -> Any:
        return getattr(F, name)(new(), new(values="fraction", constant=True), **options)

    return Sweep(name, call, sizes, _REDUCTIONS | more, values=[values], backward=True, needs=needs)


def _weighted_logits(new: Operands, **options: str) -> Tensor:
    weight, of_positives = (new(new.size[-1], values="positive", constant=True) for _ in range(2))
    target = new(values="fraction", constant=True)
    return F.binary_cross_entropy_with_logits(
        new(), target, weight, pos_weight=of_positives, **options
    )


def _float16_gradient(device: str, dtype: Any) -> None:
    if device == "cpu" and dtype == float16 and torch.__version__.startswith("2.9."):
        raise SkipTest("PyTorch 2.9 has no CPU kernel for its gradient in float16")


def _ctc(new: Operands, blank_is_first: bool) -> Tensor:
    steps, batch, classes = new.size
    targets = new.indices(classes - 1, batch, steps // 4) + int(blank_is_first)
    lengths = [[most - shorter for shorter in range(batch)] for most in (steps, steps // 4)]
    blank = 0 if blank_is_first else classes - 1
    return F.ctc_loss(new().log_softmax(-1), targets, *lengths, blank)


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
        {
            **_REDUCTIONS,
            "weighted": (False, True),
            "ignore_index": (-100, 2),
            "function": [F.nll_loss],
        },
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
    Sweep(
        "cross_entropy-padded",
        _padded,
        (SMALL[0], (260, 40)),
        {**_REDUCTIONS, "label_smoothing": (0, 0.1)},
        backward=True,
        composite=True,
    ),
    _between("mse_loss", FEW_ROWS),
    _between("smooth_l1_loss", FEW_ROWS, needs=_float16_gradient, beta=(1, 2)),
    _between("binary_cross_entropy_with_logits", FEW_ROWS),
    Sweep(
        "binary_cross_entropy_with_logits-weighted",
        _weighted_logits,
        SMALL,
        _REDUCTIONS,
        dtypes=[float32],
        values=("normal", "large"),
        backward=True,
    ),
    _between("huber_loss", SMALL, delta=(1, 0.25)),
    _between("binary_cross_entropy", SMALL, "fraction"),
    Sweep(
        "ctc_loss",
        _ctc,
        ((20, 3, 11), (130, 4, 40), (520, 1, 8)),
        {"blank_is_first": (True, False)},
        dtypes=[float32],
        backward=True,
    ),
]
