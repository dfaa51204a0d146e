"""Where a square of the grid leads."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from gfxgate.history.storage.reading import History
from gfxgate.records import Cell
from gfxgate.reports.facts import href
from gfxgate.reports.history.published import PublishedReport
from gfxgate.results.summaries import Summary


class Links(NamedTuple):
    own: str
    """The run's report, or else its CI job."""
    night: str
    """The report that holds the run, with whatever other cells that has."""
    job: str


class Linker:
    def __init__(self, history: History, out: Path, published: Sequence[PublishedReport]) -> None:
        self._history, self._out, self._published = history, out, published
        self._attempts: dict[Cell, dict[str, tuple[Summary, str]]] = {}

    def of(self, run: Summary) -> Links:
        """A run leads to the first that exists of its report in the site, its --report-url, its
        CI job, and its report on this disk."""
        folders = self._folders_of(run)
        merged_first = sorted(folders, key=lambda pair: pair[0].num_shards > 1)
        stored = [link for _, link in merged_first]
        given = next(filter(None, map(href, stored)), "")
        job = next(filter(None, (href(one.job_url) for one, _ in folders)), "")
        for report in reversed(self._published):
            if page := report.page_of(run):
                return Links(page, report.page, job or given)
        if given:
            return Links(_for_cell(given, run.cell), given, job)
        # A site that holds reports is to be published, and no path on this disk goes with it.
        local = "" if self._published else self._way_to(stored)
        return Links(job or local, job or local, job)

    def _folders_of(self, run: Summary) -> list[tuple[Summary, str]]:
        """Each folder of a run with its link. A shard that has the run's verdict comes first."""
        if run.cell not in self._attempts:
            links = dict(self._history.rows_of(run.cell, "attempts", "digest, link"))
            attempts = self._history.attempts(run.cell)
            self._attempts[run.cell] = {one.digest: (one, links[one.digest]) for one in attempts}
        return sorted(
            (self._attempts[run.cell][digest] for digest in run.attempts),
            key=lambda pair: (pair[0].verdict is run.verdict, pair[0].num_shards, pair[0].finished),
            reverse=True,
        )

    def _way_to(self, paths: Sequence[str]) -> str:
        for report in filter(os.path.isfile, paths):
            try:
                return "./" + quote(PurePath(os.path.relpath(report, self._out)).as_posix())
            except ValueError:  # On another Windows drive.
                return Path(report).as_uri()
        return ""


def _for_cell(address: str, cell: Cell) -> str:
    """The address of a report or of its folder, filtered to one cell."""
    parts = urlsplit(address)
    path = parts.path + "report.html" if parts.path.endswith("/") else parts.path
    return parts._replace(path=path, fragment=parts.fragment or f"cell={cell.name}").geturl()
