"""One pytest session for one test file, as both a worker and `gfxgate debug` run it."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from gfxgate_outcome import NOT_FAILURES
from gfxgate_random import AsIfAlone
from gfxgate_script import Executed


def run(
    path: Path, root: Path, executed: Executed, arguments: Sequence[str], plugin: object
) -> int:
    """`root` is pytest's root folder."""
    file = _OneFile(path, root, executed)
    plugins = [file, _WithoutTorchsCollector(), _FailuresFirst(), AsIfAlone(), plugin]
    os.chdir(root)
    try:
        return pytest.main([str(path), *arguments], plugins=plugins)
    finally:
        file.leave_root()  # pytest returns to the folder that it started in.


class _OneFile:
    """Collects the file from what its script left, and gives pytest a path that it accepts.

    pytest reads a `[` in an argument as the start of a test's parameters. So it starts in the
    root, where the file's path is free of the folders above, and leaves before any conftest loads.
    """

    def __init__(self, path: Path, root: Path, executed: Executed) -> None:
        self._path = path
        self._root = root
        self._executed = executed
        self._working_directory = os.getcwd()

    def leave_root(self) -> None:
        if os.path.isdir(self._working_directory):
            os.chdir(self._working_directory)

    def pytest_addoption(self) -> None:
        self.leave_root()

    def pytest_configure(self, config: pytest.Config) -> None:
        config.args[0] = str(self._path.relative_to(self._root))

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makemodule(self, module_path: Path, parent: Any) -> _Module | None:
        if module_path != self._path:
            return None
        module: _Module = _Module.from_parent(parent, path=module_path)
        module.executed = self._executed
        return module


class _WithoutTorchsCollector:
    """Leaves out the hook by which PyTorch's conftest.py collects `__main__`, as _OneFile does.

    It takes an argument that pytest 9 refuses.
    """

    def pytest_addhooks(self, pluginmanager: Any) -> None:
        parse = pluginmanager.parse_hookimpl_opts

        def parse_others(plugin: object, name: str) -> object:
            if name == "pytest_pycollect_makemodule":
                code = getattr(getattr(plugin, name), "__code__", None)
                if code and "--use-main-module" in code.co_consts:
                    return None
            return parse(plugin, name)

        pluginmanager.parse_hookimpl_opts = parse_others


class _Module(pytest.Module):
    executed: Executed

    def _getobj(self) -> ModuleType:
        try:
            if self.executed.error:
                raise self.executed.error
            if not self.executed.module:
                imported: ModuleType = super()._getobj()  # type: ignore[no-untyped-call]
                return imported
        except SystemExit as leaving:
            raise _meaning_of(leaving.code) from None
        self.config.pluginmanager.consider_module(self.executed.module)
        return self.executed.module


def _meaning_of(status: object) -> BaseException:
    """A file that exits before its tests has skipped itself or failed."""
    distributed = sys.modules.get("torch.testing._internal.common_distributed")
    skips = {
        skip.exit_code: skip.message for skip in getattr(distributed, "TEST_SKIPS", {}).values()
    }
    skips[0] = skips[None] = "the file exits with status 0 at import"
    if isinstance(status, int | None) and status in skips:
        return pytest.skip.Exception(skips[status], allow_module_level=True)
    return RuntimeError(f"the file exits at import, with {status!r}")


class _FailuresFirst:
    """Keeps a skipped subtest from hiding a failure.

    pytest queues what a unittest test raises, and each report takes the head of the queue in
    place of its own exception. With pytest-subtests 0.13, a subtest's skip waits in that queue.
    """

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: Any, call: pytest.CallInfo[None]) -> Iterator[None]:
        if queued := getattr(item, "_excinfo", None):
            if call.excinfo and not call.excinfo.errisinstance(NOT_FAILURES):
                queued.insert(0, call.excinfo)
            queued.sort(key=lambda raised: raised.errisinstance(NOT_FAILURES))
        yield
