"""report.json: the verdicts of a report, and what it carries forward to the next one."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from gfxgate import files
from gfxgate.errors import BadInput
from gfxgate.records import Record, Verdict
from gfxgate.results.carried import Carried as Carried
from gfxgate.results.carried import Failing as Failing
from gfxgate.results.folder import RunFolder

NAME = "report.json"
CELLS = "cells"


class Overview(Record, frozen=True):
    verdict: Verdict
    cells: dict[str, Verdict]
    problems: tuple[str, ...]
    started: str = ""
    """When the newest of its runs started."""
    carried: tuple[Carried, ...] = ()
    """The next baseline of each cell, even of one that only the old baseline had."""


def find(paths: Sequence[str], runs: Sequence[RunFolder]) -> tuple[list[Overview], list[str]]:
    """The reports at or below `paths`, oldest first, and the damage found in them."""
    overviews, damage = [], []
    present = {run.path.resolve() for run in runs}
    for report in dict.fromkeys(_candidates(paths, present)):
        if not (report / NAME).is_file():
            if (report / "durations").is_dir() and (report in present or (report / CELLS).is_dir()):
                damage.append(f"unreadable: the report in {report} is unfinished. Write it again.")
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
