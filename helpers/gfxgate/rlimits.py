"""The resource limits that `ulimit` shows, which every child inherits. Windows has none."""

import math
import sys
from contextlib import suppress
from typing import NamedTuple


class Limit(NamedTuple):
    flag: str
    """Of the shell's `ulimit`."""
    subject: str
    enough: float
    """Below this, a test may fail for the limit alone."""


LIMITS = {
    "AS": Limit("-v", "address space", math.inf),
    "DATA": Limit("-d", "memory", math.inf),
    "CPU": Limit("-t", "CPU time", math.inf),
    "FSIZE": Limit("-f", "the size of a file", math.inf),
    "NOFILE": Limit("-n", "open files", 4096),
    "NPROC": Limit("-u", "processes and threads", 4096),
    "STACK": Limit("-s", "the stack", 8 << 20),
    "MEMLOCK": Limit("-l", "locked memory", 0),
}
# PyTorch's CI has this stack. No limit is worse, since glibc then gives each thread only 2 MiB.
_STACK = 10 << 20
# Some programs close every descriptor up to the limit, and a container's may be a billion.
_MOST_OPEN_FILES = 1 << 16


def raise_soft_limits() -> None:
    """Raise each limit as far as this user may."""
    for name in LIMITS:
        soft, hard = _soft_and_hard(name)
        wanted = min({"STACK": _STACK, "NOFILE": _MOST_OPEN_FILES}.get(name, math.inf), hard)
        if soft < wanted or (name == "STACK" and soft == math.inf):
            _set(name, wanted, hard)


def too_low() -> dict[str, Limit]:
    """The limits that are too low even after they have been raised, by name."""
    return {name: one for name, one in LIMITS.items() if _soft_and_hard(name)[1] < one.enough}


if sys.platform == "win32":

    def _soft_and_hard(name: str) -> list[float]:
        return [math.inf, math.inf]

    def _set(name: str, *pair: float) -> None:
        pass

else:
    import resource

    def _soft_and_hard(name: str) -> list[float]:
        pair = resource.getrlimit(getattr(resource, f"RLIMIT_{name}"))
        return [math.inf if value == resource.RLIM_INFINITY else value for value in pair]

    def _set(name: str, *pair: float) -> None:
        soft, hard = (resource.RLIM_INFINITY if n == math.inf else int(n) for n in pair)
        with suppress(OSError, ValueError):  # A sandbox may refuse any change.
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (soft, hard))
