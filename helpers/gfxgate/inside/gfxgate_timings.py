"""The kernels that are timed, and how one round of a kernel is timed.

On a GPU they have the sizes of real models, and none needs more than 1.5 GB. The CPU gets smaller
ones and one thread. A kernel whose size changes needs a new name, since history compares by name.
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

# Samples are many and brief, so that even on a busy machine some of them are not interrupted.
_SAMPLE_SECONDS = 0.001
_ROUND_SECONDS, _LEAST_SAMPLES = 0.08, 3
_SCHEDULER_STATISTICS = Path("/proc/thread-self/schedstat")


@dataclass(frozen=True)
class Kernel:
    function: Callable[..., Any]
    dtype: str
    on_gpu: tuple[tuple[int, ...], ...]
    """The shapes of its inputs."""
    on_cpu: tuple[tuple[int, ...], ...]
    multiplications: Callable[..., int] = lambda *inputs: 0
    """Of one call, if arithmetic and not memory sets its speed."""


def _linear(x: Any, weight: Any, bias: Any = None) -> Any:
    return torch.nn.functional.linear(x, weight, bias)


def _attention(x: Any) -> Any:
    return torch.nn.functional.scaled_dot_product_attention(x, x, x)


def _convolution(x: Any, weight: Any) -> Any:
    return getattr(torch.nn.functional, f"conv{x.dim() - 2}d")(x, weight, padding=1)


def _convolution_backward(x: Any, weight: Any) -> Any:
    ones = [1, 1]
    return torch.ops.aten.convolution_backward(
        x, x, weight, None, ones, ones, ones, False, [0, 0], 1, [True, True, False]
    )


def _layer_norm(x: Any, weight: Any) -> Any:
    return torch.nn.functional.layer_norm(x, weight.shape, weight, weight)


def _of_product(x: Any, square: Any, *bias: Any) -> int:
    return int(x.numel() * square.shape[-1])


def _of_convolution(x: Any, weight: Any) -> int:
    return int(x.numel() * weight[0].numel())


KERNELS = {
    "matmul-float32": Kernel(
        lambda x, y: x @ y,
        "float32",
        on_gpu=((2048, 4096), (4096, 4096)),
        on_cpu=((512, 512), (512, 512)),
        multiplications=_of_product,
    ),
    "matmul-float16": Kernel(
        lambda x, y: x @ y.T,
        "float16",
        on_gpu=((4096, 4096), (4096, 4096)),
        on_cpu=((16, 512), (512, 512)),
        multiplications=_of_product,
    ),
    "linear-bfloat16": Kernel(
        _linear,
        "bfloat16",
        on_gpu=((2048, 4096), (4096, 4096), (4096,)),
        on_cpu=((16, 512), (512, 512), (512,)),
        multiplications=_of_product,
    ),
    "decode-linear": Kernel(
        _linear, "float16", on_gpu=((1, 4096), (32000, 4096)), on_cpu=((1, 1024), (1024, 1024))
    ),
    "batched-matmul": Kernel(
        lambda x, y: x @ y,
        "float32",
        on_gpu=((64, 1024, 128), (64, 128, 1024)),
        on_cpu=((2, 256, 128), (2, 128, 256)),
        multiplications=_of_product,
    ),
    "attention": Kernel(
        _attention,
        "float16",
        on_gpu=((1, 16, 2048, 128),),
        on_cpu=((1, 2, 256, 128),),
        multiplications=lambda x: int(2 * x.numel() * x.shape[-2]),
    ),
    "conv2d": Kernel(
        _convolution,
        "float16",
        on_gpu=((1, 256, 128, 128), (256, 256, 3, 3)),
        on_cpu=((1, 16, 16, 16), (16, 16, 3, 3)),
        multiplications=_of_convolution,
    ),
    "conv2d-backward": Kernel(
        _convolution_backward,
        "float32",
        on_gpu=((32, 128, 28, 28), (128, 128, 3, 3)),
        on_cpu=((1, 32, 28, 28), (32, 32, 3, 3)),
        multiplications=lambda x, weight: 2 * _of_convolution(x, weight),
    ),
    "conv3d": Kernel(
        _convolution,
        "bfloat16",
        on_gpu=((1, 96, 4, 64, 64), (96, 96, 3, 3, 3)),
        on_cpu=((1, 16, 4, 16, 16), (16, 16, 3, 3, 3)),
        multiplications=_of_convolution,
    ),
    "layer-norm": Kernel(
        _layer_norm, "float16", on_gpu=((8192, 4096), (4096,)), on_cpu=((128, 4096), (4096,))
    ),
    "softmax": Kernel(
        lambda x: x.softmax(-1), "float32", on_gpu=((1024, 32000),), on_cpu=((16, 32000),)
    ),
}
# It uses no library, so a slow BLAS or convolution leaves it alone, and a busy device does not.
_YARDSTICK = Kernel(lambda x: x.sin_(), "float32", on_gpu=((1 << 26,),), on_cpu=((1 << 18,),))


def one_round(kernel: Kernel, device: str) -> dict[str, float]:
    """The fields of records.Timing, for one round."""
    if device == "cpu":
        torch.set_num_threads(1)
    found = _measure(kernel, device)
    torch.cuda.empty_cache()  # RCCL and MIOpen allocate outside torch's cache.
    return found


def _measure(kernel: Kernel, device: str) -> dict[str, float]:
    inputs = _inputs(kernel, device)
    call = partial(kernel.function, *inputs)
    yardstick = partial(_YARDSTICK.function, *_inputs(_YARDSTICK, device))
    for warm_up in (call, yardstick):  # A first call loads, compiles or tunes its kernel.
        _sample(warm_up, device, 0)
    samples: list[tuple[float, float]] = []
    end = time.perf_counter() + _ROUND_SECONDS
    while len(samples) < _LEAST_SAMPLES or time.perf_counter() < end:
        # Both are timed for equally long, so that other processes interrupt them equally often.
        seconds = _sample(call, device, _SAMPLE_SECONDS)
        samples.append((seconds, _sample(yardstick, device, max(seconds, _SAMPLE_SECONDS))))
    return {
        "seconds": min(seconds for seconds, _ in samples),
        "yardstick": min(seconds for _, seconds in samples),
        "peak_memory": _peak_on_cpu(call) if device == "cpu" else _peak_on_gpu(call),
        "flops": 2 * kernel.multiplications(*inputs),
    }


def _inputs(kernel: Kernel, device: str) -> list[Any]:
    """They are random, since a chip draws less power and runs faster on constants."""
    return [
        torch.rand(shape, device=device, dtype=getattr(torch, kernel.dtype)).sub_(0.5)
        for shape in (kernel.on_cpu if device == "cpu" else kernel.on_gpu)
    ]


def _sample(call: Callable[[], Any], device: str, least: float) -> float:
    """The mean time of a call, over batches that double until `least` seconds have passed."""
    began, waited, calls = time.perf_counter(), _waited_for_a_core(device), 0
    while not calls or time.perf_counter() - began < least:
        for _ in range(batch := max(1, calls)):
            call()
        calls += batch
        if device != "cpu":
            torch.cuda.synchronize()
    waited = _waited_for_a_core(device) - waited
    return (time.perf_counter() - began - waited) / calls


def _waited_for_a_core(device: str) -> float:
    """The seconds that Linux has kept this thread waiting. A GPU goes on working meanwhile."""
    if device != "cpu" or not _SCHEDULER_STATISTICS.exists():
        return 0
    return int(_SCHEDULER_STATISTICS.read_bytes().split()[1]) / 1e9


def _peak_on_gpu(call: Callable[[], Any]) -> int:
    """The bytes that one call takes beyond its inputs: its output and its workspace."""
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    call()
    return int(torch.cuda.max_memory_allocated() - before)


def _peak_on_cpu(call: Callable[[], Any]) -> int:
    """The CPU's allocator keeps no statistics, but it reports to the profiler."""
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        call()
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    return int(max(itertools.accumulate(event.nbytes() for event in events), default=0))
