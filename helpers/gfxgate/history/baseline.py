"""What `report`, `gate`, `matrix` and `run` ask of the file."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from gfxgate import ids
from gfxgate.errors import StopKind
from gfxgate.history.storage import counts
from gfxgate.history.storage import database as store
from gfxgate.history.storage.columns import Slots
from gfxgate.history.storage.counts import ExpectedCounts
from gfxgate.history.storage.reading import Filters, History, Timeline, opened
from gfxgate.history.storage.summaries import Summary, in_utc
from gfxgate.history.storage.vectors import EXECUTED, RED, SECONDS
from gfxgate.records import Cell, Key, Run
from gfxgate.results.baseline import CellBaseline, Since
from gfxgate.results.durations import Durations

RUNS_FOR_DURATIONS = 5


class HistoryBaseline:
    """The history file as a results.baseline.Baseline. Raises BadInput if it cannot be read."""

    problems: Sequence[str] = ()

    def __init__(self, path: Path) -> None:
        self._path = path
        store.check(path)

    def cells(self) -> Collection[Cell]:
        return ()  # The file remembers them itself.

    def before(self, run: Run) -> CellBaseline:
        started = in_utc(run.started) or "9999"  # A cell that never started follows all others.
        with opened(self._path) as history:
            runs = history.runs(run.cell)
            earlier = [one for one in runs if one.started < started and started not in one.starts]
            expected = ExpectedCounts(history, run.cell, earlier)
            timeline = Timeline(history.database, earlier)
            failing = {
                history.key(run.cell.suite, slot): Since(first.started, first.version)
                for slot in timeline.failed_slots
                if (first := _failing_since(timeline, slot))
            }
            complete = any(one.complete and one.executed and not one.narrowed for one in earlier)
            ran = set() if complete else _executed_in(history, timeline)
        return CellBaseline(expected.at(started, run.selection.narrowed), failing, complete, ran)

    def accept_drop(self, runs: Iterable[Run]) -> None:
        """From each of these runs on, its number of tests is the expected one."""
        with store.writing(self._path) as database:
            for run in runs:
                counts.accept(database, run)


def _failing_since(timeline: Timeline, slot: int) -> Summary | None:
    """Where a test's last unbroken series of failures began, if it failed when it last ran."""
    first = None
    for run, code in zip(timeline.runs[::-1], timeline.outcomes.column(slot)[::-1], strict=True):
        if code in RED:
            first = run
        elif code in EXECUTED:
            break
    return first


def _executed_in(history: History, timeline: Timeline) -> set[Key]:
    if not timeline.runs:
        return set()
    slots = Slots(history.database, timeline.cell.suite).by_key
    column = timeline.outcomes.column
    return {key for key, slot in slots.items() if not EXECUTED.isdisjoint(column(slot))}


def has_full_verdict(history: History, cell: Cell, version: str) -> bool:
    """Whether the cell's whole suite has run to its end on this build, or the wheel is broken."""
    runs = history.runs(cell)
    expected = ExpectedCounts(history, cell, runs)
    return any(
        run.stop is StopKind.BROKEN_WHEEL or expected.ran_in_full(run)
        for run in runs
        if run.version == version and not run.narrowed
    )


def durations(history: History, cell: Cell) -> Durations:
    """Each test's latest time in the cell, or else in the most similar cell of its suite."""

    def distance(one: Cell) -> tuple[bool, ...]:
        return (
            one.family != cell.family,
            one.os != cell.os,
            one.channel != cell.channel,
            one != cell,
        )

    for other in sorted(history.cells(Filters(suites=[cell.suite])), key=distance):
        runs = [run for run in history.runs(other) if run.executed]
        whole = [run for run in runs if not run.narrowed]
        if runs := (whole or runs)[-RUNS_FOR_DURATIONS:]:
            timeline, found = Timeline(history.database, runs), Durations()
            for (test, variant), slot in sorted(Slots(history.database, cell.suite).by_key.items()):
                steps = timeline.times.column(slot).rstrip(b"\0")
                if steps and not ids.is_file(test):
                    found.setdefault(variant, {})[test] = SECONDS[steps[-1]]
            return found
    return {}
