"""Runs a command, then kills all that it left behind. Usage: warden.py LIFELINE_FD COMMAND...

As a subreaper the warden inherits every orphan below it, so leaving the process group or the
session is no escape. When the lifeline closes, it kills the command too. It ends as the command
ended. Standard library only: it runs without site-packages.
"""

import ctypes
import os
import resource
import signal
import sys
import threading
import time
from contextlib import suppress

assert sys.platform != "win32"
PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36
prctl = ctypes.CDLL(None).prctl


def kill_descendants() -> None:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
            parent = int(stat.read().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(name))
    doomed = children.pop(os.getpid(), [])
    for pid in doomed:
        doomed.extend(children.pop(pid, []))
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)


def watch(lifeline: int, group: int) -> None:
    os.read(lifeline, 1)
    with suppress(OSError):
        os.killpg(group, signal.SIGKILL)
    while True:
        kill_descendants()
        time.sleep(0.2)


def restore_signals() -> None:
    """A signal that our parent ignores or blocks, as `nohup` and `&` do, stays so across exec."""
    for number in signal.valid_signals():
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def start(command: list[str]) -> int:
    if pid := os.fork():
        return pid
    try:
        os.setpgid(0, 0)
        prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        os.execv(command[0], command)
    except OSError as error:
        print(f"cannot start {command[0]}: {error.strerror}", file=sys.stderr, flush=True)
    os._exit(127)


def main(lifeline: int, command: list[str]) -> None:
    os.set_inheritable(lifeline, False)
    restore_signals()
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # A core dump of a process with torch loaded takes gigabytes and minutes.
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    child = start(command)
    # Whoever signals every process of a job must not stop the one that cleans up.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=watch, args=(lifeline, child), daemon=True).start()

    while (ended := os.wait())[0] != child:
        pass
    with suppress(ChildProcessError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                kill_descendants()
                time.sleep(0.01)

    code = os.waitstatus_to_exitcode(ended[1])
    if code < 0:
        with suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
