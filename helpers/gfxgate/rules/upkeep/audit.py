"""Which rules are still needed, by the evidence of runs."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gfxgate import ids
from gfxgate.catalog import SYSTEMS, Catalog
from gfxgate.records import Cell, Rule
from gfxgate.results.outcomes import Outcome
from gfxgate.rules.conditions import VERSIONED, Setup, clauses, in_range, release, series_of
from gfxgate.rules.match import Hit, Matcher, fits_variant
from gfxgate.rules.upkeep.error_text import stable_part
from gfxgate.rules.upkeep.evidence import (
    PASSES_AFTER_FLAKINESS,
    Evidence,
    Failure,
    Observation,
    Source,
    State,
    by_cell,
)
from gfxgate.text import first_line, some
from gfxgate.versions import AFTER_EVERY_RELEASE, channel_of

RuleStatus = Literal["stale", "still needed", "broken", "matches nothing", "no evidence"]
PASSES = 1
PASSES_FOR_FLAKY = 3
"""A single pass says nothing of a test that is known to pass at times."""
PASSES_IN_HISTORY = 3
PASSES_IN_HISTORY_FOR_FLAKY = 10
"""Nobody watches a change that comes from history, so it takes more."""
FAILURES_FOR_BROKEN = 5
"""A test under a `flaky` rule is broken once this many runs in a row have failed every attempt."""


class Combination(NamedTuple):
    """One value for each condition that a rule states."""

    values: dict[str, str]
    has_runner: bool

    def __str__(self) -> str:
        pairs = self.values.items()
        return " ".join(value if name == "family" else f"{name} {value}" for name, value in pairs)


@dataclass
class RuleFinding:
    """What the runs say about one name of one rule."""

    rule: Rule
    name: str
    clear_in: list[Setup] = field(default_factory=list)
    """Where its tests have passed often enough."""
    failed_in: list[Setup] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    """The latest ones of each cell in which it still fails."""
    waiting_in: list[Setup] = field(default_factory=list)
    """Where its tests exist, and have not yet passed often enough."""
    wait: str = "its tests did not run here"
    matched: bool = False
    looked_for: bool = False
    broken_for: int = 0
    """For a `flaky` rule, the most runs in a row in which a test has now failed every attempt."""
    uncovered: list[Combination] = field(default_factory=list)
    """The combinations that the rule's conditions take in and that no run has cleared."""

    @property
    def state(self) -> RuleStatus:
        if self.broken_for >= FAILURES_FOR_BROKEN:
            return "broken"
        if self.failed_in:
            return "still needed"
        if self.clear_in:
            return "stale"
        return "matches nothing" if self.looked_for and not self.matched else "no evidence"

    @property
    def removable(self) -> bool:
        return self.state == "stale" and not self.uncovered and not self.waiting_in

    @property
    def untestable_families(self) -> tuple[str, ...]:
        """The families that the name must stay for, if it passed wherever there is a runner."""
        tried = self.state == "stale" and not self.waiting_in
        if not tried or any(one.has_runner for one in self.uncovered):
            return ()
        families = tuple(dict.fromkeys(one.values["family"] for one in self.uncovered))
        return families if set(families) != set(self.rule.family) else ()

    def advice(self) -> str:
        if self.state == "no evidence":
            return self.wait
        parts = [self._raised()] if self.failures else []
        if self.state == "broken":
            streak = f"it failed every attempt in its last {self.broken_for:,} runs"
            parts.insert(0, f"the test is broken, not flaky: {streak}")
        if families := self.untestable_families:
            parts.append(f"passes wherever there is a runner; it stays for {', '.join(families)}")
        elif self.clear_in and not self.removable:
            clear = some(dict.fromkeys(map(_in_words, self.clear_in)))
            rest = [*map(_in_words, self.failed_in + self.waiting_in), *map(str, self.uncovered)]
            parts.append(f"passes on {clear}; it could be narrowed to {some(dict.fromkeys(rest))}")
        return "; ".join(parts)

    def _raised(self) -> str:
        errors = [error for failure in self.failures for error in failure.errors]
        if other := [error for error in errors if not self.rule.excuses(error)]:
            expected = " or ".join(f'"{text}"' for text in self.rule.error)
            return f"its error {expected} no longer matches; it raises {_quoted(other)}"
        died = [one for one in self.failures if one.outcome is not Outcome.FAILED]
        if died:
            excuse = (
                "" if self.rule.action == "skip" else f", which {self.rule.action} never excuses"
            )
            return f"{died[0].outcome}{excuse}: {_quoted(died[0].errors)}"
        return f"raises {_quoted(errors)}"


