"""report.html: one self-contained page with every result, and as many tracebacks as fit."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gfxgate.records import Rule
from gfxgate.reports import facts, pages
from gfxgate.reports.model import Aside, CellReport, Finding, Report, Status
from gfxgate.results import tracebacks
from gfxgate.results.outcomes import Outcome
from gfxgate.rules.conditions import release

MOST_ROWS = 3000
MOST_ROWS_OF_AN_ASIDE = 500
MOST_BYTES_IN_FULL = 6_000_000
"""Rows have their tracebacks and output until they add up to this, and then only their messages."""
MOST_BYTES = 7_000_000
ROWS_BUILT_AT_ONCE = 200
"""The browser builds the contents of any further row when it is opened."""


@dataclass
class _Listing:
    """The findings of a cause or an aside, and the rows that the page has for them."""

    findings: Sequence[Finding]
    aside: Aside | None = None
    rows: list[str] = field(default_factory=list)

    @property
    def left_out(self) -> int:
        return len(self.findings) - len(self.rows)


@dataclass
class _RuleRow:
    unmatched: set[str]
    """Its names that match in no cell."""
    hits: dict[str, int] = field(default_factory=dict)
    """By cell."""
    inherited: bool = False


def render(report: Report) -> str:
    causes = [(cause, _Listing(cause.findings)) for cause in report.causes]
    asides = [_Listing(findings, aside) for aside, findings in report.asides.items() if findings]
    _fill([*(listing for _, listing in causes), *asides], report.several)
    channels = {cell.run.cell.channel for cell in report.cells}
    return pages.render(
        "report.html",
        report=report,
        causes=[(cause, listing) for cause, listing in causes if listing.rows],
        failures_left_out=sum(listing.left_out for _, listing in causes),
        asides=asides,
        kinds=dict.fromkeys([*report.statuses, *Outcome, *Aside]),
        channels=sorted(channels, key=lambda channel: (release(channel) or (99,), channel)),
        grid=_grid(report),
        failed=Counter(finding.cell.name for finding in report.failures),
        new=Counter(one.cell.name for one in report.failures if one.status is Status.NEW),
        rules=_rules(report),
        left_out=_left_out(report),
        facts=facts,
    )


def _fill(listings: list[_Listing], several: bool) -> None:
    """Give rows to as many findings as the limits allow."""
    size = 0
    for number, (listing, finding) in enumerate(_by_priority(listings)):
        if number == MOST_ROWS or size > MOST_BYTES:
            return
        row = pages.render(
            "finding.html",
            finding=finding,
            aside=listing.aside,
            several=several,
            in_full=size < MOST_BYTES_IN_FULL,
            deferred=number >= ROWS_BUILT_AT_ONCE,
            text_of=tracebacks.text_of,
        )
        listing.rows.append(row)
        size += len(row.encode())


def _by_priority(listings: list[_Listing]) -> Iterator[tuple[_Listing, Finding]]:
    """New failures first. Apart from that, each listing has its turn before any has another."""
    turns = sorted(
        (finding.status is not Status.NEW, turn, number)
        for number, listing in enumerate(listings)
        for turn, finding in enumerate(
            listing.findings[: MOST_ROWS_OF_AN_ASIDE if listing.aside else MOST_ROWS]
        )
    )
    return ((listings[number], listings[number].findings[turn]) for _, turn, number in turns)


def _grid(report: Report) -> dict[str, dict[str, list[CellReport]]]:
    """The cells by family and channel."""
    grid: dict[str, dict[str, list[CellReport]]] = {}
    for cell in sorted(report.cells, key=lambda cell: cell.run.cell.family):
        grid.setdefault(cell.run.cell.family, {}).setdefault(cell.run.cell.channel, []).append(cell)
    return grid


def _rules(report: Report) -> list[tuple[Rule, _RuleRow]]:
    rows: dict[Rule, _RuleRow] = {}
    for cell in report.cells:
        for rule, hits in cell.rule_hits:
            unmatched = set(cell.run.unmatched.get(rule.source, ()))
            row = rows.setdefault(rule, _RuleRow(unmatched))
            row.unmatched &= unmatched
            row.hits[cell.name] = hits
            row.inherited |= cell.is_inherited(rule)
    return sorted(rows.items(), key=lambda pair: -sum(pair[1].hits.values()))


def _left_out(report: Report) -> dict[tuple[str, str], list[str]]:
    """For each file and reason, the cells that left it out."""
    cells: dict[tuple[str, str], list[str]] = {}
    for cell in report.cells:
        for pair in cell.run.plan.left_out.items() if cell.run.plan else ():
            cells.setdefault(pair, []).append(cell.name)
    return cells
