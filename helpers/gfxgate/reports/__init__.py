"""Results as people and CI servers read them."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import msgspec

from gfxgate import files
from gfxgate.records import Run, Verdict
from gfxgate.reports import deselect, junit, markdown
from gfxgate.reports.model import Report
from gfxgate.results import durations, overview
from gfxgate.results.earlier import EarlierRuns
from gfxgate.results.folder import RunFolder
from gfxgate.results.merge import Merged, Survey
from gfxgate.results.outcomes import Result
from gfxgate.results.review import Review
from gfxgate.results.wheels import WAIVED, wheel_of

INDEX_PAGE = """\
<!doctype html>
<title>gfxgate</title>
<script>location.replace("report.html" + location.hash)</script>
<a href="report.html">The report</a>
"""
"""What a web server shows for the address of a report's folder."""


def write_run(
    folder: RunFolder, run: Run, results: Sequence[Result], report: Report | None = None
) -> None:
    """Fill a run's folder. run.json comes last, so that `finished` vouches for the rest."""
    folder.write_results(results)
    files.write(folder.path / "deselect.txt", deselect.render(results))
    junit.write(folder.path / "junit.xml", run, results)
    _write_pages(folder.path, report or Report.of(run, results))
    folder.write_run(run)


def write_review(out: Path, review: Review) -> Report:
    """One cell makes `out` a run's folder. Several get one each under cells/."""
    new_only = review.new_only
    whole = Report(problems=review.problems, has_baseline=review.has_baseline, new_only=new_only)
    untested = []
    for cell in review:
        merged, name = cell.merged, cell.merged.run.cell.name
        own = Report.of(
            merged.run, merged.results, cell.baseline, judged=cell.judged, new_only=new_only
        )
        own.parent = "" if review.single else "../../report.html"
        relative = "" if review.single else f"{overview.CELLS}/{name}/"
        folder = RunFolder(out / relative)
        _gather_logs(merged, folder)
        write_run(folder, merged.run, merged.results, own)
        if seconds := durations.of(merged.results):
            durations.save(out / "durations" / f"{name}.json", seconds)
        if own.verdict in (Verdict.BLOCKED, Verdict.INCOMPLETE):
            untested.append((own, folder))
        whole.absorb(own, relative)
    summary = review.overview()
    whole.decided = summary.verdict
    waived = {
        (wheel.channel, wheel.family, wheel.os, wheel.python)
        for wheel in review.decision().wheels
        if wheel.verdict == WAIVED
    }
    for own, folder in untested:  # A waiver is known only when all suites of the wheel are.
        if wheel_of(own.cells[0].run.cell) in waived:
            own.cells[0].waived = True
            own.decided = summary.verdict if review.single else None
            _write_pages(folder.path, own)
    if not review.single:
        junit.join(out / "junit.xml", (out / cell.folder / "junit.xml" for cell in whole.cells))
        _write_pages(out, whole)
    if not (out / "index.html").exists():
        files.write(out / "index.html", INDEX_PAGE)
    files.write(out / overview.NAME, msgspec.json.format(msgspec.json.encode(summary)))
    return whole


def write_merged(out: Path, survey: Survey, baseline: Survey | None) -> Report:
    """`write_review` with the gate's default settings."""
    earlier = EarlierRuns(baseline, alone=len(survey.shards) == 1) if baseline else None
    return write_review(out, Review(survey, baseline=earlier))


def _write_pages(folder: Path, report: Report) -> None:
    from gfxgate.reports import html  # jinja2 is slow to import, and a run needs it only now.

    files.write(folder / "summary.md", markdown.render(report))
    files.write(folder / "report.html", html.render(report))


def _gather_logs(merged: Merged, folder: RunFolder) -> None:
    folder.logs.mkdir(parents=True, exist_ok=True)
    for log in (log for shard in merged.folders for log in shard.logs.glob("*.log")):
        if not log.is_symlink():
            shutil.copyfile(log, folder.logs / log.name)
