"""The static site of `gfxgate history page`."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from urllib.parse import quote

import msgspec

from gfxgate import files
from gfxgate.catalog import Catalog
from gfxgate.errors import BadInput
from gfxgate.history.questions.flaky import flaky_tests
from gfxgate.history.questions.good import good_wheels
from gfxgate.history.questions.runners import runners
from gfxgate.history.questions.slower import slowdowns
from gfxgate.history.storage.counts import ExpectedCounts
from gfxgate.history.storage.reading import Filters, History
from gfxgate.history.storage.summaries import Summary, day_of
from gfxgate.records import Cell, Verdict, label
from gfxgate.reports import pages
from gfxgate.reports.history import charts, text
from gfxgate.results.outcomes import FAILURES
from gfxgate.text import duration

MOST_NIGHTS = 60
MOST_ROWS = 50
MARK = 'id="gfxgate-history"'
"""Tells our index.html from one that must not be overwritten."""


@dataclass(frozen=True)
class Square:
    """A run in the grid."""

    run: Summary
    verdict: Verdict
    reason: str
    link: str

    @property
    def failures(self) -> int:
        return sum(self.run.counts.get(outcome, 0) for outcome in FAILURES)


@dataclass(frozen=True)
class Row:
    cell: Cell
    nights: dict[str, list[Square]]


def write(
    out: Path, history: History, catalog: Catalog, filters: Filters, max_drop: float
) -> list[Path]:
    """Write index.html and good.json. Other files in the folder are left as they are."""
    index, listing = out / "index.html", out / "good.json"
    if out.is_file() or (index.exists() and MARK not in files.read_text(index, 256)):
        raise BadInput(
            f"{index if index.exists() else out} is not a history page. Give another --out."
        )
    rows = list(_rows(history, filters, max_drop, out))
    nights = sorted({night for row in rows for night in row.nights})[-MOST_NIGHTS:]
    rows = [
        Row(row.cell, {night: row.nights[night] for night in nights if night in row.nights})
        for row in rows
    ]
    rows = [row for row in rows if row.nights]
    wheels = good_wheels(history, catalog, filters, max_drop)
    page = pages.render(
        "history/history.html",
        nights=nights,
        rows=rows,
        night_links=_night_links(rows),
        charts=[_charts_of(rows, nights), *(_charts_of([row], nights) for row in rows)],
        wheels=wheels,
        flaky=flaky_tests(history, filters),
        slower=slowdowns(history, filters),
        runners=runners(history, filters),
        most_rows=MOST_ROWS,
        unknown_runner=text.UNKNOWN_RUNNER,
        day_of=day_of,
        label=label,
    )
    files.write(index, page)
    files.write(listing, msgspec.json.format(msgspec.json.encode(wheels)) + b"\n")
    return [index, listing]


def _rows(history: History, filters: Filters, max_drop: float, out: Path) -> Iterator[Row]:
    for cell in history.cells(filters):
        runs = history.runs(cell)
        expected, nights = ExpectedCounts(history, cell, runs), dict[str, list[Square]]()
        for run in (run for run in runs if run.started >= filters.since):
            verdict, reason = run.verdict, run.reason
            if verdict is Verdict.PASSED and expected.fell(run, max_drop):
                verdict = Verdict.INCOMPLETE
                usual = expected.at(run.started, narrowed=False)
                reason = f"{run.executed:,} tests ran, against {usual:,} expected"
            link = _link(run, history.links(run), out)
            nights.setdefault(day_of(run.started), []).append(Square(run, verdict, reason, link))
        yield Row(cell, nights)


def _link(run: Summary, links: Sequence[str], out: Path) -> str:
    """The report's address; or else the CI job's; or else the way to a report on this disk."""
    for address in (*links, run.job_url):
        if address.startswith(("https://", "http://")):
            return address
    for report in filter(os.path.isfile, links):
        try:
            return "./" + quote(PurePath(os.path.relpath(report, out)).as_posix())
        except ValueError:  # On another Windows drive.
            return Path(report).as_uri()
    return ""


def _night_links(rows: Sequence[Row]) -> dict[str, str]:
    """The link of each night whose runs all have the same one."""
    links: dict[str, set[str]] = {}
    for row in rows:
        for night, squares in row.nights.items():
            links.setdefault(night, set()).update(one.link for one in squares if one.link)
    return {night: found.pop() for night, found in links.items() if len(found) == 1}


def _charts_of(rows: Sequence[Row], nights: Sequence[str]) -> list[charts.Chart]:
    """Totals of each cell's last run of each night. A run of the whole suite is preferred."""
    rates, tests, times = dict[str, float](), dict[str, float](), dict[str, float]()
    for night in nights:
        tried = ([one for one in row.nights.get(night, ()) if one.run.executed] for row in rows)
        last = [
            max(reversed(squares), key=lambda one: not one.run.narrowed)
            for squares in tried
            if squares
        ]
        if last:
            tests[night] = sum(one.run.executed for one in last)
            rates[night] = 100 * (1 - sum(one.failures for one in last) / tests[night])
            times[night] = sum(one.run.seconds for one in last)
    return [
        charts.line("Pass rate", nights, rates, "{:.2f}%".format, top=100),
        charts.line("Tests that ran", nights, tests, "{:,.0f}".format),
        charts.line("Time, summed over shards", nights, times, duration),
    ]
