"""A process tree on Linux: the command runs under a warden, which outlives all its descendants."""

import fcntl
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from gfxgate import rlimits

assert sys.platform != "win32"
_WARDEN = str(Path(__file__).with_name("warden.py"))


def _pipe() -> list[int]:
    """A pipe whose ends are not 0, 1 or 2, which are free if our parent closed those streams."""
    ends = os.pipe()
    try:
        return [fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 3) for end in ends]
    finally:
        for end in ends:
            os.close(end)


class Tree:
    def __init__(self, command: Sequence[str], env: Mapping[str, str], cwd: Path) -> None:
        rlimits.raise_soft_limits()
        # However we die, the kernel closes our end of this pipe, which tells the warden to kill.
        theirs, ours = _pipe()
        self._lifeline = open(ours, "wb")  # noqa: SIM115
        try:
            self._warden = subprocess.Popen(
                [sys.executable, "-I", "-S", _WARDEN, str(theirs), *command],
                env=env,
                cwd=cwd,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[theirs],
                start_new_session=True,
            )
        finally:
            os.close(theirs)
        assert self._warden.stdin
        assert self._warden.stdout
        assert self._warden.stderr
        self.stdin, self.stdout = self._warden.stdin, self._warden.stdout
        self.stderr = self._warden.stderr

    def kill(self) -> None:
        self._lifeline.close()
        self._warden.send_signal(signal.SIGCONT)

    def wait(self, timeout: float | None = None) -> int:
        """The command's exit status, once it and all its descendants are gone."""
        code = self._warden.wait(timeout)
        self._lifeline.close()
        if code == -signal.SIGKILL:
            self._sweep_session()
        return code

    def _sweep_session(self) -> None:
        """Do the warden's work, in case it was the one that was killed."""
        for pid in psutil.pids():
            with suppress(OSError):
                if os.getsid(pid) == self._warden.pid:
                    os.kill(pid, signal.SIGKILL)
