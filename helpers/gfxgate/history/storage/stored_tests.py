"""A stored run's vectors as the `Tests` that the judgement reads."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Set
from functools import cached_property
from typing import Any

from gfxgate.history.storage import database, vectors
from gfxgate.history.storage.columns import Columns
from gfxgate.history.storage.database import Database
from gfxgate.history.storage.vectors import EXECUTED, FAILING, OUTCOMES, RED, Code
from gfxgate.records import Key
from gfxgate.results.facts import Signatures
from gfxgate.results.outcomes import Outcome

_RAN = vectors.table(lambda code: code in EXECUTED)
_RESULTS = {code: outcome for code, outcome in OUTCOMES.items() if code != Code.COLLECTED}


class ColumnSet(Set[Key]):
    """Some tests of a suite as one integer with a byte for each. `|` and `-` then take no loop."""

    def __init__(self, columns: Columns, marks: int) -> None:
        self._columns, self._marks = columns, marks

    @classmethod
    def of(cls, columns: Columns, keys: Iterable[Key]) -> "ColumnSet":
        """Tests that no stored run has are left out."""
        marks = bytearray(columns.width)
        for key in (key for key in keys if key in columns.by_key):
            marks[columns.by_key[key]] = 1
        return cls(columns, int.from_bytes(marks, "little"))

    @classmethod
    def _from_iterable(cls, keys: Iterable[Any]) -> frozenset[Any]:
        return frozenset(keys)

    @cached_property
    def _vector(self) -> bytes:
        return self._marks.to_bytes(self._columns.width, "little")

    def __contains__(self, key: object) -> bool:
        column = self._columns.by_key.get(key) if isinstance(key, tuple) else None
        return column is not None and bool(self._vector[column])

    def __iter__(self) -> Iterator[Key]:
        marked = itertools.compress(itertools.count(), self._vector)
        return map(self._columns.keys.__getitem__, marked)

    def __len__(self) -> int:
        return self._marks.bit_count()

    def __or__(self, other: Set[Any]) -> Set[Any]:
        if isinstance(other, ColumnSet) and other._columns is self._columns:
            return ColumnSet(self._columns, self._marks | other._marks)
        return frozenset(self).union(other) if other else self

    __ror__ = __or__

    def __sub__(self, other: Set[Any]) -> Set[Key]:
        if isinstance(other, ColumnSet) and other._columns is self._columns:
            return ColumnSet(self._columns, self._marks & ~other._marks)
        return frozenset(self).difference(other) if other else self


class StoredTests:
    """Each part is read from the file when it is first used."""

    def __init__(self, connection: Database, digest: str, columns: Columns) -> None:
        self._connection, self._digest, self._columns = connection, digest, columns

    @cached_property
    def executed(self) -> Set[Key]:
        marks = int.from_bytes(self._ran, "little")
        return ColumnSet(self._columns, marks & self._columns.test_marks)

    @cached_property
    def files(self) -> frozenset[Key]:
        return self._columns.files_in(self._ran)

    @cached_property
    def failed(self) -> tuple[Key, ...]:
        keys, codes = self._columns.keys, self._codes
        columns = vectors.failed_columns_in(self._connection, self._digest)
        return tuple(sorted([keys[column] for column in columns if codes[column] in RED]))

    @cached_property
    def failures(self) -> Mapping[Key, Iterable[str]]:
        keys, codes = self._columns.keys, self._codes
        return {
            keys[column]: Signatures(failure.all_errors)
            for column, failure in vectors.failures_in(self._connection, self._digest).items()
            if codes[column] in FAILING
        }

    def outcome(self, key: Key) -> Outcome | None:
        column = self._columns.by_key.get(key)
        return None if column is None else _RESULTS.get(self._codes[column])

    def collected(self, file: Key) -> bool:
        column = self._columns.by_key.get(file)
        return column is not None and self._codes[column] not in (Code.ABSENT, Code.NOT_RUN)

    @cached_property
    def _codes(self) -> bytes:
        stored = database.get(self._connection, self._digest, "outcomes")
        return stored.ljust(self._columns.width, b"\0")

    @cached_property
    def _ran(self) -> bytes:
        return self._codes.translate(_RAN)


class StoredOutcomes(StoredTests):
    """Leaves the errors unread. They tell new failures from known ones, and decide no verdict."""

    @cached_property
    def failures(self) -> Mapping[Key, Iterable[str]]:
        return {}
