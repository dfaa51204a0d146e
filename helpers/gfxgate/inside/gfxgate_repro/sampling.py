"""Chooses which calls of a long program are compared with a reference."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

import torch
from torch import Tensor

from gfxgate_aten import Call
from gfxgate_aten.calls import is_plain, leaves, tensors

_SCREENED = (torch.float16, torch.bfloat16, torch.float32)
_TURNS = frozenset(4**power for power in range(32))


class Sampler:
    """Takes the 1st, 4th, 16th, 64th... of the calls that would get the same kernel."""

    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()
        self._not_finite: set[int] = set()

    def takes(self, call: Call, result: Any) -> bool:
        key = hash((call.op, *map(_what_chooses_a_kernel, leaves(call.inputs))))
        self._counts[key] += 1
        if self._counts[key] in _TURNS:
            return True
        # A NaN that appears late in training is what users notice, and is cheap to look for.
        if key in self._not_finite or all(map(_is_finite, tensors([result, call.written]))):
            return False
        self._not_finite.add(key)
        return True


def _what_chooses_a_kernel(value: Any) -> object:
    """A float, such as a learning rate, chooses none."""
    if isinstance(value, Tensor):
        return (value.dtype, value.shape, value.stride()) if is_plain(value) else value.dtype
    return value if isinstance(value, int | str | torch.dtype) else None


def _is_finite(tensor: Tensor) -> bool:
    if not (tensor.dtype in _SCREENED and is_plain(tensor) and tensor.numel()):
        return True
    return all(math.isfinite(end) for end in tensor.detach().aminmax())
