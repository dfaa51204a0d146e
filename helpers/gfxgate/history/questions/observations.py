"""What each run of a cell says about one test. `history test`, `suggest` and `audit` read this."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gfxgate import ids
from gfxgate.history.storage.reading import EVERYTHING, History, RunFilter, Timeline
from gfxgate.history.storage.vectors import FAILING, OUTCOMES, PASSING, SECONDS, Code, StoredFailure
from gfxgate.records import Cell, Key
from gfxgate.results.outcomes import Outcome
from gfxgate.results.summaries import Summary


@dataclass(frozen=True)
class ObservedRun:
    run: Summary
    code: int
    seconds: float
    runner: str
    failure: StoredFailure | None
    gone: bool
    """The run collected all of the test's file, and the test was not in it."""

    @property
    def outcome(self) -> Outcome | None:
        """The test's outcome, or None if the run has none. A file that works has passed."""
        return OUTCOMES.get(self.code)

    @property
    def passed(self) -> bool:
        """Whether the test passed at its first attempt, with or without a rule."""
        return self.code in PASSING

    @property
    def failed(self) -> bool:
        """Whether the test failed at every attempt, even if a rule excused it."""
        return self.code in FAILING


@dataclass(frozen=True)
class Series:
    """One test in one cell."""

    cell: Cell
    key: Key
    timeline: Timeline
    column: int
    file_column: int

    def observations(self) -> list[ObservedRun]:
        """What each run says about the test, oldest first."""
        timeline, column = self.timeline, self.column
        codes, of_file = (
            timeline.outcomes.column(column),
            timeline.outcomes.column(self.file_column),
        )
        steps = timeline.times.column(column)
        return [
            ObservedRun(
                run,
                code,
                SECONDS[steps[index]],
                timeline.runner(index, column),
                timeline.failure(index, column) if code in FAILING or code == Code.FLAKY else None,
                gone=not code and run.whole_files and of_file[index] == Code.COLLECTED,
            )
            for index, (run, code) in enumerate(zip(timeline.runs, codes, strict=True))
        ]


def series_of(
    history: History, tests: Iterable[str], filters: RunFilter = EVERYTHING
) -> Iterator[Series]:
    """Each variant of these tests, in each cell that has a result for it. Use it in the block."""
    tests = sorted(set(tests))
    columns: dict[str, list[tuple[Key, int, int]]] = {}
    for timeline in history.timelines(filters):
        suite = timeline.cell.suite
        if suite not in columns:
            columns[suite] = [
                ((test, variant), column, history.columns_of(suite, ids.file_of(test))[variant])
                for test in tests
                for variant, column in history.columns_of(suite, test).items()
            ]
        for key, column, file_column in columns[suite]:
            if any(timeline.outcomes.column(column)):
                yield Series(timeline.cell, key, timeline, column, file_column)
