"""The two steps of `gfxgate repro` that run in the tested environment.

Usage: gfxgate_repro_main.py watch WORK PROGRAM [ARG...]
       gfxgate_repro_main.py search WORK [ENDING]
WORK is the folder that gfxgate_repro/work.py describes. ENDING is how the last search died.
"""

from __future__ import annotations

import os
import random
import runpy
import sys
import warnings
from pathlib import Path
from types import ModuleType

_INSIDE = os.path.dirname(__file__)
# The program's folder takes the first place, as it does when Python runs the program itself.
sys.path[:] = [*(folder for folder in sys.path if folder != _INSIDE), _INSIDE]

from gfxgate_import_hook import after_import  # noqa: E402
from gfxgate_repro.work import Work  # noqa: E402


def watch(work: Work, program: str, *arguments: str) -> None:
    def begin(torch: ModuleType) -> None:
        from gfxgate_repro.watching import watch_process

        torch.manual_seed(0)
        watch_process(work)

    # The program may have to run again, as far as a call that killed it. Its own seeds come later.
    random.seed(0)
    after_import("numpy.random", lambda module: module.seed(0))
    after_import("torch", begin)
    sys.argv = [program, *arguments]
    sys.path.insert(0, os.path.dirname(os.path.realpath(program)))
    # Python gives a program an absolute `__file__`.
    runpy.run_path(os.path.abspath(program), run_name="__main__")


def search(work: Work, ending: str = "") -> None:
    from gfxgate_repro.search import report_scripts

    warnings.simplefilter("ignore")
    report_scripts(work, ending)


if __name__ == "__main__":
    step, folder, *rest = sys.argv[1:]
    (watch if step == "watch" else search)(Work(Path(folder)), *rest)
