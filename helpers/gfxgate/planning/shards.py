"""Divides the tasks among shards, which run on separate machines.

Everything here is a function of its arguments, so every shard arrives at the same plan.
"""

import hashlib
import itertools
import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from gfxgate.records import Key, Task

_BIG = 0.25
"""A file that would fill more than this part of a shard is split."""
Seconds = Mapping[str, float]


def assign(tasks: Sequence[Task], count: int, known: Mapping[Key, Seconds]) -> list[Task]:
    """Give each task its shares.

    Small files go whole, heaviest first, to the lightest shard. Each big file is then split in
    proportion to the capacity that is left, so a wrong weight affects all shards alike. Files with
    long tests go first, so that those with short ones can even out the result.
    """
    mean = sum(task.weight for task in tasks) / count
    loads = [0.0] * count
    shares: dict[Key, tuple[float, ...]] = {}

    def order(task: Task) -> tuple[bool, float, float, Key]:
        big = task.weight > mean * _BIG
        longest = max(known.get(task.key, {}).values(), default=0) if big else 0
        return big, -longest, -task.weight, task.key

    for task in sorted(tasks, key=order):
        capacity = [max(0.0, mean - load) for load in loads]
        if task.weight <= mean * _BIG or not any(capacity):
            lightest = loads.index(min(loads))
            capacity = [float(index == lightest) for index in range(count)]
        total_capacity = sum(capacity)
        shares[task.key] = own = tuple(round(free / total_capacity, 6) for free in capacity)
        seconds = known.get(task.key, {}) if task.weight else {}  # A hidden file costs nothing.
        untimed = task.weight - math.fsum(seconds.values())
        loads = [load + share * untimed for load, share in zip(loads, own, strict=True)]
        for test, owner in _packed(seconds, own).items():
            loads[owner - 1] += seconds[test]
    return [replace(task, shares=shares[task.key]) for task in tasks]


def part(ids: Sequence[str], shares: Sequence[float], shard: int, seconds: Seconds) -> list[str]:
    """The ids that fall to `shard`: packed by time where it is known, and otherwise by hash."""
    involved = [number for number, share in enumerate(shares, 1) if share]
    if involved == [shard]:
        return list(ids)
    owners = _packed({test: seconds[test] for test in ids if test in seconds}, shares)
    edges = list(itertools.accumulate(shares[number - 1] for number in involved))

    def by_hash(test: str) -> int:
        point = int.from_bytes(hashlib.sha256(test.encode()).digest()[:4], "big") / 2**32
        return involved[bisect_right(edges, point * edges[-1])]

    return [test for test in ids if (owners.get(test) or by_hash(test)) == shard]


def _packed(seconds: Seconds, shares: Sequence[float]) -> dict[str, int]:
    """The shard of each timed test: longest first, each to the one with the most capacity left."""
    timed = sorted(filter(seconds.get, seconds), key=lambda test: (-seconds[test], test))
    total = sum(seconds[test] for test in timed)
    capacity = {number: share * total for number, share in enumerate(shares, 1) if share}
    owners = {}
    for test in timed:
        owners[test] = emptiest = max(capacity, key=capacity.__getitem__)
        capacity[emptiest] -= seconds[test]
    return owners
