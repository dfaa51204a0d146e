"""Reading run folders as evidence: every attempt counts, not only the latest."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path

from gfxgate.results import attempts, merge, overview
from gfxgate.results.attempts import Shard
from gfxgate.results.gaps import DAMAGE, gaps_of
from gfxgate.rules.upkeep.evidence import Evidence


def add_runs(evidence: Evidence, paths: Sequence[str]) -> list[str]:
    """Add the runs at or below `paths`, and return what could not be read."""
    found = attempts.found_in(paths)
    problems = list(found.problems)
    for merged in map(merge.of_attempts, _whole_runs(_without_copies(found.shards))):
        problems += (gap.message for gap in gaps_of(merged.run) if gap.kind in DAMAGE)
        evidence.add(merged.run, merged.results)
    return problems


def _without_copies(shards: Sequence[Shard]) -> list[Shard]:
    """`report` writes a merged copy of each run, which counts only if its shards are absent."""

    def is_copy(folder: Path) -> bool:
        report = folder.parent.parent if folder.parent.name == overview.CELLS else folder
        return (report / overview.NAME).is_file()

    originals = {(run.cell, run.started) for found, run in shards if not is_copy(found.path)}
    return [
        (found, run)
        for found, run in shards
        if not ((run.cell, run.started) in originals and is_copy(found.path))
    ]


def _whole_runs(shards: Sequence[Shard]) -> list[list[Shard]]:
    """The first attempts at the shards of one build and selection, then the second, and so on."""
    runs: defaultdict[Hashable, list[Shard]] = defaultdict(list)
    tried: Counter[Hashable] = Counter()
    for found, run in shards:
        job = run.cell, run.version, run.selection, run.options.num_shards
        tried[job, run.options.shard] += 1
        runs[job, tried[job, run.options.shard]].append((found, run))
    return list(runs.values())
