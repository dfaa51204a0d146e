"""Applies the check to each aten call that a program makes."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from gfxgate_aten import exemptions
from gfxgate_aten.calls import Call, Named, Unchecked, tensors
from gfxgate_aten.checking import verify
from gfxgate_aten.mismatches import Mismatch, WrongResult, describe

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


class Checker(TorchDispatchMode):  # type: ignore[misc]
    """Checks the calls on one kind of device, forward and backward.

    A subclass may override `wants`, `execute` and `found`. Calls made in those are not checked.
    """

    def __init__(self, device: str | None = None, slack: float = 1) -> None:
        """`device` is `cuda` or `cpu`, or None for both. `slack` multiplies the bounds."""
        super().__init__()
        self.device, self.slack = device, slack
        self.checked: Counter[str] = Counter()
        """How many calls of each operator were compared with a reference."""
        self.unchecked: dict[str, str] = {}
        """The reason for each operator that had a call without a reference."""

    def wants(self, call: Call) -> bool:
        """Whether to compare this call's result."""
        return True

    def execute(self, call: Call, args: Sequence[Any], kwargs: Named) -> Any:
        """Run the call to its end, so that a GPU's error is raised here and not by a later call."""
        try:
            result = call.op(*args, **kwargs)
            if call.on_gpu:
                gpus = (one.device for one in tensors(call.inputs) if one.is_cuda)
                torch.cuda.synchronize(next(gpus, call.inputs.get("device")))
        except RuntimeError as error:
            error.__dict__.setdefault("__notes__", []).append(f"call: {describe(call)}")
            raise
        return result

    def found(self, mismatch: Mismatch) -> None:
        raise WrongResult(mismatch)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not isinstance(op, torch._ops.OpOverload) or op.namespace != "aten":
            return op(*args, **kwargs)
        if _is_composite(op, args):
            with self:  # Inference mode hands over `linear` and its like before they are split.
                return op._op_dk(_COMPOSITE, *args, **kwargs)
        if exemptions.of_operator(op) == exemptions.NOTHING or _is_capturing():
            return op(*args, **kwargs)
        call = Call.before(op, args, kwargs)
        if self.device and call.on_gpu != (self.device == "cuda"):
            return op(*args, **kwargs)
        result = self.execute(call, args, kwargs)
        if self.wants(call):
            self._check(call, result)
        return result

    def _check(self, call: Call, result: Any) -> None:
        try:
            with torch.no_grad(), torch._C.DisableTorchFunction(), torch._C._DisableAutocast():
                mismatch = verify(call, result, self.slack)
        except Unchecked as reason:
            self.unchecked[call.name] = str(reason)
            return
        self.checked[call.name] += 1
        if mismatch:
            self.found(mismatch)


def _is_composite(op: Any, args: Sequence[Any]) -> bool:
    """Whether the operator only calls others, having no kernel of its own on this device."""
    if not _has_kernel(op, _COMPOSITE):
        return False
    given = tensors(args)
    key = "CUDA" if any(one.is_cuda for one in given) else "CPU"
    return not (op.is_view or any(one.is_nested for one in given) or _has_kernel(op, key))


@functools.cache
def _has_kernel(op: Any, key: Any) -> bool:
    known = torch._C._dispatch_has_kernel(op.name())
    return bool(known and torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key))


def _is_capturing() -> bool:
    """While a graph is captured, kernels are only recorded."""
    return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())
