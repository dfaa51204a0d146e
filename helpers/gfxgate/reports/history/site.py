"""The static site of `gfxgate history page`."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from gfxgate import files
from gfxgate.catalog import Catalog
from gfxgate.errors import BadInput
from gfxgate.history.judged import JudgedHistory
from gfxgate.history.questions.good import good_wheels
from gfxgate.history.storage.reading import History, RunFilter
from gfxgate.reports import INDEX_PAGE, pages
from gfxgate.reports.history import data, published, wheels
from gfxgate.reports.history.links import Linker
from gfxgate.reports.privacy import Scrubber

MARK = 'id="gfxgate-history"'
"""Tells our index.html from one that must not be overwritten."""
_ADDRESSES = ("link", "night_link", "job")


def write(
    out: Path,
    history: History,
    catalog: Catalog,
    filters: RunFilter,
    max_drop: float,
    report: Path | None,
    most_megabytes: int,
) -> list[Path]:
    """Write index.html and good.json, and add `report`. Other files stay as they are."""
    index, listing = out / "index.html", out / "good.json"
    if out.is_file() or (index.exists() and not _is_ours(files.read_text(index, 256))):
        raise BadInput(
            f"{index if index.exists() else out} is not a history page. Give another --out."
        )
    if report:
        published.add(out, report)
    judged = JudgedHistory(history, max_drop)
    scrub = functools.cache(Scrubber(()).text)
    found = good_wheels(history, catalog, filters, judged=judged)
    good = [wheels.for_the_public(wheel, judged) for wheel in found]
    files.write(listing, msgspec.json.format(msgspec.json.encode(_public(good, scrub))) + b"\n")
    panels = _public(wheels.panels(good, judged, catalog, filters), scrub)
    while True:  # The page counts toward the size, and links only to the reports that remain.
        linker = Linker(history, out, published.found(out))
        site = data.gather(judged, filters, wheels.cards(catalog), linker)
        files.write(index, _page(site, panels, scrub))
        if not published.trim(out, most_megabytes * 1_000_000):
            return [index, listing]


def _is_ours(page: str) -> bool:
    """The site may share a folder with a report, whose index.html only leads to report.html."""
    return MARK in page or page == INDEX_PAGE


def _page(site: data.Site, panels: object, scrub: Callable[[str], str]) -> str:
    public = _public(site, scrub)
    return pages.render(
        "history/history.html",
        site=public,
        wheels=panels,
        rows=[cell for cell in public["cells"] if cell["runs"]],
        night_links=_night_links(site.cells),
    )


def _public(records: object, scrub: Callable[[str], str]) -> Any:
    """Records as lists and dictionaries, with no home folder or secret in any text."""

    def clean(value: object) -> object:
        if isinstance(value, dict):
            return {key: one if key in _ADDRESSES else clean(one) for key, one in value.items()}
        if isinstance(value, list | tuple):
            return list(map(clean, value))
        return scrub(value) if isinstance(value, str) else value

    return clean(msgspec.to_builtins(records))


def _night_links(cells: Sequence[data.CellRow]) -> dict[str, str]:
    """The link of each night whose runs are all in one report."""
    links: dict[str, set[str]] = {}
    for run in (run for cell in cells for run in cell.runs if run.night_link):
        links.setdefault(run.night, set()).add(run.night_link)
    return {night: found.pop() for night, found in links.items() if len(found) == 1}
