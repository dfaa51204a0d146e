"""Runs a test file as `__main__`, as PyTorch's CI does, until it calls pytest or unittest.

Much depends on that. Tests pickle classes of `__main__`, torch finds its lists of expected
failures beside `__main__.__file__`, and spawned ranks execute that file again. The main block
and torch's run_tests switch checks on, and decide whether tests run on this machine at all.
"""

from __future__ import annotations

import builtins
import os
import re
import sys
import traceback
import unittest
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import pytest

import gfxgate_random

# How PyTorch's files say that they are no script. Another file imports their tests, if any does.
_PART_OF_ANOTHER = re.compile(
    "not meant to be run directly|be run through |test is not currently used"
    "|^raise_on_run_directly$"
)
_RUNNERS = {"run_tests", "run_rank", "main"}
_DOWNLOADER = "tools.stats.import_test_stats"


@dataclass(frozen=True)
class Executed:
    """What came of executing the file. With neither field set, pytest is to import it."""

    module: ModuleType | None = None
    error: BaseException | None = None


Session = Callable[[Executed], int]
"""Runs pytest on the file, and returns its exit status."""


def run(path: Path, session: Session, *, in_checkout: bool, discovered: bool = False) -> int:
    """Call `session` once, from inside the script if it gets as far as running its tests.

    `discovered` means that nobody named the file, so it is skipped if it is part of another.
    """
    sys.argv = [str(path)]  # torch's common_utils parses this.
    sys.path.insert(0 if in_checkout else len(sys.path), str(path.parent))
    gfxgate_random.seed_at_import()
    loader = SourceFileLoader("__main__", str(path))
    try:
        code = loader.get_code("__main__")
    except (SyntaxError, ValueError, OSError) as error:
        return session(Executed(error=error))
    assert code
    if "__main__" not in code.co_consts or not (in_checkout or _uses_torchs_runner(code)):
        return session(Executed())  # It was written for plain pytest.
    if _is_part_of_another(code):
        reason = "it says that its tests run through another file"
        return session(_skipped(reason) if discovered else Executed())
    return _Script(code, loader, session).run()


class _Script:
    def __init__(self, code: CodeType, loader: SourceFileLoader, session: Session) -> None:
        self._code = code
        self._session = session
        self._patches = ExitStack()
        self._status = 0
        self._session_began = False
        self._module = ModuleType("__main__")
        vars(self._module).update(
            __file__=loader.path, __loader__=loader, __cached__=None, __builtins__=builtins
        )

    def run(self) -> int:
        # For a frame whose module is not listed, every inspect.stack() searches all modules.
        sys.modules["gfxgate_main"] = sys.modules["__main__"]
        # multiprocessing makes the second name at import, to unpickle what spawned children send.
        sys.modules["__main__"] = sys.modules["__mp_main__"] = self._module
        sys.argv.append("--use-pytest")
        if {_DOWNLOADER, "get_disabled_tests"} <= set(self._code.co_names):
            _prevent_download()
        pid = os.getpid()
        self._intercept(pytest)
        self._intercept(unittest)
        try:
            exec(self._code, vars(self._module))
        except BaseException as error:
            if self._session_began or os.getpid() != pid or isinstance(error, KeyboardInterrupt):
                raise
            executed = Executed(self._module) if _is_lint(error) else Executed(error=error)
        else:
            if self._session_began:  # The script caught the SystemExit.
                return self._status
            executed = Executed(self._module)
            if _RUNNERS.intersection(self._code.co_names):
                executed = _skipped("its main block runs no tests under pytest on this machine")
        return self._run_session(executed)

    def _intercept(self, runner: Any) -> None:
        """Make the first call of `runner.main` run our session, whatever its arguments are."""
        real = runner.main

        def main(*arguments: object, **keywords: object) -> object:
            if self._session_began:  # A test calls it by a name that it imported.
                return real(*arguments, **keywords)
            sys.exit(self._run_session(Executed(self._module)))

        runner.main = main
        self._patches.callback(setattr, runner, "main", real)

    def _run_session(self, executed: Executed) -> int:
        self._patches.close()
        self._session_began = True
        self._status = self._session(executed)
        return self._status


def _skipped(reason: str) -> Executed:
    return Executed(error=pytest.skip.Exception(reason, allow_module_level=True))


def _uses_torchs_runner(code: CodeType) -> bool:
    return "run_tests" in code.co_names and any(name.startswith("torch.") for name in code.co_names)


def _is_part_of_another(code: CodeType) -> bool:
    texts = (text for text in (*code.co_consts, *code.co_names) if isinstance(text, str))
    return any(map(_PART_OF_ANOTHER.search, texts))


def _is_lint(error: BaseException) -> bool:
    """Whether torch's run_tests itself refused the file, as for a class with the wrong base.

    That is a rule of PyTorch's style and says nothing about the wheel, so the tests still run.
    """
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return (
        isinstance(error, SystemExit | AssertionError)
        and frame.f_globals.get("__name__") == "torch.testing._internal.common_utils"
        and frame.f_code.co_name.lstrip("_") == "run_tests"
    )


def _prevent_download() -> None:
    """A few main blocks fetch PyTorch's list of disabled tests, which applies only on request."""
    stub = sys.modules[_DOWNLOADER] = ModuleType(_DOWNLOADER)
    vars(stub)["get_disabled_tests"] = lambda *arguments, **keywords: {}
