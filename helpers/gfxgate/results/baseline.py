"""What earlier runs say about a cell, whether folders, a report or the history hold them."""

from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from gfxgate import ids
from gfxgate.records import Cell, Key, Record, Run
from gfxgate.results import standing
from gfxgate.results.coverage import Abilities, Coverage
from gfxgate.results.excuses import errors_of
from gfxgate.results.facts import Facts, Scope, Signatures
from gfxgate.results.folder import OutcomeRow
from gfxgate.results.outcomes import FAILURES, NOT_EXECUTED, Outcome, Result
from gfxgate.results.standing import StandingFailures
from gfxgate.results.verdict import executed
from gfxgate.text import StrEnum

MOST_SCOPES = 20
"""The coverage of a narrowed selection is forgotten when this many others have run since."""


class Change(StrEnum):
    """How a result differs from that of the last run in which the test really ran."""

    NEW = "new"
    KNOWN = "known"
    FIXED = "fixed"


class Since(Record, frozen=True):
    """The first run of an unbroken series of failures."""

    started: str
    build: str
    setups: tuple[str, ...] = ()
    """The `Facts.setup` of each run of the series. An older report has none."""

    def also_in(self, setup: str) -> "Since":
        known = setup in self.setups
        return self if known else Since(self.started, self.build, (*self.setups, setup))

    def __str__(self) -> str:
        day = self.started.partition("T")[0]
        return f"{day} ({self.build})" if day and self.build else day or self.build


@dataclass(frozen=True)
class CellBaseline:
    """The past of a cell, folded from its runs by `including`. The default says nothing."""

    expected: int = 0
    """The most tests that a run of the whole suite has executed, or any run if none was whole."""
    failing: Mapping[Key, Since] = field(default_factory=dict)
    """The tests that failed every attempt the last time they really ran, even under a rule."""
    complete: bool = False
    """Some run left no test out, so any failure that is not in `failing` is new."""
    ran: Container[Key] = frozenset()
    """Tests that have really run, beside those of `coverage`."""
    whole_suite: bool = False
    """Some run that `expected` counts was not narrowed."""
    errors: Mapping[Key, Iterable[str]] = field(default_factory=dict)
    """The signatures of the last failure of each of `failing`, where they are known."""
    coverage: Mapping[Scope, Coverage] = field(default_factory=dict)
    abilities: Mapping[str, Abilities] = field(default_factory=dict)
    """For each GPU product, every capability that it has had, and each kernel's best time."""
    last_abilities: Mapping[str, Abilities] = field(default_factory=dict)
    """For each GPU product, the capabilities and times that were measured last."""
    standing: tuple[StandingFailures, ...] = ()
    setups: frozenset[str] = frozenset()
    """The `Facts.setup` of each run that executed a test."""
    later: int = 0
    """The most tests that a comparable run executed afterwards. Only the history knows it."""

    @property
    def compared(self) -> bool:
        """Whether any test of the cell has run before."""
        return bool(self.complete or self.expected or self.failing)

    @property
    def latest(self) -> "CellBaseline":
        """The baseline for --new-only, which demands nothing that the last run had lost already."""
        coverage = {scope: one.latest for scope, one in self.coverage.items()}
        abilities = {**self.abilities, **self.last_abilities}
        return replace(self, coverage=coverage, abilities=abilities, later=0)

    def known_to(self, now: Facts) -> "CellBaseline":
        """The baseline without the failures that have spread to a setup in which they were not.

        In a setup that has never run, nothing contradicts a failure, and it stays known.
        """
        spread = {
            key
            for one in now.folders
            if one.setup in self.setups
            for key in one.tests.failures
            if key in self.failing and (own := self.failing[key].setups) and one.setup not in own
        }
        failing = {key: since for key, since in self.failing.items() if key not in spread}
        errors = {key: own for key, own in self.errors.items() if key in failing}
        return replace(self, failing=failing, errors=errors)

    def change(self, result: Result) -> Change | None:
        """How a result has changed. None if it has not, or if it was never compared."""
        key = result.key
        if result.outcome not in FAILURES:
            return (
                Change.FIXED if result.outcome is Outcome.PASSED and key in self.failing else None
            )
        if key in self.failing:
            alike = key not in self.errors or self.fails_alike(key, Signatures(errors_of(result)))
            return Change.KNOWN if alike else Change.NEW
        ran = key in self.ran or any(key in one.tests for one in self.coverage.values())
        return Change.NEW if self.complete or ran else None

    def fails_alike(self, key: Key, signatures: Iterable[str]) -> bool:
        """Whether the test is known to have failed with each of these errors when it last ran."""
        return key in self.errors and set(signatures) <= set(self.errors[key])

    def may_lower(self, run: Run) -> bool:
        """Whether what this run covers can be accepted as the new normal."""
        return is_complete(run) and not (self.whole_suite and run.selection.narrowed)

    def coverage_of(self, scope: Scope) -> Coverage:
        """A suite with other options starts from the plain one, so that no loss goes unseen."""
        if scope in self.coverage:
            return self.coverage[scope]
        if scope.filters:
            return Coverage()
        return self.coverage.get(Scope(), Coverage(0 if self.coverage else self.expected))

    def after(self, run: Run, results: Sequence[OutcomeRow | Result]) -> "CellBaseline":
        """The baseline after one more run, given as its record and results."""
        return self.including(Facts.of(run, results))

    def including(self, facts: Facts) -> "CellBaseline":
        """The baseline after one more run. One under --debug has no rules, and shows nothing."""
        baseline = self
        for one in (one for one in facts.unsharded if not one.run.options.debug):
            baseline = baseline._with_abilities(one)._with_tests(one)
        for one in (one for one in facts.folders if not one.run.options.debug):
            baseline = baseline._with_failures(one, facts)
            baseline = replace(baseline, standing=standing.after(baseline.standing, one))
            if one.run.options.num_shards > 1 and one.count:
                covered = baseline.coverage_of(one.scope).after_shard(one)
                baseline = baseline._with_coverage(baseline.coverage, one.scope, covered)
        return baseline

    def accepting(self, facts: Facts) -> "CellBaseline":
        """A baseline that holds later runs only to this run's tests, capabilities and timings."""
        covered = Coverage(facts.count, facts.tests.executed, facts.tests.files, facts.count)
        # What narrowed runs covered is a part of the old normal.
        others = {scope: one for scope, one in self.coverage.items() if scope.whole != facts.scope}
        able = self.abilities.get(facts.product, Abilities()).updated(facts)
        abilities = {**self.abilities, facts.product: able}
        return replace(self, abilities=abilities)._with_coverage(others, facts.scope, covered)

    def joined(self, other: "CellBaseline") -> "CellBaseline":
        """The higher demands of two sources, and the failures of the first that knows the cell."""
        coverage, abilities = dict(other.coverage), dict(other.abilities)
        for scope, covered in self.coverage.items():
            coverage[scope] = covered.joined(coverage.get(scope, Coverage()))
        for product, able in self.abilities.items():
            abilities[product] = able.joined(abilities.get(product, Abilities()))
        return replace(
            self if self.compared else other,
            expected=max(self.expected, other.expected),
            whole_suite=self.whole_suite or other.whole_suite,
            coverage=coverage,
            abilities=abilities,
            standing=(*self.standing, *other.standing),
        )

    def _with_failures(self, folder: Facts, merged: Facts) -> "CellBaseline":
        """A test that did not really run keeps its state, as does a file that fails in a shard."""
        tests, since = folder.tests, Since(folder.run.started, folder.run.version)

        def ran(key: Key) -> bool:
            if outcome := tests.outcome(key):
                return outcome not in NOT_EXECUTED
            # A file that works has no result.
            return ids.is_file(key[0]) and key in tests.files and key not in merged.tests.failures

        failing = {key: first for key, first in self.failing.items() if not ran(key)}
        errors = {key: self.errors[key] for key in failing if key in self.errors}
        for key in tests.failures:
            failing[key] = self.failing.get(key, since).also_in(folder.setup)
        setups = self.setups | {folder.setup} if folder.count else self.setups
        return replace(self, failing=failing, errors={**errors, **tests.failures}, setups=setups)

    def _with_abilities(self, facts: Facts) -> "CellBaseline":
        if not (facts.run.capabilities or facts.run.timings):
            return self
        best = self.abilities.get(facts.product, Abilities()).improved(facts)
        last = self.last_abilities.get(facts.product, Abilities()).updated(facts)
        return replace(
            self,
            abilities={**self.abilities, facts.product: best},
            last_abilities={**self.last_abilities, facts.product: last},
        )

    def _with_tests(self, facts: Facts) -> "CellBaseline":
        if not (facts.count or facts.run.expected):
            return self
        whole = facts.ended and not facts.scope.filters and bool(facts.tests.files)
        covered = self.coverage_of(facts.scope).after(facts)
        baseline = replace(self, complete=self.complete or whole)
        return baseline._with_coverage(self.coverage, facts.scope, covered)

    def _with_coverage(
        self, others: Mapping[Scope, Coverage], scope: Scope, covered: Coverage
    ) -> "CellBaseline":
        coverage = {key: one for key, one in others.items() if key != scope} | {scope: covered}
        for forgotten in [key for key in coverage if key.filters][:-MOST_SCOPES]:
            del coverage[forgotten]
        whole = [one.count for key, one in coverage.items() if not key.filters]
        expected = whole[-1] if whole else max(one.count for one in coverage.values())
        return replace(self, coverage=coverage, expected=expected, whole_suite=bool(whole))


