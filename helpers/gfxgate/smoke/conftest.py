"""The smoke suite runs in the torch venv, on the device that gfxgate names."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import SkipTest

sys.path.append(str(Path(__file__).parents[1] / "inside"))  # For gfxgate_aten.

import pytest
import torch

from gfxgate_cases import cases
from gfxgate_cases.case import chosen_device, seed, skipping_what_is_optional

# TF32 would turn a float32 check into one of ten bits.
torch.backends.cudnn.allow_tf32 = False


@pytest.fixture
def device() -> str:
    torch.manual_seed(seed())
    return chosen_device()


def skipping_without_magma(test: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(test)
    def wrapper(*args: Any, **kwargs: Any) -> None:
        try:
            with skipping_what_is_optional():
                test(*args, **kwargs)
        except SkipTest as reason:
            pytest.skip(str(reason))

    return wrapper


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "case" in metafunc.fixturenames:
        area = metafunc.function.__name__.removeprefix("test_")
        chosen = [case for case in cases().values() if case.area == area]
        metafunc.parametrize("case", chosen, ids=[case.name for case in chosen])


def pytest_itemcollected(item: pytest.Function) -> None:
    item.obj = skipping_without_magma(item.obj)
