"""Ways to save time that leave every test as it is. --no-speedups switches them all off."""

from __future__ import annotations

import gc
import inspect
import sys
import traceback
import unittest
from collections.abc import Callable, Iterator
from types import FrameType, FunctionType, ModuleType, SimpleNamespace

_NEVER = (1 << 30, 10, 10)
_usual_thresholds = gc.get_threshold()

# The fields of inspect.FrameInfo that _bare_stack leaves out.
_SOURCE_FIELDS = {"filename", "lineno", "function", "code_context", "index", "positions"}


def pause_collector() -> None:
    """Importing torch and a test file makes millions of objects and next to no garbage."""
    gc.set_threshold(*_NEVER)


def after_collection() -> list[str]:
    """Apply the rest, and return the names of those that took effect."""
    if gc.get_threshold() == _NEVER:
        gc.set_threshold(*_usual_thresholds)
    gc.collect()
    gc.freeze()  # Or every gc.collect() in a test walks all of the above again.
    applied = {
        "frozen-collector": True,
        "light-stack-walk": _lighten_stack_walk(),
        "late-tracebacks": _defer_tracebacks(),
    }
    return [name for name, took_effect in applied.items() if took_effect]


def _lighten_stack_walk() -> bool:
    """Give PyTorch's extract_test_fn an inspect.stack() that reads no source files.

    It runs in every OpInfo test and looks only at the frames. Its own code stays as it is.
    """
    utils = sys.modules.get("torch.testing._internal.common_utils")
    helper = getattr(utils, "extract_test_fn", None)
    if not isinstance(helper, FunctionType) or helper.__closure__:
        return False
    names = set(helper.__code__.co_names)
    if not {"inspect", "stack"} <= names or names & _SOURCE_FIELDS:
        return False
    bare_inspect = SimpleNamespace(**vars(inspect) | {"stack": _bare_stack})
    lighter = FunctionType(helper.__code__, helper.__globals__ | {"inspect": bare_inspect})
    if not _Trial("test_is_found").test_is_found(lighter):
        return False
    for module in (utils, sys.modules.get("torch.testing._internal.opinfo.core")):
        if getattr(module, lighter.__name__, None) is helper:
            setattr(module, lighter.__name__, lighter)
    return True


class _Trial(unittest.TestCase):
    def test_is_found(self, helper: Callable[[], object]) -> bool:
        """Whether `helper` does its job, which is to return the test that is running."""
        try:
            return helper() is _Trial.test_is_found
        except Exception:
            return False


def _bare_stack(context: int = 1) -> list[SimpleNamespace]:
    stack = []
    frame: FrameType | None = sys._getframe(1)
    while frame:
        stack.append(SimpleNamespace(frame=frame))
        frame = frame.f_back
    return stack


def _defer_tracebacks() -> bool:
    """Make torch format the traceback of a queued call only if the call fails.

    Every test seeds each backend that has not started. The backend queues the call with its
    traceback, for which it reads the source of every frame.
    """
    deferring = ModuleType(traceback.__name__)
    vars(deferring).update(vars(traceback), format_stack=_UnformattedStack)
    backends = [
        vars(backend)
        for backend in map(sys.modules.get, ("torch.cuda", "torch.xpu"))
        if backend and vars(backend).get("traceback") is traceback
    ]
    for names in backends:
        names["traceback"] = deferring
    return bool(backends)


class _UnformattedStack:
    """Iterates as the result of traceback.format_stack() does. It keeps no frame alive."""

    def __init__(self) -> None:
        walk = traceback.walk_stack(sys._getframe(1))
        self._places = [(frame.f_code, line) for frame, line in walk]

    def __iter__(self) -> Iterator[str]:
        places = [(code.co_filename, line, code.co_name, None) for code, line in self._places]
        return iter(traceback.format_list(places[::-1]))
