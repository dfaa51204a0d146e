"""Reading the file: its cells, their runs, and the results of one test across runs."""

import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from gfxgate import ids
from gfxgate.history.storage import database, vectors
from gfxgate.history.storage.columns import Columns
from gfxgate.history.storage.database import Database
from gfxgate.history.storage.vectors import StoredFailure
from gfxgate.records import Cell, Key, Run
from gfxgate.results.summaries import Summary

_SUMMARY = msgspec.json.Decoder(Summary)


@dataclass(frozen=True)
class RunFilter:
    """Which runs a question is about. Empty means all."""

    channels: Collection[str] = ()
    families: Collection[str] = ()
    systems: Collection[str] = ()
    pythons: Collection[str] = ()
    suites: Collection[str] = ()
    since: str = ""
    until: str = ""
    """The start of the last run that counts."""
    targets: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The GPU targets by which each family was named. Only `good` looks at them."""

    def covers(self, started: str) -> bool:
        return self.since <= started and (not self.until or started <= self.until)

    def admits(self, cell: Cell) -> bool:
        allowed = self.channels, self.families, self.systems, self.pythons, self.suites
        pairs = zip(msgspec.structs.astuple(cell), allowed, strict=True)
        return all(not names or name in names for name, names in pairs)


EVERYTHING = RunFilter()
Filters = RunFilter
"""Kept for old callers."""


@contextmanager
def opened(path: Path) -> Iterator["History"]:
    with database.reading(path) as connection:
        yield History(connection)


class History:
    def __init__(self, connection: Database) -> None:
        self.database = connection
        self._columns: dict[str, Columns] = {}

    def columns(self, suite: str) -> Columns:
        if suite not in self._columns:
            self._columns[suite] = Columns(self.database, suite)
        return self._columns[suite]

    def cells(self, filters: RunFilter = EVERYTHING) -> list[Cell]:
        query = "SELECT channel, family, os, python, suite FROM cells"
        cells = (Cell(*row) for row in self.database.execute(query))
        return sorted(filter(filters.admits, cells), key=msgspec.structs.astuple)

    def runs(self, cell: Cell, since: str = "") -> list[Summary]:
        """The cell's runs, oldest first, with shards merged."""
        return self._summaries("runs", cell, since)

    def attempts(self, cell: Cell, since: str = "") -> list[Summary]:
        """Every folder that was added, oldest first."""
        return self._summaries("attempts", cell, since)

    def timelines(self, filters: RunFilter = EVERYTHING) -> Iterator["Timeline"]:
        for cell in self.cells(filters):
            if runs := [run for run in self.runs(cell) if filters.covers(run.started)]:
                yield Timeline(self.database, runs)

    def links(self, run: Summary) -> list[str]:
        """The addresses or paths of a run's reports: a merged one first, and then the newest."""
        query = "SELECT summary, link FROM attempts WHERE digest = ?"
        rows = (self.database.execute(query, (digest,)).fetchone() for digest in run.attempts)
        found = [(_SUMMARY.decode(summary), link) for summary, link in rows]
        found.sort(key=lambda pair: (pair[0].num_shards == 1, pair[0].finished), reverse=True)
        return [link for _, link in found]

    def record(self, run: Summary) -> Run:
        """The run's run.json, without the rules and the plan."""
        return msgspec.json.decode(database.get(self.database, run.digest, "record"), type=Run)

    def columns_of(self, suite: str, test: str) -> dict[str, int]:
        """The column of each variant of a test."""
        query = "SELECT variant, slot FROM tests WHERE id = ? AND suite = ? ORDER BY variant"
        return dict(self.database.execute(query, (test, suite)).fetchall())

    def key(self, suite: str, column: int) -> Key:
        query = "SELECT id, variant FROM tests WHERE suite = ? AND slot = ?"
        test, variant = self.database.execute(query, (suite, column)).fetchone()
        return test, variant

    def columns_by_name(self, suite: str) -> list[tuple[str, int]]:
        query = "SELECT id, slot FROM tests WHERE +suite = ? ORDER BY id, variant"
        return self.database.execute(query, (suite,)).fetchall()

    def columns_in_file(self, suite: str, file: Key) -> list[int]:
        name, variant = file
        query = "SELECT id, slot FROM tests WHERE id > ? AND id < ? AND (variant, +suite) = (?, ?)"
        rows = self.database.execute(query, (name, name + chr(sys.maxunicode), variant, suite))
        return [column for test, column in rows if ids.file_of(test) == name]

    def has(self, test: str) -> bool:
        return bool(self.database.execute("SELECT 1 FROM tests WHERE id = ?", (test,)).fetchone())

    def ids(self) -> list[str]:
        """The ids of all tests and files, sorted."""
        query = "SELECT DISTINCT id FROM tests ORDER BY id"
        return [test for (test,) in self.database.execute(query)]

    def builds(self, channel: str) -> set[str]:
        """The versions of all the channel's wheels that any cell has tested."""
        cells = self.cells(RunFilter(channels=[channel]))
        return {run.version for cell in cells for run in self.runs(cell)}

    def rows_of(self, cell: Cell, table: str, columns: str) -> Iterable[Any]:
        return self.database.execute(
            f"SELECT {columns} FROM {table} JOIN cells ON cells.id = cell "
            "WHERE (channel, family, os, python, suite) = (?, ?, ?, ?, ?)",
            msgspec.structs.astuple(cell),
        )

    def _summaries(self, table: str, cell: Cell, since: str) -> list[Summary]:
        found = (_SUMMARY.decode(text) for (text,) in self.rows_of(cell, table, "summary"))
        recent = (one for one in found if one.started >= since)
        return sorted(recent, key=lambda one: (one.started, one.finished, one.digest))