def _quoted(errors: Iterable[str]) -> str:
    distinct = {stable_part(error): first_line(error) for error in errors}
    return some((f'"{line}"' for line in distinct.values()), 2)


def examine(rules: Sequence[Rule], evidence: Evidence, catalog: Catalog) -> list[RuleFinding]:
    """A finding for each name of each rule that applied in any of the runs."""
    named, matcher = evidence.named_by(rules), Matcher(rules)
    runs = list(itertools.chain.from_iterable(evidence.sources.values()))
    setups = {source.setup for source in runs}
    files_of: defaultdict[int, set[str]] = defaultdict(set)
    for file in {file for source in runs for file in source.collected}:
        for index in matcher.about(file):
            files_of[index].add(file)

    findings = []
    for index, rule in enumerate(rules):
        admitting = {setup for setup in setups if setup.admits(rule)}
        sources = [source for source in runs if source.setup in admitting]
        looked_for = any(
            source.has_all_ruled_tests and not files_of[index].isdisjoint(source.collected)
            for source in sources
        )
        for name in dict.fromkeys(rule.tests) if sources else ():
            finding = RuleFinding(rule, name, looked_for=looked_for)
            seen: list[Observation] = []
            for test in named.get(Hit(index, name), ()):
                own = [
                    one
                    for one in _where_it_exists(evidence, test)
                    if one.source.setup in admitting and fits_variant(rule, one.setup.variant)
                ]
                seen += own
                if rule.action == "flaky":
                    finding.broken_for = max(finding.broken_for, _failures_in_a_row(own))
            for cell, observations in by_cell(seen).items():
                _weigh(finding, observations, evidence.sources[cell])
            finding.uncovered = list(_uncovered(finding, catalog))
            findings.append(finding)
    return findings


def _where_it_exists(evidence: Evidence, test: str) -> Iterator[Observation]:
    """A file has a result only while it fails, so its earlier failures always count."""
    for series in by_cell(evidence.of(test)).values():
        if ids.is_file(test) or not evidence.is_gone(test, series[-1]):
            yield from series


def _failures_in_a_row(observations: Iterable[Observation]) -> int:
    """The longest streak of failures that one test's results end in, in any cell and variant."""
    ends: Counter[tuple[Cell, str | None]] = Counter()
    for one in observations:
        where = one.source.run.cell, one.setup.variant
        ends[where] = 0 if one.passed else ends[where] + bool(one.failure)
    return max(ends.values(), default=0)


def _weigh(finding: RuleFinding, observations: list[Observation], sources: list[Source]) -> None:
    """Add what one cell says. `sources` are its runs, oldest first."""
    by_run = defaultdict(list)
    for one in observations:
        by_run[one.source].append(one)
    runs = [by_run[source] for source in sources if source in by_run]
    finding.matched = True
    judged = [run for run in runs if _failures(run) or _all_passed(finding, run)]
    failed = [n for n, run in enumerate(judged) if _failures(run)]
    passes = judged[failed[-1] + 1 :] if failed else judged
    history = any(source.from_history for source in sources)
    needed = _passes_needed(finding.rule, failed, history=history)
    # Only history can show that a test was fixed: runs that were made or named all count.
    fixed = len(passes) >= needed and all(judged[n][0].source.from_history for n in failed)
    if failed and not fixed:
        finding.failed_in.append(judged[failed[-1]][0].setup)
        finding.failures += _failures(judged[failed[-1]])
    elif len(passes) >= needed:
        finding.clear_in += (one.setup for run in passes for one in run if one.passed)
    elif passes:
        finding.waiting_in.append(passes[-1][0].setup)
        more = f"{needed} passes in a row" if history else f"--repeat {needed}"
        finding.wait = f"it passed, but this {finding.rule.action} rule needs {more}"
    elif history and any(one.state is State.UNTESTED for one in runs[-1]):
        finding.waiting_in.append(runs[-1][0].setup)
    elif any(one.passed for one in observations):
        finding.wait = "it passed, but only in runs that may have left out some of its tests"


