"""Norms and softmax, forward and backward."""

from typing import Any

import torch
from torch import Tensor, float32
from torch.nn import functional as F

from gfxgate_cases.sweeps.operands import Operands
from gfxgate_cases.sweeps.sweep import IMAGES, ROWS, SMALL, TALL, WIDE, Sweep, applying, each

# GPU kernels change at 1,024 and 2,048 columns, and where a row no longer fits shared memory.
_ROWS = (*ROWS, (130, 1024), (17, 2049), (4, 8192), (3, 2**17 + 1))
# A row of one element has no variance, and its gradient is only rounding.
_NORMED = [size for size in _ROWS if size[-1] > 1]
_IMAGES = (*IMAGES, (130, 64, 1, 1), (2, 2056, 2, 2), (4099, 8), (4, 40, 77), (2, 8, 5, 9, 7))
_VALUES = ("shifted", "wide", "large", "small")
_LOGITS = ("normal", "wide", "large", "masked")


def _layer_norm(new: Operands, affine: int, dims: int = 1, eps: float = 1e-5) -> Tensor:
    shape = new.size[-dims:]
    return F.layer_norm(new(), shape, *(new(*shape) for _ in range(affine)), eps=eps)


def _rms_norm(new: Operands, affine: bool) -> Tensor:
    return F.rms_norm(new(), new.size[-1:], new(new.size[-1]) if affine else None, 1e-6)


def _per_channel(new: Operands, dtype: Any, **settings: Any) -> Tensor:
    return new(new.size[1], dtype=dtype, layout="plain", **settings)


def _batch_norm(new: Operands, training: bool, parameters: str) -> Tensor:
    """Autocast leaves the parameters in float32, and only then does MIOpen take 16 bits."""
    dtype = float32 if parameters == "float32" else new.dtype
    running = [_per_channel(new, dtype, values="positive", constant=True) for _ in range(2)]
    affine = [None if parameters == "none" else _per_channel(new, dtype) for _ in range(2)]
    unusual: Any = {"momentum": 0.75, "eps": 0.25} if parameters == "same" else {}
    return F.batch_norm(new(), *running, *affine, training, **unusual)


def _group_norm(new: Operands, groups: int, affine: bool) -> Tensor:
    channels = new.size[1]
    parameters = [_per_channel(new, new.dtype) for _ in range(2 * affine)]
    return F.group_norm(new(), groups if channels % groups == 0 else channels, *parameters)


def _instance_norm(new: Operands) -> Tensor:
    return F.instance_norm(new(), None, None, *(_per_channel(new, new.dtype) for _ in range(2)))


def _weight_norm(new: Operands, dim: int) -> Tensor:
    shape = [1] * len(new.size)
    shape[dim] = new.size[dim]
    return torch._weight_norm(new(), new(*shape), dim % len(shape))


SWEEPS = [
    Sweep("layer_norm", _layer_norm, _NORMED, {"affine": (2, 1, 0)}, values=_VALUES, backward=True),
    Sweep("layer_norm-2d", lambda new: _layer_norm(new, 2, 2, 0.25), IMAGES[:3], backward=True),
    Sweep(
        "layer_norm-offset",
        lambda new: _layer_norm(new, 2),
        _NORMED[:3],
        dtypes=[float32],
        values=["offset"],
    ),
    Sweep(
        "layer_norm-very-tall",
        lambda new: _layer_norm(new, 2),
        [(5, 3), (2**20 + 1, 3)],
        dtypes=[float32],
        layouts=["plain"],
    ),
    Sweep(
        "rms_norm",
        _rms_norm,
        (SMALL[0], (1, 4096), (130, 1024), (4099, 9), (3, 8195), (2, 35, 200)),
        {"affine": (True, False)},
        values=_VALUES,
        backward=True,
        composite=True,
    ),
    Sweep(
        "batch_norm",
        _batch_norm,
        _IMAGES,
        {"parameters": ("float32", "same", "none")},
        {"training": (True, False)},
        values=_VALUES,
        backward=True,
    ),
    Sweep(
        "group_norm",
        _group_norm,
        (*IMAGES, (2, 320, 16, 16), (4, 64, 77), (2, 8, 5, 9, 7)),
        {"groups": (32, 1, 2), "affine": (True, False)},
        values=_VALUES,
        backward=True,
    ),
    Sweep(
        "group_norm-large",
        _group_norm,
        (IMAGES[0], (1, 4, 520, 512)),
        {"groups": [1], "affine": [True]},
        layouts=["plain"],
    ),
    # It becomes a batch norm of one image, whose channels-last gradient the CPU misreads.
    Sweep("instance_norm", _instance_norm, IMAGES[:4], layouts=("plain", "sliced"), backward=True),
    Sweep(
        "weight_norm",
        _weight_norm,
        (SMALL[0], (264, 64, 7)),
        {"dim": (0, -1)},
        layouts=["plain"],
        backward=True,
    ),
    *each(
        torch,
        "softmax log_softmax",
        -1,
        sizes=_ROWS,
        values=_LOGITS,
        backward=True,
    ),
    *(
        Sweep(
            f"{name}-inner",
            applying(getattr(torch, name)),
            (*SMALL, TALL, WIDE, (2, 1031, 264)),
            {"dim": (0, -2)},
            values=_LOGITS,
            backward=True,
        )
        for name in ("softmax", "log_softmax")
    ),
    Sweep("softmax-to-float32", applying(torch.softmax, -1, float32), SMALL, backward=True),
]
