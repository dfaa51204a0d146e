"""The settings by which torch chooses a library or a kernel, as statements for a script."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import torch

from gfxgate_aten import families

_BLAS = "torch.backends.cuda.preferred_blas_library"
_MATMUL = "torch.backends.cuda.matmul"
# For each setting: the expression that reads it, the statement that sets it, and its default.
_SETTINGS: list[tuple[str, str, Any]] = [
    *(
        (name, f"{name} = {{!r}}", default)
        for name, default in {
            "torch.backends.cudnn.enabled": True,
            "torch.backends.cudnn.benchmark": False,
            "torch.backends.cudnn.deterministic": False,
            "torch.backends.cudnn.allow_tf32": True,
            "torch.backends.mkldnn.enabled": True,
            f"{_MATMUL}.allow_tf32": False,
            f"{_MATMUL}.allow_fp16_reduced_precision_reduction": True,
            f"{_MATMUL}.allow_bf16_reduced_precision_reduction": True,
        }.items()
    ),
    *(
        (
            f"torch.backends.cuda.{kind}_sdp_enabled()",
            f"torch.backends.cuda.enable_{kind}_sdp({{!r}})",
            True,
        )
        for kind in ("flash", "mem_efficient", "cudnn")
    ),
    (
        "torch.are_deterministic_algorithms_enabled()",
        "torch.use_deterministic_algorithms({!r}, warn_only=True)",
        False,
    ),
]
_ON_A_GPU = [
    ("torch.cuda.current_device()", "torch.cuda.set_device({!r})", 0),
    # Its default depends on the GPU, so it is always written, and dropped if it does not matter.
    (f"{_BLAS}().name.lower()", f"{_BLAS}({{!r}})", None),
]


def _current(device: str) -> dict[str, bool]:
    """A statement that restores each setting, and whether that setting is at its default."""
    statements = {}
    for read, write, default in _SETTINGS + _ON_A_GPU * (device != "cpu"):
        with suppress(AttributeError, RuntimeError):  # This release has replaced the setting.
            value = eval(read)
            statements[write.format(value)] = value == default
    return statements


def leading_to(name: str, device: str) -> tuple[str, ...]:
    """The settings under which the program reached that operator, without the default ones."""
    changed = [statement for statement, default in _current(device).items() if not default]
    if families.is_attention(name) and "flash" not in name:
        # A backward pass runs after the `sdpa_kernel` block that chose its kernel has ended.
        changed.append("torch.backends.cuda.enable_flash_sdp(False)")
    return tuple(dict.fromkeys(changed))


@contextmanager
def chosen(statements: Sequence[str], device: str) -> Iterator[None]:
    before = _current(device)
    try:
        exec("\n".join(statements))
        yield
    finally:
        exec("\n".join(before.keys() - _current(device).keys()))


def alternatives(name: str, device: str) -> list[str]:
    """Statements that send the operator of that name to another backend."""
    if families.is_attention(name):
        flash, efficient = (
            f"torch.backends.cuda.enable_{kind}_sdp(False)" for kind in ("flash", "mem_efficient")
        )
        own = flash if "flash" in name else efficient
        return [own] if device == "cpu" else [own, f"{flash}; {efficient}"]
    in_library = name in families.CONVOLUTIONS or "rnn" in name
    if device == "cpu":
        on_cpu = in_library or name in families.PRODUCTS
        return ["torch.backends.mkldnn.enabled = False"] * on_cpu
    if name in families.PRODUCTS:
        names = ("hipblas", "hipblaslt") if torch.version.hip else ("cublas", "cublaslt")
        return [f"{_BLAS}({library!r})" for library in names]
    if in_library or name.startswith(("miopen", "cudnn")):
        searching = ["torch.backends.cudnn.benchmark = True"] * (name in families.CONVOLUTIONS)
        return ["torch.backends.cudnn.enabled = False", *searching]
    return []
