"""Gathers, scatters and embeddings. Repeated indices make a GPU use atomics, or sort first."""

from typing import Any

import torch
from torch import Tensor, float32, int32, int64
from torch.nn import functional as F

from gfxgate_cases.sweeps.operands import Operands
from gfxgate_cases.sweeps.sweep import FEW_ROWS, FLOATS, ROWS, SMALL, TALL, WIDE, Sweep

_ENDS = {"dim": (-1, 0)}
_TYPES = (*FLOATS, int64)
_INDEX = {"index": (int64, int32, int64)}
# Sums of small integers are exact in any order, so one lost update shows even in bfloat16.
_EXACT = ("integer", "normal")
# (rows of the table, width, indices). The backward pass sorts when it has over 3,072 indices.
_TABLES = (
    *((33, 77, 20), (1, 8, 5), (1000, 1, 64), (1000, 256, 1), (50, 130, 520), (1031, 40, 4099)),
    *((2**17 + 1, 9, 128), (264, 4104, 264), (4099, 9, 2**17 + 1)),
)


def _along(new: Operands, dim: int, count: int = 0, index: Any = int64) -> Tensor:
    return new.indices(new.size[dim], count or new.size[dim], dtype=index)


def _everywhere(new: Operands, dim: int) -> Tensor:
    return new.indices(new.size[dim], *new.size)


def _at(dim: int, indices: Tensor) -> Any:
    return (..., indices) if dim else (indices,)


def _gather(new: Operands, dim: int, few: bool) -> Tensor:
    indices = _everywhere(new, dim)
    return new().gather(dim, indices.narrow(dim, -1, 1) if few else indices)


def _scatter(new: Operands, dim: int, name: str) -> Any:
    shape = [1] * len(new.size)
    shape[dim] = -1
    indices = new.permutation(new.size[dim]).view(shape).expand(new.size)
    return getattr(new(), name)(dim, indices, new())


def _put(new: Operands, dim: int, accumulate: bool, name: str) -> Any:
    indices = _along(new, dim) if accumulate else new.permutation(new.size[dim])
    before = [None] * (len(new.size) - 1) if dim else []
    return getattr(torch.ops.aten, name)(new(), [*before, indices], new(), accumulate)


def _adding(name: str, indices: Any, sizes: Any) -> Sweep:
    def call(new: Operands, dim: int) -> Any:
        return getattr(new(), name)(dim, indices(new, dim), new())

    return Sweep(name, call, sizes, _ENDS, values=_EXACT)


def _contended(new: Operands) -> Tensor:
    """All rows go to three, so that every atomic addition collides."""
    return new(3, new.size[1]).index_add(0, new.indices(3, new.size[0]), new())


def _reduce(new: Operands, dim: int, **options: Any) -> Tensor:
    return new().scatter_reduce(dim, _everywhere(new, dim), new(), **options)


def _embed(new: Operands, index: Any = int64, **options: Any) -> Tensor:
    rows, width, count = new.size
    return F.embedding(new.indices(rows, 1, count, dtype=index), new(rows, width), **options)


def _embed_bags(new: Operands, mode: str) -> Tensor:
    rows, width, count = new.size
    return F.embedding_bag(new.indices(rows, count, 3), new(rows, width), mode=mode)


