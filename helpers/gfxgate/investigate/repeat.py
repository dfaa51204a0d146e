"""--repeat: the same run several times, to see how often each test fails."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gfxgate import console, ids, pipeline
from gfxgate.investigate.trials import trial
from gfxgate.pipeline.recording import Recording
from gfxgate.records import Key, label
from gfxgate.request import Request
from gfxgate.results.folder import RunFolder
from gfxgate.results.outcomes import FAILURES, NOT_EXECUTED, Outcome
from gfxgate.text import count

_MOST_LISTED = 50


@dataclass
class Repeats:
    worst: Recording
    """The first run with the worst verdict, or the one that was interrupted."""
    runs: int = 0
    executed: Counter[Key] = field(default_factory=Counter)
    failed: Counter[Key] = field(default_factory=Counter)

    def add(self, recording: Recording) -> None:
        self.runs += 1
        if recording.run.interrupted or recording.run.verdict.rank < self.worst.run.verdict.rank:
            self.worst = recording
        for result in recording.results:
            self.executed[result.key] += result.outcome not in NOT_EXECUTED
            self.failed[result.key] += result.outcome in (*FAILURES, Outcome.FLAKY)

    def lines(self) -> Iterator[str]:
        failing = (+self.failed).most_common()
        for key, times in failing[:_MOST_LISTED]:
            # A file has a result only in the runs in which it fails.
            tries = self.runs if ids.is_file(key[0]) else self.executed[key]
            yield f"{label(*key)} failed in {times} of {count(tries, 'run')} ({times / tries:.0%})"
        if len(failing) > _MOST_LISTED:
            yield f"and {len(failing) - _MOST_LISTED:,} more"
        if not failing:
            yield f"No test failed: 0 of {count(self.runs, 'run')} (0%)"


def run(request: Request) -> Repeats:
    """Make the runs, without retries, in the folders 1 to N below --out."""
    options, began = request.options, time.monotonic()
    out = Path(options.out or RunFolder.dated(request.cell.name).path)

    def numbered(number: int) -> Request:
        time_left = max(options.time_limit - (time.monotonic() - began), 0.001)
        return request.with_options(
            retries=0, out=str(out / str(number)), time_limit=options.time_limit and time_left
        )

    repeats = None
    for number in range(1, options.repeat + 1):
        recording = (trial if repeats else pipeline.run)(numbered(number))
        repeats = repeats or Repeats(recording)
        repeats.add(recording)
        console.step("repeat", f"{number} of {options.repeat}: {recording.run.verdict}")
        if recording.run.stop:
            break
    assert repeats
    return repeats
