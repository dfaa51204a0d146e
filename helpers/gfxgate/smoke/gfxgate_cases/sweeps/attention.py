"""Attention, by the backend that torch chooses. A size is (batch, heads, queries, keys, width)."""

from dataclasses import replace
from typing import Any
from unittest import SkipTest

import torch
from torch import Tensor
from torch.nn import functional as F

from gfxgate_cases.sweeps.operands import Operands
from gfxgate_cases.sweeps.sweep import Size, Sweep

# The fused kernels need a last stride of 1, so here `transposed` swaps the heads and the sequence.
_LAYOUTS = ("plain", "transposed", "packed")


def _heads(new: Operands, heads: int, length: int, width: int) -> Tensor:
    batch = new.size[0]
    if new.layout == "plain":
        return new(batch, heads, length, width)
    if new.layout == "cached":  # As the filled part of a cache of keys.
        return new(batch, heads, length + 24, width, layout="plain")[:, :, :length]
    parts = 3 if new.layout == "packed" else 1  # As one projection gives query, key and value.
    return new(batch, length, parts * heads, width, layout="plain")[:, :, -heads:].transpose(1, 2)


def _mask(new: Operands, kind: str) -> Tensor | None:
    batch, heads, queries, keys, _ = new.size
    if kind == "bias":
        return new(1, heads, queries, keys, layout="plain", constant=True)
    if kind == "shared-bias":
        return new(batch, 1, queries, keys, layout="plain", constant=True)
    places = torch.arange(keys)
    if kind == "left-padding":  # The first queries see no key, and must give zeros.
        return ((places >= 3) & (places <= torch.arange(queries)[:, None])).to(new.device)
    if kind == "padding":
        return (places <= torch.randint(keys // 2, keys, (batch, 1, 1, 1))).to(new.device)
    if kind == "window":
        middle = torch.arange(queries)[:, None] * keys // queries
        return ((places >= middle - 20) & (places <= middle)).to(new.device)
    return None


def _attend(
    new: Operands, mask: str, sharing: int = 1, sharpness: float = 0, dropout: float = 0
) -> Tensor:
    _, heads, queries, keys, width = new.size
    return F.scaled_dot_product_attention(
        _heads(new, heads, queries, width),
        *(_heads(new, heads // sharing, keys, width) for _ in range(2)),
        _mask(new, mask),
        dropout_p=dropout,
        is_causal=mask == "causal",
        scale=sharpness * width**-0.5 or None,
        enable_gqa=sharing > 1,
    )


def _with_outliers(new: Operands, is_causal: bool, outlier: int) -> Tensor:
    """One large channel lifts all scores alike, past where their exponential overflows.

    With 272, the product itself overflows float16.
    """

    def lifted(x: Tensor) -> Tensor:
        return x.index_fill(-1, torch.tensor([0]), outlier)

    shape = [*new.size[:3], new.size[-1]]
    query, key = (new(*shape, then=lifted) for _ in range(2))
    return F.scaled_dot_product_attention(query, key, new(*shape), is_causal=is_causal)


def _sweep(
    name: str,
    *sizes: Size,
    masks: str = "none causal window",
    layouts: Any = _LAYOUTS,
    **options: Any,
) -> Sweep:
    crossed = {"mask": masks.split()}
    composite = "dropout" not in options
    return Sweep(
        name, _attend, sizes, options, crossed, layouts=layouts, backward=True, composite=composite
    )


def _empty_rows(device: str, dtype: Any) -> None:
    if device != "cpu" and not torch.version.hip:
        raise SkipTest("cuDNN's masks are finite, so it gives no zeros for a query without keys")


_FIRST = (2, 4, 33, 33, 32)
_BATCHES = ((3, 2, 24, 24, 32), (2, 1, 130, 130, 64))

SWEEPS = [
    _sweep("self", _FIRST, (1, 1, 1, 1, 64), (1, 2, 128, 128, 64), (1, 1, 520, 520, 16)),
    _sweep("long", (1, 1, 65, 65, 8), (1, 1, 1031, 1031, 8), masks="causal"),
    _sweep("masked", _FIRST, (3, 2, 77, 77, 64), (1, 2, 197, 197, 64), masks="bias padding"),
    _sweep("batched", *_BATCHES, masks="shared-bias"),
    replace(_sweep("left-padded", *_BATCHES, masks="left-padding"), needs=_empty_rows),
    _sweep(
        "cross",
        *((2, 2, 17, 45, 40), (1, 1, 1031, 77, 40), (1, 1, 4099, 16, 16), (1, 1, 24, 4099, 32)),
    ),
    _sweep("video", (1, 1, 2**14 + 9, 8, 8), masks="none", layouts=["plain"]),
    _sweep("decode", (2, 4, 1, 77, 64), (1, 32, 1, 136, 64), masks="none padding"),
    _sweep(
        "decode-long", (1, 1, 4, 77, 16), (1, 2, 1, 2056, 64), (1, 1, 1, 2**14 + 9, 8), masks="none"
    ),
    _sweep("many", (3, 5, 9, 9, 16), (1, 40, 49, 49, 32), (1031, 1, 4, 4, 8)),
    _sweep(
        "widths",
        *((1, 2, 40, 40, width) for width in (20, 8, 72, 80, 96, 128, 160, 256, 384, 512)),
    ),
    _sweep("shared-heads", _FIRST, (1, 8, 65, 65, 64), (1, 8, 1, 264, 128), sharing=(2, 4)),
    _sweep("shared-heads-odd", (1, 14, 9, 9, 64), (1, 7, 1, 77, 64), masks="none", sharing=[7]),
    _sweep(
        "cached", (2, 2, 1, 77, 64), (1, 4, 40, 40, 128), masks="none padding", layouts=["cached"]
    ),
    Sweep(
        "outliers",
        _with_outliers,
        (_FIRST, (1, 1, 264, 264, 64)),
        {"is_causal": (False, True), "outlier": (32, 272)},
        layouts=["plain"],
    ),
    _sweep("scaled", _FIRST, (1, 2, 129, 129, 64), sharpness=(0.5, 2)),
    _sweep("with-dropout", _FIRST, masks="none causal", dropout=(0.1,)),
]
