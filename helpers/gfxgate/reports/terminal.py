"""The last screen of a run."""

import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path

from gfxgate import console
from gfxgate.records import THIS_OS, Run
from gfxgate.reports import facts
from gfxgate.reports.model import Cause, Finding, Notice, Report, by_test, tally
from gfxgate.results import measured, tracebacks
from gfxgate.results.outcomes import FAILURES
from gfxgate.text import clip, count, duration, shell_command, some

FEW_FAILURES = 5
"""Up to this many are printed with their tracebacks and output."""
_MOST_CAUSES, _MOST_TESTS, _MOST_NAMED, _MOST_OUTPUT = 10, 5, 3, 3000


def show(report: Report, folder: Path, verbose: bool = False) -> None:
    """With `verbose`, every list is whole and every failure has its traceback and output."""
    console.say_lines(_lines(report, folder, verbose))


def _lines(report: Report, folder: Path, verbose: bool) -> Iterator[str]:
    counted = report.counted_causes
    if verbose or sum(len(cause.findings) for cause in counted) <= FEW_FAILURES:
        for cause in counted:
            for finding in cause.findings:
                yield from _in_full(report, finding, verbose)
    causes = counted if verbose else counted[:_MOST_CAUSES]
    for cause in causes:
        yield from _cause(report, cause, verbose)
    if rest := counted[len(causes) :]:
        statuses = tally(sum((cause.statuses for cause in rest[1:]), rest[0].statuses))
        yield f"\nand {count(len(rest), 'more cause')}" + (f" ({statuses})" if statuses else "")
    if report.shared:
        yield f"\nWhat the wrong calls share: {report.shared}"
    yield ""
    for notice, findings in report.asides.items():
        yield from _notice(report, notice, findings, verbose)
    yield from _losses(report)
    for cell in report.cells:
        if report.several:
            yield f"{cell.verdict:<10} {cell.name}: {cell.reason}"
        else:
            yield from _about(cell.run, verbose)
    yield from (f"Problem: {problem}" for problem in report.problems)
    if counted:
        yield from _next_steps(report, folder)
    seconds = duration(sum(cell.run.seconds for cell in report.cells))
    yield f"{tally(report.counts) or 'no results'} in {seconds}"
    if report.new_only:
        yield f"Against the baseline: {report.changes}"
    elif report.statuses:
        yield f"Failures: {tally(report.statuses)}"
    yield f"Report: {folder / 'report.html'}"
    reason = f" ({report.cells[0].reason})" if len(report.cells) == 1 else ""
    yield f"Verdict: {report.shown_verdict}{reason}"


def _in_full(report: Report, finding: Finding, verbose: bool) -> Iterator[str]:
    result = finding.result
    yield f"\n==== {result.outcome}: {_name(report, [finding])}"
    attempt = next((one for one in result.attempts if one.outcome in FAILURES), None)
    # The message of a wrong call names the call, and its traceback shows only gfxgate's own code.
    with_traceback = verbose or not finding.wrong_call
    yield _indented(tracebacks.text_of(attempt) if attempt and with_traceback else result.message)
    if attempt and attempt.output.strip():
        yield "  ---- output"
        yield _indented(attempt.output if verbose else clip(attempt.output, _MOST_OUTPUT))
    if rule := result.rule:
        yield f"  The {rule.action} rule at {rule.source} does not excuse this."


def _cause(report: Report, cause: Cause, verbose: bool) -> Iterator[str]:
    yield f"\ncause: {cause.findings[0].error or cause.signature.message}"
    if cause.signature.context:
        yield f"       {cause.signature.context}"
    if call := cause.findings[0].wrong_call:
        yield f"       {call.call}"
        yield f"       {'; '.join(filter(None, [call.error, cause.shared]))}"
    tests = by_test(cause.findings)
    shown = tests if verbose else tests[:_MOST_TESTS]
    yield from (f"  {own[0].result.outcome:<9} {_name(report, own)}" for own in shown)
    if len(tests) > len(shown):
        statuses = f" (in all: {tally(cause.statuses)})" if cause.statuses else ""
        yield f"  and {len(tests) - len(shown):,} more{statuses}"


