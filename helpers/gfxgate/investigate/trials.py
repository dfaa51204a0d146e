"""The small runs that a search is made of."""

from collections.abc import Sequence
from pathlib import Path

from gfxgate import console, pipeline
from gfxgate.errors import GfxgateError
from gfxgate.investigate.replay import narrowed
from gfxgate.pipeline.recording import Recording
from gfxgate.records import Run
from gfxgate.request import Request
from gfxgate.results.outcomes import FAILURES, Outcome, Result
from gfxgate.text import count


class Stopped(GfxgateError):
    """A trial could not be made, so the search cannot go on."""

    def __init__(self, run: Run) -> None:
        super().__init__(f"the search stopped: {run.stop.message if run.stop else run.reason}")
        self.exit_code = run.exit_code or 4


def trial(request: Request) -> Recording:
    with console.without_steps():
        return pipeline.run(request)


class Sequences:
    """Runs one test after chosen others, in one process."""

    def __init__(self, request: Request, target: Result, out: Path) -> None:
        self._request = request
        self._target = target
        self._out = out
        self.runs = 0
        self.last: Run

    def fails_after(self, earlier: Sequence[str]) -> bool:
        self.runs += 1
        target, out = self._target, str(self._out / str(self.runs))
        recording = trial(
            narrowed(
                self._request,
                [*earlier, target.id],
                in_order=True,
                workers=1,
                variant=target.variant,
                out=out,
            )
        )
        self.last = recording.run
        own = next((result for result in recording.results if result.key == target.key), None)
        if recording.run.stop or not own or not own.attempts or own.outcome is Outcome.NOT_RUN:
            raise Stopped(recording.run)
        console.note(
            f"run {self.runs}: {own.attempts[0].outcome} after {count(len(earlier), 'test')}"
        )
        return own.attempts[0].outcome in FAILURES
