"""summary.md: the story in brief. All text from tests goes into code spans, where it stays text."""

import re
from collections.abc import Iterator

from gfxgate.reports.model import ASIDES, CellReport, Report
from gfxgate.text import count, duration, first_line, some

_MOST_CAUSES, _MOST_TESTS, _MOST_LINES = 20, 5, 20


def render(story: Report) -> str:
    return "\n".join(_lines(story)) + "\n"


def code(text: str, limit: int = 300) -> str:
    text = first_line(text, limit) or " "
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _listed(title: str, items: list[str], total: int = 0) -> Iterator[str]:
    total = total or len(items)
    if items:
        yield from ("", f"### {title} ({total:,})", "")
        yield from (f"- {item}" for item in items[:_MOST_LINES])
        if total > _MOST_LINES:
            yield f"- and {total - _MOST_LINES:,} more"


def _lines(story: Report) -> Iterator[str]:
    yield f"## gfxgate: {story.verdict}"
    yield ""
    yield (
        ", ".join(f"{number:,} {outcome}" for outcome, number in story.counts.items())
        or "No results"
    )
    yield from ("", "| Cell | Wheel | Verdict | Why | Time |", "|---|---|---|---|---|")
    for run in (cell.run for cell in story.cells):
        row = [
            code(run.cell.name),
            code(run.version or "none"),
            f"**{run.verdict}**",
            code(run.reason),
        ]
        yield (
            "| "
            + " | ".join(text.replace("|", "\\|") for text in row)
            + f" | {duration(run.seconds)} |"
        )

    faults = [f"{code(cell)} {code(text)}" if cell else code(text) for cell, text in story.faults()]
    yield from _listed("Not the tests' fault", faults)
    yield from _failures(story)
    for key, title in ASIDES.items():
        findings = story.asides[key]
        yield from _listed(
            title, [code(f.result.label) for f in findings[:_MOST_LINES]], len(findings)
        )
    if len(story.cells) == 1:
        yield from _details(story.cells[0])


def _failures(story: Report) -> Iterator[str]:
    causes = story.causes()
    if causes:
        yield from ("", f"### Failures by cause ({len(story.failures):,})", "")
    for cause in causes[:_MOST_CAUSES]:
        new = f", {cause.new:,} new" if story.has_baseline else ""
        where = f" in {some(map(code, cause.cells))}" if len(story.cells) > 1 else ""
        yield f"- {code(cause.title)}: {count(len(cause.findings), 'result')}{new}{where}"
        tests = list(dict.fromkeys(finding.result.label for finding in cause.findings))
        yield from (f"  - {code(test)}" for test in tests[:_MOST_TESTS])
        if len(tests) > _MOST_TESTS:
            yield f"  - and {len(tests) - _MOST_TESTS:,} more"
        yield f"  - Rerun: {code(cause.findings[0].command, 2000)}"
    if len(causes) > _MOST_CAUSES:
        yield f"- and {count(len(causes) - _MOST_CAUSES, 'more cause')}; see report.html"


def _details(cell: CellReport) -> Iterator[str]:
    run = cell.run
    hits = [
        f"{code(rule.source)} {rule.action}: {count(number, 'test')}"
        + (", inherited from an older torch" if cell.is_inherited(rule) else "")
        for rule, number in sorted(cell.rule_hits, key=lambda pair: -pair[1])
        if number
    ]
    yield from _listed("Rules at work", hits)
    idle = [f"{code(source)}: {code(some(names))}" for source, names in run.unmatched.items()]
    yield from _listed("Rules with names that matched nothing", idle)
    left_out = run.plan.left_out if run.plan else {}
    yield from _listed(
        "Files left out", [f"{code(name)}: {code(why)}" for name, why in left_out.items()]
    )
    yield from _listed("Warnings", [code(warning) for warning in run.warnings])
