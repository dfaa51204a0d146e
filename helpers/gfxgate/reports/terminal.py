"""The last screen of a run."""

from pathlib import Path

from gfxgate.console import say
from gfxgate.records import Run
from gfxgate.reports.model import ASIDES, Report
from gfxgate.text import count, duration, first_line, some

_MOST_CAUSES, _MOST_TESTS = 10, 5


def show(story: Report, folder: Path) -> None:
    causes = story.causes()
    for cause in causes[:_MOST_CAUSES]:
        say(f"\ncause: {first_line(cause.findings[0].result.message) or cause.title}")
        for finding in cause.findings[:_MOST_TESTS]:
            where = f" in {finding.cell.run.cell.name}" if len(story.cells) > 1 else ""
            say(f"  {finding.result.outcome:<9} {finding.result.label}{where}")
        if len(cause.findings) > _MOST_TESTS:
            say(f"  and {len(cause.findings) - _MOST_TESTS:,} more")
    if len(causes) > _MOST_CAUSES:
        say(f"\nand {count(len(causes) - _MOST_CAUSES, 'more cause')}")
    say()
    for key, title in ASIDES.items():
        if findings := story.asides[key]:
            names = some((finding.result.label for finding in findings), 3)
            why = first_line(findings[0].result.message) if key == "not-run" else ""
            say(f"{title}: {names}" + (f" ({why})" if why else ""))
    for run in (cell.run for cell in story.cells):
        if len(story.cells) > 1:
            say(f"{run.verdict:<10} {run.cell.name}: {run.reason}")
        else:
            _show_what_was_hidden(run)
    for problem in story.problems:
        say(f"Problem: {problem}")
    counts = ", ".join(f"{number:,} {outcome}" for outcome, number in story.counts.items())
    say(f"{counts or 'no results'} in {duration(sum(cell.run.seconds for cell in story.cells))}")
    say(f"Report: {folder / 'report.html'}")
    reason = f" ({story.cells[0].run.reason})" if len(story.cells) == 1 else ""
    say(f"Verdict: {story.verdict}{reason}")


def _show_what_was_hidden(run: Run) -> None:
    if used := [f"{source} ({hits:,})" for source, hits in run.rule_hits.items() if hits]:
        say(f"Tests matched by rules: {some(used)}")
    if idle := [f"{source} ({some(names, 2)})" for source, names in run.unmatched.items()]:
        say(f"Matched nothing: {some(idle)}")
    if run.plan and run.plan.left_out:
        say(f"Left out: {some((f'{name} ({why})' for name, why in run.plan.left_out.items()), 2)}")
