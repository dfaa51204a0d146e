"""Replaces a CPU kernel with a wrapper around it."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

Given = dict[str, Any]
"""A call's arguments, by their names in the schema."""
Kernel = Callable[[Given], Any]
_WIDE = (torch.float64, torch.complex128)


@dataclass(frozen=True)
class Fault:
    name: str
    operators: tuple[str, ...]
    """Such as `mm` or `add.Tensor`."""
    trigger: Callable[[Given], object]
    kernel: Callable[[Kernel, Given], Any]
    """Gives the result when the trigger is met, from the sound kernel and the arguments."""
    example: Callable[[], Any]
    """An ordinary call that meets the trigger."""
    description: str = ""
    key: str = "CPU"
    """The dispatch key. An operator that only calls others has `AutogradCPU`."""
    setting: Callable[[], AbstractContextManager[object]] = nullcontext
    """Holds while the fault is planted."""


def tensors(value: Any) -> list[Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors(item)]
    return [value] if isinstance(value, Tensor) else []


def factors(given: Given) -> tuple[Tensor, Tensor]:
    """The two matrices of `mm`, `bmm` or `addmm`."""
    return given["mat1" if "mat1" in given else "self"], given["mat2"]


def operator(name: str) -> Any:
    packet, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


def spoiling(change: Callable[[Tensor], object], output: int = 0) -> Callable[[Kernel, Given], Any]:
    """A kernel that changes one output of the sound one in place."""
    changing = threading.Lock()

    def kernel(sound: Kernel, given: Given) -> Any:
        result = sound(given)
        if changing.locked():  # The change itself has called the spoiled operator.
            return result
        outputs = result if isinstance(result, tuple | list) else [result]
        for tensor in tensors(given["self"] if result is None else outputs[output : output + 1]):
            if tensor.numel() and tensor.dtype not in _WIDE and tensor.layout == torch.strided:
                with changing:
                    change(tensor.data)
        return result

    return kernel


def striking_once(fault: Fault, marker: Path) -> Fault:
    """The fault creates the marker when it strikes, and no process is struck after that."""

    def kernel(sound: Kernel, given: Given) -> Any:
        if marker.exists():
            return sound(given)
        marker.touch()
        return fault.kernel(sound, given)

    return replace(fault, kernel=kernel)


@contextmanager
def planted(fault: Fault) -> Iterator[None]:
    """Calls in float64 stay sound, as the CPU does beside a broken GPU."""
    with fault.setting(), torch.library._scoped_library("aten", "IMPL") as library:
        for name in fault.operators:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # That a kernel is being replaced.
                library.impl(
                    name, _wrapper(fault, name), fault.key, with_keyset=True, allow_override=True
                )
        yield


def _as_operand(name: str, given: Given) -> Any:
    """A wrapper is given the 2 of `x * 2` as a number, and the sound kernel needs a tensor."""
    if not isinstance(number := given[name], int | float | complex):
        return number
    exact = torch.tensor(number, dtype=type(number))
    other = given.get("other" if name == "self" else "self", exact)
    kind = torch.result_type(other, number)
    return exact if torch.result_type(other, exact) == kind else exact.to(kind)


def _wrapper(fault: Fault, name: str) -> Callable[..., Any]:
    original = torch.library.get_kernel(f"aten::{name}", fault.key)
    arguments = operator(name)._schema.arguments
    defaults = {one.name: one.default_value for one in arguments if one.has_default_value()}
    operands = [one.name for one in arguments if str(one.type) == "Tensor"]

    def wrapper(keys: Any, *args: Any, **kwargs: Any) -> Any:
        def sound(given: Given) -> Any:
            given = given | {key: _as_operand(key, given) for key in operands}
            positional = [given[one.name] for one in arguments[: len(args)]]
            return original.call_boxed(keys, *positional, **{key: given[key] for key in kwargs})

        given = (
            defaults | {one.name: arg for one, arg in zip(arguments, args, strict=False)} | kwargs
        )
        wide = any(one.dtype in _WIDE and one.dim() for one in tensors(list(given.values())))
        return fault.kernel(sound, given) if not wide and fault.trigger(given) else sound(given)

    return wrapper
