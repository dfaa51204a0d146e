"""Names the library at fault when a run's tests fail for lack of code."""

from collections.abc import Iterable
from pathlib import Path

from gfxgate import console, inspection
from gfxgate.records import Run
from gfxgate.results.outcomes import FAILURES, Result
from gfxgate.runner import blame


def warn_of_gaps(run: Run, results: Iterable[Result]) -> None:
    failures = (result for result in results if result.outcome in FAILURES)
    attempts = (attempt for result in failures for attempt in result.attempts)
    if run.venv and not run.cell.is_inspection and any(map(blame.shows_broken_wheel, attempts)):
        for target in dict.fromkeys(gpu.target for gpu in run.gpus) or [""]:
            for line in inspection.explain(Path(run.venv), target).splitlines():
                console.warn(line)
