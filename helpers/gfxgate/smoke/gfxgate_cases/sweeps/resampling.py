"""Pooling, interpolation and sampling from grids, forward and backward."""

from typing import Any

import torch
from torch import Tensor, float32
from torch.nn import functional as F

from gfxgate_cases.sweeps.operands import Operands
from gfxgate_cases.sweeps.sweep import FLOATS, IMAGES, Sweep, applying, wrong_on_the_cpu

_VOLUMES = ((2, 4, 5, 7, 6), (1, 16, 4, 33, 33))
_SEQUENCES = ((2, 6, 37), (1, 8, 4099))
_ENLARGED = (*IMAGES[:4], (1, 2, 259, 261), (2, 72, 32, 32))
# (kernel, stride, padding)
_WINDOWS = ((2, 2, 0), (3, 2, 1), (3, 1, 1))
_UNEVEN = ((2, 3), (1, 2), (0, 1))
_BOTH = (False, True)


def _pooling(name: str, sizes: Any, dtypes: Any = FLOATS, **options: Any) -> Sweep:
    def call(new: Operands, window: tuple[int, ...], **chosen: bool) -> Any:
        return getattr(F, name)(new(), *window, **chosen)

    return Sweep(name, call, sizes, {"window": _WINDOWS, **options}, dtypes=dtypes, backward=True)


def _adaptive(name: str, sizes: Any, needs: Any = None) -> Sweep:
    options = {"output_size": (7, 1, 3)}
    return Sweep(name, applying(getattr(F, name)), sizes, options, backward=True, needs=needs)


def _interpolation(mode: str, sizes: Any, factors: Any = (2, 0.5, 1.5), **options: Any) -> Sweep:
    name = f"{mode}-{len(sizes[0]) - 2}d" + "-antialiased" * ("antialias" in options)
    options |= {"scale_factor": factors, "mode": [mode]}
    types: Any = {"dtypes": [float32]} if "antialias" in options else {}
    return Sweep(name, applying(F.interpolate), sizes, options, backward=True, **types)


def _sample(new: Operands, **options: Any) -> Tensor:
    """The grid gets no gradient, since that jumps where a position is on a pixel."""
    batch, _, *sides = new.size
    grid = new(
        batch, *(min(side, 17) for side in sides), len(sides), constant=True, then=lambda x: x * 0.6
    )
    return F.grid_sample(new(), grid, **options)


def _warp(new: Operands, align_corners: bool, **options: str) -> Tensor:
    """Each position is a quarter of a pixel or more from where the grid's gradient jumps."""
    batch, _, height, width = new.size

    def between_pixels(x: Tensor) -> Tensor:
        sides = torch.tensor([width, height])
        positions = ((x * 0.3 + 0.5) * sides).floor() + 0.25 + x.sigmoid() / 8
        return (2 * positions / (sides - 1) if align_corners else (2 * positions + 1) / sides) - 1

    grid = new(batch, 9, 7, 2, then=between_pixels)
    return F.grid_sample(new(), grid, align_corners=align_corners, **options)


SWEEPS = [
    _pooling("max_pool2d", IMAGES, ceil_mode=_BOTH),
    _pooling("avg_pool2d", IMAGES, count_include_pad=_BOTH),
    *(
        Sweep(f"{name}-uneven", applying(getattr(F, name), *_UNEVEN), IMAGES[:3], backward=True)
        for name in ("max_pool2d", "avg_pool2d")
    ),
    Sweep(
        "max_pool2d-wide",
        applying(F.max_pool2d, 5, 1, 2),
        IMAGES[:3],
        {"dilation": (1, 2)},
        backward=True,
    ),
    Sweep(
        "avg_pool2d-wide",
        applying(F.avg_pool2d, 5, 2, 2),
        IMAGES[:3],
        {"ceil_mode": _BOTH, "divisor_override": (None, 3)},
        backward=True,
    ),
    Sweep("max_pool2d-nan", applying(F.max_pool2d, 2), IMAGES[:2], values=["not finite"]),
    _pooling("max_pool1d", _SEQUENCES),
    _pooling("max_pool3d", _VOLUMES),
    _pooling("avg_pool3d", _VOLUMES, [float32], count_include_pad=_BOTH),
    _adaptive("adaptive_avg_pool2d", IMAGES),
    _adaptive("adaptive_max_pool2d", IMAGES[:4], wrong_on_the_cpu("rounds the indices")),
    _adaptive("adaptive_avg_pool3d", _VOLUMES, wrong_on_the_cpu("rounds each partial sum")),
    _interpolation("nearest", _ENLARGED, (2, 0.5, 2)),
    *(
        Sweep(
            f"{mode}-large", applying(F.interpolate, None, 2, mode), (IMAGES[0], (1, 8, 200, 168))
        )
        for mode in ("nearest", "bilinear")
    ),
    *(
        Sweep(
            f"{mode}-steep",
            applying(F.interpolate),
            [(1, 5, 17, 16)],
            {"scale_factor": (8, 0.125), "mode": [mode]},
            backward=True,
        )
        for mode in ("nearest", "bilinear")
    ),
    Sweep(
        "bilinear-to-size",
        applying(F.interpolate, (17, 10), None, "bilinear"),
        IMAGES[:4],
        backward=True,
    ),
    _interpolation("nearest-exact", IMAGES[:3], (2, 4)),
    _interpolation("nearest", _SEQUENCES, (2, 4)),
    _interpolation("nearest", _VOLUMES, (2, (1, 2, 2))),
    _interpolation("bilinear", _ENLARGED, align_corners=_BOTH),
    _interpolation("bicubic", _ENLARGED, align_corners=_BOTH),
    _interpolation("bilinear", IMAGES[:3], antialias=[True]),
    _interpolation("bicubic", IMAGES[:3], antialias=[True]),
    _interpolation("linear", _SEQUENCES, align_corners=_BOTH),
    _interpolation("trilinear", _VOLUMES, align_corners=_BOTH),
    Sweep(
        "grid_sample",
        _sample,
        (*IMAGES[:4], (1, 4, 131, 133), (3, 96, 56, 40)),
        {
            "padding_mode": ("zeros", "border", "reflection"),
            "align_corners": _BOTH,
            "mode": ("bilinear", "bilinear", "bicubic"),
        },
        dtypes=[float32],
        backward=True,
    ),
    Sweep(
        "grid_sample-learned",
        _warp,
        IMAGES[:4],
        {
            "mode": ("bilinear", "nearest", "bilinear"),
            "padding_mode": ("zeros", "border"),
            "align_corners": _BOTH,
        },
        dtypes=[float32],
        backward=True,
    ),
    Sweep(
        "grid_sample-3d",
        _sample,
        _VOLUMES,
        {"align_corners": _BOTH},
        dtypes=[float32],
        backward=True,
    ),
]
