"""Faults like those that published ROCm wheels had."""

import math
import os
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, bfloat16, float16, float32, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from gfxgate_faults.planting import Fault, Given, Kernel, factors, spoiling

_ATTENTION = "_scaled_dot_product_flash_attention_for_cpu"
_PRODUCTS = ("mm", "addmm")


def _narrow(tensor: Tensor) -> bool:
    return tensor.dtype in (float16, bfloat16)


def _too_large(tensor: Tensor) -> None:
    tensor.mul_(1.05)


def _half_lost(tensor: Tensor) -> None:
    tensor[..., tensor.shape[-1] // 2 :] = 0


def _first_nan(tensor: Tensor) -> None:
    tensor[:1, :1] = math.nan


def _new(*shape: int, dtype: Any = float32) -> Tensor:
    return torch.randn(shape).to(dtype).requires_grad_()


def _gradient(result: Tensor, of: Tensor) -> Tensor:
    return torch.autograd.grad(result, of, torch.randn_like(result))[0]


def _attend(width: int, dtype: Any, **options: Any) -> tuple[Tensor, Tensor]:
    query = _new(1, 2, 24, width, dtype=dtype)
    return F.scaled_dot_product_attention(query, query, query, **options), query


def _convolve(x: Tensor, **options: Any) -> tuple[Tensor, Tensor]:
    weight = _new(4, x.shape[1], 3, 3)
    return F.conv2d(x, weight, **options), weight


def _multiply(dtype: Any, rows: int = 16) -> Tensor:
    return _new(rows, 8, dtype=dtype) @ _new(8, 8, dtype=dtype)


def _raise(sound: Kernel, given: Given) -> None:
    raise RuntimeError("miopenStatusUnknownError")


def _slowly(sound: Kernel, given: Given) -> Any:
    return [sound(given) for _ in range(20)][-1]


def _in_silu(name: str, kernel: Callable[[Kernel, Given], Any]) -> Fault:
    return Fault(
        name,
        ("silu",),
        lambda given: _narrow(given["self"]),
        kernel,
        lambda: F.silu(_new(8, 8, dtype=bfloat16)),
    )


PUBLISHED = (
    Fault(
        "attention-wide-head",
        (_ATTENTION,),
        lambda given: _narrow(given["query"]) and given["query"].shape[-1] > 256,
        spoiling(_half_lost),
        lambda: _attend(384, float16)[0],
    ),
    Fault(
        "attention-mask",
        (_ATTENTION,),
        lambda given: _narrow(given["query"]) and given["attn_mask"] is not None,
        spoiling(_too_large),
        lambda: _attend(64, float16, attn_mask=torch.rand(24, 24) < 0.8)[0],
    ),
    Fault(
        "attention-backward",
        (f"{_ATTENTION}_backward",),
        lambda given: True,
        spoiling(_too_large, 1),
        lambda: _gradient(*_attend(64, float32)),
    ),
    Fault(
        "convolution-large",
        ("convolution",),
        lambda given: given["input"].shape[1] >= 8 and math.prod(given["input"].shape[2:]) >= 1024,
        spoiling(_too_large),
        lambda: _convolve(_new(1, 8, 32, 32))[0],
    ),
    Fault(
        "convolution-channels-last",
        ("convolution",),
        lambda given: given["input"].stride(1) == 1 and not given["input"].is_contiguous(),
        spoiling(_too_large),
        lambda: _convolve(_new(1, 8, 8, 4).movedim(-1, 1))[0],
    ),
    Fault(
        "convolution-dilated-gradient",
        ("convolution_backward",),
        lambda given: max(given["dilation"]) > 1,
        spoiling(_too_large, 1),
        lambda: _gradient(*_convolve(_new(1, 4, 9, 9), dilation=2)),
    ),
    Fault(
        "product-bias",
        ("addmm",),
        lambda given: _narrow(given["mat1"]),
        lambda sound, given: sound(given | {"self": torch.zeros_like(given["self"])}),
        lambda: F.linear(*(_new(*shape, dtype=float16) for shape in [(4, 8), (6, 8), (6,)])),
    ),
    Fault(
        "product-transposed",
        _PRODUCTS,
        lambda given: any(_narrow(one) and not one.is_contiguous() for one in factors(given)),
        spoiling(_half_lost),
        lambda: F.linear(_new(4, 8, dtype=float16), _new(6, 8, dtype=float16)),
    ),
    Fault(
        "product-bfloat16",
        _PRODUCTS,
        lambda given: given["mat2"].dtype == bfloat16,
        spoiling(_too_large),
        lambda: _multiply(bfloat16),
    ),
    Fault(
        "product-tall",
        _PRODUCTS,
        lambda given: given["mat2"].dtype == float32 and len(factors(given)[0]) > 1 << 19,
        spoiling(lambda result: result[1 << 19 :].zero_()),
        lambda: _multiply(float32, 600_000),
    ),
    Fault(
        "product-int8",
        ("_int_mm",),
        lambda given: True,
        spoiling(lambda result: result.add_(1)),
        lambda: torch._int_mm(*torch.randint(-9, 9, (2, 32, 32), dtype=torch.int8)),
    ),
    Fault(
        "softmax-long-row",
        ("_softmax",),
        lambda given: given["self"].dim() and given["self"].shape[given["dim"]] > 1024,
        spoiling(_too_large),
        lambda: _new(2, 2000).softmax(-1),
    ),
    _in_silu("silu-16-bit", spoiling(_too_large)),
    Fault(
        "embedding-backward",
        ("embedding_dense_backward",),
        lambda given: True,
        spoiling(_too_large),
        lambda: _gradient(F.embedding(torch.arange(8), table := _new(10, 8)), table),
    ),
    Fault(
        "layer-norm-weight-gradient",
        ("native_layer_norm_backward",),
        lambda given: given["mean"].numel() >= 128,
        spoiling(_half_lost, 1),
        lambda: _gradient(F.layer_norm(_new(128, 16), [16], weight := _new(16)), weight),
    ),
    Fault(
        "product-one-nan",
        _PRODUCTS,
        lambda given: given["mat2"].dtype == float16,
        spoiling(_first_nan),
        lambda: _multiply(float16),
    ),
    Fault(
        "recurrent-dropout",
        ("lstm.input", "gru.input"),
        lambda given: given["dropout"] and given["train"],
        _raise,
        lambda: nn.LSTM(4, 4, 2, dropout=0.5)(_new(3, 2, 4))[0],
        key="AutogradCPU",
    ),
)

STOPPING = (
    _in_silu("silu-raises", _raise),
    _in_silu("silu-crashes", lambda sound, given: os.abort()),
    _in_silu("silu-hangs", lambda sound, given: time.sleep(3600)),
    Fault("product-slow", _PRODUCTS, lambda given: True, _slowly, lambda: _multiply(float32)),
    Fault(
        "attention-switched-off",
        (),
        lambda given: False,
        lambda sound, given: sound(given),
        lambda: _attend(64, float16)[0],
        setting=lambda: sdpa_kernel(SDPBackend.MATH),
    ),
)
"""These give no wrong number. They are for the supervisor, the timings and the capabilities."""
