"""What a series of runs says about each test. `suggest` and `audit` draw their conclusions here."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache, cached_property
from typing import NamedTuple

from gfxgate import ids, signs
from gfxgate.records import Cell, Rule, Run, Verdict
from gfxgate.results.excuses import errors_in
from gfxgate.results.outcomes import FAILURES, Attempt, Outcome, Result
from gfxgate.results.verdict import BLOCKING
from gfxgate.results.victims import victims_in
from gfxgate.rules.conditions import Setup
from gfxgate.rules.match import Hit, Matcher

PASSES_AFTER_FLAKINESS = 20
"""A flaky test counts as fixed when this many runs in a row have passed it."""


class State(Enum):
    PASSED = auto()
    FAILED = auto()
    """At any attempt, even if a rule excused it."""
    SKIPPED = auto()
    """The test itself declined to run, or expects to fail."""
    UNTESTED = auto()
    """It was deselected, or the run ended first."""


@dataclass(frozen=True)
class Failure:
    outcome: Outcome
    """Of the first attempt that failed."""
    errors: tuple[str, ...]
    passed_on_retry: bool = False
    excused: bool = False
    innocent: bool = False
    """The machine or an earlier test is to blame."""
    suspect: bool = False
    """It was in flight when a GPU or the machine died."""
    broken_wheel: bool = False
    """Its text shows that the wheel lacks code or a library."""


@dataclass(frozen=True, eq=False)
class Source:
    """A run, as far as rules are concerned."""

    run: Run
    collected: frozenset[str]
    """The files whose tests were listed."""
    from_history: bool = False

    @cached_property
    def setup(self) -> Setup:
        return Setup.of(self.run)

    @cached_property
    def blocked(self) -> bool:
        stop = self.run.stop
        return self.run.verdict is Verdict.BLOCKED or bool(stop and stop.kind in BLOCKING)

    @cached_property
    def has_all_ruled_tests(self) -> bool:
        """Whether each collected file has a result for all its tests that rules name."""
        run = self.run
        return run.selection.all_ruled_tests and not run.gaps and run.options.num_shards == 1

    @cached_property
    def has_all_tests(self) -> bool:
        return self.has_all_ruled_tests and self.run.selection.whole_files

    def observed(self, variant: str, state: State) -> "Observation":
        return Observation(self, dataclasses.replace(self.setup, variant=variant), state)


class Observation(NamedTuple):
    """One test in one run."""

    source: Source
    setup: Setup
    state: State
    failure: Failure | None = None

    @property
    def passed(self) -> bool:
        """At any attempt."""
        return self.state is State.PASSED or bool(self.failure and self.failure.passed_on_retry)


class Rate(NamedTuple):
    failures: int
    runs: int


@dataclass
class Evidence:
    """Add the runs of each cell oldest first."""

    sources: defaultdict[Cell, list[Source]] = field(default_factory=lambda: defaultdict(list))
    files: defaultdict[str, defaultdict[str, list[Observation]]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(list))
    )
    """By file, then by id."""
    flaky: dict[tuple[Cell, str, str], Rate] = field(default_factory=dict)
    """By cell, id and variant: the tests that the history file finds flaky."""
    passed_earlier: set[tuple[Cell, str, str]] = field(default_factory=set)
    """By cell, id and variant: the failing tests that passed before the first of these runs."""

    def add(self, run: Run, results: Sequence[Result]) -> None:
        hidden = {one.id for one in results if one.is_file and not one.attempts}
        source = Source(run, frozenset(one.file for one in run.collections) - hidden)
        self.sources[run.cell].append(source)
        victims = victims_in(results)
        observe = cache(source.observed)
        for result in results:
            if failure := _failure_of(result, victim=result.key in victims):
                seen = observe(result.variant, State.FAILED)._replace(failure=failure)
            else:
                seen = observe(result.variant, _state_of(result))
            self.files[result.file][result.id].append(seen)

    def of(self, test: str) -> list[Observation]:
        return self.files[ids.file_of(test)][test]

    def named_by(self, rules: Sequence[Rule]) -> dict[Hit, list[str]]:
        """The tests that each name of each rule matches, whatever the rule's conditions."""
        matcher, named = Matcher(rules), defaultdict(list)
        for file, tests in self.files.items():
            for test, hits in matcher.match(file, tests):
                for hit in hits:
                    named[hit].append(test)
        return dict(named)

    def runs_after(self, source: Source) -> list[Source]:
        in_cell = self.sources[source.run.cell]
        return in_cell[in_cell.index(source) + 1 :]

    def is_gone(self, test: str, last: Observation) -> bool:
        """Whether a later run of that cell collected all of its file, and had no such result."""
        in_cell = reversed(self.sources[last.source.run.cell])
        return any(
            ids.file_of(test) in source.collected
            and source.has_all_tests
            and source.run.options.variant in (None, last.setup.variant)
            for source in itertools.takewhile(lambda one: one is not last.source, in_cell)
        )


def by_cell(observations: Iterable[Observation]) -> dict[Cell, list[Observation]]:
    cells = defaultdict(list)
    for one in observations:
        cells[one.source.run.cell].append(one)
    return dict(cells)


def is_machines_fault(errors: Iterable[str]) -> bool:
    return any(map(signs.of_machine, errors))


def is_wheels_fault(errors: Iterable[str]) -> bool:
    return any(map(signs.of_wheel, errors))


def _state_of(result: Result) -> State:
    if result.outcome in (Outcome.NOT_RUN, Outcome.DESELECTED):
        return State.UNTESTED
    passed = any(attempt.outcome is Outcome.PASSED for attempt in result.attempts)
    return State.PASSED if passed else State.SKIPPED


def _failure_of(result: Result, *, victim: bool) -> Failure | None:
    bad = [one for one in result.attempts if one.outcome in FAILURES or one.suspect]
    if not bad:
        return None
    first = next((one for one in bad if one.suspect), bad[0])
    errors = errors_in(first)
    passed = any(attempt.outcome is Outcome.PASSED for attempt in result.attempts)
    return Failure(
        first.outcome,
        errors,
        passed_on_retry=passed,
        excused=result.outcome not in FAILURES and not passed,
        innocent=victim or is_machines_fault([*errors, *_last_words(first)]),
        suspect=first.suspect,
        broken_wheel=is_wheels_fault([*errors, *_last_words(first)]),
    )


def _last_words(attempt: Attempt) -> Iterator[str]:
    """A process that dies says why in its output."""
    if attempt.outcome is Outcome.CRASHED:
        yield from (attempt.detail, attempt.output)
