"""What a plan takes from earlier runs: each test's time and, for --budget, its trend."""

from pathlib import Path

from gfxgate.history import hints, optional
from gfxgate.history.storage import reading
from gfxgate.options import Options
from gfxgate.records import Run
from gfxgate.results import durations, recent
from gfxgate.results.durations import Durations
from gfxgate.results.folder import RunFolder
from gfxgate.results.recent import Recent


def for_plan(run: Run, options: Options) -> tuple[Durations, Recent]:
    """A resumed run takes them from its own folder, so that it divides and ranks as it began."""
    if run.plan:
        return _kept_in(RunFolder(Path(options.out)))
    if options.durations:
        path = Path(options.durations)
        return durations.load(path, run.cell), recent.load(path, run.cell) if options.budget else {}
    if options.history and optional.present(Path(options.history), "the plan has no durations"):
        with reading.opened(Path(options.history)) as history:
            trends = hints.trends(history, run.cell) if options.budget else {}
            return hints.durations(history, run.cell), trends
    return {}, {}


def keep_in(folder: RunFolder, seconds: Durations, trends: Recent) -> None:
    if seconds:
        durations.save(folder.durations, seconds)
    if trends:
        recent.save(folder.recent, trends)


def _kept_in(folder: RunFolder) -> tuple[Durations, Recent]:
    return (
        durations.read(folder.durations) if folder.durations.is_file() else {},
        recent.read(folder.recent) if folder.recent.is_file() else {},
    )
