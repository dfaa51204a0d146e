"""What `report` and `gate` ask about earlier runs. --baseline and --history both answer it."""

from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from gfxgate.records import Cell, Key, Record, Run, Word
from gfxgate.results.outcomes import FAILURES, Outcome, Result


class Change(Word):
    """How a result differs from that of the last run in which the test really ran."""

    NEW = "new"
    KNOWN = "known"
    FIXED = "fixed"


class Since(Record, frozen=True):
    """The first run of an unbroken series of failures."""

    started: str
    build: str

    def __str__(self) -> str:
        day = self.started.partition("T")[0]
        return f"{day} ({self.build})" if day and self.build else day or self.build


@dataclass(frozen=True)
class CellBaseline:
    """What the runs before this one say about its cell. The default says nothing."""

    expected: int = 0
    """The most tests that a run has executed since a drop was last accepted."""
    failing: Mapping[Key, Since] = field(default_factory=dict)
    """The tests that failed the last time they really ran."""
    complete: bool = False
    """Some run left no test out, so any failure that is not in `failing` is new."""
    ran: Container[Key] = frozenset()
    """The tests that have really run. Only consulted if no run was complete."""

    @property
    def compared(self) -> bool:
        """Whether any test of the cell has run before."""
        return bool(self.complete or self.expected or self.failing)

    def change(self, result: Result) -> Change | None:
        """None if nothing changed, or if a failure has nothing to be compared with."""
        if result.outcome not in FAILURES:
            fixed = result.outcome is Outcome.PASSED and result.key in self.failing
            return Change.FIXED if fixed else None
        if result.key in self.failing:
            return Change.KNOWN
        return Change.NEW if self.complete or result.key in self.ran else None


class Baseline(Protocol):
    @property
    def problems(self) -> Sequence[str]:
        """What could not be read. The gate cannot pass while there is any."""

    def cells(self) -> Collection[Cell]:
        """The cells that a report must carry forward even if they did not run."""

    def before(self, run: Run) -> CellBaseline:
        """The past of this run's cell, which does not include the run itself."""
