"""Runs the sweeps and the models again, with a library that torch may not choose by itself."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from unittest import SkipTest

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
} | (
    {"ck": SDPBackend.FLASH_ATTENTION}
    if torch.version.hip
    else {"cudnn": SDPBackend.CUDNN_ATTENTION}
)
BLAS = (
    {"rocblas": "cublas", "hipblaslt": "cublaslt", "ck": "ck"}
    if torch.version.hip
    else {"cublas": "cublas", "cublaslt": "cublaslt"}
)
"""torch's name for each library."""

_MODELS = {
    "attention": ("language-heads-generate", "language-heads-train", "image-decoder", "vit-train"),
    "product": ("language-wide-generate", "language-hidden-train", "vit-train"),
}
# A forced backend need not take every shape, type and option. This is how each says so.
_REFUSAL = re.compile(
    "No available kernel|No viable backend|No execution plans support the graph"
    "|does not support this GEMM problem|is not supported for ROCm|unsupported gfx arch"
)


@contextmanager
def _skipping_a_refusal(reason: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if _REFUSAL.search(str(error)):
            raise SkipTest(reason) from error
        raise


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


def _run_again(area: str, dtype: str, device: str) -> None:
    """Run each case of that area and type that the backend takes."""
    names = {f"{program}-{dtype}" for program in _MODELS[area]}
    chosen = [one for one in sweeps.cases() if one.area == area and dtype in one.name.split("-")]
    taken = 0
    for case in chosen + [one for one in models.cases() if one.name in names]:
        with suppress(SkipTest), _skipping_a_refusal(case.name):
            case.body(device)
            taken += 1
    if not taken:
        raise SkipTest(f"the backend takes none of the cases in {dtype}")


def attention(backend: str, dtype: str, device: str) -> None:
    with ExitStack() as forced:
        if backend == "ck":
            library = torch.backends.cuda.preferred_rocm_fa_library
            forced.enter_context(_preferring(library, "ck", "CK attention"))
        forced.enter_context(sdpa_kernel(ATTENTION[backend]))
        with _skipping_a_refusal(f"this wheel has no {backend} attention in {dtype} for this GPU"):
            F.scaled_dot_product_attention(*Setting.named(dtype, device).random(3, 1, 2, 128, 64))
        _run_again("attention", dtype, device)


def blas(library: str, dtype: str, device: str) -> None:
    with _preferring(torch.backends.cuda.preferred_blas_library, BLAS[library], library):
        _run_again("product", dtype, device)


def _convolution_flags(**flags: bool) -> Any:
    """On ROCm, cuDNN's flags are MIOpen's."""
    return torch.backends.cudnn.flags(benchmark_limit=None, allow_tf32=False, **flags)


def search(dtype: str, device: str) -> None:
    """The library tries each of its kernels, which is slow, so there is only one layer.

    No other case has its shape, since torch remembers the choice for a shape.
    """
    setting = Setting.named(dtype, device)
    layer, x = setting.model(nn.Conv2d, 48, 80, 3, 1, 1), setting.random(2, 48, 20, 20)
    with _convolution_flags(enabled=True, benchmark=True):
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
