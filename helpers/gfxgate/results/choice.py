"""Which of several run folders of a shard counts."""

from collections.abc import Callable, Iterable, Sequence

from gfxgate.errors import BadInput
from gfxgate.records import Run
from gfxgate.results import standing
from gfxgate.results.attempts import ShardRun
from gfxgate.results.facts import Facts
from gfxgate.results.outcomes import Result
from gfxgate.results.standing import StandingFailures
from gfxgate.selection import Selection


def one_of_each_shard(attempts: Iterable[ShardRun]) -> list[ShardRun]:
    """The folder that counts for each shard of a cell."""
    shards = list(attempts)
    chosen = _choose([run for _, run in shards], lambda index: facts_of(shards[index]))
    return [shards[index] for index in chosen]


def among_loaded(parts: Sequence[tuple[Run, Sequence[Result]]]) -> list[int]:
    """`one_of_each_shard` for runs that are in memory. Returns their positions."""
    return _choose([run for run, _ in parts], lambda index: Facts.of(*parts[index]))


def facts_of(shard: ShardRun) -> Facts:
    """A folder's facts. If its results are damaged, its record is left, which disproves nothing."""
    found, recorded = shard
    try:
        return Facts.of(*found.load())
    except BadInput:
        return Facts(recorded)


def _choose(runs: Sequence[Run], facts: Callable[[int], Facts]) -> list[int]:
    """Runs compete only if they were asked for the same tests.

    A run under --debug has its rules off, and counts only if there is no other.
    """

    def one_of(rivals: Sequence[int]) -> int:
        """The newest, unless that would hide a failure of its build that still stands."""
        failures: tuple[StandingFailures, ...] = ()
        for rival in rivals if len(rivals) > 1 else ():
            failures = standing.after(failures, facts(rival))
        starts = {one.started for one in failures if one.is_of(runs[rivals[-1]].wheel)}
        return next((one for one in reversed(rivals) if runs[one].started in starts), rivals[-1])

    ordered = sorted(range(len(runs)), key=lambda index: runs[index].started)
    jobs: dict[tuple[int, int, Selection], list[int]] = {}
    for index in [one for one in ordered if not runs[one].options.debug] or ordered:
        options = runs[index].options
        jobs.setdefault((options.shard, options.num_shards, options.selection), []).append(index)
    return sorted(map(one_of, jobs.values()), key=lambda index: runs[index].options.shard)
