"""Tells a call that a sound wheel would refuse too from one that only this wheel fails."""

from __future__ import annotations

import re
from contextlib import suppress

import torch

from gfxgate_aten import Call, references
from gfxgate_aten.calls import is_plain, leaves, tensors

_OF_A_LIBRARY = re.compile(
    r"(?i)(hip|cuda|hsa)[ _]?(error|status)|miopen|cudnn|(hip|roc|cu)(blas|fft|solver|sparse)"
)
_OF_THE_CALLER = re.compile(
    r"(?i)not implemented for|single memory location|inference tensor|deterministic"
    r"|only support|not support|can't allocate memory"
)
_ALLOCATION = re.compile(r"Tried to allocate ([\d.]+) GiB")
# No sound library needs a workspace of this many times a call's tensors, nor 2 GiB for small ones.
_MOST_WORKSPACE, _SMALL_WORKSPACE = 1000, 2 << 30


def message_of(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


def is_the_callers(call: Call, error: Exception) -> bool:
    """Whether a sound wheel would raise too."""
    message, given = message_of(error), tensors(call.inputs)
    if isinstance(error, torch.OutOfMemoryError):
        return not _is_absurd_workspace(call, message)
    if isinstance(error, NotImplementedError) or not isinstance(error, RuntimeError):
        return True
    if not _OF_A_LIBRARY.search(message):
        # The reference cannot show these mistakes, since it has one type and one device.
        types = {one.dtype for one in given}
        types |= {one for one in leaves(call.inputs) if isinstance(one, torch.dtype)}
        mixed_types = len(types) > 1 and re.search("(?i)type", message)
        mixed_devices = len({one.device for one in given}) > 1 and re.search("device|type", message)
        if mixed_types or mixed_devices or _OF_THE_CALLER.search(message):
            return True
        if not all(map(is_plain, given)):
            return True
    return bool(refusal_of_the_cpu(call))


def refusal_of_the_cpu(call: Call) -> str:
    """The CPU's error for an invalid call. A GPU may crash on one, as on an index out of range."""
    if not all(map(is_plain, tensors(call.inputs))):
        return ""
    args, kwargs = call.arguments(references.inputs_of(call))
    try:
        with suppress(NotImplementedError), torch.random.fork_rng([]):
            call.op(*args, **kwargs)
    except (RuntimeError, IndexError, ValueError) as error:
        # Where the CPU is the device, a broken library serves the reference too.
        return "" if _OF_A_LIBRARY.search(message_of(error)) else message_of(error)
    return ""


def _is_absurd_workspace(call: Call, message: str) -> bool:
    if not (call.name.startswith("convolution") and (asked := _ALLOCATION.search(message))):
        return False
    own = sum(one.nbytes for one in tensors(call.inputs))
    return float(asked[1]) * (1 << 30) > max(_MOST_WORKSPACE * own, _SMALL_WORKSPACE)
