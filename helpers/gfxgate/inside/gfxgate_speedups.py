"""Ways to save time that leave every test as it is. --no-speedups switches them all off."""

from __future__ import annotations

import gc
import hashlib
import inspect
import sys
from collections.abc import Iterator
from types import FrameType, FunctionType, SimpleNamespace

_NEVER = (1 << 30, 10, 10)
_usual_thresholds = gc.get_threshold()

# SHA-256 of the source of common_utils.extract_test_fn in torch 2.7 and in 2.10.
_KNOWN_HELPERS = ("3faf6cf0bac2a9eb", "3efb07c5af43542b")


def pause_collector() -> None:
    """Importing torch and a test file makes millions of objects and next to no garbage."""
    gc.set_threshold(*_NEVER)


def after_collection() -> list[str]:
    """Apply the rest, and return the names of those that took effect."""
    if gc.get_threshold() == _NEVER:
        gc.set_threshold(*_usual_thresholds)
    gc.collect()
    gc.freeze()  # Or every gc.collect() in a test walks all of the above again.
    return ["frozen-collector", *(["light-stack-walk"] if _lighten_stack_walk() else [])]


def _lighten_stack_walk() -> bool:
    """Give PyTorch's extract_test_fn an inspect.stack() that reads no source files.

    It runs in every OpInfo test and looks only at the frames. Its own code stays as it is.
    """
    utils = sys.modules.get("torch.testing._internal.common_utils")
    helper = getattr(utils, "extract_test_fn", None)
    if not isinstance(helper, FunctionType):
        return False
    try:
        source = inspect.getsource(helper)
    except OSError:
        return False
    if hashlib.sha256(source.encode()).hexdigest()[:16] not in _KNOWN_HELPERS:
        return False
    own_globals = helper.__globals__ | {"inspect": SimpleNamespace(stack=_stack)}
    lighter = FunctionType(helper.__code__, own_globals)
    for module in (utils, sys.modules.get("torch.testing._internal.opinfo.core")):
        if getattr(module, lighter.__name__, None) is helper:
            setattr(module, lighter.__name__, lighter)
    return True


def _stack() -> Iterator[SimpleNamespace]:
    frame: FrameType | None = sys._getframe(2)
    while frame:
        yield SimpleNamespace(frame=frame)
        frame = frame.f_back
