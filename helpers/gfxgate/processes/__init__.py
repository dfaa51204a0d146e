"""Child processes that take their whole tree with them when they end."""

import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gfxgate.processes import deaths
from gfxgate.processes.clock import RunningClock
from gfxgate.processes.output import Clip, chunks

if sys.platform == "win32":
    from gfxgate.processes.windows import Tree
else:
    from gfxgate.processes.linux import Tree

__all__ = ["KILL_WAIT", "Finished", "Tree", "run"]

KILL_WAIT = 10.0
"""Seconds after which a process that will not die, as in a wedged driver, is given up."""


@dataclass(frozen=True)
class Finished:
    code: int | None
    """None if the time ran out."""
    stdout: str
    stderr: str


def run(command: Sequence[str], env: Mapping[str, str], cwd: Path, timeout: float) -> Finished:
    """Run `command` to its end or for `timeout` seconds, whatever it or its children do."""
    tree = Tree(command, env, cwd)
    tree.stdin.close()
    stdout, stderr = Clip(1 << 20, 1 << 20), Clip(4096, 16384)
    readers = [
        threading.Thread(target=clip.extend, args=[chunks(stream)], daemon=True)
        for clip, stream in ((stdout, tree.stdout), (stderr, tree.stderr))
    ]
    code = None
    try:
        for reader in readers:
            reader.start()
        clock = RunningClock()
        while code is None and clock.now() < timeout:
            with suppress(subprocess.TimeoutExpired):
                code = tree.wait(0.1)  # On Windows, Ctrl-C cannot end a wait.
    finally:
        tree.kill()
        with suppress(subprocess.TimeoutExpired):
            tree.wait(KILL_WAIT)
    for reader in readers:
        reader.join(2)
    if code and code < 0 and deaths.may_be_cancellation(code):
        time.sleep(deaths.CANCELLATION_LAG)  # Our own signal, if one follows, raises here.
    return Finished(code, stdout.text(), stderr.text())
