"""The smoke suite runs in the torch venv, on the device that gfxgate names."""

import functools
import os
import re
from collections.abc import Callable
from typing import Any

import pytest

import torch

NO_MAGMA = re.compile(r"(PyTorch|rebuild) with MAGMA|MAGMA library not found")

# TF32 would turn a float32 check into one of ten bits.
torch.backends.cudnn.allow_tf32 = False


@pytest.fixture
def device() -> str:
    torch.manual_seed(0)
    return os.environ.get("PYTORCH_TESTING_DEVICE_ONLY_FOR", "cuda")


def skipping_without_magma(test: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(test)
    def wrapper(*args: Any, **kwargs: Any) -> None:
        try:
            test(*args, **kwargs)
        except RuntimeError as error:
            if NO_MAGMA.search(str(error)):
                pytest.skip("this wheel was built without MAGMA, which is optional")
            raise

    return wrapper


def pytest_itemcollected(item: pytest.Function) -> None:
    item.obj = skipping_without_magma(item.obj)
