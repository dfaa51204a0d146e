"""Runs the sweeps and the models again, with a library that torch may not choose by itself."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from unittest import SkipTest, mock

import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from gfxgate_cases import models, sweeps
from gfxgate_cases.models.setting import Setting

ATTENTION = {
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
    "math": SDPBackend.MATH,
}
BLAS = (
    {"rocblas": "cublas", "hipblaslt": "cublaslt"}
    if torch.version.hip
    else {"cublas": "cublas", "cublaslt": "cublaslt"}
)
"""torch's name for each library."""

_MODELS = {
    "attention": ("language-heads-generate", "language-heads-train", "image-decoder", "vit-train"),
    "product": ("language-wide-generate", "language-hidden-train", "vit-train"),
}
# With `benchmark`, MIOpen tunes each kernel for up to two hours. Its own tests limit it like this.
_SHORT_TUNING = {"MIOPEN_DEBUG_TUNING_ITERATIONS_MAX": "2", "MIOPEN_TUNING_TIME_MS_MAX": "2000"}


@contextmanager
def _preferring(setting: Any, library: str, label: str) -> Iterator[None]:
    """Where torch cannot use a library, it raises, or goes on with another."""
    before = setting()
    try:
        try:
            chosen = setting(library).name.lower()
        except RuntimeError as error:
            raise SkipTest(f"this wheel has no {label} for this GPU") from error
        if chosen != library:
            raise SkipTest(f"torch does not let {label} be chosen on this GPU and system")
        yield
    finally:
        setting(before)


@contextmanager
def _attending(backend: Any, label: str, dtype: str, device: str) -> Iterator[None]:
    """Attention uses the backend for each call that it takes, and plain math for the others."""
    try:
        with sdpa_kernel(backend):
            F.scaled_dot_product_attention(*Setting.named(dtype, device).random(3, 1, 2, 128, 64))
    except RuntimeError as error:
        if "No available kernel" in str(error) or "No viable backend" in str(error):
            raise SkipTest(f"this wheel has no {label} attention in {dtype} here") from error
        raise
    with sdpa_kernel(list(dict.fromkeys([backend, SDPBackend.MATH])), set_priority=True):
        yield


def _run_again(area: str, dtype: str, device: str) -> None:
    """Run the sweeps of that area and type, and the models that depend on them most."""
    for case in sweeps.cases():
        if case.area == area and dtype in case.name.split("-"):
            with suppress(SkipTest):
                case.body(device)
    for program in _MODELS[area]:
        models.run(program, dtype, device)


def attention(backend: str, dtype: str, device: str) -> None:
    with _attending(ATTENTION[backend], backend, dtype, device):
        _run_again("attention", dtype, device)


def vendor_attention(dtype: str, device: str) -> None:
    """Composable Kernel's attention, or cuDNN's. They run only inference with common heads.

    PyTorch's own tests give the former no heads over 128 wide, and allow its gradients hundreds of
    times the error of plain math.
    """
    with ExitStack() as forced:
        if torch.version.hip:
            library = torch.backends.cuda.preferred_rocm_fa_library
            forced.enter_context(_preferring(library, "ck", "CK attention"))
            forced.enter_context(_attending(SDPBackend.FLASH_ATTENTION, "CK", dtype, device))
        else:
            forced.enter_context(_attending(SDPBackend.CUDNN_ATTENTION, "cuDNN", dtype, device))
        models.run("language-heads-generate", dtype, device)
        models.run("vit-classify", dtype, device)


def blas(library: str, dtype: str, device: str) -> None:
    with _preferring(torch.backends.cuda.preferred_blas_library, BLAS[library], library):
        _run_again("product", dtype, device)


def composable_kernel(dtype: str, device: str) -> None:
    """Only linear layers of whole tiles without a bias, as in PyTorch's own test of it.

    In every wheel, torch's wrapper ignores `beta` and computes nothing in float16 (torch 2.10).
    """
    if not torch.version.hip:
        raise SkipTest("only ROCm has Composable Kernel")
    setting = Setting.named(dtype, device)
    with _preferring(torch.backends.cuda.preferred_blas_library, "ck", "Composable Kernel"):
        F.linear(setting.random(512, 1024), setting.random(1280, 1024))


def _convolution_flags(**flags: bool) -> Any:
    """On ROCm, cuDNN's flags are MIOpen's."""
    return torch.backends.cudnn.flags(benchmark_limit=None, allow_tf32=False, **flags)


def search(dtype: str, device: str) -> None:
    """The library tries each of its kernels, which is slow, so there is only one layer.

    No other case has its shape, since torch remembers the choice for a shape.
    """
    setting = Setting.named(dtype, device)
    layer, x = setting.model(nn.Conv2d, 48, 80, 3, 1, 1), setting.random(2, 48, 20, 20)
    with (
        _convolution_flags(enabled=True, benchmark=True),
        mock.patch.dict(os.environ, _SHORT_TUNING),
    ):
        layer(x.requires_grad_()).backward(setting.random(2, 80, 20, 20))


def _convolve(device: str) -> None:
    models.run("resnet-train", "autocast-float16-channels-last", device)
    models.run("image-decoder", "bfloat16", device)
    models.run("unet-denoise", "float32", device)


def immediate(device: str) -> None:
    """MIOpen chooses a kernel from its tables, without timing any."""
    if not torch.version.hip:
        raise SkipTest("only MIOpen has an immediate mode")
    with torch.backends.miopen.flags(immediate=True):
        _convolve(device)


def without_library(device: str) -> None:
    """torch's own kernels, which users of Radeons often choose because MIOpen starts slowly."""
    with _convolution_flags(enabled=False):
        _convolve(device)
