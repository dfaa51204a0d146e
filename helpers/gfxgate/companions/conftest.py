"""The companions suite: the packages that are built and shipped with each torch.

A package that is absent skips its tests. One that is present is imported inside them, so that
whatever is wrong with it fails them.
"""

import importlib
import importlib.metadata
import importlib.util
import os
import shutil
import sysconfig
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import pytest
import torch

DISTRIBUTIONS = {
    "rocm_sdk": ("rocm",),
    "triton": ("triton", "triton-rocm", "triton-windows", "pytorch-triton", "pytorch-triton-rocm"),
}
NO_TRITON = ("gfx900", "gfx906", "gfx90c")
"""torch requires triton on these targets too, but its compiler has no backend for them."""


def _target() -> str:
    name: str = getattr(torch.cuda.get_device_properties(0), "gcnArchName", "")
    return name.partition(":")[0]


@pytest.fixture
def device() -> str:
    torch.manual_seed(0)
    return os.environ.get("PYTORCH_TESTING_DEVICE_ONLY_FOR", "cuda")


@pytest.fixture
def companion(device: str) -> Callable[[str], ModuleType]:
    def load(module: str) -> ModuleType:
        # The metadata is there even if a broken wheel lacks its code.
        names = DISTRIBUTIONS.get(module, (module,))
        listed = any(any(importlib.metadata.distributions(name=name)) for name in names)
        if not listed and not importlib.util.find_spec(module):
            pytest.skip(
                f"{module} is not installed: there is no build of it for this torch and system, "
                "or --venv was given without it"
            )
        if module == "triton" and device != "cpu" and (target := _target()) in NO_TRITON:
            pytest.skip(f"triton cannot compile for {target}")
        return importlib.import_module(module)

    return load


@pytest.fixture
def compiler(device: str) -> None:
    """triton compiles its launchers as C, and inductor its CPU kernels as C++."""
    variable, names = ("CXX", ["g++"]) if device == "cpu" else ("CC", ["gcc", "clang"])
    names = ["cl"] if os.name == "nt" else names
    if not os.environ.get(variable) and not any(map(shutil.which, names)):
        pytest.skip(f"this machine has no compiler; install {names[0]}, or set {variable}")
    if not Path(sysconfig.get_path("include"), "Python.h").is_file():
        pytest.skip("this Python has no Python.h; install its development package")
