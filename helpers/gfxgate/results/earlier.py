"""The baseline that --baseline names: earlier runs, and what an earlier report carried forward."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from gfxgate import console
from gfxgate.errors import BadInput
from gfxgate.records import Cell, Run
from gfxgate.results.attempts import Shard
from gfxgate.results.baseline import CellBaseline, executed_keys, is_complete
from gfxgate.results.merge import Survey
from gfxgate.results.verdict import executed
from gfxgate.selection import Selection


class EarlierRuns:
    def __init__(self, survey: Survey, *, alone: bool = False) -> None:
        """With `alone`, a baseline of a single cell stands for any cell that it lacks."""
        self._attempts = survey.attempts.by_cell() or survey.shards
        self._carried = {
            carried.cell: (report.started, carried.baseline)
            for report in survey.attempts.reports
            for carried in report.carried
        }
        self._only = next(iter(self._attempts)) if alone and len(self._attempts) == 1 else None
        self.problems = [f"the baseline is {problem}" for problem in survey.attempts.problems]

    def cells(self) -> Collection[Cell]:
        return dict.fromkeys([*self._attempts, *self._carried])

    def before(self, run: Run) -> CellBaseline:
        cell = run.cell if run.cell in self.cells() else self._only or run.cell
        carried_at, baseline = self._carried.get(cell, ("", CellBaseline()))
        attempts = self._attempts.get(cell, [])
        if baseline.complete:  # What the report carried covers its own runs, and all older ones.
            attempts = [attempt for attempt in attempts if attempt[1].started > carried_at]
        return _with_runs(baseline, attempts)

    def accept_drop(self, runs: Iterable[Run]) -> None:
        """Earlier folders are never written to. The next report carries the new counts."""


def _with_runs(baseline: CellBaseline, attempts: Sequence[Shard]) -> CellBaseline:
    runs = [run if run.finished else found.load()[0] for found, run in attempts]
    readable: list[Shard] = []
    for (found, _), run in zip(attempts, runs, strict=True):
        try:
            baseline = baseline.after(run, found.read_outcomes())
            readable.append((found, run))
        except BadInput as error:
            console.warn(f"only the counts of a baseline run can be used: {error}")
    baseline = replace(baseline, expected=_expected(baseline.expected, runs))
    if baseline.complete or any(
        len(shards) == shards[0].options.num_shards and all(map(is_complete, shards))
        for shards in _sets_of_shards(run for _, run in readable)
    ):
        return replace(baseline, complete=True)
    ran = executed_keys(one for found, _ in readable for one in found.read_outcomes())
    return replace(baseline, ran=ran)


def _expected(carried: int, runs: Sequence[Run]) -> int:
    """The most tests that ran since the last accepted drop."""
    if accepted := [index for index, run in enumerate(runs) if run.accepted_drop]:
        carried, runs = 0, runs[accepted[-1] :]
    sums = (sum(executed(run.counts) for run in shards) for shards in _sets_of_shards(runs))
    return max([carried, *sums, *(max(run.expected, executed(run.counts)) for run in runs)])


def _sets_of_shards(runs: Iterable[Run]) -> list[list[Run]]:
    """The shards that belong together, each by its newest attempt that executed a test."""
    sets: dict[tuple[int, Selection, str], dict[int, Run]] = {}
    for run in (run for run in runs if executed(run.counts)):
        plan = run.options.num_shards, run.selection, run.version
        sets.setdefault(plan, {})[run.options.shard] = run
    return [list(shards.values()) for shards in sets.values()]
