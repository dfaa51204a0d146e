"""One cell as the reports show it: its verdict, the reason, and how much of it ran."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from gfxgate import commands
from gfxgate.records import Rule, Run, Verdict
from gfxgate.results.judgement import Judged
from gfxgate.results.outcomes import FAILURES
from gfxgate.results.verdict import coverage_in, executed
from gfxgate.results.wheels import INSPECTED, WAIVED
from gfxgate.rules.conditions import inherited
from gfxgate.text import count, shell_command


@dataclass
class CellReport:
    run: Run
    folder: str = ""
    """Its own folder, relative to the page."""
    waived: bool = False
    new: int = 0
    """How many of its failures are new."""
    logs: dict[str, list[str]] = field(default_factory=dict)
    """For each file and variant, the workers that ran it."""
    reviewed: Judged | None = None
    """Only `gfxgate report` holds a run against a matrix and a baseline."""
    _reruns: dict[str, str] = field(default_factory=dict, init=False)
    """By variant."""

    @cached_property
    def judged(self) -> Judged:
        return self.reviewed or Judged.alone(self.run)

    @cached_property
    def name(self) -> str:
        return self.run.cell.name

    @property
    def verdict(self) -> str:
        """The word for its state: the gate's verdict, `waived` or `inspected`."""
        if self.judged.verdict is Verdict.PASSED:
            return INSPECTED if self.run.cell.is_inspection else Verdict.PASSED.value
        return WAIVED if self.waived else self.judged.verdict.value

    @property
    def reason(self) -> str:
        judged = self.judged
        if self.verdict == INSPECTED:
            return "not tested: its files were read, and no kernel ran"
        return f"{judged.verdict}: {judged.reason}" if self.verdict == WAIVED else judged.reason

    @property
    def executed(self) -> int:
        return executed(self.run.counts)

    @property
    def total(self) -> int:
        return sum(self.run.counts.values())

    @property
    def share(self) -> str:
        """How much of it really ran, or what a run under --budget covered."""
        if not self.total or self.run.cell.is_inspection:
            return ""
        part = ", in a part of the suite" if self.run.selection.narrowed else ""
        return coverage_in(self.run) or f"{self.executed:,} of {self.total:,} ran{part}"

    @property
    def caption(self) -> str:
        """The short line of its tile."""
        parts = []
        if failures := sum(self.run.counts.get(outcome, 0) for outcome in FAILURES):
            parts.append(count(failures, "failure") + (f", {self.new:,} new" if self.new else ""))
        if lost_tests := sum(len(one.tests) for one in self.judged.losses.tests):
            parts.append(f"{count(lost_tests, 'test')} lost")
        if failures and not (lost_tests or self.run.cell.is_inspection):
            narrowed = self.run.selection.narrowed
            parts.append("a part ran" if narrowed else f"{100 * self.executed // self.total}% ran")
        elif not failures:
            parts.append(self.share if self.verdict == Verdict.PASSED else self.reason)
        return " · ".join(parts)

    @property
    def rule_hits(self) -> Iterator[tuple[Rule, int]]:
        rules = (rule for rule in self.run.rules if rule.source in self.run.rule_hits)
        return ((rule, self.run.rule_hits[rule.source]) for rule in rules)

    def rerun(self, test: str, variant: str) -> str:
        """The command that runs a test again. Its flags are the same for thousands of tests."""
        if variant not in self._reruns:
            self._reruns[variant] = commands.rerun(self.run, [], variant)
        return f"{self._reruns[variant]} {shell_command([test], self.run.cell.os)}"

    def is_inherited(self, rule: Rule) -> bool:
        return inherited(rule, self.run.version)