def executed_keys(results: Iterable[OutcomeRow | Result]) -> set[Key]:
    """Kept for old callers."""
    return {(one.id, one.variant) for one in results if one.outcome not in NOT_EXECUTED}


def is_complete(run: Run) -> bool:
    """Whether a run got through whole files to its end, whatever it found."""
    return bool(executed(run.counts)) and not run.cut_short and run.selection.whole_files


class Baseline(Protocol):
    """A source of earlier runs: --baseline, or --history."""

    @property
    def problems(self) -> Sequence[str]:
        """What could not be read, which `before` may add to. Any of it shuts the gate."""

    def cells(self) -> Collection[Cell]:
        """The cells that a report must carry forward even if they did not run."""

    def before(self, run: Run) -> CellBaseline:
        """The past of this run's cell, which does not include the run itself."""

    def accept_drop(self, runs: Iterable[Run]) -> None:
        """Remember, if there is a place to, that these runs are the new normal."""


@dataclass(frozen=True)
class CombinedBaseline:
    """Two sources of earlier runs as one."""

    first: Baseline
    second: Baseline

    @property
    def problems(self) -> Sequence[str]:
        return [*self.first.problems, *self.second.problems]

    def cells(self) -> Collection[Cell]:
        return dict.fromkeys([*self.first.cells(), *self.second.cells()])

    def before(self, run: Run) -> CellBaseline:
        return self.first.before(run).joined(self.second.before(run))

    def accept_drop(self, runs: Iterable[Run]) -> None:
        runs = list(runs)
        self.first.accept_drop(runs)
        self.second.accept_drop(runs)


Both = CombinedBaseline
"""Kept for old callers."""
