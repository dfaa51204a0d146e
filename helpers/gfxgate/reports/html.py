"""report.html: one self-contained page, whose size does not grow with the number of results."""

from collections import Counter
from pathlib import Path

import jinja2

from gfxgate.records import Rule
from gfxgate.reports.model import ASIDES, Cause, CellReport, Finding, Report
from gfxgate.results.outcomes import FAILURES, Outcome
from gfxgate.rules.conditions import release
from gfxgate.text import clip, count, duration, printable

MOST_CAUSES = 200
MOST_FINDINGS = 2000
"""Failures on the page in all, shared fairly among the causes."""
MOST_WITH_OUTPUT = 300
MOST_ASIDES = 200


def render(story: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("page")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "duration": duration,
        "count": count,
        "clip": clip,
        "number": "{:,}".format,
    }
    causes = story.causes()
    page = environment.get_template("report.html").render(
        story=story,
        causes=[_excerpt(cause, min(len(causes), MOST_CAUSES)) for cause in causes[:MOST_CAUSES]],
        more_causes=max(0, len(causes) - MOST_CAUSES),
        channels=sorted(
            {cell.run.cell.channel for cell in story.cells}, key=lambda c: release(c) or (99,)
        ),
        grid=_grid(story),
        rules=_rules(story),
        left_out={
            k: v for cell in story.cells if cell.run.plan for k, v in cell.run.plan.left_out.items()
        },
        asides=ASIDES,
        most_asides=MOST_ASIDES,
        outcomes=[outcome for outcome in Outcome if outcome in story.counts],
        failure_kinds=FAILURES,
    )
    return printable(page)


def _excerpt(cause: Cause, causes: int) -> tuple[Cause, list[Finding], int]:
    """The findings to show, new ones first, and how many of them come with their output."""
    findings = sorted(cause.findings, key=lambda finding: finding.status != "new")
    return cause, findings[: MOST_FINDINGS // causes], max(1, MOST_WITH_OUTPUT // causes)


def _grid(story: Report) -> dict[str, dict[str, list[CellReport]]]:
    grid: dict[str, dict[str, list[CellReport]]] = {}
    for cell in sorted(story.cells, key=lambda cell: cell.run.cell.family):
        grid.setdefault(cell.run.cell.family, {}).setdefault(cell.run.cell.channel, []).append(cell)
    return grid


def _rules(story: Report) -> list[tuple[Rule, int, set[str], bool]]:
    """Each rule, its matches in all cells, its names that match in none, and if inherited."""
    hits: Counter[Rule] = Counter()
    idle: dict[Rule, set[str]] = {}
    inherited: set[Rule] = set()
    for cell in story.cells:
        for rule, number in cell.rule_hits:
            hits[rule] += number
            own = set(cell.run.unmatched.get(rule.source, ()))
            idle[rule] = idle.get(rule, own) & own
            inherited |= {rule} if cell.is_inherited(rule) else set()
    return [(rule, number, idle[rule], rule in inherited) for rule, number in hits.most_common()]
