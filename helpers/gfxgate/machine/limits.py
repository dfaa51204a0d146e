"""How much of the machine's processors and memory this job may use."""

import math
import os
import re
from collections.abc import Iterator, Sequence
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


def free_memory() -> int:
    """The bytes that the machine and every cgroup limit above this process still allow."""
    pairs = _settings("memory", ("max", "current"), ("limit_in_bytes", "usage_in_bytes"))
    room = (int(limit) - int(used) for limit, used in pairs if limit.isdigit() and used.isdigit())
    return min([int(psutil.virtual_memory().available), *room])


def _quotas() -> Iterator[int]:
    for words in _settings("cpu", ("max",), ("cfs_quota_us", "cfs_period_us")):
        # No limit is written as `max` or -1.
        if found := re.fullmatch(r"([1-9]\d*)\s+([1-9]\d*)", " ".join(words)):
            yield math.ceil(int(found[1]) / int(found[2]))


def _settings(controller: str, in_v2: Sequence[str], in_v1: Sequence[str]) -> Iterator[list[str]]:
    """The texts of a controller's files, for this process's cgroup and for each one above it."""
    groups = facts.read("proc/self/cgroup")
    for hierarchy, mount, names in (
        ("0:", "", in_v2),
        (rf"\d+:(?:\w+,)*{controller}(?:,\w+)*", f"/{controller}", in_v1),
    ):
        for group in _own_and_parents(groups, hierarchy):
            prefix = f"sys/fs/cgroup{mount}{group}/{controller}"
            yield [facts.read(f"{prefix}.{name}").strip() for name in names]


def _own_and_parents(groups: str, hierarchy: str) -> list[PurePosixPath]:
    """Inside a container the process's own group is mounted as the root, which is included."""
    found = re.search(rf"(?m)^{hierarchy}:(/.*)", groups)
    own = PurePosixPath(found[1] if found else "/")
    return [own, *own.parents]
