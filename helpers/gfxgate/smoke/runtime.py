"""Memory and streams, which the check of one aten call cannot judge.

`check` runs this file without pytest. The smoke suite imports it into test_smoke_libraries.py.
"""

from unittest import SkipTest

import torch

from gfxgate_cases.case import require_close


def test_device_keeps_a_large_buffer(device: str) -> None:
    count = 1 << 25
    total = torch.arange(count, device=device).sum().item()
    require_close(total, count * (count - 1) // 2, rtol=0, atol=0)


def test_pinned_copy_on_a_side_stream(device: str) -> None:
    if device == "cpu":
        raise SkipTest("needs a GPU")
    x, stream = torch.randn(1 << 20).pin_memory(), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        doubled = x.to(device, non_blocking=True) * 2
    stream.synchronize()
    require_close(doubled.cpu(), x * 2, rtol=0, atol=0)
