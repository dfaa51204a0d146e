"""Conversions, copies, fills and joins. They compute nothing, so they must be exact."""

import torch
from torch import Tensor, bfloat16, complex64, float16, float32, float64, int8, int32, int64, uint8
from torch.nn import functional as F

from gfxgate_cases.sweeps.operands import LAYOUTS, Operands
from gfxgate_cases.sweeps.sweep import FEW_ROWS, FLOATS, IMAGES, ROWS, SMALL, Sweep, applying, each

_OTHER_TYPES = (float64, complex64, int64, int32, int8, uint8, torch.bool)
_ENDS = {"dim": (-1, 0)}


def _convert(new: Operands, to: torch.dtype) -> Tensor:
    return new().to(to, copy=True)


def _join(new: Operands, dim: int, parts: int) -> Tensor:
    uneven = list(new.size)
    uneven[dim] = 3
    return torch.cat([*(new() for _ in range(parts)), new(*uneven)], dim)


def _to_the_cpu_and_back(new: Operands) -> Tensor:
    return new().to("cpu", copy=True).to(new.device, copy=True)


SWEEPS = [
    Sweep("to", _convert, crossed={"to": FLOATS}),
    Sweep(
        "to-other",
        _convert,
        SMALL,
        {"to": (float64, int64, int32, uint8, torch.bool, torch.float8_e4m3fn, torch.float8_e5m2)},
        values=["positive"],
    ),
    Sweep(
        "to",
        _convert,
        FEW_ROWS[:-1],
        {"to": (float32, float16, bfloat16)},
        dtypes=(float64, int64, int32, int8, uint8, torch.bool, torch.float8_e4m3fn),
    ),
    Sweep(
        "to-extremes", _convert, SMALL[:2], {"to": FLOATS}, values=("far", "small", "not finite")
    ),
    Sweep("to-signed", _convert, SMALL[:2], {"to": (int64, int32, int8)}, values=["wide"]),
    Sweep("transfer", _to_the_cpu_and_back, FEW_ROWS, dtypes=(*FLOATS, int64)),
    Sweep("copy_", lambda new, source: new().copy_(new(layout=source)), ROWS, {"source": LAYOUTS}),
    Sweep("copy_-broadcast", lambda new: new().copy_(new(new.size[-1], dtype=float32)), FEW_ROWS),
    Sweep(
        "clone",
        applying(torch.clone),
        (*ROWS, *IMAGES),
        {"memory_format": [torch.contiguous_format]},
    ),
    Sweep("clone", applying(torch.clone), FEW_ROWS, dtypes=_OTHER_TYPES),
    Sweep(
        "permute",
        lambda new, order: new().permute(order).contiguous(),
        ((2, 5, 3, 7, 6), (2, 33, 8, 3, 64)),
        {"order": ((0, 2, 1, 3, 4), (3, 0, 2, 1, 4), (4, 3, 2, 1, 0))},
    ),
    Sweep("channels-last", applying(torch.clone), IMAGES, {"memory_format": [torch.channels_last]}),
    Sweep("fill_", applying(Tensor.fill_, 3), FEW_ROWS, dtypes=(*FLOATS, int64, uint8)),
    *each(Tensor, "zero_", sizes=FEW_ROWS),
    *each(torch, "zeros_like ones_like", sizes=FEW_ROWS),
    Sweep(
        "arange",
        lambda new: torch.arange(*new.size, dtype=new.dtype, device=new.device),
        ((77,), (3, 4099, 2), (2**20 + 1,)),
        dtypes=(int64, int32, float32),
        layouts=["plain"],
    ),
    Sweep("cat", _join, (*ROWS, IMAGES[2]), {"parts": [1]}, _ENDS),
    Sweep("cat-several", _join, IMAGES[:2], {"dim": (-1, 0, 1), "parts": [4]}),
    Sweep("cat-many", _join, SMALL[:1], {"dim": [-1], "parts": [130]}, layouts=["plain"]),
    Sweep("cat", _join, SMALL, {**_ENDS, "parts": [2]}, dtypes=(int64, uint8, torch.bool)),
    Sweep("cat-mixed", lambda new: torch.cat([new(), new()[:0], new(dtype=float32)]), SMALL),
    Sweep("stack", lambda new, dim: torch.stack([new(), new()], dim), FEW_ROWS, _ENDS),
    Sweep("repeat", lambda new: new().repeat(2, *[1] * (len(new.size) - 1), 2), FEW_ROWS[:-1]),
    Sweep(
        "repeat_interleave",
        lambda new: new().repeat_interleave(new.indices(4, new.size[0]), 0),
        SMALL,
    ),
    Sweep("flip", applying(torch.flip), FEW_ROWS, {"dims": ([-1], [0], [0, 1])}),
    Sweep("roll", applying(torch.roll, 3), FEW_ROWS, {"dims": (-1, 0, 1)}),
    *each(torch, "tril triu", options={"diagonal": (0, 1, -2)}),
    Sweep("slice", lambda new: new()[..., ::2], ROWS, backward=True),
    Sweep("select", lambda new: new()[-1], FEW_ROWS, backward=True),
    Sweep("pad", applying(F.pad, (1, 2, 3, 0)), (*IMAGES, *FEW_ROWS[:-1]), {"value": (0, 1.5)}),
    *(
        Sweep(name, applying(F.pad, sides, mode), sizes, backward=True)
        for mode in ("reflect", "replicate")
        for name, sides, sizes in (
            (f"pad-{mode}", (1, 2, 3, 1), IMAGES),
            (f"pad-{mode}-wide", (4, 4, 0, 5), IMAGES[:2]),
            (f"pad-{mode}-1d", (7, 2), ((2, 6, 37), (1, 2, 2**16 + 1))),
            (f"pad-{mode}-3d", (1, 1, 1, 1, 2, 0), ((2, 4, 5, 7, 6), (1, 16, 4, 33, 33))),
        )
    ),
    Sweep("pixel_shuffle", applying(F.pixel_shuffle, 2), IMAGES[2:]),
    Sweep("pixel_unshuffle", applying(F.pixel_unshuffle, 2), IMAGES[1:3]),
    Sweep("unfold-padded", applying(F.unfold, (2, 3), 2, (1, 2)), IMAGES[:3], backward=True),
    Sweep("unfold", applying(F.unfold, 3), IMAGES[:4], {"stride": (1, 2)}, backward=True),
]
