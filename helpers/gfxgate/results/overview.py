"""report.json: the verdicts of a report, and what it carries forward to the next one."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from gfxgate import files
from gfxgate.errors import BadInput
from gfxgate.records import Cell, Record, Verdict
from gfxgate.results.baseline import CellBaseline, Since
from gfxgate.results.folder import RunFolder

NAME = "report.json"
CELLS = "cells"


class Failing(Record, frozen=True):
    id: str
    variant: str
    since: Since


class Carried(Record, frozen=True):
    """A cell's baseline, as it stands after the report's runs."""

    cell: Cell
    expected: int
    complete: bool
    whole_suite: bool
    failing: tuple[Failing, ...]

    @classmethod
    def of(cls, cell: Cell, baseline: CellBaseline) -> "Carried":
        failing = tuple(Failing(*key, since) for key, since in baseline.failing.items())
        return cls(cell, baseline.expected, baseline.complete, baseline.whole_suite, failing)

    @property
    def baseline(self) -> CellBaseline:
        failing = {(test.id, test.variant): test.since for test in self.failing}
        return CellBaseline(self.expected, failing, self.complete, whole_suite=self.whole_suite)


class Overview(Record, frozen=True):
    verdict: Verdict
    cells: dict[str, Verdict]
    problems: tuple[str, ...]
    started: str = ""
    """When the newest of its runs started."""
    carried: tuple[Carried, ...] = ()
    """Also for the cells that only the baseline had."""


def find(paths: Sequence[str], runs: Sequence[RunFolder]) -> tuple[list[Overview], list[str]]:
    """The reports at or below `paths`, oldest first, and the damage found in them."""
    overviews, damage = [], []
    present = {run.path.resolve() for run in runs}
    for report in dict.fromkeys(_candidates(paths, present)):
        if not (report / NAME).is_file():
            continue
        try:
            overview = msgspec.json.decode(files.read_text(report / NAME, 1024), type=Overview)
        except (msgspec.DecodeError, RecursionError, BadInput) as error:
            if report in present or (report / CELLS).is_dir():  # Else it is another tool's file.
                damage.append(f"unreadable: {report / NAME} is damaged ({error}). Fetch it again.")
            continue
        overviews.append(overview)
        damage += [
            f"unreadable: the report in {report} has lost its run of {name}. Fetch it again."
            for name in overview.cells
            if not {report, report / CELLS / name} & present
        ]
    return sorted(overviews, key=lambda overview: overview.started), damage


def _candidates(paths: Sequence[str], runs: set[Path]) -> Iterator[Path]:
    """A report of one cell is a run's folder. One of several has its runs under cells/."""
    roots = [Path(path).resolve() for path in paths]
    yield from roots
    for run in sorted(runs):
        yield run
        if run.parent.name == CELLS and any(map(run.parent.parent.is_relative_to, roots)):
            yield run.parent.parent
