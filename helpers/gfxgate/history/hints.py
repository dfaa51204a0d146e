"""What a plan takes from the history: how long tests take, and how they fared lately."""

from collections.abc import Iterator

from gfxgate import ids
from gfxgate.history.storage.reading import History, RunFilter, Timeline
from gfxgate.history.storage.vectors import OUTCOMES, SECONDS
from gfxgate.records import Cell, Key
from gfxgate.results import recent
from gfxgate.results.durations import Durations

RECENT_RUNS = 5


def durations(history: History, cell: Cell) -> Durations:
    """Each test's latest time."""
    found = Durations()
    for (test, variant), timeline, column in _recent_tests(history, cell):
        if steps := timeline.times.column(column).rstrip(b"\0"):
            found.setdefault(variant, {})[test] = SECONDS[steps[-1]]
    return found


def trends(history: History, cell: Cell) -> recent.Recent:
    return recent.of(
        (key, [OUTCOMES[code] for code in timeline.outcomes.column(column) if code])
        for key, timeline, column in _recent_tests(history, cell)
    )


def _recent_tests(history: History, cell: Cell) -> Iterator[tuple[Key, Timeline, int]]:
    """The tests of the cell's last runs, or else of those of the most similar cell of its suite."""

    def distance(one: Cell) -> tuple[bool, ...]:
        return (
            one.family != cell.family,
            one.os != cell.os,
            one.channel != cell.channel,
            one != cell,
        )

    for other in sorted(history.cells(RunFilter(suites=[cell.suite])), key=distance):
        runs = [run for run in history.runs(other) if run.executed]
        whole = [run for run in runs if not run.narrowed]
        if runs := (whole or runs)[-RECENT_RUNS:]:
            timeline = Timeline(history.database, runs)
            for key, column in sorted(history.columns(cell.suite).by_key.items()):
                if not ids.is_file(key[0]):
                    yield key, timeline, column
            return
