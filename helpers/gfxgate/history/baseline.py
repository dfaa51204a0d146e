"""What `report`, `gate` and `matrix` ask of the file."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from gfxgate.errors import StopKind
from gfxgate.history.hints import durations as durations
from gfxgate.history.judged import CellPast, judged_runs
from gfxgate.history.storage import database, normals
from gfxgate.history.storage.reading import History, opened
from gfxgate.records import Cell, Run, Verdict
from gfxgate.results.baseline import CellBaseline
from gfxgate.results.judgement import Judged, judge_build
from gfxgate.results.losses import MOST_DROP
from gfxgate.results.wheels import hashes_of


class HistoryBaseline:
    """The history file as a results.baseline.Baseline. Raises BadInput if it cannot be read."""

    problems: Sequence[str] = ()

    def __init__(self, path: Path) -> None:
        self._path = path
        database.check(path)

    def cells(self) -> Collection[Cell]:
        return ()  # The file remembers them itself.

    def before(self, run: Run) -> CellBaseline:
        with opened(self._path) as history:
            return CellPast(history, run.cell).before(run)

    def accept_drop(self, runs: Iterable[Run]) -> None:
        """From each of these runs on, what it covers is the new normal."""
        with database.writing(self._path) as connection:
            for run in runs:
                normals.accept(connection, run)


def has_full_verdict(history: History, cell: Cell, version: str, sha256: str = "") -> bool:
    """Whether another run of the cell on this build would only repeat the judgement.

    An index may replace a file and keep its version, so a pinned hash must have been tested too.
    """
    runs = [
        one
        for summary, one in judged_runs(history, cell)
        if summary.version == version and sha256 in ("", *hashes_of(one.run))
    ]
    if cell.is_inspection:
        return any(not one.counted.cut_short for one in runs)
    return judge_build(runs).good or any(map(_failed_in_full, runs))


def _failed_in_full(judged: Judged) -> bool:
    run = judged.counted
    if judged.narrowed or run.verdict is not Verdict.FAILED:
        return False
    if run.stop:
        return run.stop.kind is StopKind.BROKEN_WHEEL
    return not run.cut_short and (run.accepted_drop or not any(judged.losses.gaps(MOST_DROP)))
