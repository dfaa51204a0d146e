"""Dividing the work among machines that never talk to each other.

Everything here is a function of its arguments, so every shard arrives at the same plan.
"""

import hashlib
import itertools
from bisect import bisect_right
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from gfxgate.records import Task

_BIG = 0.25
"""A file that would fill more than this part of a shard is split."""


def assign(tasks: Sequence[Task], count: int) -> list[Task]:
    """Give each task its shares.

    Small files go whole, heaviest first, to the lightest shard. Every big file then fills the
    room that is left in proportion, so a bad guess of its weight burdens all shards alike.
    """
    mean = sum(task.weight for task in tasks) / count
    loads = [0.0] * count
    owners = {}
    for task in sorted(tasks, key=lambda task: (-task.weight, task.key)):
        if task.weight <= mean * _BIG:
            owners[task.key] = lightest = loads.index(min(loads))
            loads[lightest] += task.weight
    room = [max(0.0, mean - load) for load in loads]
    split = tuple(round(part / (sum(room) or 1), 6) for part in room)
    return [
        replace(task, shares=tuple(float(n == owners[task.key]) for n in range(count)))
        if task.key in owners
        else replace(task, shares=split)
        for task in tasks
    ]


def part(
    ids: Sequence[str], shares: Sequence[float], shard: int, seconds: Mapping[str, float]
) -> list[str]:
    """The ids that fall to `shard`: packed by time where it is known, and otherwise by hash."""
    sharers = [number for number, share in enumerate(shares, 1) if share]
    if sharers == [shard]:
        return list(ids)
    timed = sorted((test for test in ids if seconds.get(test)), key=lambda t: (-seconds[t], t))
    total = sum(seconds[test] for test in timed)
    room = {number: shares[number - 1] * total for number in sharers}
    owners = {}
    for test in timed:
        owners[test] = roomiest = max(sharers, key=room.__getitem__)
        room[roomiest] -= seconds[test]
    edges = list(itertools.accumulate(shares[number - 1] for number in sharers))

    def by_hash(test: str) -> int:
        point = int.from_bytes(hashlib.sha256(test.encode()).digest()[:4], "big") / 2**32
        return sharers[bisect_right(edges, point * edges[-1])]

    return [test for test in ids if (owners.get(test) or by_hash(test)) == shard]
