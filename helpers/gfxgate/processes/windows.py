"""A process tree on Windows: a job object, which the system ends when our handle closes."""

import ctypes
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from ctypes import wintypes
from functools import cache
from pathlib import Path

import psutil

assert sys.platform == "win32"
CREATE_SUSPENDED = 0x4
PROCESS_TERMINATE_AND_SET_QUOTA = 0x1 | 0x100
EXTENDED_LIMIT_INFORMATION = 9
DIE_ON_UNHANDLED_EXCEPTION = 0x400  # No dialog waits for a click after a crash.
KILL_ON_JOB_CLOSE = 0x2000

kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
kernel32.CreateJobObjectW.restype = wintypes.HANDLE
kernel32.OpenProcess.restype = wintypes.HANDLE


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION on 64-bit Windows; only the flags matter here."""

    _fields_ = (
        ("time_limits", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("rest", ctypes.c_uint64 * 15),
    )


def _checked(result: int | None) -> wintypes.HANDLE:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return wintypes.HANDLE(result)


def _new_job(flags: int) -> wintypes.HANDLE:
    job = _checked(kernel32.CreateJobObjectW(None, None))
    limits = _Limits(flags=flags)
    size = ctypes.sizeof(limits)
    _checked(
        kernel32.SetInformationJobObject(
            job, EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), size
        )
    )
    return job


@cache
def _tie_children_to_us() -> None:
    """Cover the moment between a child's birth and its own job, by being in a job ourselves."""
    ourselves = wintypes.HANDLE(-1)
    kernel32.AssignProcessToJobObject(_new_job(KILL_ON_JOB_CLOSE), ourselves)


class Tree:
    def __init__(self, command: Sequence[str], env: Mapping[str, str], cwd: Path) -> None:
        _tie_children_to_us()
        self._lock = threading.Lock()
        self._job = _new_job(KILL_ON_JOB_CLOSE | DIE_ON_UNHANDLED_EXCEPTION)
        # Suspended, it can start no child before it is in the job. In a group of its own, it
        # does not get the Ctrl-C that is meant for us.
        self._process = subprocess.Popen(
            command,
            env=env,
            cwd=cwd,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            creationflags=CREATE_SUSPENDED | subprocess.CREATE_NEW_PROCESS_GROUP,
        )
        try:
            pid = self._process.pid
            handle = _checked(kernel32.OpenProcess(PROCESS_TERMINATE_AND_SET_QUOTA, False, pid))
            _checked(kernel32.AssignProcessToJobObject(self._job, handle))
            kernel32.CloseHandle(handle)
            psutil.Process(pid).resume()
        except BaseException:
            self._process.kill()
            raise
        assert self._process.stdin
        assert self._process.stdout
        assert self._process.stderr
        self.stdin, self.stdout = self._process.stdin, self._process.stdout
        self.stderr = self._process.stderr

    def kill(self) -> None:
        with self._lock:
            if self._job:
                kernel32.TerminateJobObject(self._job, 1)
                kernel32.CloseHandle(self._job)
                self._job = wintypes.HANDLE()

    def wait(self, timeout: float | None = None) -> int:
        """The command's exit status. Its descendants end with it."""
        code = self._process.wait(timeout)
        self.kill()
        return code
