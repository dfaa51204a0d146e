"""What the terminal, summary.md and report.html say about one run or a whole night."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import quote

from gfxgate.records import Run, Verdict, label
from gfxgate.reports import lost
from gfxgate.reports.cells import CellReport as CellReport
from gfxgate.reports.facts import text_fragment
from gfxgate.reports.index import Listed, ResultIndex
from gfxgate.results.baseline import CellBaseline, Change
from gfxgate.results.causes import Signature, error_of, pattern_of, signature_of
from gfxgate.results.judgement import Judged
from gfxgate.results.outcomes import FAILURES, Attempt, Outcome, Result
from gfxgate.results.tracebacks import text_of
from gfxgate.results.verdict import worst
from gfxgate.results.wheels import INSPECTED, WAIVED
from gfxgate.results.wrong_calls import WrongCall, shared_traits, wrong_call
from gfxgate.text import StrEnum, count, first_line, shell_command


class Status(StrEnum):
    """How a failure compares with the baseline, in the order in which failures are listed."""

    NEW = "new"
    NEVER_COMPARED = "never-compared"
    KNOWN = "known"

    @property
    def words(self) -> str:
        return self.value.replace("-", " ")


class Notice(StrEnum):
    """The lists of results that deserve a look although they are no failures."""

    SUSPECT = "suspect"
    CRASHED_THEN_PASSED = "crashed-then-passed"
    FLAKY = "flaky"
    FIXED = "fixed"
    XPASSED = "xpassed"
    EXCUSED = "excused"
    NOT_RUN = "not-run"

    @property
    def heading(self) -> str:
        return _HEADINGS[self]


_HEADINGS = {
    Notice.SUSPECT: "In flight when a GPU or the machine died",
    Notice.CRASHED_THEN_PASSED: "Crashed, then passed",
    Notice.FLAKY: "Flaky",
    Notice.FIXED: "Fixed since the baseline",
    Notice.XPASSED: "Passed although a rule expects them to fail",
    Notice.EXCUSED: "Failed as a rule expects",
    Notice.NOT_RUN: "Not run",
}
_NOTICE_OF = {
    Outcome.FLAKY: Notice.FLAKY,
    Outcome.XPASSED: Notice.XPASSED,
    Outcome.NOT_RUN: Notice.NOT_RUN,
}
_STATUS_OF = {
    Change.NEW: Status.NEW,
    Change.KNOWN: Status.KNOWN,
    None: Status.NEVER_COMPARED,
}
_LISTED_FIRST = {status: rank for rank, status in enumerate([*Status, None])}


@dataclass(frozen=True)
class Finding:
    """A result that the reports list: a failure, or an entry of a notice."""

    cell: CellReport
    result: Result
    position: int
    """Among the results of its cell."""
    status: Status | None = None
    """Only a failure has one, and only if there is a baseline."""
    since: str = ""
    """When a known failure began."""

    @cached_property
    def command(self) -> str:
        return self.cell.rerun(self.result.id, self.result.variant)

    @cached_property
    def wrong_call(self) -> WrongCall | None:
        """The aten call that gave a wrong result, if gfxgate's own check found one."""
        return wrong_call(self.result.message)

    def repro_command(self, folder: str) -> str:
        """`folder` is that of its cell, as seen from the page or summary that shows the command."""
        words = ["gfxgate", "repro", folder.rstrip("/") or ".", self.result.id]
        return shell_command(words, self.cell.run.cell.os)

    @property
    def mark(self) -> str:
        """Its status, with the date of a known failure."""
        words = self.status.words if self.status else ""
        return f"{words} since {self.since}" if self.since else words

    @cached_property
    def error(self) -> str:
        """The first line of what it really raised, or of why it did not run."""
        return first_line(error_of(self.result)[0])

    @cached_property
    def tracebacks(self) -> list[str]:
        """The text of each attempt, which both its cell's page and the night's may show."""
        return list(map(text_of, self.result.attempts))

    def log_of(self, attempt: Attempt) -> str:
        """An attempt's log in the cell's folder, which a browser opens where this test begins."""
        return f"logs/{quote(attempt.worker)}.log#:~:text={self._place_in_log}"

    @cached_property
    def _place_in_log(self) -> str:
        return text_fragment(f"test] {self.result.id}")

    @cached_property
    def signature(self) -> Signature:
        return signature_of(self.result)


