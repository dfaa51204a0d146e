"""The baseline that --baseline names: earlier runs, and what an earlier report carried forward."""

from collections.abc import Collection, Sequence

from gfxgate.errors import BadInput
from gfxgate.records import Cell, Key, Run
from gfxgate.results.baseline import CellBaseline, Since
from gfxgate.results.merge import Survey
from gfxgate.results.outcomes import FAILURES, NOT_EXECUTED
from gfxgate.results.verdict import executed


class EarlierRuns:
    def __init__(self, survey: Survey, *, alone: bool = False) -> None:
        self._survey, self._alone = survey, alone

    @property
    def problems(self) -> Sequence[str]:
        return ()

    def cells(self) -> Collection[Cell]:
        return self._survey.shards

    def before(self, run: Run) -> CellBaseline:
        shards = self._survey.shards
        only = next(iter(shards.values())) if self._alone and len(shards) == 1 else []
        failing: dict[Key, Since] = {}
        ran: set[Key] = set()
        expected = 0
        for found, earlier in shards.get(run.cell, only):
            expected += executed(earlier.counts)
            try:
                outcomes = found.read_outcomes()
            except BadInput:
                continue
            for key, outcome in outcomes:
                if outcome not in NOT_EXECUTED:
                    ran.add(key)
                if outcome in FAILURES:
                    failing[key] = Since(earlier.started, earlier.version)
        return CellBaseline(expected, failing, bool(ran), ran)