def _notice(
    report: Report, notice: Notice, findings: list[Finding], verbose: bool
) -> Iterator[str]:
    tests = by_test(findings)
    if tests and notice is Notice.NOT_RUN:
        why = f" ({findings[0].error})" if findings[0].error else ""
        yield f"{notice.heading}: {some((own[0].result.label for own in tests), _MOST_NAMED)}{why}"
    elif tests:
        shown = tests if verbose else tests[:_MOST_NAMED]
        lines = [": ".join(filter(None, [_name(report, own), own[0].error])) for own in shown]
        lines += [f"and {len(tests) - len(shown):,} more"] if len(tests) > len(shown) else []
        yield f"{notice.heading}: " + "\n  ".join(lines if len(lines) == 1 else ["", *lines])


def _name(report: Report, findings: list[Finding]) -> str:
    """One test, with its cells and its status."""
    first = findings[0]
    cells = _in(report, (one.cell.name for one in findings))
    return f"{first.result.label}{cells}" + (f" ({first.mark})" if first.mark else "")


def _losses(report: Report) -> Iterator[str]:
    groups = report.lost_tests
    if groups:
        yield f"Tests that no longer run ({sum(one.total for one in groups):,}):"
    for one in groups[:_MOST_CAUSES]:
        yield f"  {one.file}, {one.size}{_in(report, one.cells)}: {one.reason}"
    if rest := groups[_MOST_CAUSES:]:
        yield f"  and {sum(one.total for one in rest):,} more, which report.html lists"
    yield from (f"Worse{_in(report, [cell])}: {line}" for cell, line in report.lost_abilities)


def _in(report: Report, cells: Iterable[str]) -> str:
    return f" in {some(cells, 3)}" if report.several else ""


def _about(run: Run, verbose: bool) -> Iterator[str]:
    if used := [f"{source} ({hits:,})" for source, hits in run.rule_hits.items() if hits]:
        yield f"Tests matched by rules: {some(used)}"
    if idle := [f"{source} ({some(names, 2)})" for source, names in run.unmatched.items()]:
        yield f"Matched nothing: {some(idle)}"
    if run.plan and run.plan.left_out:
        yield f"Left out: {some((f'{name} ({why})' for name, why in run.plan.left_out.items()), 2)}"
    if lacking := measured.missing(run):
        yield f"Missing capabilities: {some(lacking, 10)}"
    if timings := [
        f"{measured.kernel_label(name)} ({measured.speed(one)})"
        for name, one in run.timings.items()
    ]:
        yield f"Timings: {some(timings, len(timings) if verbose else _MOST_NAMED)}"
    if run.unavailable:
        yield f"Missing packages: {some(run.unavailable, 10)}"
    if run.faults or run.kernel_log:
        yield from (f"{fact.label}: {fact.text}" for fact in facts.location(run))
    if run.kernel_log:
        yield "The kernel log ends:"
        yield from (f"  {line}" for line in run.kernel_log[-5:])


def _next_steps(report: Report, folder: Path) -> Iterator[str]:
    """A run has just become the last one made here. A merged one may be from any machine."""
    firsts = [cause.findings[0] for cause in report.counted_causes]
    first, test = firsts[0], firsts[0].result.id
    wrong = next((one for one in firsts if one.wrong_call), None)
    if report.decided is None:
        commands = [["repro", wrong.result.id]] if wrong else []
        again, issue = ["debug", test], ["issue"]
    else:
        commands = [["repro", str(folder / wrong.cell.folder), wrong.result.id]] if wrong else []
        again, issue = ["replay", str(folder / first.cell.folder), test], ["issue", str(folder)]
    commands += [issue] if first.cell.run.cell.is_inspection else [again, issue]
    yield "Next:"
    yield from (f"  {shell_command(['gfxgate', *words], THIS_OS)}" for words in commands)


def _indented(text: str) -> str:
    return textwrap.indent(text.strip("\n"), "  ")
