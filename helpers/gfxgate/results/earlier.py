"""The baseline that --baseline names: earlier runs, and what an earlier report carried forward."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from msgspec import structs

from gfxgate.records import Cell, Run
from gfxgate.results import grouping, merge
from gfxgate.results.attempts import ShardRun
from gfxgate.results.baseline import CellBaseline
from gfxgate.results.facts import Facts
from gfxgate.results.gaps import DAMAGE, gaps_of
from gfxgate.results.grouping import Group
from gfxgate.results.judgement import Policy, judge_run
from gfxgate.results.merge import Survey


class EarlierRuns:
    def __init__(self, survey: Survey, *, alone: bool = False) -> None:
        """With `alone`, a baseline of a single cell stands for any cell that it lacks."""
        self._shards = survey.attempts.by_cell() or survey.shards
        self._carried = {
            carried.cell: (report.started, carried)
            for report in survey.attempts.reports
            for carried in report.carried
        }
        self._only = next(iter(self._shards)) if alone and len(self._shards) == 1 else None
        self.problems = [f"the baseline is {problem}" for problem in survey.attempts.problems]

    def cells(self) -> Collection[Cell]:
        return dict.fromkeys([*self._shards, *self._carried])

    def before(self, run: Run) -> CellBaseline:
        cell = run.cell if run.cell in self.cells() else self._only or run.cell
        baseline, shards = CellBaseline(), self._shards.get(cell, [])
        if cell in self._carried:
            started, carried = self._carried[cell]
            baseline = carried.baseline
            if carried.coverage:  # It covers the report's own runs, and all older ones.
                shards = [shard for shard in shards if shard[1].started > started]
        for group in grouping.of_folders(shards):
            _, baseline = judge_run(self._facts_of(group), baseline, Policy())
        # What failed in another cell says nothing against this cell's wheel.
        return baseline if cell == run.cell else replace(baseline, standing=())

    def accept_drop(self, runs: Iterable[Run]) -> None:
        """Earlier folders are never written to. The next report carries what was accepted."""

    def _facts_of(self, group: Group[ShardRun]) -> Facts:
        """Damaged results could hide a lost file or a failure, so they are a problem."""
        merged = merge.of_attempts(group.attempts)
        damage = [gap.message for gap in gaps_of(merged.run) if gap.kind in DAMAGE]
        if len(merged.loaded) < len(merged.folders):
            self.problems += (f"in the baseline, {message}" for message in damage)
        accepted = not damage and any(run.accepted_drop for _, run in group.members)
        run = structs.replace(merged.run, accepted_drop=accepted)
        return replace(merged.facts(group.attempts), run=run)
