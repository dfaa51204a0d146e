"""What a wheel can do on a device. Each function makes one small call, and raises if it fails.

Whether the numbers are right at every size is the smoke suite's question. These calls only tell a
feature that works from one that is absent, or that torch quietly replaces with a slower one.
"""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch


class Missing(Exception):
    """The wheel lacks the feature. The message says how that shows."""


class CannotTry(Exception):
    """The machine lacks something that the feature needs, so nothing is known about the wheel."""


def available(device: str) -> dict[str, Callable[[str], None]]:
    """The capabilities that have a meaning on this device, by their names in run.json."""
    common: dict[str, Callable[[str], None]] = {
        "flash-attention": partial(_attention, "flash"),
        "float8": _float8,
        "int8": _int8,
        "lapack": _lapack,
    }
    if device == "cpu":
        return common | {"onednn": _onednn, "gloo": partial(_collective, "gloo")}
    amd = bool(torch.version.hip)
    return common | {
        "efficient-attention": partial(_attention, "mem_efficient"),
        "rocblas" if amd else "cublas": partial(_blas, "cublas", 1),
        "hipblaslt" if amd else "cublaslt": partial(_blas, "cublaslt", 2),
        **({"ck-gemm": partial(_blas, "ck", 3)} if amd else {}),
        "miopen" if amd else "cudnn": _convolution_library,
        "magma": _magma,
        "triton": _triton,
        "rccl" if amd else "nccl": partial(_collective, "nccl"),
    }


def _require(result: Any, value: float) -> None:
    """The subtraction is on the device, since only a later kernel reports a failed launch."""
    if not ((result.detach() - value).cpu().float().abs() <= value / 100).all():
        raise Missing("it computes a wrong result")


@contextmanager
def _preferring(setting: Any, library: str) -> Iterator[None]:
    """Choose a library. On a chip that the library does not support, torch chooses another."""
    before = setting()
    try:
        if setting(library).name.lower() != library:
            if sys.platform == "win32":
                raise CannotTry("torch on Windows ignores the choice of library")
            raise Missing("torch does not use it on this GPU")
        yield
    finally:
        setting(before)


def _attention(backend: str, device: str) -> None:
    """Switch the other backends off. `sdpa_kernel` would also switch this one on, and hide that."""
    switches = torch.backends.cuda
    if not getattr(switches, f"{backend}_sdp_enabled")():
        raise Missing("it is switched off")
    dtype = torch.float32 if device == "cpu" else torch.float16
    x = torch.ones(1, 2, 128, 64, device=device, dtype=dtype, requires_grad=True)
    with ExitStack() as restore:
        for other in {"flash", "mem_efficient", "cudnn"} - {backend}:
            switch = getattr(switches, f"enable_{other}_sdp")
            restore.callback(switch, getattr(switches, f"{other}_sdp_enabled")())
            switch(False)
        output = torch.nn.functional.scaled_dot_product_attention(x, x, x)
    if not _has_fused_attention(output.grad_fn):
        raise Missing("torch uses plain math in its place")
    _require(output, 1)


def _has_fused_attention(node: Any) -> bool:
    return node is not None and (
        "ScaledDotProduct" in node.name()
        or any(_has_fused_attention(earlier) for earlier, _ in node.next_functions)
    )


def _blas(library: str, value: int, device: str) -> None:
    """Each library has its own `value`, so that an unwritten output cannot hold its answer."""
    # Composable Kernel's float16 product is compiled out on Instinct chips.
    dtype = torch.float32 if library == "ck" else torch.float16
    x = torch.full((256, 256), value, device=device, dtype=dtype)
    setting = torch.backends.cuda.preferred_blas_library
    with _preferring(setting, library), warnings.catch_warnings():
        # When hipBLASLt fails, torch only warns, and calls rocBLAS.
        warnings.filterwarnings("error", ".*Will attempt to recover")
        _require(x @ x, 256 * value**2)


def _float8(device: str) -> None:
    # gfx942 has AMD's own encoding of float8, and later chips have the standard one.
    target = torch.cuda.get_device_properties(0).gcnArchName if device != "cpu" else ""
    dtype = torch.float8_e4m3fnuz if target.startswith("gfx94") else torch.float8_e4m3fn
    x, scale = torch.ones(64, 64).to(dtype).to(device), torch.ones((), device=device)
    _require(torch._scaled_mm(x, x.t(), scale, scale, out_dtype=torch.bfloat16), 64)


def _int8(device: str) -> None:
    x = torch.ones(64, 64, device=device, dtype=torch.int8)
    _require(torch._int_mm(x, x.t()), 64)


def _lapack(device: str) -> None:
    """Models factor matrices on the CPU as they are initialised, whatever their device is."""
    _require(torch.linalg.cholesky(4 * torch.eye(8)).diagonal(), 2)


def _magma(device: str) -> None:
    if not torch.cuda.has_magma:
        raise Missing("the wheel was built without it")
    with _preferring(torch.backends.cuda.preferred_linalg_library, "magma"):
        _require(torch.linalg.cholesky(4 * torch.eye(8, device=device)).diagonal(), 2)


def _onednn(device: str) -> None:
    if not torch.backends.mkldnn.is_available():
        raise Missing("the wheel was built without it")
    _convolve(device, "Mkldnn")


def _convolution_library(device: str) -> None:
    _convolve(device, "Miopen" if torch.version.hip else "Cudnn")


def _convolve(device: str, library: str) -> None:
    x, weight = torch.ones(2, 8, 16, 16, device=device), torch.ones(8, 8, 3, 3, device=device)
    chosen = torch._C._select_conv_backend(x, weight, None, [1, 1], [0, 0], [1, 1], False, [0], 1)
    if chosen.name != library:
        raise Missing(f"torch uses its {chosen.name} convolution in its place")
    _require(torch.nn.functional.conv2d(x, weight), 72)


def _triton(device: str) -> None:
    os.environ["TRITON_CACHE_DIR"] = os.path.abspath("triton")  # The home folder may be read-only.
    try:
        from gfxgate_triton import fill_with_ones

        x = torch.zeros(64, device=device)
        fill_with_ones[(1,)](x)
    except Exception as error:
        # triton builds its launcher with the machine's C compiler and Python's headers.
        if "C compiler" in str(error) or type(error).__name__ == "CalledProcessError":
            raise CannotTry("it needs a C compiler and Python's headers") from None
        raise
    _require(x, 1)


def _collective(backend: str, device: str) -> None:
    group = torch.distributed
    if not (group.is_available() and getattr(group, f"is_{backend}_available")()):
        raise Missing("the wheel was built without it")
    if sys.platform == "linux":  # A group of one needs no network.
        os.environ.setdefault(f"{backend.upper()}_SOCKET_IFNAME", "lo")
    os.environ.setdefault("HSA_NO_SCRATCH_RECLAIM", "1")  # RCCL demands it on old firmware.
    group.init_process_group(backend, store=group.FileStore("store", 1), rank=0, world_size=1)
    x = torch.ones(8, device=device)
    group.all_reduce(x)
    _require(x, 1)
