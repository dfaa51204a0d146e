"""The reports that the site holds under reports/, and keeping the site within a size."""

import functools
import html
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

import msgspec

from gfxgate import console, files
from gfxgate.errors import BadInput
from gfxgate.records import Record
from gfxgate.reports import index, pages
from gfxgate.reports.facts import text_fragment
from gfxgate.reports.privacy import Scrubber
from gfxgate.results.attempts import found_in
from gfxgate.results.summaries import Summary, in_utc

REPORTS, MANIFEST, PAGE, REMOVED = "reports", "published.json", "report.html", "removed.html"
# Text from tests is escaped, so in a page these can only be the page's own markup.
_FILE_LINK = re.compile(r'(?<=<a class="file" href=")\./([^"#]*)([^"]*)')
_PIECE = re.compile(
    r'(?<=<script id="index" type="application/octet-stream">)(?P<index>[^<]*)'
    r"|(?<=<script>).*?(?=</script>)|(?<=<style>).*?(?=</style>)"
    r'|(?<=\.log#:~:text=)(?P<place>[^"<]+)'
    r'|(?P<text>(?<=>)[^<]+|(?<= title=")[^"]+|(?<=<a href=")http[^"]+)',
    re.DOTALL,
)


class _CellPage(Record, frozen=True):
    started: str
    folder: str


class _Manifest(Record, frozen=True):
    cells: dict[str, _CellPage]


@dataclass(frozen=True)
class PublishedReport:
    path: Path
    cells: dict[str, _CellPage]

    @property
    def page(self) -> str:
        """Its address, relative to the site."""
        return quote(f"{REPORTS}/{self.path.name}/{PAGE}")

    def page_of(self, run: Summary) -> str:
        """The address of a run's own page, if this report has the run."""
        own = self.cells.get(run.cell.name)
        if not own or own.started not in (run.started, *run.starts):
            return ""
        return quote(f"{REPORTS}/{self.path.name}/{own.folder}{PAGE}")


def found(site: Path) -> list[PublishedReport]:
    """Oldest first. Any other folder under reports/ is not ours."""
    reports = []
    for path in sorted(site.glob(f"{REPORTS}/*/{MANIFEST}")):
        try:
            manifest = msgspec.json.decode(files.read_text(path), type=_Manifest)
        except msgspec.DecodeError as error:
            raise BadInput(f"{path} is damaged ({error}). Delete its folder.") from None
        reports.append(PublishedReport(path.parent, manifest.cells))
    return reports


def add(site: Path, report: Path) -> None:
    """Copy a report's pages and logs, without home folders or secrets."""
    if not (report / PAGE).is_file():
        raise BadInput(f"--report {report} has no {PAGE}. Give the --out of `gfxgate report`.")
    if report.resolve().is_relative_to(site.resolve() / REPORTS):
        raise BadInput(f"--report {report} is inside the site. Give a folder outside it.")
    shards = found_in([str(report)]).shards
    scrub = Scrubber(run for _, run in shards).text
    started = max(in_utc(run.started) for _, run in shards) or "undated"
    target = site / REPORTS / started[:19].replace(":", "")
    if (target / MANIFEST).exists():
        files.remove_tree(target)

    cells = {}
    for folder, run in shards:
        relative = folder.path.relative_to(report)
        prefix = "".join(f"{part}/" for part in relative.parts)
        cells[run.cell.name] = _CellPage(in_utc(run.started), prefix)
        for log in (log for log in folder.logs.glob("*.log") if not log.is_symlink()):
            _write(target / relative / "logs" / log.name, scrub(files.read_text(log, 64)))
    for prefix in {"", *(cell.folder for cell in cells.values())}:
        page = files.read_text(report / prefix / PAGE, 256)
        _write(target / prefix / PAGE, _scrubbed(page, functools.cache(scrub)))
    jobs = {host.job_url: run.cell.name for _, run in shards for host in run.hosts}
    _write(target / REMOVED, pages.render("history/removed.html", jobs=jobs))
    _relink(target)
    files.write(target / MANIFEST, msgspec.json.encode(_Manifest(cells)))


def trim(site: Path, limit: int) -> bool:
    """Remove files until the site has at most `limit` bytes. Returns whether any were removed."""
    excess, thinned = _size(site) - limit, set()
    for report, path in _dispensable(found(site)) if excess > 0 else ():
        excess -= _size(path)
        files.remove_tree(path)
        path.unlink(missing_ok=True)
        thinned.add(report)
        if excess <= 0:
            break
    for report in filter(Path.exists, thinned):
        _relink(report)
    if excess > 0 and not thinned:
        console.warn(f"{site} is over --max-size without any report. Give it more room.")
    return bool(thinned)


def _dispensable(reports: list[PublishedReport]) -> Iterator[tuple[Path, Path]]:
    """The logs that no failure links to; older reports; the newest's other logs; that report."""
    paths = [report.path for report in reports]
    for report in paths:
        wanted = _logs_of_rows(report)
        yield from ((report, log) for log in _logs(report) if log not in wanted)
    yield from ((report, report) for report in paths[:-1])
    for report in paths[-1:]:
        yield from ((report, log) for log in _logs(report))
        yield report, report


def _logs(report: Path) -> list[Path]:
    """The largest first."""
    return sorted(report.rglob("*.log"), key=lambda log: (-log.stat().st_size, log))


def _logs_of_rows(report: Path) -> set[Path]:
    """A row's link has the place of its test in the log, which the list of all logs has not."""
    return {
        page.parent / unquote(path)
        for page in report.rglob(PAGE)
        for path, place in _FILE_LINK.findall(files.read_text(page, 256))
        if place
    }


def _relink(report: Path) -> None:
    """Point each link to a file that the site lacks at the page that says where it is."""
    for page in report.rglob(PAGE):
        text = files.read_text(page, 256)
        removed = "./" + "../" * len(page.parent.relative_to(report).parts) + REMOVED
        paths = {path for path, _ in _FILE_LINK.findall(text)}
        lost = {path for path in paths if not (page.parent / unquote(path)).exists()}
        if lost:
            _write(page, _with_links_replaced(text, lost, removed))


def _with_links_replaced(page: str, paths: set[str], address: str) -> str:
    return _FILE_LINK.sub(lambda link: address if link[1] in paths else link[0], page)


def _scrubbed(page: str, scrub: Callable[[str], str]) -> str:
    def of_piece(piece: re.Match[str]) -> str:
        if piece["index"]:
            return index.rewritten(piece["index"], scrub)
        if piece["place"]:
            return text_fragment(scrub(unquote(piece["place"])))
        text = html.unescape(piece["text"] or "")
        clean = scrub(text)
        return piece[0] if clean == text else html.escape(clean, quote=False).replace('"', "&#34;")

    return _PIECE.sub(of_piece, page)


def _write(path: Path, text: str) -> None:
    """Without files.write's wait for the disk, since a night has thousands of logs."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode("utf-8", "replace"))


def _size(path: Path) -> int:
    if not path.is_dir():
        return path.stat().st_size
    return sum(Path(top, name).lstat().st_size for top, _, names in os.walk(path) for name in names)
