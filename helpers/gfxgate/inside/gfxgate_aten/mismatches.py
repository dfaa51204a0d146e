"""A wrong result, and its description."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from gfxgate_aten.calls import Call, is_inexact, is_plain, tensors
from gfxgate_aten.errors import Error
from gfxgate_aten.families import CONVOLUTIONS, PRODUCTS, is_attention

_LONGEST_LIST = 8


@dataclass(frozen=True)
class Mismatch:
    call: Call
    output: str
    """The name of the first wrong output, such as `grad_weight` or `output 0`."""
    error: Error
    backend: str = ""
    """The library or kernel that torch chose, where it has a choice and tells."""

    @property
    def operator(self) -> str:
        return f"aten.{self.call.name}"

    @property
    def traits(self) -> list[str]:
        """Words by which failures can be compared: types, layouts, the pass and the backend."""
        operands = tensors(self.call.inputs)
        typed = list(filter(is_inexact, operands)) or operands
        words = [type_name(one.dtype) for one in typed[:1]]
        words += sorted({layout for one in operands if (layout := layout_of(one))})
        words.append("backward" if self.call.backward else "forward")
        return words + ([self.backend] if self.backend else [])

    def __str__(self) -> str:
        """The first line names only the operator, so that each operator is one cause."""
        return (
            f"{self.operator} gave a wrong result\n"
            f"call: {describe(self.call)}\n"
            f"output: {self.output}\n"
            f"error: {self.error.text}\n"
            f"traits: {', '.join(self.traits)}"
        )


class WrongResult(AssertionError):
    """A device computed a wrong number. `mismatch` is None unless one aten call is to blame."""

    __module__ = "gfxgate_aten"

    def __init__(self, what: Mismatch | str) -> None:
        super().__init__(str(what))
        self.mismatch = what if isinstance(what, Mismatch) else None


def describe(call: Call) -> str:
    """The call on one line, with the type, shape and strides of each tensor."""
    given = ", ".join(f"{name}={describe_value(value)}" for name, value in call.inputs.items())
    return f"{call.op}({given})"


def describe_value(value: Any) -> str:
    if isinstance(value, list | tuple):
        more = [f"and {len(value) - _LONGEST_LIST} more"] * (len(value) > _LONGEST_LIST)
        return f"[{', '.join([*map(describe_value, value[:_LONGEST_LIST]), *more])}]"
    if not isinstance(value, Tensor):
        return str(value)
    if not is_plain(value):
        return f"{type_name(value.dtype)} {value.layout}"
    offset = f" offset {value.storage_offset()}" if value.storage_offset() else ""
    return f"{type_name(value.dtype)}{list(value.shape)} strides {list(value.stride())}{offset}"


def type_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def layout_of(tensor: Tensor) -> str:
    """A word for how it lies in memory, or nothing if it is contiguous and aligned."""
    if tensor.is_contiguous():
        return "unaligned" if tensor.numel() > 1 and tensor.data_ptr() % 16 else ""
    if tensor.dim() in (4, 5) and tensor.movedim(1, -1).is_contiguous():
        return "channels-last"
    return "transposed" if tensor.dim() > 1 and tensor.mT.is_contiguous() else "strided"


def backend_of(call: Call) -> str:
    if is_attention(call.name):
        kinds = [kind for kind in ("flash", "efficient", "cudnn") if kind in call.name]
        return f"{kinds[0]} attention" if kinds else ""
    if call.name in PRODUCTS and call.on_gpu:
        library = torch.backends.cuda.preferred_blas_library().name.lower()
        on_rocm = {"cublas": "rocBLAS", "cublaslt": "hipBLASLt", "ck": "CK"}
        return f"{on_rocm.get(library, library) if torch.version.hip else library} preferred"
    if call.name in CONVOLUTIONS and "transposed" in call.inputs:
        names = "input weight bias stride padding dilation transposed output_padding groups"
        return str(torch._C._select_conv_backend(*map(call.inputs.get, names.split())).name)
    return "MIOpen" if call.name.startswith("miopen") else ""
