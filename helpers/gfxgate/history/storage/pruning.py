"""Deleting old runs, and all that only they used."""

from dataclasses import dataclass
from pathlib import Path

from gfxgate.history.storage import counts, vectors
from gfxgate.history.storage import database as store
from gfxgate.history.storage.columns import Slots
from gfxgate.history.storage.counts import ExpectedCounts
from gfxgate.history.storage.reading import History
from gfxgate.records import Cell


@dataclass(frozen=True)
class Pruned:
    removed: int
    kept: int
    bytes: int


def prune(path: Path, before: str) -> Pruned:
    """Delete the runs whose every attempt started before that time."""
    store.check(path)  # A missing file is an error, not one to make.
    with store.writing(path) as database:
        history = History(database)
        removed = sum(_prune_cell(history, cell, before) for cell in history.cells())
        for suite in {cell.suite for cell in history.cells()} if removed else ():
            _free_unused_slots(history, suite)
        (kept,) = database.execute("SELECT count(*) FROM runs").fetchone()
    if removed:
        store.compact(path)
    return Pruned(removed, kept, path.stat().st_size)


def _prune_cell(history: History, cell: Cell, before: str) -> int:
    runs, database = history.runs(cell), history.database
    old = [run for run in runs if run.starts[-1] < before]
    if not old:
        return 0
    last = old[-1].started
    expected = ExpectedCounts(history, cell, old)
    carried = {narrowed: expected.after(last, narrowed) for narrowed in (False, True)}
    query = "DELETE FROM expected WHERE cell = ? AND started <= ?"
    database.execute(query, (store.cell_id(database, cell), last))
    for narrowed, tests in carried.items():
        counts.reset(database, cell, last, narrowed, tests)
    digests = [(digest,) for run in old for digest in (run.digest, *run.attempts)]
    for table in ("runs", "attempts", "data"):
        database.executemany(f"DELETE FROM {table} WHERE digest = ?", digests)
    return len(old)


def _free_unused_slots(history: History, suite: str) -> None:
    database, used = history.database, 0
    for cell in (cell for cell in history.cells() if cell.suite == suite):
        for run in (*history.attempts(cell), *history.runs(cell)):
            used |= vectors.marked(store.get(database, run.digest, "outcomes"), 1)
    slots = Slots(database, suite)
    kept = set(vectors.positions(vectors.as_vector(used)))
    kept |= {slots.files[slot] for slot in kept}
    unused = [(suite, slot) for slot in slots.keys if slot not in kept]
    database.executemany("DELETE FROM tests WHERE suite = ? AND slot = ?", unused)
