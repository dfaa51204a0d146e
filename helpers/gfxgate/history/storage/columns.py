"""Each test of a suite has a column: its position in the vectors of every run of that suite.

The schema calls a column a `slot`.
"""

import itertools
from collections.abc import Iterable, Iterator
from functools import cached_property

from gfxgate.history.storage.database import Database
from gfxgate.records import Key, task_of


class Columns:
    """All the columns of one suite. A file has a column too."""

    def __init__(self, database: Database, suite: str) -> None:
        self._database, self._suite = database, suite
        rows = database.execute("SELECT id, variant, slot FROM tests WHERE suite = ?", (suite,))
        self.by_key: dict[Key, int] = {(test, variant): column for test, variant, column in rows}
        self.keys = {column: key for key, column in self.by_key.items()}
        self.files = {column: self.by_key[task_of(key)] for column, key in self.keys.items()}
        """For each column, the column of its file."""
        self._last_files: tuple[bytes, frozenset[Key]] = b"", frozenset()
        self._free: Iterator[int] = (
            column for column in itertools.count() if column not in self.keys
        )

    @cached_property
    def width(self) -> int:
        """The length of a vector that has every column. Like those below, it is for readers."""
        return max(self.keys, default=-1) + 1

    def files_in(self, ran: bytes) -> frozenset[Key]:
        """The files of the tests whose byte is not zero. Most runs execute what the last did."""
        if ran != self._last_files[0]:
            tests = self._tests_by_file.items()
            files = [file for file, own in tests if any(map(ran.__getitem__, own))]
            self._last_files = ran, frozenset(files)
        return self._last_files[1]

    @cached_property
    def _tests_by_file(self) -> dict[Key, list[int]]:
        found: dict[Key, list[int]] = {}
        for column, file in self.files.items():
            if column != file:
                found.setdefault(self.keys[file], []).append(column)
        return found

    @cached_property
    def test_marks(self) -> int:
        """An integer with a byte for each column: 1 for a test, and 0 for a file."""
        marks = (self.files.get(column, column) != column for column in range(self.width))
        return int.from_bytes(bytes(marks), "little")

    def assign(self, keys: Iterable[Key]) -> list[int]:
        """The column of each key. A new key takes the lowest column that is free."""
        find = self.by_key.get
        return [self._new(key) if (column := find(key)) is None else column for key in keys]

    def _new(self, key: Key) -> int:
        column = self.by_key[key] = next(self._free)
        self.keys[column] = key
        self._database.execute("INSERT INTO tests VALUES (?, ?, ?, ?)", (self._suite, column, *key))
        self.files[column] = self.assign([task_of(key)])[0]
        return column