@dataclass
class Cause:
    signature: Signature
    findings: list[Finding] = field(default_factory=list)
    """New failures come first."""

    @property
    def cells(self) -> Counter[str]:
        return Counter(finding.cell.name for finding in self.findings)

    @property
    def statuses(self) -> Counter[Status]:
        return Counter(finding.status for finding in self.findings if finding.status)

    @property
    def shared(self) -> str:
        """What its wrong calls have in common, such as "only bfloat16, backward"."""
        return _shared(self.findings)


@dataclass
class Report:
    cells: list[CellReport] = field(default_factory=list)
    problems: Sequence[str] = ()
    has_baseline: bool = False
    decided: Verdict | None = None
    """The gate's verdict, which only `gfxgate report` has."""
    parent: str = ""
    """The address of the night's page, if this is the report of one of its cells."""
    failures: list[Finding] = field(default_factory=list)
    asides: dict[Notice, list[Finding]] = field(default_factory=lambda: {key: [] for key in Notice})
    """The findings of each notice."""
    index: ResultIndex = field(default_factory=ResultIndex)
    new_only: bool = False
    """The verdict counts no known failure."""

    @classmethod
    def of(
        cls,
        run: Run,
        results: Sequence[Result],
        baseline: CellBaseline | None = None,
        *,
        judged: Judged | None = None,
        new_only: bool = False,
    ) -> "Report":
        cell = CellReport(run, logs=_logs(results), reviewed=judged)
        report = cls([cell], has_baseline=baseline is not None, new_only=new_only)
        failed_before = {key[0] for key in baseline.failing} if baseline else set()
        listed: dict[int, Listed] = {}
        usual = Outcome.PASSED, Outcome.SKIPPED
        for position, result in enumerate(results):
            if result.outcome in usual and result.id not in failed_before:
                continue
            if result.outcome in FAILURES:
                failure = Finding(cell, result, position, *_status(result, baseline, new_only))
                report.failures.append(failure)
                listed[position] = Listed(str(failure.status or ""), failure.signature)
                cell.new += failure.status is Status.NEW
            if notice := _notice(result, baseline):
                report.asides[notice].append(Finding(cell, result, position))
                listed.setdefault(position, Listed(notice.value))
        report.index.add(results, listed, cell.judged.losses.tests)
        return report

    def absorb(self, other: "Report", folder: str) -> None:
        """Take in the report of one cell, whose own files are in `folder`."""
        other.cells[0].folder = folder
        self.cells += other.cells
        self.failures += other.failures
        for key, findings in other.asides.items():
            self.asides[key] += findings
        self.index.absorb(other.index)

    @property
    def several(self) -> bool:
        """Whether a result needs its cell's name beside it."""
        return len(self.cells) > 1

    @property
    def verdict(self) -> Verdict:
        verdicts = [cell.judged.verdict for cell in self.cells]
        return self.decided or worst([*verdicts, Verdict.INCOMPLETE] if self.problems else verdicts)

    @property
    def shown_verdict(self) -> str:
        """The verdict, unless it would call something passed that no test has shown."""
        words = set(self.verdicts)
        if self.cells and words <= {INSPECTED, WAIVED} and self.verdict is Verdict.PASSED:
            return min(words)
        return WAIVED if words == {WAIVED} and not self.decided else self.verdict.value

    @property
    def verdicts(self) -> Counter[str]:
        """How many cells are in each state, the worst first."""
        cells = sorted(self.cells, key=lambda cell: cell.judged.verdict.rank)
        return Counter(cell.verdict for cell in cells)

    @property
    def counts(self) -> dict[Outcome, int]:
        totals = {one: sum(cell.run.counts.get(one, 0) for cell in self.cells) for one in Outcome}
        return {outcome: total for outcome, total in totals.items() if total}

    @property
    def statuses(self) -> dict[Status, int]:
        totals = Counter(finding.status for finding in self.failures)
        return {status: totals[status] for status in Status if totals[status]}

    @cached_property
    def causes(self) -> list[Cause]:
        return by_cause(self.failures)

    @cached_property
    def counted_causes(self) -> list[Cause]:
        """The causes of the failures that count against the verdict."""
        if not self.new_only:
            return self.causes
        return by_cause(one for one in self.failures if one.status is not Status.KNOWN)

    @property
    def not_counted(self) -> list[Finding]:
        return [one for one in self.failures if self.new_only and one.status is Status.KNOWN]

    @property
    def changes(self) -> str:
        """Such as `2 new failures, 1 fixed; 30 known failures not counted`, under --new-only."""
        statuses = self.statuses
        others = {
            "never compared": statuses.get(Status.NEVER_COMPARED),
            "fixed": len(self.asides[Notice.FIXED]),
            "lost": sum(group.total for group in self.lost_tests),
        }
        parts = [count(statuses.get(Status.NEW, 0), "new failure")]
        parts += (f"{total:,} {words}" for words, total in others.items() if total)
        known = statuses.get(Status.KNOWN)
        return ", ".join(parts) + (
            f"; {count(known, 'known failure')} not counted" if known else ""
        )

    @cached_property
    def lost_tests(self) -> list[lost.LostGroup]:
        return lost.tests_by_file_and_reason((one.name, one.judged.losses) for one in self.cells)

    @property
    def lost_abilities(self) -> list[tuple[str, str]]:
        """Each lost capability and slower kernel, with its cell's name."""
        return [
            (one.name, line) for one in self.cells for line in lost.abilities(one.judged.losses)
        ]

    @property
    def shared(self) -> str:
        """What the wrong calls of several causes have in common."""
        several = sum(bool(cause.findings[0].wrong_call) for cause in self.causes) > 1
        return _shared(self.failures) if several else ""

    def faults(self) -> Iterator[tuple[str, str]]:
        """What went wrong that is no test's fault, each with its cell's name."""
        yield from (("", problem) for problem in self.problems)
        for run in (cell.judged.counted if self.new_only else cell.run for cell in self.cells):
            stop = [run.stop.message] if run.stop else []
            yield from ((run.cell.name, text) for text in (*stop, *run.faults, *run.gaps))


