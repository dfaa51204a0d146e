"""From unexpected failures to the rules that would describe them."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from gfxgate import ids
from gfxgate.catalog import SMOKE
from gfxgate.records import Action, Rule
from gfxgate.results.causes import pattern_of
from gfxgate.results.outcomes import Outcome
from gfxgate.rules import write
from gfxgate.rules.conditions import Setup
from gfxgate.rules.match import Matcher
from gfxgate.rules.upkeep import scope, streaks
from gfxgate.rules.upkeep.error_text import stable_part
from gfxgate.rules.upkeep.evidence import (
    PASSES_AFTER_FLAKINESS,
    Evidence,
    Failure,
    Observation,
    Rate,
    Source,
    State,
    by_cell,
)
from gfxgate.text import StrEnum, first_line, wildcard

LOWEST_FLAKY_RATE = 0.05
"""Of the runs in a history. A rarer failure is left to retries."""


class Refusal(StrEnum):
    """Why a failure gets no rule."""

    COVERED = "the rule files already have one"
    NOT_THE_TESTS_FAULT = "the machine or an earlier test is to blame"
    PASSED_TOO = "a rule would also match it where it passed, so this is a regression or chance"
    BROKEN_WHEEL = "this is a sign of a broken wheel"
    PASSED_SINCE = "it has passed since, and does not count as flaky"
    OUTSIDE_TESTS = "the file failed outside its tests, and a rule would hide them all"

    @property
    def can_be_overruled(self) -> bool:
        """Whether a user who names the test gets a rule all the same."""
        return self in (Refusal.PASSED_TOO, Refusal.BROKEN_WHEEL)


@dataclass
class Suggestions:
    rules: list[Rule] = field(default_factory=list)
    suspects: list[Rule] = field(default_factory=list)
    refused: defaultdict[Refusal, list[str]] = field(default_factory=lambda: defaultdict(list))

    def texts(self) -> Iterator[tuple[str, str]]:
        """Each rule as text, with the test file that it is about."""
        why = "A suspect, not proved: run it alone on a sound GPU before you switch this on."
        yield from ((rule.file, write.commented_out(rule, why)) for rule in self.suspects)
        yield from ((rule.file, write.render(rule)) for rule in self.rules)


@dataclass
class _Need:
    """The cells in which one test needs one action."""

    failures: list[tuple[Setup, Failure]] = field(default_factory=list)
    rates: list[Rate] = field(default_factory=list)
    accepted: set[Observation] = field(default_factory=set)
    """The passes that the rule may match: those of a flaky test, or of one that was asked for."""


def suggest(
    evidence: Evidence, existing: Sequence[Rule] = (), asked_for: Container[str] = ()
) -> Suggestions:
    """New rules, for the failures that neither their run's rules nor `existing` cover.

    A regression or a sign of a broken wheel gets one only if its id is in `asked_for`.
    """
    found, matcher = Suggestions(), Matcher(existing)
    for file, tests in evidence.files.items():
        groups: defaultdict[tuple[Rule, str], list[tuple[str, _Need]]] = defaultdict(list)
        for test in [test for test, seen in tests.items() if any(one.failure for one in seen)]:
            own = [existing[hit.place] for _, hits in matcher.match(file, [test]) for hit in hits]
            for rule, need in _Test(evidence, test, own, found, test in asked_for).rules():
                cause = "" if rule.error else pattern_of(need.failures[-1][1].errors[0])
                groups[rule, test if ids.is_file(test) else cause].append((test, need))
        for (rule, _), members in groups.items():
            named = scope.with_names(rule, [test for test, _ in members], tests)
            found.rules.append(replace(named, reason=_reason([need for _, need in members])))
    return found


class _Test:
    """Decides which rules one test needs. They have no names or reason yet."""

    def __init__(
        self,
        evidence: Evidence,
        test: str,
        existing: Sequence[Rule],
        found: Suggestions,
        asked_for: bool,
    ) -> None:
        self._evidence, self._id, self._existing, self._found = evidence, test, existing, found
        self._file, self._asked_for = ids.file_of(test), asked_for
        self._observations = evidence.of(test)

    def rules(self) -> Iterator[tuple[Rule, _Need]]:
        needs: defaultdict[Action, _Need] = defaultdict(_Need)
        for in_cell in by_cell(self._observations).values():
            for variant in dict.fromkeys(one.setup.variant for one in in_cell):
                self._judge([one for one in in_cell if one.setup.variant == variant], needs)
        for action, need in needs.items():
            errors = _errors(need) if action != "skip" else ()
            failing = dict.fromkeys(setup for setup, _ in need.failures)
            spared = {one.setup for one in self._passes if one not in need.accepted}
            if action == "skip":  # A crash in one cell does not hide a plain failure in another.
                spared |= {s for other in needs.values() for s, _ in other.failures} - {*failing}
            bare = Rule(self._file, (), "", action, error=errors)
            rules = scope.with_conditions(bare, failing, spared)
            yield from ((rule, need) for rule in rules)
            if not all(any(map(setup.admits, rules)) for setup in failing):
                self._refuse(Refusal.PASSED_TOO)

    def _judge(self, series: list[Observation], needs: defaultdict[Action, _Need]) -> None:
        """`series` is of one cell and one variant."""
        failures = {
            position: (one.setup, one.failure)
            for position, one in enumerate(series)
            if one.failure and self._is_unexpected(one, one.failure)
        }
        if not failures or self._is_settled(series[-1]):
            return
        plain = not ids.is_file(self._id) and all(
            failure.outcome is Outcome.FAILED for _, failure in failures.values()
        )
        last_pass = max((n for n, one in enumerate(series) if one.passed), default=-1)
        flakes = {n: failures[n] for n in sorted(failures.keys() - self._regressions(series))}
        still_broken = max(failures) > last_pass and max(failures) not in flakes
        rate = self._flaky_rate(series, flakes) if flakes and not still_broken else None
        if rate and plain:
            needs["flaky"].failures += flakes.values()
            needs["flaky"].rates.append(rate)
            needs["flaky"].accepted.update(series)
        elif not rate and max(failures) <= last_pass:
            # A later failure has been refused already, for a reason of its own.
            if not any(one.failure for one in series[last_pass + 1 :]):
                self._refuse(Refusal.PASSED_SINCE)
        elif not self._asked_for and (rate or self._passed_before(series[max(failures)])):
            # A crash that comes and goes is refused too: only `skip` covers it.
            self._refuse(Refusal.PASSED_TOO)
        else:
            need = needs["xfail" if plain else "skip"]
            need.failures += (one for n, one in failures.items() if rate or n > last_pass)
            need.accepted.update(self._passes_in(series[0].source) if self._asked_for else ())

    def _regressions(self, series: list[Observation]) -> set[int]:
        """Among runs that were named, a failure on a build that also passed is chance."""
        passed = {one.setup for one in series if one.passed and not one.source.from_history}
        return {n for n in streaks.regressions(series) if series[n].setup not in passed}

    def _passed_before(self, failed: Observation) -> bool:
        """Whether the test has passed in that cell and variant, on the same GPU targets."""
        setup, cell = failed.setup, failed.source.run.cell
        return (cell, self._id, setup.variant) in self._evidence.passed_earlier or any(
            (one.setup.targets, one.setup.variant) == (setup.targets, setup.variant)
            for one in self._passes_in(failed.source)
        )

    def _passes_in(self, source: Source) -> Iterator[Observation]:
        return (one for one in self._passes if one.source.run.cell == source.run.cell)

    def _is_settled(self, last: Observation) -> bool:
        """Whether the test has since been removed, skipped by PyTorch or excused by a rule."""
        excused = bool(last.failure and last.failure.excused)
        return excused or last.state is State.SKIPPED or self._evidence.is_gone(self._id, last)

    def _is_unexpected(self, seen: Observation, failure: Failure) -> bool:
        outside_tests = ids.is_file(self._id) and (seen.source, seen.setup) in self._had_tests
        if failure.suspect and not outside_tests:
            self._offer_suspect(seen.setup, failure)
        elif seen.source.blocked or failure.excused:
            pass
        elif self._is_covered(seen.setup, failure):
            self._refuse(Refusal.COVERED)
        elif failure.innocent:
            self._refuse(Refusal.NOT_THE_TESTS_FAULT)
        elif outside_tests:
            self._refuse(Refusal.OUTSIDE_TESTS)
        elif (failure.broken_wheel or seen.setup.suite == SMOKE) and not self._asked_for:
            self._refuse(Refusal.BROKEN_WHEEL)
        else:
            return True
        return False

    def _is_covered(self, setup: Setup, failure: Failure) -> bool:
        rules = list(filter(setup.admits, self._existing))
        return any(rule.action == "skip" for rule in rules) or (
            failure.outcome is Outcome.FAILED
            and not ids.is_file(self._id)
            and all(any(rule.excuses(error) for rule in rules) for error in failure.errors)
        )

    @cached_property
    def _had_tests(self) -> set[tuple[Source, Setup]]:
        """The runs in which the file has results apart from its own."""
        tests = self._evidence.files[self._file]
        others = (observations for test, observations in tests.items() if test != self._id)
        return {(one.source, one.setup) for observations in others for one in observations}

    def _flaky_rate(self, series: list[Observation], failed_at: Collection[int]) -> Rate | None:
        """History judges its own runs. Elsewhere, a test must pass and fail on one build."""
        first = series[0]
        rate = self._evidence.flaky.get(
            (first.source.run.cell, self._id, first.setup.variant or "")
        )
        recent = sum(one.passed for one in series[max(failed_at) + 1 :]) < PASSES_AFTER_FLAKINESS
        if rate and recent and rate.failures >= LOWEST_FLAKY_RATE * rate.runs:
            return rate
        passed = {one.setup for one in series if one.passed and not one.source.from_history}
        if any(series[n].setup in passed and not series[n].source.from_history for n in failed_at):
            return Rate(len(failed_at), sum(bool(one.passed or one.failure) for one in series))
        return None

    @cached_property
    def _passes(self) -> set[Observation]:
        """The test's passes. For a file, those of all its tests."""
        own = [self._observations]
        if ids.is_file(self._id):  # No rule for a whole file is exact, so a * in its name is wild.
            files = self._evidence.files
            own = [
                seen
                for file in files
                if wildcard(self._file, file)
                for seen in files[file].values()
            ]
        return {one for observations in own for one in observations if one.passed}

    def _offer_suspect(self, setup: Setup, failure: Failure) -> None:
        rule = Rule(self._file, (), first_line(failure.errors[0]) or "A suspect.")
        rule = scope.with_names(rule, [self._id], self._evidence.files[self._file])
        self._found.suspects.append(scope.covering(rule, [setup], ["os"]))

    def _refuse(self, why: Refusal) -> None:
        if self._id not in self._found.refused[why][-1:]:
            self._found.refused[why].append(self._id)


def _errors(need: _Need) -> tuple[str, ...]:
    """A text for each error. None at all if one has no stable part, since all must be excused."""
    texts = {stable_part(error) for _, failure in need.failures for error in failure.errors}
    return tuple(sorted(texts)) if all(texts) else ()


def _reason(needs: Sequence[_Need]) -> str:
    _, failure = needs[0].failures[-1]
    error = first_line(failure.errors[0], 300) or str(failure.outcome)
    rates = [rate for need in needs for rate in need.rates]
    if all(rate.runs == 1 for rate in rates):
        return error
    failures, runs = map(sum, zip(*rates, strict=True))
    return f"Failed in {failures:,} of {runs:,} runs ({failures / runs:.0%}): {error}"
