"""The names of a run's capabilities and timings, and the words that people read for them.

A record may come from a later gfxgate, so a name that is not listed here stands for itself.
"""

from gfxgate.records import Run, Timing

FUSED_ATTENTION = ("flash-attention", "efficient-attention")
OPT_IN_VARIABLE = "TORCH_ROCM_AOTRITON_ENABLE_EXPERIMENTAL"
OPT_IN = "-opt-in"
"""Ends the name of a fused attention that was tried again with OPT_IN_VARIABLE set."""
TARGET = "target-"
"""Begins the name of a capability that says whether the wheel was compiled for a target."""

_CAPABILITIES = {
    "flash-attention": "flash attention",
    "efficient-attention": "memory-efficient attention",
    "rocblas": "rocBLAS",
    "hipblaslt": "hipBLASLt",
    "ck-gemm": "Composable Kernel products",
    "miopen": "MIOpen",
    "magma": "MAGMA",
    "rccl": "RCCL",
    "float8": "float8 products",
    "int8": "int8 products",
    "lapack": "LAPACK",
    "cublas": "cuBLAS",
    "cublaslt": "cuBLASLt",
    "cudnn": "cuDNN",
    "nccl": "NCCL",
    "onednn": "oneDNN",
    "gloo": "Gloo",
}
_KERNELS = {
    "matmul-float32": "float32 product",
    "matmul-float16": "float16 product",
    "linear-bfloat16": "bfloat16 linear layer",
    "decode-linear": "one-token decode",
    "batched-matmul": "batched product",
    "conv2d": "2D convolution",
    "conv2d-backward": "2D convolution, backward",
    "conv3d": "3D convolution",
    "layer-norm": "layer norm",
}


def capability_label(name: str) -> str:
    if name.startswith(TARGET):
        return f"code for {name.removeprefix(TARGET)}"
    plain = name.removesuffix(OPT_IN)
    return _CAPABILITIES.get(plain, plain) + (" with its opt-in" if plain != name else "")


def kernel_label(name: str) -> str:
    return _KERNELS.get(name, name)


def needs_opt_in(run: Run) -> list[str]:
    """The fused attentions that work only with OPT_IN_VARIABLE set."""
    return [name for name in FUSED_ATTENTION if run.capabilities.get(name + OPT_IN)]


def why_missing(run: Run, name: str) -> str:
    if name in needs_opt_in(run):
        return f"it needs {OPT_IN_VARIABLE}=1"
    return run.capability_notes.get(name, "")


def missing(run: Run) -> list[str]:
    """Each capability that the wheel lacks, with the reason if one is known."""
    return [
        capability_label(name) + (f" ({why})" if (why := why_missing(run, name)) else "")
        for name, works in run.capabilities.items()
        if not works and not name.endswith(OPT_IN)
    ]


def speed(timing: Timing) -> str:
    """Such as `1.21 ms, 45.2 TFLOP/s`."""
    time = (
        f"{timing.seconds * 1e3:.3g} ms" if timing.seconds < 0.9995 else f"{timing.seconds:.2f} s"
    )
    if not (timing.flops and timing.seconds > 0):
        return time
    rate = timing.flops / timing.seconds / 1e9
    return f"{time}, {rate:.3g} GFLOP/s" if rate < 999.5 else f"{time}, {rate / 1e3:.3g} TFLOP/s"
