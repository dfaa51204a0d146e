"""Starts gfxgate's commands from a fork server that has imported them, which saves most of a start.

Each command is still a process of its own, with its own variables, folder and streams.
"""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

AVAILABLE = sys.platform == "linux"
_PRELOADED = ("cli.run", "cli.ci", "cli.history", "cli.skips", "cli.investigate", "reports.html")


def run(words, env, cwd):
    """The exit status, stdout and stderr of `gfxgate WORDS`."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pytest", *(f"gfxgate.{name}" for name in _PRELOADED)])
    with tempfile.TemporaryDirectory() as folder:
        streams = Path(folder, "out"), Path(folder, "err")
        process = context.Process(target=_command, args=(words, env, cwd, streams))
        process.start()
        try:
            process.join(300)
            assert process.exitcode is not None, "the command did not end"
        finally:
            process.kill()
        return process.exitcode, *(path.read_text("utf-8") for path in streams)


def _command(words, env, cwd, streams):
    from gfxgate import cli

    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    tempfile.tempdir = None
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    sys.argv = ["gfxgate", *words]
    sys.exit(cli.main())
