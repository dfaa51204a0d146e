"""Results as people and CI servers read them."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import msgspec

from gfxgate import files
from gfxgate.records import Run
from gfxgate.reports import deselect, html, junit, markdown
from gfxgate.reports.model import Report
from gfxgate.results import durations
from gfxgate.results.folder import RunFolder
from gfxgate.results.merge import Merged, Overview, Survey
from gfxgate.results.outcomes import Result


def write_run(
    folder: RunFolder, run: Run, results: Sequence[Result], story: Report | None = None
) -> None:
    """Fill a run's folder. run.json comes last, so that `finished` vouches for the rest."""
    folder.write_results(results)
    files.write(folder.path / "deselect.txt", deselect.render(results))
    junit.write(folder.path / "junit.xml", run, results)
    _write_pages(folder.path, story or Report.of(run, results))
    folder.write_run(run)


def write_merged(out: Path, survey: Survey, baseline: Survey | None) -> Report:
    """One cell makes `out` a run's folder. Several get one each under cells/."""
    single = len(survey.shards) == 1
    whole = Report(problems=survey.problems, has_baseline=baseline is not None)
    for merged in survey:
        run, name = merged.run, merged.run.cell.name
        before = baseline.counterpart(run.cell, alone=single) if baseline else None
        if single:
            run = survey.doubting(merged)
        own = Report.of(run, merged.results, before)
        folder = RunFolder(out if single else out / "cells" / name)
        _gather_logs(merged, folder)
        write_run(folder, run, merged.results, own)
        if seconds := durations.of(merged.results):
            durations.save(out / "durations" / f"{name}.json", seconds)
        whole.absorb(own, "" if single else f"cells/{name}/")
    if not single:
        junit.join(out / "junit.xml", sorted(out.glob("cells/*/junit.xml")))
        _write_pages(out, whole)
    verdicts = {cell.run.cell.name: cell.run.verdict for cell in whole.cells}
    overview = Overview(whole.verdict, verdicts, tuple(survey.problems))
    files.write(out / "report.json", msgspec.json.format(msgspec.json.encode(overview)))
    return whole


def _write_pages(folder: Path, story: Report) -> None:
    files.write(folder / "summary.md", markdown.render(story))
    files.write(folder / "report.html", html.render(story))


def _gather_logs(merged: Merged, folder: RunFolder) -> None:
    folder.logs.mkdir(parents=True, exist_ok=True)
    for log in (log for shard in merged.folders for log in shard.logs.glob("*.log")):
        if not log.is_symlink():
            shutil.copyfile(log, folder.logs / log.name)
