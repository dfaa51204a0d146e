"""The two steps of `gfxgate repro` that run in the tested environment.

Usage: gfxgate_repro_main.py watch WORK PROGRAM [ARG...]
       gfxgate_repro_main.py search WORK [ENDING]
WORK is the folder that gfxgate_repro/work.py describes. ENDING is how the last search died.
"""

from __future__ import annotations

import importlib.util
import os
import runpy
import sys
import warnings
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

sys.path.append(os.path.dirname(__file__))  # The first entry becomes the program's folder.

from gfxgate_repro.work import Work


class _AfterTorch:
    """An import hook. A program may set variables that torch reads when it is imported."""

    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action
        self._finding = False

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name != "torch" or self._finding:
            return None
        self._finding = True
        spec = importlib.util.find_spec(name)
        self._finding = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                self._action()

            spec.loader.exec_module = execute_and_act  # type: ignore[method-assign]
        return spec


def watch(work: Work, program: str, *arguments: str) -> None:
    def begin() -> None:
        importlib.import_module("gfxgate_repro.watching").watch_process(work)

    if "torch" in sys.modules:
        begin()
    else:
        sys.meta_path.insert(0, _AfterTorch(begin))
    sys.argv = [program, *arguments]
    if sys.path[0] == os.path.dirname(__file__):
        del sys.path[0]
    sys.path.insert(0, os.path.dirname(os.path.realpath(program)))
    runpy.run_path(program, run_name="__main__")


def search(work: Work, ending: str = "") -> None:
    warnings.simplefilter("ignore")
    importlib.import_module("gfxgate_repro.search").search(work, ending)


if __name__ == "__main__":
    step, folder, *rest = sys.argv[1:]
    (watch if step == "watch" else search)(Work(Path(folder)), *rest)
