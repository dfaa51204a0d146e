"""What a reader needs to know about one run or a whole night. Every report tells this story."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gfxgate.records import Rule, Run, Verdict, label
from gfxgate.reports import commands
from gfxgate.results.causes import cause_of
from gfxgate.results.merge import Merged
from gfxgate.results.outcomes import FAILURES, Outcome, Result
from gfxgate.results.verdict import worst
from gfxgate.rules.conditions import inherited

SLOWEST = 25
# The lists of results that deserve a look although they are no failures.
ASIDES = {
    "suspect": "In flight when a GPU or the machine died",
    "crashed-then-passed": "Crashed, then passed",
    "flaky": "Flaky",
    "fixed": "Fixed since the baseline",
    "xpassed": "Passed although a rule expects them to fail",
    "not-run": "Not run",
}


@dataclass
class CellReport:
    run: Run
    folder: str = ""
    """Its own folder, relative to the page."""

    @property
    def rule_hits(self) -> Iterator[tuple[Rule, int]]:
        rules = (rule for rule in self.run.rules if rule.source in self.run.rule_hits)
        return ((rule, self.run.rule_hits[rule.source]) for rule in rules)

    def is_inherited(self, rule: Rule) -> bool:
        return inherited(rule, self.run.version)


@dataclass(frozen=True)
class Finding:
    cell: CellReport
    result: Result
    status: str
    """A key of ASIDES; or `new` or `known` for a failure, if there is a baseline."""

    @property
    def command(self) -> str:
        return commands.rerun(self.cell.run, [self.result.id], self.result.variant)


@dataclass
class Cause:
    title: str
    findings: list[Finding] = field(default_factory=list)

    @property
    def cells(self) -> Counter[str]:
        return Counter(finding.cell.run.cell.name for finding in self.findings)

    @property
    def new(self) -> int:
        return sum(finding.status == "new" for finding in self.findings)


@dataclass
class FileRow:
    counts: Counter[Outcome] = field(default_factory=Counter)
    seconds: float = 0


@dataclass
class Report:
    cells: list[CellReport] = field(default_factory=list)
    problems: Sequence[str] = ()
    has_baseline: bool = False
    failures: list[Finding] = field(default_factory=list)
    asides: dict[str, list[Finding]] = field(default_factory=lambda: {key: [] for key in ASIDES})
    files: dict[str, FileRow] = field(default_factory=dict)
    slowest: list[Finding] = field(default_factory=list)

    @classmethod
    def of(cls, run: Run, results: Sequence[Result], baseline: Merged | None = None) -> "Report":
        cell = CellReport(run)
        story = cls([cell], has_baseline=baseline is not None)
        failed_before = (
            {r.key for r in baseline.results if r.outcome in FAILURES} if baseline else set()
        )
        for result in results:
            name = label(result.file, result.variant)
            row = story.files.get(name) or story.files.setdefault(name, FileRow())
            row.counts[result.outcome] += 1
            row.seconds += result.seconds
            known = bool(failed_before) and result.key in failed_before
            if result.outcome in FAILURES:
                status = ("known" if known else "new") if baseline else ""
                story.failures.append(Finding(cell, result, status))
            if aside := _aside(result, known):
                story.asides[aside].append(Finding(cell, result, aside))
        slowest = heapq.nlargest(SLOWEST, results, key=lambda result: result.seconds)
        story.slowest = [Finding(cell, result, "") for result in slowest if result.seconds]
        return story

    def absorb(self, other: "Report", folder: str) -> None:
        """Take in the story of one cell, whose own reports are in `folder`."""
        other.cells[0].folder = folder
        self.cells += other.cells
        self.failures += other.failures
        for key, findings in other.asides.items():
            self.asides[key] += findings
        for name, row in other.files.items():
            own = self.files.setdefault(name, FileRow())
            own.counts += row.counts
            own.seconds += row.seconds
        self.slowest = heapq.nlargest(
            SLOWEST, self.slowest + other.slowest, key=lambda f: f.result.seconds
        )

    @property
    def verdict(self) -> Verdict:
        verdicts = [cell.run.verdict for cell in self.cells]
        return worst([*verdicts, Verdict.INCOMPLETE] if self.problems else verdicts)

    @property
    def counts(self) -> dict[Outcome, int]:
        totals = {one: sum(cell.run.counts.get(one, 0) for cell in self.cells) for one in Outcome}
        return {outcome: total for outcome, total in totals.items() if total}

    def causes(self) -> list[Cause]:
        """Failures by cause: those with new ones first, then the largest."""
        by_title: dict[str, Cause] = {}
        for finding in self.failures:
            title = cause_of(finding.result)
            by_title.setdefault(title, Cause(title)).findings.append(finding)
        return sorted(by_title.values(), key=lambda cause: (not cause.new, -len(cause.findings)))

    def faults(self) -> Iterator[tuple[str, str]]:
        """What went wrong that is no test's fault, each with its cell's name."""
        yield from (("", problem) for problem in self.problems)
        for run in (cell.run for cell in self.cells):
            stop = [run.stop.message] if run.stop else []
            yield from ((run.cell.name, text) for text in (*stop, *run.faults, *run.gaps))


def _aside(result: Result, failed_before: bool) -> str:
    if result.outcome is Outcome.PASSED:
        return "fixed" if failed_before else ""
    if result.suspect:
        return "suspect"
    if result.crashed_then_passed:
        return "crashed-then-passed"
    return result.outcome.value if result.outcome.value in ASIDES else ""
