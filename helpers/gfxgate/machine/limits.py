"""How much of the machine's processors this job may use."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

import psutil

from gfxgate.machine import facts


def total() -> int:
    return os.cpu_count() or 1


def physical() -> int:
    """The cores without their hyper-threads, which is the size of torch's own OpenMP pool."""
    return psutil.cpu_count(logical=False) or total()


def usable() -> int:
    """The cores that the affinity mask and every cgroup quota above this process leave."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else total()
    return min([allowed, *_quotas()])


def _quotas() -> Iterator[int]:
    groups = facts.read("proc/self/cgroup")
    for folder in _own_and_parents(groups, r"0:"):  # cgroup v2
        yield from _cores_in(facts.read(f"sys/fs/cgroup{folder}/cpu.max"))
    for folder in _own_and_parents(groups, r"\d+:(?:\w+,)*cpu(?:,\w+)*"):  # cgroup v1
        quota, period = (
            facts.read(f"sys/fs/cgroup/cpu{folder}/cpu.cfs_{name}_us")
            for name in ("quota", "period")
        )
        yield from _cores_in(f"{quota} {period}")


def _own_and_parents(groups: str, hierarchy: str) -> list[PurePosixPath]:
    """Inside a container the process's own group is mounted as the root, which is included."""
    found = re.search(rf"(?m)^{hierarchy}:(/.*)", groups)
    own = PurePosixPath(found[1] if found else "/")
    return [own, *own.parents]


def _cores_in(quota_and_period: str) -> Iterator[int]:
    """No limit is written as `max` or -1, and gives nothing."""
    if found := re.fullmatch(r"([1-9]\d*)\s+([1-9]\d*)\s*", quota_and_period):
        yield math.ceil(int(found[1]) / int(found[2]))
