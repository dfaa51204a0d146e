"""How many tests a cell's run is expected to execute.

It is the most that an earlier run executed. A row of the table `expected` starts the count afresh:
--accept-drop writes one, and so does `prune`, so that deleting runs does not lower it. A narrowed
run is held to all earlier runs, but has no say in what a run of the whole suite is held to.
"""

from collections.abc import Sequence

from gfxgate.history.storage import database as store
from gfxgate.history.storage.database import Database
from gfxgate.history.storage.reading import History
from gfxgate.history.storage.summaries import Summary, in_utc
from gfxgate.records import Cell, Run, Verdict
from gfxgate.results.review import MOST_DROP
from gfxgate.results.verdict import executed


class ExpectedCounts:
    def __init__(self, history: History, cell: Cell, runs: Sequence[Summary]) -> None:
        self._runs = [(run.started, run.narrowed, run.executed) for run in runs]
        self._resets = sorted(history.rows_of(cell, "expected", "started, narrowed, tests"))

    def at(self, started: str, narrowed: bool) -> int:
        """For a run that started at that time."""
        resets = [one for one in self._resets if one[0] <= started and one[1] <= narrowed]
        since, _, least = resets[-1] if resets else ("", False, 0)
        later = [
            tests for at, part, tests in self._runs if since < at < started and part <= narrowed
        ]
        return max([least, *later])

    def after(self, started: str, narrowed: bool) -> int:
        """For a run that starts just after that time."""
        return self.at(f"{started} ", narrowed)

    def fell(self, run: Summary, max_drop: float = MOST_DROP) -> bool:
        """Whether a run of the whole suite reached its end with too few tests."""
        expected = self.at(run.started, False) if run.complete and not run.narrowed else 0
        return run.executed < expected * (1 - max_drop)

    def ran_in_full(self, run: Summary, max_drop: float = MOST_DROP) -> bool:
        decided = run.verdict in (Verdict.PASSED, Verdict.FAILED)
        return decided and run.complete and not run.narrowed and not self.fell(run, max_drop)


def accept(database: Database, run: Run) -> None:
    """From this run on, its number of tests is the expected one."""
    if (started := in_utc(run.started)) and (tests := executed(run.counts)):
        reset(database, run.cell, started, run.selection.narrowed, tests)


def reset(database: Database, cell: Cell, started: str, narrowed: bool, tests: int) -> None:
    row = store.cell_id(database, cell), narrowed, started, tests
    database.execute("INSERT OR REPLACE INTO expected VALUES (?, ?, ?, ?)", row)
