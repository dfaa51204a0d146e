"""What the file remembers beside its runs: accepted drops, and the baseline of deleted runs."""

from dataclasses import replace
from typing import NamedTuple

import msgspec

from gfxgate.history.storage import database
from gfxgate.history.storage.database import Database
from gfxgate.history.storage.reading import History
from gfxgate.history.storage.stored_tests import ColumnSet
from gfxgate.records import Cell, Run
from gfxgate.results.baseline import CellBaseline
from gfxgate.results.carried import Carried
from gfxgate.results.summaries import in_utc
from gfxgate.results.verdict import executed


class AcceptedDrop(NamedTuple):
    """A row of the table `expected`. Its run need not be in the file."""

    started: str
    narrowed: bool
    tests: int


def accepted_drops(history: History, cell: Cell) -> list[AcceptedDrop]:
    """The cell's accepted drops, oldest first."""
    rows = history.rows_of(cell, "expected", "started, narrowed, tests")
    return sorted(AcceptedDrop(started, bool(narrowed), tests) for started, narrowed, tests in rows)


def accept(connection: Database, run: Run) -> None:
    """From this run on, what it covers is the new normal."""
    if (started := in_utc(run.started)) and (tests := executed(run.counts)):
        row = database.cell_id(connection, run.cell), run.selection.narrowed, started, tests
        connection.execute("INSERT OR REPLACE INTO expected VALUES (?, ?, ?, ?)", row)


def carried(history: History, cell: Cell) -> CellBaseline:
    """The baseline that the cell's deleted runs left."""
    for (content,) in history.rows_of(cell, "carried", "content"):
        baseline = msgspec.json.decode(content, type=Carried).baseline
        columns = history.columns(cell.suite)
        coverage = {
            scope: replace(one, tests=ColumnSet.of(columns, one.tests))
            for scope, one in baseline.coverage.items()
        }
        return replace(baseline, coverage=coverage)
    return CellBaseline()


def carry(connection: Database, cell: Cell, baseline: CellBaseline, until: str) -> None:
    """Keep a baseline in place of the runs and the accepted drops up to that time."""
    own = database.cell_id(connection, cell)
    content = msgspec.json.encode(Carried.of(cell, baseline))
    connection.execute("INSERT OR REPLACE INTO carried VALUES (?, ?)", (own, content))
    connection.execute("DELETE FROM expected WHERE cell = ? AND started <= ?", (own, until))
