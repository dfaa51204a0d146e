"""The history as evidence for `skips suggest` and `skips audit`."""

import functools
from collections.abc import Iterator, Sequence

from gfxgate import ids
from gfxgate.history.questions.flaky import flaky_tests
from gfxgate.history.storage import vectors
from gfxgate.history.storage.columns import Columns
from gfxgate.history.storage.reading import History, RunFilter, Timeline
from gfxgate.history.storage.vectors import FAILING, OUTCOMES, PASSING, RED, Code
from gfxgate.records import Cell, Rule
from gfxgate.results.outcomes import Outcome
from gfxgate.rules.match import Matcher
from gfxgate.rules.upkeep.evidence import (
    PASSES_AFTER_FLAKINESS,
    Evidence,
    Failure,
    Observation,
    Rate,
    Source,
    State,
    is_machines_fault,
    is_wheels_fault,
)

_STATES: dict[int, State] = {
    **dict.fromkeys(OUTCOMES, State.SKIPPED),
    **dict.fromkeys(PASSING, State.PASSED),
    **dict.fromkeys([*FAILING, Code.FLAKY], State.FAILED),
    **dict.fromkeys([Code.DESELECTED, Code.NOT_RUN], State.UNTESTED),
}
del _STATES[Code.COLLECTED]  # A file that works has no result.
_PASSES = vectors.table(lambda code: _STATES.get(code) is State.PASSED)
_FAILURES = vectors.table(lambda code: _STATES.get(code) is State.FAILED)


def evidence_in(history: History, filters: RunFilter, rules: Sequence[Rule]) -> Evidence:
    """Every run of the tests that fail or that rules name, and the last pass of the others."""
    evidence = Evidence()
    for test in flaky_tests(history, filters):
        for one in test.cells:
            evidence.flaky[one.cell, test.id, test.variant] = Rate(one.failures, one.runs)
    ruled_in = functools.cache(lambda suite: _ruled(history.columns(suite), rules))
    for timeline in history.timelines(filters):
        columns = history.columns(timeline.cell.suite)
        sources = _sources(history, timeline, columns)
        evidence.sources[timeline.cell] += sources
        followed = set(_unsettled(timeline)) | ruled_in(timeline.cell.suite)
        _add_tests(evidence, timeline, columns, sources, followed)
        if filters.since:
            evidence.passed_earlier.update(_passed_earlier(history, timeline, columns))
    return evidence


def _unsettled(timeline: Timeline) -> Iterator[int]:
    """The tests that have failed and are not yet fixed. Following all would be quadratic."""
    for column in timeline.failed_columns:
        codes = timeline.outcomes.column(column)
        since_failure = codes[codes.translate(_FAILURES).rfind(1) + 1 :]
        if since_failure.translate(_PASSES).count(1) < PASSES_AFTER_FLAKINESS:
            yield column


def _passed_earlier(
    history: History, timeline: Timeline, columns: Columns
) -> Iterator[tuple[Cell, str, str]]:
    """--days must not make a regression look like a test that has always failed."""
    earlier = [run for run in history.runs(timeline.cell) if run.started < timeline.runs[0].started]
    outcomes = Timeline(history.database, earlier).outcomes
    for column in timeline.failed_columns:
        if not PASSING.isdisjoint(outcomes.column(column)):
            yield timeline.cell, *columns.keys[column]


def _ruled(columns: Columns, rules: Sequence[Rule]) -> set[int]:
    by_file: dict[str, set[str]] = {}
    for test, _ in columns.by_key:
        by_file.setdefault(ids.file_of(test), set()).add(test)
    matcher = Matcher(rules)
    named = {test for file, own in by_file.items() for test, _ in matcher.match(file, own)}
    return {column for (test, _), column in columns.by_key.items() if test in named}


def _sources(history: History, timeline: Timeline, columns: Columns) -> list[Source]:
    files = [
        (columns.keys[column][0], timeline.outcomes.column(column))
        for column in {*columns.files.values()}
    ]
    return [
        Source(
            history.record(run),
            frozenset(file for file, codes in files if codes[index] == Code.COLLECTED),
            from_history=True,
        )
        for index, run in enumerate(timeline.runs)
    ]


def _add_tests(
    evidence: Evidence,
    timeline: Timeline,
    columns: Columns,
    sources: list[Source],
    followed: set[int],
) -> None:
    @functools.cache
    def observe(index: int, variant: str, code: int) -> Observation:
        return sources[index].observed(variant, _STATES[code])

    for column, (test, variant) in columns.keys.items():
        codes = timeline.outcomes.column(column)
        if column in followed:
            indexes = [index for index, code in enumerate(codes) if code in _STATES]
        else:
            last_pass = codes.translate(_PASSES).rfind(1)
            indexes = [last_pass] if last_pass >= 0 else []
        for index in indexes:
            seen = observe(index, variant, codes[index])
            if seen.state is State.FAILED and (stored := timeline.failure(index, column)):
                seen = seen._replace(failure=_failure(codes[index], stored))
            evidence.of(test).append(seen)


@functools.lru_cache(1 << 14)
def _failure(code: int, stored: vectors.StoredFailure) -> Failure:
    return Failure(
        OUTCOMES[code] if code in RED else Outcome.FAILED,
        stored.all_errors,
        passed_on_retry=code == Code.FLAKY,
        excused=code in FAILING - RED,
        innocent=stored.suspect or stored.victim or is_machines_fault(stored.all_errors),
        broken_wheel=is_wheels_fault(stored.all_errors),
    )
