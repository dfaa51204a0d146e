"""Sorting, selecting and counting. 16-bit values and integers have many ties."""

import torch
from torch import float32, int32, int64

from gfxgate_cases.sweeps.operands import Operands
from gfxgate_cases.sweeps.sweep import FLOATS, SMALL, Sweep, applying

# A GPU sorts rows of up to 32, 128 and 4,096 elements with three kernels, and longer with others.
_ROWS = (*SMALL, (130, 31), (17, 1025), (4, 4097), (2, 2**16 + 1), (2**16 + 1, 3))
_TYPES = (*FLOATS, int64, int32)
_BOTH = (True, False)


def _topk(new: Operands, k: int, dim: int = -1, **options: bool) -> object:
    return new.heavy_tail(dim).topk(min(k, new.size[dim]), dim, **options)


def _search(new: Operands, right: bool) -> object:
    return torch.searchsorted(new(then=lambda x: x.sort().values), new(), right=right)


def _bucketize(new: Operands, right: bool) -> object:
    boundaries = new(33, values="integer", then=lambda x: x.sort().values)
    return torch.bucketize(new(values="integer"), boundaries, right=right, out_int32=right)


def _weighted_count(new: Operands) -> object:
    bins, count = new.size
    return torch.bincount(new.indices(bins, count), new(count, values="integer"), bins + 3)


SWEEPS = [
    Sweep(
        "sort", applying(torch.sort), _ROWS, {"descending": _BOTH, "stable": _BOTH}, dtypes=_TYPES
    ),
    Sweep("sort-masked", applying(torch.sort), _ROWS[:2], {"descending": _BOTH}, values=["masked"]),
    Sweep("sort-large", applying(torch.sort), ((5, 9), (1025, 1031)), {"descending": _BOTH}),
    Sweep("sort-columns", applying(torch.sort, 0), (*SMALL, (4099, 9)), {"descending": _BOTH}),
    Sweep(
        "topk",
        _topk,
        (*_ROWS, (2, 2**17 + 1), (1040, 1088)),
        {"k": (1, 8, 50), "largest": _BOTH, "sorted": (True, True, False)},
    ),
    Sweep("topk", _topk, _ROWS[:-2], {"k": (1, 50), "largest": _BOTH}, dtypes=(int64, int32)),
    Sweep("topk-many", _topk, (SMALL[0], (4099, 9), (3, 50257)), {"k": (2, 1031), "dim": (-1, 0)}),
    Sweep("kthvalue", lambda new: new().kthvalue(new.size[-1] // 3 + 1), _ROWS[:-1]),
    Sweep("median", applying(torch.median), _ROWS[:-1], {"dim": (-1, 0)}),
    Sweep("bucketize", _bucketize, _ROWS[:-2], {"right": _BOTH}, layouts=["plain"]),
    Sweep("searchsorted", _search, _ROWS[:-2], {"right": _BOTH}, layouts=["plain"]),
    Sweep(
        "unique",
        applying(torch.unique, True, True, True),
        _ROWS[:-1],
        dtypes=(int64, float32),
        values=["integer"],
    ),
    Sweep(
        "unique_consecutive",
        applying(torch.unique_consecutive, True, True),
        _ROWS[:-1],
        dtypes=[float32],
        values=["integer"],
    ),
    Sweep(
        "nonzero", applying(torch.nonzero), _ROWS, dtypes=(torch.bool, float32), values=["integer"]
    ),
    Sweep(
        "bincount",
        lambda new: torch.bincount(new.indices(*new.size)),
        ((9, 77), (3, 2**18 + 1), (2**16 + 1, 2**16)),
        dtypes=[int64],
        layouts=["plain"],
    ),
    Sweep("bincount-weighted", _weighted_count, ((9, 77), (300, 4099)), dtypes=[float32]),
]
