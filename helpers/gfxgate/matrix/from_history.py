"""What a matrix takes from the history: durations, and which builds have a verdict already."""

from pathlib import Path

from gfxgate import console, paths
from gfxgate.history import baseline, hints
from gfxgate.history.storage.reading import History
from gfxgate.matrix import Matrix
from gfxgate.records import digest
from gfxgate.results import durations
from gfxgate.text import some


def new_builds_only(matrix: Matrix, history: History) -> Matrix:
    """A cell that has no pinned build stays."""
    builds = {job.cell: job.torch_version for job in matrix.include}
    judged = [
        cell
        for cell, version in builds.items()
        if version and baseline.has_full_verdict(history, cell, version)
    ]
    if judged:
        names = some((cell.name for cell in judged), 20)
        console.note(f"left out cells whose build has a verdict: {names}")
    return Matrix([job for job in matrix.include if job.cell not in judged])


def save_durations(matrix: Matrix, history: History, folder: str = "") -> str:
    """Write each cell's durations into a folder, and return its name.

    Shards must plan from the same times, and the history may grow between their starts. So they
    get a copy, which by default is named for its content and so never changes.
    """
    cells = dict.fromkeys(job.cell for job in matrix.include)
    times = {cell.name: hints.durations(history, cell) for cell in cells}
    folder = folder or str(paths.durations() / digest(times))
    for name, seconds in times.items():
        durations.save(Path(folder, f"{name}.json"), seconds)
    return folder