def by_cause(findings: Iterable[Finding]) -> list[Cause]:
    """The causes with new failures come first, then the largest."""
    causes: dict[Signature, Cause] = {}
    for finding in sorted(findings, key=lambda finding: _LISTED_FIRST[finding.status]):
        causes.setdefault(finding.signature, Cause(finding.signature)).findings.append(finding)
    return sorted(
        causes.values(),
        key=lambda cause: (_LISTED_FIRST[cause.findings[0].status], -len(cause.findings)),
    )


def by_test(findings: Iterable[Finding]) -> list[list[Finding]]:
    """The findings of each test, across cells. They share a status, a date and an error."""
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        error = pattern_of(finding.error) if finding.result.attempts else ""
        day = finding.since.partition(" ")[0]
        groups.setdefault((finding.result.key, finding.status, day, error), []).append(finding)
    return list(groups.values())


def tally(counts: dict[Outcome, int] | dict[Status, int]) -> str:
    """`2 new, 3 known`, or the like for outcomes."""
    return ", ".join(
        f"{number:,} {key.words if isinstance(key, Status) else key}"
        for key, number in counts.items()
    )


def _shared(findings: Iterable[Finding]) -> str:
    return shared_traits(finding.result.message for finding in findings if finding.wrong_call)


def _logs(results: Iterable[Result]) -> dict[str, list[str]]:
    """A worker runs one file in one variant, so any of its results tells which."""
    by_worker = {attempt.worker: result for result in results for attempt in result.attempts}
    logs: dict[str, list[str]] = {}
    for worker in sorted(filter(None, by_worker)):
        result = by_worker[worker]
        logs.setdefault(label(result.file, result.variant), []).append(worker)
    return logs


def _status(
    result: Result, baseline: CellBaseline | None, new_only: bool
) -> tuple[Status | None, str]:
    """A failure's status, and since when the test has failed."""
    if baseline is None:
        return None, ""
    status = _STATUS_OF[baseline.change(result)]
    if new_only and status is Status.KNOWN and result.key not in baseline.errors:
        status = Status.NEVER_COMPARED  # An older baseline has no error to compare, so it counts.
    return status, str(baseline.failing.get(result.key, ""))


def _notice(result: Result, baseline: CellBaseline | None) -> Notice | None:
    if result.outcome is Outcome.PASSED:
        return Notice.FIXED if baseline and baseline.change(result) is Change.FIXED else None
    if result.suspect:
        return Notice.SUSPECT
    if result.crashed_then_passed:
        return Notice.CRASHED_THEN_PASSED
    if result.outcome is Outcome.XFAILED and result.rule:
        return Notice.EXCUSED
    return _NOTICE_OF.get(result.outcome)
