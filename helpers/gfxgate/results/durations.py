"""How long tests took before, for balancing shards and starting long files first."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from gfxgate import console, files, ids
from gfxgate.errors import BadInput
from gfxgate.records import Cell, Key, task_of
from gfxgate.results import folder
from gfxgate.results.outcomes import Result

Durations = dict[str, dict[str, float]]
"""Seconds by variant, then by id."""


def of(results: Iterable[Result]) -> Durations:
    durations: Durations = {}
    for result in results:
        if result.attempts and not ids.is_file(result.id):
            durations.setdefault(result.variant, {})[result.id] = result.seconds
    return durations


def by_task(durations: Durations) -> dict[Key, dict[str, float]]:
    grouped: dict[Key, dict[str, float]] = {}
    for variant, seconds in durations.items():
        for test, time in seconds.items():
            grouped.setdefault(task_of((test, variant)), {})[test] = time
    return grouped


def save(path: Path, durations: Durations) -> None:
    files.write(path, msgspec.json.encode(durations))


def read(path: Path) -> Durations:
    try:
        return msgspec.json.decode(files.read_text(path, 1024), type=Durations)
    except msgspec.DecodeError as error:
        raise BadInput(
            f"{path} is not a file of durations ({error}). Give a run's folder."
        ) from None


def load(path: Path, cell: Cell) -> Durations:
    """The times in a run, in the runs below a folder, or in a report's durations/."""
    if path.is_file():
        return read(path)
    for own in (path / f"{cell.name}.json", path / "durations" / f"{cell.name}.json"):
        if own.is_file():
            return read(own)
    if not (runs := runs_for(path, cell)):
        console.warn(f"{path} has no durations for {cell.name}, so the plan rests on guesses")
    return of(result for one in runs for result in one.load()[1])


def runs_for(path: Path, cell: Cell) -> list[folder.RunFolder]:
    """The cell's runs below `path`, or all that are there if it has none. The oldest is first."""
    runs = [(one.read_run(), one) for one in folder.find([str(path)])]
    chosen = [pair for pair in runs if pair[0].cell == cell] or runs
    return [one for _, one in sorted(chosen, key=lambda pair: pair[0].started)]
