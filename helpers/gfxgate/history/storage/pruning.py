"""Deleting old runs, and all that only they used."""

from dataclasses import dataclass
from pathlib import Path

from gfxgate.history.judged import CellPast
from gfxgate.history.storage import database, normals, vectors
from gfxgate.history.storage.columns import Columns
from gfxgate.history.storage.reading import History
from gfxgate.records import Cell
from gfxgate.results.judgement import Policy


@dataclass(frozen=True)
class Pruned:
    removed: int
    kept: int
    bytes: int


def prune(path: Path, before: str) -> Pruned:
    """Delete the runs whose every attempt started before that time."""
    database.check(path)  # A missing file is an error, not one to make.
    with database.writing(path) as connection:
        history = History(connection)
        removed = sum(_prune_cell(history, cell, before) for cell in history.cells())
        for suite in {cell.suite for cell in history.cells()} if removed else ():
            _free_unused_columns(history, suite)
        (kept,) = connection.execute("SELECT count(*) FROM runs").fetchone()
    if removed:
        database.compact(path)
    return Pruned(removed, kept, path.stat().st_size)


def _prune_cell(history: History, cell: Cell, before: str) -> int:
    past, connection = CellPast(history, cell), history.database
    old = [run for run in past.summaries if run.starts[-1] < before]
    if not old:
        return 0
    for _ in past.judge(old, Policy()):
        pass
    normals.carry(connection, cell, past.baseline, until=old[-1].started)
    digests = [(digest,) for run in old for digest in (run.digest, *run.attempts)]
    for table in ("runs", "attempts", "data"):
        connection.executemany(f"DELETE FROM {table} WHERE digest = ?", digests)
    return len(old)


def _free_unused_columns(history: History, suite: str) -> None:
    connection, used = history.database, 0
    for cell in (cell for cell in history.cells() if cell.suite == suite):
        for run in (*history.attempts(cell), *history.runs(cell)):
            used |= vectors.marked(database.get(connection, run.digest, "outcomes"), 1)
    columns = Columns(connection, suite)
    kept = set(vectors.positions(vectors.as_vector(used)))
    kept |= {columns.files[column] for column in kept}
    unused = [(suite, column) for column in columns.keys if column not in kept]
    connection.executemany("DELETE FROM tests WHERE suite = ? AND slot = ?", unused)
