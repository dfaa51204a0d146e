"""The comparison of a device's result with its reference."""

from typing import Any

import torch


class WrongResult(AssertionError):
    """A device computed a wrong number. gfxgate knows it by this name, and no retry excuses it."""


def require_close(got: Any, expected: Any, rtol: float = 1e-3, atol: float = 1e-3) -> None:
    try:
        torch.testing.assert_close(got, expected, rtol=rtol, atol=atol, check_device=False)
    except AssertionError as difference:
        raise WrongResult(str(difference)) from None