def _embed_ragged_bags(new: Operands, mode: str, index: Any, closed: bool) -> Tensor:
    """The first bag and the last are empty, and the others grow."""
    rows, width, count = new.size
    starts = [0, *(count * bag**2 // 36 for bag in range(7)), *[count] * closed]
    return F.embedding_bag(
        new.indices(rows, count, dtype=index),
        new(rows, width),
        new.given(starts, index),
        mode="sum" if mode == "weighted" else mode,
        per_sample_weights=new(count, layout="plain") if mode == "weighted" else None,
        include_last_offset=closed,
    )


SWEEPS = [
    Sweep(
        "index",
        lambda new, dim, index: new()[_at(dim, _along(new, dim, 0, index))],
        ROWS,
        {**_ENDS, **_INDEX},
    ),
    Sweep(
        "index-2d", lambda new: new()[_along(new, 0, 99), _along(new, 1, 99)], SMALL, dtypes=_TYPES
    ),
    Sweep("index-negative", lambda new: new()[_along(new, 0) - new.size[0]], SMALL, backward=True),
    Sweep("index-mask", lambda new: new()[new.mask()], FEW_ROWS[:-1], backward=True),
    Sweep(
        "index_select",
        lambda new, dim, count: new().index_select(dim, _along(new, dim, count)),
        ROWS,
        {**_ENDS, "count": (0, 9, 1)},
    ),
    Sweep(
        "index_select-int32",
        lambda new, dim: new().index_select(dim, _along(new, dim, 99, int32)),
        (SMALL[0], SMALL[-1], TALL, WIDE),
        crossed={"dim": (0, 1)},
    ),
    Sweep("gather-middle", _gather, SMALL[-2:], {"dim": [1], "few": (False, True)}, backward=True),
    Sweep("gather", _gather, ROWS, {**_ENDS, "few": (False, True, False)}),
    Sweep("gather", _gather, SMALL, {**_ENDS, "few": [False]}, dtypes=[int64]),
    Sweep("scatter", _scatter, FEW_ROWS, {**_ENDS, "name": ("scatter", "scatter_")}),
    Sweep(
        "scatter-number",
        lambda new, dim: new().scatter(dim, _everywhere(new, dim), 2),
        SMALL,
        _ENDS,
    ),
    _adding("scatter_add", _everywhere, ROWS),
    _adding("scatter_add_", _everywhere, FEW_ROWS),
    _adding("index_add", _along, FEW_ROWS),
    _adding("index_add_", _along, FEW_ROWS),
    Sweep(
        "index_add-scaled",
        lambda new: new().index_add(1, _along(new, 1, 0, int32), new(), alpha=-2),
        SMALL,
        values=_EXACT,
    ),
    Sweep("index_add-contended", _contended, ((200, 33), (520, 1)), values=_EXACT),
    Sweep(
        "index_add-crowded",
        _contended,
        ((9, 9), (2**17 + 1, 4)),
        dtypes=(float32, int64),
        values=["integer"],
    ),
    Sweep(
        "scatter_reduce",
        _reduce,
        FEW_ROWS[:-1],
        {**_ENDS, "reduce": ("sum", "amax", "mean", "amin"), "include_self": (True, False)},
    ),
    Sweep(
        "index_put",
        _put,
        FEW_ROWS,
        {**_ENDS, "name": ("index_put", "index_put_")},
        {"accumulate": (True, False)},
        values=_EXACT,
    ),
    Sweep(
        "index-backward",
        lambda new, dim: new()[_at(dim, _along(new, dim))],
        SMALL,
        _ENDS,
        backward=True,
    ),
    Sweep(
        "index_copy_",
        lambda new, dim: new().index_copy_(dim, new.permutation(new.size[dim]), new()),
        FEW_ROWS[:-1],
        _ENDS,
    ),
    Sweep(
        "index_fill", lambda new, dim: new().index_fill(dim, _along(new, dim, 3), 2), SMALL, _ENDS
    ),
    Sweep("put-by-mask", lambda new: new().index_put_([new.mask(new.size[0])], new(1)), SMALL),
    Sweep("masked_select", lambda new: new().masked_select(new.mask()), FEW_ROWS[:-1]),
    Sweep("masked_scatter", lambda new: new().masked_scatter(new.mask(), new()), FEW_ROWS[:-1]),
    Sweep("embedding", _embed, _TABLES, {"padding_idx": (None, 0, None), **_INDEX}, backward=True),
    Sweep(
        "embedding-by-frequency",
        _embed,
        (_TABLES[0], *_TABLES[4:6]),
        {"scale_grad_by_freq": [True]},
        dtypes=[float32],
        backward=True,
    ),
    Sweep(
        "embedding_bag-ragged",
        _embed_ragged_bags,
        (_TABLES[0], (300, 128, 260)),
        {"index": (int64, int32), "closed": (False, True)},
        {"mode": ("sum", "mean", "max", "weighted")},
        dtypes=[float32],
        layouts=["plain"],
        backward=True,
    ),
    Sweep("embedding_bag", _embed_bags, _TABLES[:6], {"mode": ("sum", "mean")}),
    Sweep(
        "embedding_bag-backward",
        _embed_bags,
        _TABLES[:6],
        {"mode": ("sum", "mean", "max")},
        dtypes=[float32],
        backward=True,
    ),
]
