"""report.html: one self-contained page with every result, and as many tracebacks as fit."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from gfxgate import versions
from gfxgate.records import Rule
from gfxgate.reports import capabilities, facts, pages
from gfxgate.reports.model import CellReport, Finding, Notice, Report, Status
from gfxgate.results import measured
from gfxgate.results.causes import Signature
from gfxgate.results.outcomes import Outcome

MOST_ROWS = 3000
MOST_ROWS_OF_A_NOTICE = 500
MOST_BYTES_IN_FULL = 6_000_000
"""Rows have their tracebacks and output until they add up to this, and then only their messages."""
MOST_BYTES = 7_000_000
ROWS_BUILT_AT_ONCE = 200
"""The browser builds the contents of any further row when it is opened."""


@dataclass
class _Listing:
    """The findings of a cause or a notice, and the rows that the page has for them."""

    name: str
    findings: Sequence[Finding]
    notice: Notice | None = None
    rows: dict[int, str] = field(default_factory=dict)
    """By position among the findings."""

    @property
    def html(self) -> str:
        return "".join(row for _, row in sorted(self.rows.items()))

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
    causes = [
        (cause, _Listing(f"cause-{number}", cause.findings))
        for number, cause in enumerate(report.causes)
    ]
    notices = [_Listing(notice.value, own, notice) for notice, own in report.asides.items() if own]
    _fill([*(listing for _, listing in causes), *notices], report.several)
    names: dict[Signature | str, str] = {cause.signature: one.name for cause, one in causes}
    names |= {listing.name: listing.name for listing in notices}
    channels = {cell.run.cell.channel for cell in report.cells}
    return pages.render(
        "report/report.html",
        report=report,
        index=report.index.packed(names, {status.value: status.words for status in Status}),
        causes=[(cause, listing) for cause, listing in causes if listing.rows],
        failures_left_out=sum(listing.left_out for _, listing in causes),
        notices=notices,
        kinds=dict.fromkeys([*report.statuses, *Outcome, *Notice]),
        channels=sorted(channels, key=versions.channel_order),
        grid=_grid(report),
        rules=_rules(report),
        left_out=_left_out(report),
        facts=facts,
        measured=measured,
        capabilities_of=capabilities.listed,
    )


def _fill(listings: list[_Listing], several: bool) -> None:
    """Give rows to as many findings as the limits allow."""
    render_row = pages.macro("report/finding.html", "row")
    rows = size = 0
    for listing, position in _by_priority(listings):
        if rows == MOST_ROWS or size > MOST_BYTES:
            return
        if listing.notice and len(listing.rows) == MOST_ROWS_OF_A_NOTICE:
            continue
        listing.rows[position] = row = render_row(
            listing.findings[position],
            listing.notice,
            several=several,
            in_full=size < MOST_BYTES_IN_FULL,
            deferred=rows >= ROWS_BUILT_AT_ONCE,
        )
        rows, size = rows + 1, size + len(row.encode())


def _by_priority(listings: list[_Listing]) -> list[tuple[_Listing, int]]:
    """The cells take turns. A cell gives its new failures first, and its listings take turns."""
    by_cell: defaultdict[str, list[tuple[bool, int, int, int]]] = defaultdict(list)
    for number, listing in enumerate(listings):
        turns: Counter[str] = Counter()
        for position, finding in enumerate(listing.findings):
            turns[cell := finding.cell.name] += 1
            by_cell[cell].append((finding.status is not Status.NEW, turns[cell], number, position))
    ranked = (pair for own in by_cell.values() for pair in enumerate(sorted(own)))
    return [(listings[number], position) for _, (*_, number, position) in sorted(ranked)]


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
