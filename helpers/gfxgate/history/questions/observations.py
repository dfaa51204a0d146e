"""What each run of a cell says about one test. `history test`, `suggest` and `audit` read this."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gfxgate import ids
from gfxgate.history.storage.reading import EVERYTHING, Filters, History, Timeline
from gfxgate.history.storage.vectors import FAILING, OUTCOMES, PASSING, SECONDS, Code, Failure
from gfxgate.records import Cell, Key
from gfxgate.results.outcomes import Outcome
from gfxgate.results.summaries import Summary


@dataclass(frozen=True)
class Observation:
    run: Summary
    code: int
    seconds: float
    runner: str
    failure: Failure | None
    gone: bool
    """The run collected all of the test's file, and the test was not in it."""

    @property
    def outcome(self) -> Outcome | None:
        """None if the run has no result for the test. A file that works has passed."""
        return OUTCOMES.get(self.code)

    @property
    def passed(self) -> bool:
        """At its first attempt, with or without a rule."""
        return self.code in PASSING

    @property
    def failed(self) -> bool:
        """At every attempt, even if a rule excused it."""
        return self.code in FAILING


@dataclass(frozen=True)
class Series:
    """One test in one cell."""

    cell: Cell
    key: Key
    timeline: Timeline
    slot: int
    file_slot: int

    def observations(self) -> list[Observation]:
        """One for each run, oldest first."""
        timeline, slot = self.timeline, self.slot
        codes, of_file = timeline.outcomes.column(slot), timeline.outcomes.column(self.file_slot)
        steps = timeline.times.column(slot)
        return [
            Observation(
                run,
                code,
                SECONDS[steps[index]],
                timeline.runner(index, slot),
                timeline.failure(index, slot) if code in FAILING or code == Code.FLAKY else None,
                gone=not code and run.whole_files and of_file[index] == Code.COLLECTED,
            )
            for index, (run, code) in enumerate(zip(timeline.runs, codes, strict=True))
        ]


def series_of(
    history: History, tests: Iterable[str], filters: Filters = EVERYTHING
) -> Iterator[Series]:
    """Each variant of these tests, in each cell that has a result for it. Use it in the block."""
    tests = sorted(set(tests))
    slots: dict[str, list[tuple[Key, int, int]]] = {}
    for timeline in history.timelines(filters):
        suite = timeline.cell.suite
        if suite not in slots:
            slots[suite] = [
                ((test, variant), slot, history.slots(suite, ids.file_of(test))[variant])
                for test in tests
                for variant, slot in history.slots(suite, test).items()
            ]
        for key, slot, file_slot in slots[suite]:
            if any(timeline.outcomes.column(slot)):
                yield Series(timeline.cell, key, timeline, slot, file_slot)
