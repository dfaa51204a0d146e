"""A case of the smoke suite, and the conditions under which every case runs."""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest import SkipTest

import torch

from gfxgate_aten import Checker, WrongResult

SEED = "GFXGATE_SEED"
"""The variable that chooses other random inputs."""
_NO_MAGMA = re.compile(r"(PyTorch|rebuild) with MAGMA|MAGMA library not found")
_ALLOCATION = re.compile(r"Tried to allocate ([\d.]+) GiB")


def seed() -> int:
    text = os.environ.get(SEED, "").strip() or "0"
    if not text.isdecimal():
        raise ValueError(f"{SEED} is {text!r}. Set it to a whole number, such as {SEED}=7.")
    return int(text) % (1 << 32)


def chosen_device() -> str:
    return os.environ.get("PYTORCH_TESTING_DEVICE_ONLY_FOR", "cuda")


def require_close(got: Any, expected: Any, **options: Any) -> None:
    """As `torch.testing.assert_close`, but raises WrongResult, which no retry excuses."""
    try:
        torch.testing.assert_close(got, expected, **options)
    except AssertionError as error:
        raise WrongResult(str(error)) from None


@contextmanager
def skipping_what_is_optional() -> Iterator[None]:
    """Turns the errors that do not show a broken wheel into skips."""
    try:
        yield
    except RuntimeError as error:
        if _NO_MAGMA.search(str(error)):
            raise SkipTest("this wheel was built without MAGMA, which is optional") from error
        # No case needs 2 GiB at once, so such a request is a library's fault.
        asked = _ALLOCATION.search(str(error))
        if isinstance(error, torch.OutOfMemoryError) and not (asked and float(asked[1]) >= 2):
            raise SkipTest("it does not fit in the GPU's free memory") from error
        raise


@dataclass(frozen=True)
class Case:
    area: str
    """A family of kernels, `model` or `mode`. It names the test function."""
    name: str
    body: Callable[[str], object]
    """Makes the calls on the device that it is given. It raises SkipTest to skip."""
    checked: bool = True
    """False if the body judges its own results."""

    @property
    def id(self) -> str:
        """Its id in a run."""
        file = {"model": "models", "mode": "modes"}.get(self.area, "kernels")
        return f"test_smoke_{file}.py::test_{self.area}[{self.name}]"

    def run(self, device: str, checker: Checker | None = None) -> None:
        """Raises WrongResult or SkipTest, unless the case passes."""
        # TF32 would turn a float32 check into one of ten bits.
        torch._C._set_cudnn_allow_tf32(False)  # Importing the OpInfo table locks the public flag.
        torch.manual_seed(zlib.crc32(self.name.encode(), seed()))
        with skipping_what_is_optional():
            if self.checked:
                with checker or Checker(device):
                    self.body(device)
            else:
                self.body(device)
