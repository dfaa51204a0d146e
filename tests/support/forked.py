"""Starts gfxgate's commands from a fork server that has imported them, which saves most of a start.

Each command is still a process of its own, with its own variables, folder and streams.
"""

import gc
import multiprocessing
import os
import runpy
import signal
import sys
import tempfile
from pathlib import Path

_COMMANDS = "check ci compare history inspect investigate issue machine matrix run skips"
_PRELOADED = [
    *(f"gfxgate.cli.{name}" for name in _COMMANDS.split()),
    *("gfxgate.inspection.reading", "gfxgate.reports.html", "gfxgate.reports.history.site"),
    *("pypi_simple", "pytest"),
]


def can_start(env):
    """Python reads some variables only as it starts, so those need a new interpreter."""
    at_start = (name.startswith(("PYTHON", "LC_", "LD_")) for name in env.keys() - {"PYTHONUTF8"})
    return sys.platform == "linux" and not any(at_start)


class Command:
    """`python -m MODULE WORDS`, with the methods of Popen that tests use. It has no pipes."""

    def __init__(self, module, words, env, cwd):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(_PRELOADED)
        self._folder = tempfile.TemporaryDirectory()
        self._streams = [Path(self._folder.name, name) for name in ("out", "err")]
        self._process = context.Process(target=_main, args=(module, words, env, cwd, self._streams))
        self._process.start()
        self.pid, self.kill = self._process.pid, self._process.kill
        self.terminate = self._process.terminate

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        os.kill(self.pid, number)

    def communicate(self, timeout):
        with self._folder:
            self._process.join(timeout)
            assert self.returncode is not None, "the command did not end"
            return [path.read_text("utf-8") for path in self._streams]


def _main(module, words, env, cwd, streams):
    gc.freeze()  # Or each collection would copy the server's pages.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # pytest itself may run under nohup.
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    tempfile.tempdir = None
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    sys.path.insert(0, os.getcwd())
    sys.argv = [module, *words]
    runpy.run_module(module, run_name="__main__")
