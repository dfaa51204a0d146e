"""What an exit status means."""

import re
import signal

CANCELLATION_LAG = 3.0
"""How long after a child gfxgate itself may get the signal, when a whole job is cancelled."""
# SIGHUP, SIGINT and SIGTERM as a death and as a shell reports them, pytest's status after an
# interrupt, and Windows' for a closed console.
_CANCELLATIONS = (-1, -2, -15, 129, 130, 143, 2, 0xC000013A)
_SIGNALS = {
    "SIGSEGV": "a segmentation fault",
    "SIGABRT": "an abort",
    "SIGBUS": "a bus error",
    "SIGFPE": "an arithmetic fault",
    "SIGILL": "an illegal instruction",
    "SIGKILL": "a kill from outside, usually by the out-of-memory killer",
}
_WINDOWS_CODES = {
    0x80000003: "a breakpoint",
    0xC0000005: "an access violation",
    0xC000001D: "an illegal instruction",
    0xC0000094: "a division by zero",
    0xC00000FD: "a stack overflow",
    0xC0000135: "a missing DLL",
    0xC0000374: "heap corruption",
    0xC0000409: "a fail-fast or an abort",
}
# What the GPU runtime or the C++ one prints before it aborts. It is read only after a real death:
# some tests provoke these in a child process on purpose.
_FATAL_MESSAGE = re.compile(
    r"Memory access fault by GPU.*|HW Exception by GPU.*|[Aa]borting with error ?: HSA_STATUS.*"
    r"|what\(\): +\S.*"
)


def may_be_cancellation(code: int | None) -> bool:
    """Slurm and systemd cancel a job by signalling each of its processes, in any order."""
    return code in _CANCELLATIONS


def describe(code: int, output: str = "") -> str:
    """How a process ended, to follow "the process"."""
    if code < 0:
        name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
        cause = f"died of {_SIGNALS.get(name, 'a signal')} ({name})"
    elif code > 0x7FFFFFFF:
        cause = f"died of {_WINDOWS_CODES.get(code, 'a Windows exception')} (0x{code:08X})"
    elif "Fatal Python error: Aborted" in output:
        cause = f"died of an abort (exit status {code})"
    else:
        cause = f"exited with status {code}"
    fatal = _FATAL_MESSAGE.findall(output)
    return f"{cause}: {fatal[-1].strip()[:200]}" if fatal else cause
