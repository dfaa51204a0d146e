"""Each test of a suite has a slot: its position in the vectors of every run of that suite."""

import itertools
from collections.abc import Iterable, Iterator
from functools import cached_property

from gfxgate.history.storage.database import Database
from gfxgate.records import Key, task_of


class Slots:
    """All the slots of one suite. A file has a slot too."""

    def __init__(self, database: Database, suite: str) -> None:
        self._database, self._suite = database, suite
        rows = database.execute("SELECT id, variant, slot FROM tests WHERE suite = ?", (suite,))
        self.by_key: dict[Key, int] = {(test, variant): slot for test, variant, slot in rows}
        self.keys = {slot: key for key, slot in self.by_key.items()}
        self.files = {slot: self.by_key[task_of(key)] for slot, key in self.keys.items()}
        """The slot of each slot's file."""
        self._free: Iterator[int] = (slot for slot in itertools.count() if slot not in self.keys)

    @cached_property
    def width(self) -> int:
        """The length of a vector that has every column. Like those below, it is for readers."""
        return max(self.keys, default=-1) + 1

    @cached_property
    def tests_by_file(self) -> dict[Key, list[int]]:
        found: dict[Key, list[int]] = {}
        for slot, file in self.files.items():
            if slot != file:
                found.setdefault(self.keys[file], []).append(slot)
        return found

    @cached_property
    def test_marks(self) -> int:
        """An integer with a byte for each column: 1 for a test, and 0 for a file."""
        marks = (self.files.get(slot, slot) != slot for slot in range(self.width))
        return int.from_bytes(bytes(marks), "little")

    def assign(self, keys: Iterable[Key]) -> list[int]:
        """The slot of each key. A new key takes the lowest slot that is free."""
        find = self.by_key.get
        return [self._new(key) if (slot := find(key)) is None else slot for key in keys]

    def _new(self, key: Key) -> int:
        slot = self.by_key[key] = next(self._free)
        self.keys[slot] = key
        self._database.execute("INSERT INTO tests VALUES (?, ?, ?, ?)", (self._suite, slot, *key))
        self.files[slot] = self.assign([task_of(key)])[0]
        return slot
