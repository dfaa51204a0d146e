"""The GPU's other libraries and ways of working, which users switch on."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from unittest import SkipTest, mock

from gfxgate_cases.case import Case
from gfxgate_cases.modes import allocator, backends, collectives, graphs

_OPT_IN = "TORCH_ROCM_AOTRITON_ENABLE_EXPERIMENTAL"
_TYPES = "float32", "float16", "bfloat16"

MODES: dict[str, Callable[[str], None]] = {
    **{
        f"attention-{backend}-{dtype}": partial(backends.attention, backend, dtype)
        for backend in backends.ATTENTION
        for dtype in (_TYPES if backend in ("efficient", "math") else _TYPES[1:])
    },
    **{f"attention-vendor-{one}": partial(backends.vendor_attention, one) for one in _TYPES[1:]},
    **{
        f"blas-{library}-{dtype}": partial(backends.blas, library, dtype)
        for library in backends.BLAS
        for dtype in _TYPES
    },
    **{f"blas-ck-{one}": partial(backends.composable_kernel, one) for one in _TYPES[::2]},
    **{f"convolution-search-{dtype}": partial(backends.search, dtype) for dtype in _TYPES[:2]},
    "convolution-immediate": backends.immediate,
    "convolution-without-library": backends.without_library,
    "graph-decode": graphs.decode,
    "graph-classify": graphs.classify,
    "graph-train": graphs.train,
    "expandable-segments": allocator.expandable_segments,
    "process-group": collectives.group_of_one,
}


def _run(name: str, device: str) -> None:
    if device == "cpu":
        raise SkipTest("needs a GPU")
    # Some chips have fused attention only with this variable. torch reads it once, at the first
    # attention of the process, and that may be in any mode. A value that the user set is kept.
    with mock.patch.dict(os.environ, {_OPT_IN: os.environ.get(_OPT_IN, "1")}):
        MODES[name](device)


def cases() -> Iterator[Case]:
    return (Case("mode", name, partial(_run, name)) for name in MODES)
