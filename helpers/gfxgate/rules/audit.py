"""Which rules are still needed, by the evidence of runs."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from gfxgate.catalog import Catalog
from gfxgate.records import Rule, Run
from gfxgate.results.outcomes import FAILURES, Outcome, Result
from gfxgate.rules import write
from gfxgate.rules.conditions import VERSIONED, Setup, clauses, in_range, release
from gfxgate.rules.load import Loaded
from gfxgate.rules.match import Hit, Matcher
from gfxgate.rules.write import Change
from gfxgate.text import some
from gfxgate.versions import channel_of

State = Literal["stale", "still needed", "matches nothing", "no evidence"]
PASSES_FOR_FLAKY = 3
"""A single pass says nothing of a test that is known to pass at times."""


@dataclass
class Finding:
    """What the runs say about one name of one rule."""

    rule: Rule
    name: str
    passed_in: list[Setup] = field(default_factory=list)
    """One entry for each run in which all its tests passed."""
    failed_in: list[Setup] = field(default_factory=list)
    matched: bool = False
    looked_for: bool = False
    uncovered: list[str] = field(default_factory=list)
    """The places that the rule takes in and no run has cleared."""

    @property
    def clear_in(self) -> list[Setup]:
        needed = PASSES_FOR_FLAKY if self.rule.action == "flaky" else 1
        passed = [one for one in self.passed_in if self.passed_in.count(one) >= needed]
        return [one for one in dict.fromkeys(passed) if one not in self.failed_in]

    @property
    def state(self) -> State:
        if self.failed_in:
            return "still needed"
        if self.clear_in:
            return "stale"
        return "matches nothing" if self.looked_for and not self.matched else "no evidence"

    @property
    def removable(self) -> bool:
        return self.state == "stale" and not self.uncovered

    def advice(self) -> str:
        if self.state == "no evidence":
            more = f"it passed, but a flaky rule needs --repeat {PASSES_FOR_FLAKY}"
            return more if self.passed_in else "its tests did not run here"
        if self.clear_in and not self.removable:
            clear = some(dict.fromkeys(map(_in_words, self.clear_in)))
            rest = [*map(_in_words, self.failed_in), *self.uncovered]
            return f"passes on {clear}; it could be narrowed to {some(dict.fromkeys(rest))}"
        return ""


def examine(
    rules: Sequence[Rule], runs: Iterable[tuple[Run, Sequence[Result]]], catalog: Catalog
) -> list[Finding]:
    """A finding for each name of each rule that applied in any of the runs."""
    matcher = Matcher(rules)
    findings: dict[Hit, Finding] = {}
    for run, results in runs:
        setup = Setup.of(run)
        applying = {place for place, rule in enumerate(rules) if setup.admits(rule)}
        for hit in (Hit(place, name) for place in sorted(applying) for name in rules[place].tests):
            findings.setdefault(hit, Finding(rules[hit.place], hit.name))
        for hit, own in _results_by_name(matcher, run, results).items():
            if hit.place in applying:
                _weigh(findings[hit], setup, own, partial=_is_partial(run))
    for finding in findings.values():
        finding.uncovered = list(_uncovered(finding, catalog))
    return list(findings.values())


def _is_partial(run: Run) -> bool:
    """Whether tests of a collected file may be missing from the results."""
    options = run.options
    by_id = any("::" in name for name in options.ids + options.include + options.exclude)
    return (
        by_id or bool(options.keyword or options.pytest_arg or run.gaps) or options.num_shards > 1
    )


def _results_by_name(
    matcher: Matcher, run: Run, results: Sequence[Result]
) -> dict[Hit, list[Result]]:
    """For every name whose file was collected, the results that it names."""
    by_file: defaultdict[str, defaultdict[str, list[Result]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for result in results:
        by_file[result.file][result.id].append(result)
    named: dict[Hit, list[Result]] = {}
    for file in {collection.file for collection in run.collections}:
        for place in matcher.about(file):
            for name in matcher.rules[place].tests:
                named.setdefault(Hit(place, name), [])
    for file, by_id in by_file.items():
        for test, hits in matcher.match(file, by_id):
            for hit in hits:
                named.setdefault(hit, []).extend(by_id[test])
    return named


def _weigh(finding: Finding, setup: Setup, results: list[Result], *, partial: bool) -> None:
    finding.matched |= bool(results)
    finding.looked_for |= not partial
    attempts = [attempt for result in results for attempt in result.attempts]
    if any(attempt.outcome in FAILURES or attempt.suspect for attempt in attempts):
        finding.failed_in.append(setup)
        return
    unseen = any(result.outcome in (Outcome.NOT_RUN, Outcome.DESELECTED) for result in results)
    may_name_more = partial and ("*" in finding.name or "::" not in finding.name)
    if any(attempt.outcome is Outcome.PASSED for attempt in attempts) and not (
        unseen or may_name_more
    ):
        finding.passed_in.append(setup)


def _uncovered(finding: Finding, catalog: Catalog) -> Iterator[str]:
    """Every combination of the values that the rule's conditions take in must have been cleared."""
    rule, clear = finding.rule, finding.clear_in
    if not clear:
        return
    axes = [[(name, value) for value in values] for name, values in _axes(rule, catalog).items()]
    for place in itertools.product(*axes):
        wanted = dict(place)
        family = catalog.find_family(wanted.get("family", ""))
        exists = not family or wanted.get("os", family.os[0]) in family.os
        if exists and not any(all(_is(setup, *pair) for pair in place) for setup in clear):
            yield " ".join(
                value if name == "family" else f"{name} {value}" for name, value in place
            )


def _axes(rule: Rule, catalog: Catalog) -> dict[str, Sequence[str]]:
    axes: dict[str, Sequence[str]] = {"os": rule.os, "suite": rule.suite}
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
    if "nightly" in channels and in_range("999", text):  # The range is open.
        inside.append("nightly")
    return inside or [text]


def _is(setup: Setup, name: str, value: str) -> bool:
    if value == "nightly":
        return bool(setup.torch) and channel_of(setup.torch or "") == value
    return setup.holds(name, value)


def _in_words(setup: Setup) -> str:
    return f"{setup.family} {setup.os} torch {setup.torch} py{setup.python}"


def removals(findings: Iterable[Finding], loaded: Loaded) -> list[Change]:
    doomed: defaultdict[Path, defaultdict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    for finding in findings:
        if finding.removable and (path := loaded.paths.get(finding.rule.source)):
            doomed[path][int(finding.rule.source.rpartition(":")[2])].add(finding.name)
    return [write.removing(path, names) for path, names in doomed.items()]
