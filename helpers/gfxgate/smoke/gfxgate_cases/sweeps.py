"""Turns the table of kernels into cases."""

from collections.abc import Iterator

import torch

from gfxgate_cases.case import Case


def cases() -> Iterator[Case]:
    def square(device: str) -> object:
        return torch.randn(129, 257).to(device) @ torch.randn(257, 65).to(device)

    yield Case("product", "mm-odd-float32", square)
