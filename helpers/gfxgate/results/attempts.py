"""Finding runs. Every run folder of every shard is kept; choice.py chooses among them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gfxgate.errors import BadInput
from gfxgate.records import Cell, Run
from gfxgate.results import folder, overview
from gfxgate.results.folder import RunFolder
from gfxgate.results.outcomes import Result
from gfxgate.results.overview import Overview
from gfxgate.text import some

ShardRun = tuple[RunFolder, Run]
"""One run folder of a shard, with its run.json. A rerun of the shard leaves another."""
Shard = ShardRun
"""Kept for old callers."""


@dataclass
class Attempts:
    """The run folders at or below some paths, oldest first. Only run.json has been read."""

    shards: list[ShardRun] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Damage that belongs to no known cell, such as a run.json that cannot be read."""
    reports: list[Overview] = field(default_factory=list)
    """The report.json of each folder that `gfxgate report` wrote, oldest first."""

    @classmethod
    def of(cls, paths: Sequence[str]) -> "Attempts":
        folders = folder.find(paths)
        reports, damage = overview.find(paths, folders)
        attempts = cls([], damage, reports)
        for found in folders:
            try:
                attempts.shards.append((found, found.read_run()))
            except BadInput as error:
                attempts.problems.append(f"unreadable: {error}")
        attempts.shards.sort(key=lambda shard: shard[1].started)
        return attempts

    def by_cell(self) -> dict[Cell, list[ShardRun]]:
        cells: dict[Cell, list[ShardRun]] = {}
        for shard in sorted(self.shards, key=lambda shard: shard[1].cell.name):
            cells.setdefault(shard[1].cell, []).append(shard)
        return cells

    def loaded(self) -> Iterator[tuple[Run, list[Result]]]:
        """Each run with its results, one at a time. Raises BadInput at a damaged one."""
        return (found.load() for found, _ in self.shards)


def found_in(paths: Sequence[str]) -> Attempts:
    """The run folders at or below `paths`. It is an error if none can be read."""
    attempts = Attempts.of(paths)
    if not attempts.shards:
        raise nothing_in(paths, attempts.problems)
    return attempts


def nothing_in(paths: Sequence[str], problems: Sequence[str]) -> BadInput:
    return BadInput(" ".join(problems) or f"there is no run in {some(paths)}. Check the path.")
