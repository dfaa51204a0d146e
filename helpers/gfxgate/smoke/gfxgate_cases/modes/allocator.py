"""Expandable segments, in which the allocator maps and unmaps pages beside live tensors."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import SkipTest

import torch
from torch import Tensor

from gfxgate_aten import WrongResult
from gfxgate_cases import models
from gfxgate_cases.models.setting import unchecked

_MB = 1 << 20
_LIVE, _LARGEST, _ROUNDS = 4, 96 * _MB, 48
# The live tensors fit, each with a partly used page of 20 MB at either end. Little else does, so
# the allocator has to give pages back.
_ROOM = 640 * _MB
_VARIABLES = "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_HIP_ALLOC_CONF", "PYTORCH_ALLOC_CONF"


@contextmanager
def _expanding() -> Iterator[None]:
    configure = getattr(torch._C, "_accelerator_setAllocatorSettings", None)
    configure = configure or torch.cuda.memory._set_allocator_settings  # Before torch 2.10.
    given = next(filter(None, map(os.environ.get, _VARIABLES)), "")
    share = torch.cuda.get_per_process_memory_fraction()
    torch.cuda.empty_cache()
    try:
        configure("expandable_segments:True,max_split_size_mb:32")
        room = (torch.cuda.memory_reserved() + _ROOM) / torch.cuda.mem_get_info()[1]
        torch.cuda.set_per_process_memory_fraction(min(room, share))
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(share)
        configure("expandable_segments:False")  # A setting without this key would leave it on.
        if given:
            configure(given)
        torch.cuda.empty_cache()


def _require_expandable(device: str) -> None:
    probe = torch.empty(_LARGEST, dtype=torch.uint8, device=device)
    if not any(one["is_expandable"] for one in torch.cuda.memory_snapshot()):
        raise SkipTest("this wheel has no expandable segments on this system")
    del probe


def _churn(device: str) -> None:
    """Each tensor is filled with its own number, and must keep it while others come and go."""
    live: dict[int, Tensor] = {}
    for number in range(1, _ROUNDS + 1):
        if len(live) == _LIVE:
            del live[list(live)[int(torch.randint(_LIVE, ()))]]
        if not number % 16:
            torch.cuda.empty_cache()
        size = int(torch.randint(1, _LARGEST // 4, ()))
        live[number] = torch.full([size], number, dtype=torch.int32, device=device)
        for value in live:
            low, high = map(int, live[value].aminmax())
            if not low == high == value:
                raise WrongResult(
                    "a live tensor changed while expandable segments were on\n"
                    f"error: it was filled with {value}, and now holds from {low} to {high}"
                )


def expandable_segments(device: str) -> None:
    if torch.cuda.get_allocator_backend() != "native":
        raise SkipTest("the environment chooses another allocator")
    with _expanding():
        with unchecked():
            _require_expandable(device)
            _churn(device)
        models.run("vit-train", "autocast-bfloat16", device)
