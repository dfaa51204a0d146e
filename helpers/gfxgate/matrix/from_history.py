"""What a matrix takes from the history: durations, and which builds have a verdict already."""

from pathlib import Path

from gfxgate import console, paths
from gfxgate.history import baseline, hints
from gfxgate.history.storage.reading import History
from gfxgate.matrix import Matrix
from gfxgate.records import digest
from gfxgate.results import durations, recent
from gfxgate.text import some


def new_builds_only(matrix: Matrix, history: History) -> Matrix:
    """A job stays if it has no pinned build, or if any of its cells has no verdict."""
    jobs = {cell: job for job in matrix.include for cell in job.cells}
    judged = {
        cell
        for cell, job in jobs.items()
        if job.torch_version
        and baseline.has_full_verdict(history, cell, job.torch_version, job.sha256)
    }
    kept = [job for job in matrix.include if not judged.issuperset(job.cells)]
    if left_out := judged.difference(*(job.cells for job in kept)):
        names = some(sorted(cell.name for cell in left_out), 20)
        console.note(f"left out cells whose build has a verdict: {names}")
    return Matrix(kept)


def save_durations(matrix: Matrix, history: History, folder: str = "") -> str:
    """Write each cell's durations, and a sample's trends, into a folder, and return its name.

    Shards must plan from the same times, and the history may grow between their starts. So they
    get a copy, which by default is named for its content and so never changes.
    """
    cells = dict.fromkeys(cell for job in matrix.include for cell in job.cells)
    sampled = {
        cell
        for job in matrix.include
        for cell in job.cells
        if "budget" in job.narrowed.get(cell.suite, {})
    }
    times = {cell.name: hints.durations(history, cell) for cell in cells}
    trends = {cell.name: hints.trends(history, cell) for cell in sampled}
    folder = folder or str(paths.durations() / digest([times, trends]))
    for name, seconds in times.items():
        durations.save(Path(folder, f"{name}.json"), seconds)
    for name, own in trends.items():
        recent.save(Path(folder, name + recent.SUFFIX), own)
    return folder
