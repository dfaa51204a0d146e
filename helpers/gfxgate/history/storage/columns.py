"""Each test of a suite has a slot: its position in the vectors of every run of that suite."""

import itertools
from collections.abc import Iterable, Iterator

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
