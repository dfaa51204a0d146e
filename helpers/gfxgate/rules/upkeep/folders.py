"""Reading run folders as evidence: every attempt counts, not only the latest."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from gfxgate.results import attempts, grouping, merge
from gfxgate.results.attempts import ShardRun
from gfxgate.results.gaps import DAMAGE, gaps_of
from gfxgate.rules.upkeep.evidence import Evidence


def add_runs(evidence: Evidence, paths: Sequence[str]) -> list[str]:
    """Add the runs at or below `paths`, and return what could not be read."""
    found = attempts.found_in(paths)
    problems = list(found.problems)
    for merged in map(merge.of_attempts, _rounds(found.shards)):
        problems += (gap.message for gap in gaps_of(merged.run) if gap.kind in DAMAGE)
        evidence.add(merged.run, merged.results)
    return problems


def _rounds(shards: Sequence[ShardRun]) -> Iterator[list[ShardRun]]:
    """For each run, the first folder of each of its shards, then the second, and so on."""
    for group in grouping.of_folders(shards):
        by_shard: defaultdict[int, list[ShardRun]] = defaultdict(list)
        for found, run in group.attempts:
            by_shard[run.options.shard].append((found, run))
        for folders in itertools.zip_longest(*by_shard.values()):
            yield list(filter(None, folders))