class Grid:
    """The vectors of several runs, side by side."""

    def __init__(self, rows: Sequence[bytes]) -> None:
        self.width = max(map(len, rows), default=0) + 1  # The last column is all zeros.
        self._data = b"".join(row.ljust(self.width, b"\0") for row in rows)

    def column(self, column: int) -> bytes:
        """One test's byte in each run."""
        return self._data[min(column, self.width - 1) :: self.width]

    def row(self, index: int) -> bytes:
        return self._data[index * self.width : (index + 1) * self.width]


class Timeline:
    """Some runs of one cell, oldest first. Each kind of data is read when it is first used."""

    def __init__(self, connection: Database, runs: Sequence[Summary]) -> None:
        self._database, self.runs = connection, runs
        self._failures: dict[int, dict[int, StoredFailure]] = {}

    @property
    def cell(self) -> Cell:
        return self.runs[0].cell

    @cached_property
    def outcomes(self) -> Grid:
        return Grid([database.get(self._database, run.digest, "outcomes") for run in self.runs])

    @cached_property
    def times(self) -> Grid:
        return Grid([database.get(self._database, run.digest, "times") for run in self.runs])

    @cached_property
    def failed_columns(self) -> set[int]:
        """The tests that failed an attempt in any of the runs."""
        columns: set[int] = set()
        for run in self.runs:
            columns.update(vectors.failed_columns_in(self._database, run.digest))
        return columns

    @cached_property
    def same_build(self) -> list[list[int]]:
        """For each run, the other runs of the same wheel and tests."""
        builds = [run.build for run in self.runs]
        return [
            [other for other, build in enumerate(builds) if build == own and other != index]
            for index, own in enumerate(builds)
        ]

    def failure(self, index: int, column: int) -> StoredFailure | None:
        if index not in self._failures:
            self._failures[index] = vectors.failures_in(self._database, self.runs[index].digest)
        return self._failures[index].get(column)

    def runner(self, index: int, column: int) -> str:
        """The machine that ran a test. Empty if that is not known."""
        runners = self.runs[index].runners
        if len(runners) == 1:
            return runners[0]
        numbers = self._runner_numbers[index]
        return runners[numbers[column] - 1] if column < len(numbers) and numbers[column] else ""

    @cached_property
    def _runner_numbers(self) -> list[bytes]:
        return [
            database.get(self._database, run.digest, "runners") if run.num_shards > 1 else b""
            for run in self.runs
        ]