def _passes_needed(rule: Rule, failed: Sequence[int], *, history: bool) -> int:
    """`failed` has the positions of a cell's failures among its passes and failures."""
    passed_between = any(later - earlier > 1 for earlier, later in itertools.pairwise(failed))
    if rule.action != "flaky" and not passed_between:
        return PASSES_IN_HISTORY if history else PASSES
    if failed:
        return PASSES_AFTER_FLAKINESS
    return PASSES_IN_HISTORY_FOR_FLAKY if history else PASSES_FOR_FLAKY


def _failures(run: Iterable[Observation]) -> list[Failure]:
    return [one.failure for one in run if one.failure]


def _all_passed(finding: RuleFinding, run: list[Observation]) -> bool:
    """Whether a run passed every test that the name stands for."""
    rule, name, source = finding.rule, finding.name, run[0].source
    one_test = rule.exact or ("*" not in rule.file + name and bool(ids.split_class(name)[0]))
    all_variants = source.run.options.variant is None or bool(rule.variant)
    states = {one.state for one in run}
    return (
        State.PASSED in states
        and State.UNTESTED not in states
        and (one_test or source.has_all_ruled_tests)
        and all_variants
    )


def _uncovered(finding: RuleFinding, catalog: Catalog) -> Iterator[Combination]:
    """Every combination of the values that the rule's conditions take in must have been cleared."""
    rule, clear = finding.rule, set(finding.clear_in)
    if not clear:
        return
    axes = [[(name, value) for value in values] for name, values in _axes(rule, catalog).items()]
    for pairs in itertools.product(*axes):
        values = dict(pairs)
        family = catalog.find_family(values.get("family", ""))
        channel = catalog.all_channels.get(values.get("torch", ""))
        systems = {values["os"]} if "os" in values else set(SYSTEMS)
        absent = family and (
            systems.isdisjoint(family.os) or (channel and family.name in channel.without)
        )
        if not absent and not any(all(_is(setup, *pair) for pair in pairs) for setup in clear):
            has_runner = not family or family.kind != "rocm" or bool(systems & {*family.runners})
            yield Combination(values, has_runner)


def _axes(rule: Rule, catalog: Catalog) -> dict[str, Sequence[str]]:
    axes: dict[str, Sequence[str]] = {"os": rule.os, "suite": rule.suite, "variant": rule.variant}
    families: list[str] = []
    for value in rule.family:
        matching = (
            f.name
            for f in catalog.families.values()
            if Setup(f.name, f.targets).holds("family", value)
        )
        families += matching if "*" in value else [value]
    axes = {"family": list(dict.fromkeys(families))} | axes
    for name in VERSIONED:
        listed = list(catalog.channels) if name == "torch" else []
        axes[name] = list(
            dict.fromkeys(one for text in getattr(rule, name) for one in _series_in(text, listed))
        )
    return {name: values for name, values in axes.items() if values}


def _series_in(text: str, channels: list[str]) -> list[str]:
    """The versions that stand for a range: its own bounds, and the channels that lie in it."""
    bounds = [".".join(map(str, bound)) for _, bound in clauses(text) or []]
    inside = sorted((one for one in bounds + channels if in_range(one, text)), key=release)
    if "nightly" in channels and in_range(AFTER_EVERY_RELEASE, text):  # The range is open.
        inside.append("nightly")
    return inside or [text]


def _is(setup: Setup, name: str, value: str) -> bool:
    if value == "nightly":
        return bool(setup.torch) and channel_of(setup.torch or "") == value
    return setup.holds(name, value)


def _in_words(setup: Setup) -> str:
    return f"{setup.family} {setup.os} torch {series_of(setup.torch or '')} py{setup.python}"
