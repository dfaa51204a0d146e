"""What `report` and `gate` ask about earlier runs. --baseline and --history both answer it."""

from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from gfxgate import ids
from gfxgate.records import Cell, Key, Record, Run, Word, task_of
from gfxgate.results.folder import Brief
from gfxgate.results.outcomes import FAILURES, NOT_EXECUTED, Outcome, Result
from gfxgate.results.verdict import executed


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
    whole_suite: bool = False
    """Some run that `expected` counts was not narrowed."""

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

    def may_lower(self, run: Run) -> bool:
        """Whether this run's number of tests can be accepted as the expected one."""
        return is_complete(run) and not (self.whole_suite and run.selection.narrowed)

    def after(self, run: Run, results: Sequence[Brief | Result]) -> "CellBaseline":
        """With one more run's failures. A test that did not really run keeps its state."""
        since = Since(run.started, run.version)
        watched = {test for test, _ in self.failing}
        ran = executed_keys(one for one in results if one.id in watched) if watched else set()
        if any(map(ids.is_file, watched)):  # A file that works has no result of its own.
            ran |= set(map(task_of, executed_keys(results)))
        failing = {key: first for key, first in self.failing.items() if key not in ran}
        for key in ((one.id, one.variant) for one in results if one.outcome in FAILURES):
            failing[key] = self.failing.get(key, since)
        return replace(
            self,
            failing=failing,
            complete=self.complete or (is_complete(run) and run.options.num_shards == 1),
            whole_suite=self.whole_suite
            or bool(executed(run.counts) and not run.selection.narrowed),
        )


def executed_keys(results: Iterable[Brief | Result]) -> set[Key]:
    return {(one.id, one.variant) for one in results if one.outcome not in NOT_EXECUTED}


def is_complete(run: Run) -> bool:
    """Whether a run got through whole files to its end, whatever it found."""
    cut_short = run.stop or run.gaps or run.counts.get(Outcome.NOT_RUN)
    return bool(executed(run.counts)) and not cut_short and run.selection.whole_files


class Baseline(Protocol):
    @property
    def problems(self) -> Sequence[str]:
        """What could not be read. The gate cannot pass while there is any."""

    def cells(self) -> Collection[Cell]:
        """The cells that a report must carry forward even if they did not run."""

    def before(self, run: Run) -> CellBaseline:
        """The past of this run's cell, which does not include the run itself."""

    def accept_drop(self, runs: Iterable[Run]) -> None:
        """Remember, if there is a place to, that these runs' counts are the expected ones."""


@dataclass(frozen=True)
class Both:
    """Two sources: the higher expected count, and the failures of the first that knows the cell."""

    first: Baseline
    second: Baseline

    @property
    def problems(self) -> Sequence[str]:
        return [*self.first.problems, *self.second.problems]

    def cells(self) -> Collection[Cell]:
        return dict.fromkeys([*self.first.cells(), *self.second.cells()])

    def before(self, run: Run) -> CellBaseline:
        first, second = self.first.before(run), self.second.before(run)
        expected = max(first.expected, second.expected)
        whole = first.whole_suite or second.whole_suite
        return replace(first if first.compared else second, expected=expected, whole_suite=whole)

    def accept_drop(self, runs: Iterable[Run]) -> None:
        runs = list(runs)
        self.first.accept_drop(runs)
        self.second.accept_drop(runs)
