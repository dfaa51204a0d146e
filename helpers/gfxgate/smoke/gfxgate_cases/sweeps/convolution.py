"""Convolutions, forward and backward. A size is (batch, channels, filters, *image)."""

from typing import Any

import torch
from torch import Tensor

from gfxgate_cases.sweeps.operands import Operands
from gfxgate_cases.sweeps.sweep import WIDE_RANGE, Size, Sweep


def _convolve(
    new: Operands,
    bias: bool,
    kernel: int = 3,
    stride: int = 1,
    padding: int | None = None,
    dilation: int = 1,
    groups: int = 1,
    transposed: bool = False,
    output_padding: int = 0,
) -> Tensor:
    """The padding keeps the image's size unless it is given. No groups means one per channel, and
    no filters as many as there are channels."""
    batch, channels, filters, *image = new.size
    groups, filters = groups or channels, filters or channels
    outer, inner = (channels, filters) if transposed else (filters, channels)
    padding = kernel // 2 if padding is None else padding
    weight = new(outer, inner // groups, *[kernel] * len(image))
    return torch.convolution(
        new(batch, channels, *image),
        weight,
        new(filters) if bias else None,
        *([one] * len(image) for one in (stride, padding, dilation)),
        transposed,
        [output_padding] * len(image),
        groups,
    )


def _uneven(new: Operands, across: bool) -> Tensor:
    """The two sides differ in every setting, as in Inception and in models of spectrograms."""
    batch, channels, filters, *image = new.size
    kernel, stride, padding = (one[:: -1 if across else 1] for one in ((1, 7), (1, 2), (0, 3)))
    weight = new(filters, channels, *kernel)
    return torch.conv2d(new(batch, channels, *image), weight, None, stride, padding)


def _uneven_3d(new: Operands, geometry: tuple[Size, Size, Size]) -> Tensor:
    batch, channels, filters, *clip = new.size
    kernel, stride, padding = geometry
    weight = new(filters, channels, *kernel)
    return torch.conv3d(new(batch, channels, *clip), weight, new(filters), stride, padding)


def _sweep(name: str, *sizes: Size, **geometry: Any) -> Sweep:
    def call(new: Operands, bias: bool) -> Tensor:
        return _convolve(new, bias, **geometry)

    return Sweep(name, call, sizes, {"bias": (True, False)}, backward=True)


_FIRST, _SAME = (2, 6, 10, 13, 11), (2, 6, 0, 13, 11)
_DEEP, _LARGE, _MANY = (1, 264, 16, 9, 9), (1, 4, 4, 131, 133), (9, 32, 32, 14, 14)
# (kernel, stride, padding) of layers that work in space, in time, and on past frames only.
_OF_VIDEO = (
    ((1, 3, 3), (1, 2, 2), (0, 1, 1)),
    ((3, 1, 1), (2, 1, 1), (1, 0, 0)),
    ((3, 3, 3), (1, 1, 1), (0, 1, 1)),
)

SWEEPS = [
    _sweep(
        "3x3",
        *(_FIRST, _LARGE, _MANY, (1, 1, 1, 5, 5), (3, 16, 16, 1, 1), (2, 16, 16, 32, 32)),
        *((1, 520, 64, 7, 7), (1, 64, 520, 4, 4), (1, 3, 16, 259, 261), (130, 8, 8, 4, 4)),
    ),
    _sweep("3x3-long-sides", (1, 2, 2, 5, 9), (1, 4, 4, 3, 2056), (1, 4, 4, 2056, 3)),
    _sweep("3x3-deep", (1, 40, 8, 4, 4), (1, 1288, 8, 4, 4), (1, 8, 1288, 4, 4)),
    Sweep(
        "3x3-range",
        _convolve,
        [_FIRST],
        {"bias": [False]},
        dtypes=WIDE_RANGE,
        values=("far", "tiny"),
    ),
    _sweep("3x3-unpadded", _FIRST, _DEEP, (1, 8, 8, 66, 66), padding=0),
    _sweep("3x3-strided", _FIRST, _DEEP, _MANY, (2, 8, 8, 133, 131), stride=2),
    _sweep("3x3-dilated", _FIRST, _DEEP, _LARGE, (9, 16, 16, 14, 14), dilation=2, padding=2),
    _sweep("3x3-grouped", _FIRST, _MANY, _LARGE, groups=2),
    _sweep("3x3-many-groups", (2, 64, 128, 5, 5), (1, 256, 256, 7, 7), groups=32),
    _sweep("3x3-atrous", (1, 8, 8, 29, 27), dilation=12, padding=12, stride=2),
    _sweep("2x2", _FIRST, (1, 96, 24, 14, 14), kernel=2, stride=2, padding=0),
    _sweep("4x4", _FIRST, (1, 3, 32, 64, 64), kernel=4, stride=2, padding=1),
    _sweep("11x11", (1, 3, 8, 35, 35), kernel=11, stride=4, padding=2),
    _sweep("1x1", _FIRST, _MANY, (2, 1032, 264, 5, 5), (1, 64, 8, 130, 130), kernel=1),
    _sweep("1x1-strided", (2, 16, 24, 13, 11), (2, 128, 256, 14, 14), kernel=1, stride=2),
    _sweep("5x5", _FIRST, (1, 16, 16, 33, 33), (1, 136, 8, 7, 7), kernel=5),
    _sweep("7x7", _FIRST, (1, 3, 16, 131, 131), (2, 72, 8, 14, 14), kernel=7, stride=2),
    Sweep("uneven", _uneven, (_FIRST, _MANY), {"across": (False, True)}, backward=True),
    _sweep("patches", (2, 3, 10, 32, 48), (1, 3, 32, 224, 224), kernel=16, stride=16, padding=0),
    _sweep("depthwise", _SAME, (2, 520, 0, 7, 7), (1, 32, 0, 72, 72), groups=0),
    _sweep("depthwise-strided", _SAME, (9, 96, 0, 14, 14), groups=0, kernel=5, stride=2),
    _sweep("depthwise-7x7", _SAME, (1, 96, 0, 14, 14), groups=0, kernel=7, dilation=2),
    _sweep("depthwise-widening", (2, 6, 12, 13, 11), groups=0),
    _sweep("transposed", _FIRST, _DEEP, _LARGE, (9, 16, 16, 14, 14), transposed=True),
    _sweep(
        "transposed-strided",
        *(_FIRST, (1, 136, 32, 8, 8), (1, 8, 4, 67, 67)),
        transposed=True,
        kernel=4,
        stride=2,
        padding=1,
    ),
    _sweep("transposed-padded", _FIRST, transposed=True, stride=2, output_padding=1, groups=2),
    _sweep("transposed-dilated", _FIRST, (2, 32, 8, 17, 17), transposed=True, dilation=2),
    _sweep("1d", (2, 6, 10, 37), (1, 80, 32, 520), (1, 1, 2, 2**17 + 1), (9, 264, 16, 16)),
    _sweep("1d-grouped", (1, 32, 32, 49), groups=16, kernel=128),
    _sweep("1d-dilated", (2, 6, 10, 37), (1, 8, 8, 1031), dilation=16, padding=16),
    _sweep("1d-strided", (2, 6, 10, 37), (1, 1, 32, 16000), kernel=10, stride=5),
    _sweep("1d-depthwise", (2, 6, 0, 37), (2, 520, 0, 64), groups=0, kernel=4, dilation=2),
    _sweep("1d-transposed", (2, 6, 10, 37), (1, 64, 16, 129), transposed=True, kernel=8, stride=4),
    _sweep("3d", (2, 4, 6, 5, 7, 6), (1, 16, 8, 4, 17, 17), (1, 72, 8, 3, 4, 4)),
    _sweep("3d-strided", (2, 4, 6, 5, 7, 6), (1, 3, 8, 9, 33, 33), stride=2),
    Sweep("3d-uneven", _uneven_3d, [(1, 8, 16, 5, 9, 8)], {"geometry": _OF_VIDEO}, backward=True),
    _sweep("3d-grouped", (2, 4, 6, 5, 7, 6), groups=2, dilation=2),
    _sweep("3d-transposed", (2, 4, 6, 3, 5, 4), transposed=True, kernel=2, stride=2, padding=0),
]
