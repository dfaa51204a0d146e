"""Writes run.json after each step, and the results and reports when the run ends."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from gfxgate import console, reports
from gfxgate.errors import BadInput, GfxgateError, StopKind, os_fault
from gfxgate.interrupts import Interrupts, TimeLimit
from gfxgate.masking import Mask
from gfxgate.pipeline import earlier, explaining, host, steps
from gfxgate.pipeline.clock import Clock
from gfxgate.pipeline.steps import Prepared
from gfxgate.records import Run, Stop
from gfxgate.request import Request
from gfxgate.results import journal
from gfxgate.results.folder import RunFolder
from gfxgate.results.ledger import Ledger
from gfxgate.results.outcomes import Result
from gfxgate.results.verdict import concluded
from gfxgate.text import redact

INTERRUPTED = Stop(StopKind.INTERRUPTED, "interrupted; --resume with the same --out runs the rest")


class Recording:
    """A run, its folder, and its results once it has ended."""

    def __init__(self, request: Request, clock: Clock | None = None) -> None:
        self.clock = clock or Clock(request.options)
        self.run = steps.begin(request)
        self._request = request
        self._reserved = False
        self._mask = Mask.of(os.environ, request.options.credentials())
        out = request.options.out
        self.folder = RunFolder(Path(out)) if out else RunFolder.dated(request.cell.name)
        self.results: list[Result] = []
        self._ledger: Ledger | None = None
        self._earlier_attempts = 0

    def reserve(self) -> None:
        """Mark the folder as that of an unfinished run, before the run's turn has come."""
        with self.folder.claimed(resume=self._request.options.resume):
            if not self._request.previous:
                self.save(self.run)
        self._reserved = True

    def save(self, run: Run) -> Run:
        self.run = run
        self.folder.write_run(run)
        return run

    def save_plan(self, prepared: Prepared) -> None:
        earlier.keep_in(self.folder, prepared.durations, prepared.recent)
        self.save(prepared.run)

    def begin_tests(self) -> Ledger:
        """From here on, a signal only shows in `should_stop`."""
        self._interrupts.defer()
        self._ledger = Ledger(self.run, journal.read(self.folder.journal))
        self._earlier_attempts = self._attempts()
        return self._ledger

    def _attempts(self) -> int:
        return sum(map(len, self._ledger.attempts.values())) if self._ledger else 0

    def should_stop(self) -> Stop | None:
        if self._interrupts.requested:
            return INTERRUPTED
        return self.clock.out_of_time() if self.clock.is_past_time_limit else None

    def keep(self, work: Callable[[], Stop | None]) -> None:
        """Do the work, and record whatever stops it.

        Bad input that is found before any test has a result leaves the folder as it was.
        """
        options = self._request.options
        self._began, self._interrupts = time.monotonic(), Interrupts(self.clock.for_set_up)
        with (
            self.folder.claimed(resume=options.resume or self._reserved),
            self._interrupts.caught(),
            console.kept_warnings() as warnings,
        ):
            try:
                self.save(self.run)
                if options.resume and not self._request.previous:
                    console.warn(f"{self.folder.path} holds no run to resume, so one starts there")
                stop = work()
            except (GfxgateError, OSError) as caught:
                if isinstance(caught, BadInput) and self._attempts() == self._earlier_attempts:
                    self.restore()
                    raise
                stop = self.stop_for(os_fault(caught) if isinstance(caught, OSError) else caught)
            except TimeLimit:
                stop = self.clock.out_of_time()
            except KeyboardInterrupt:
                stop = INTERRUPTED
            self._interrupts.defer()
            self._finish(stop, warnings)
        if self._interrupts.requested and not self.run.interrupted:
            raise KeyboardInterrupt  # Too late for this run, but a search must not start the next.

    def stop_for(self, error: GfxgateError) -> Stop:
        return Stop(error.kind, self._mask.text(redact(str(error))))

    def stop_as(self, other: Run) -> None:
        """End before the first step, for the reason that stopped another suite of the command."""
        if self._request.previous and self._request.previous.finished:
            self.run, self.results = self.folder.load()
            return
        cell = replace(other.cell, suite=self.run.cell.suite)
        self.run = replace(self.run, cell=cell, wheel=other.wheel, hosts=other.hosts)
        self.keep(lambda: other.stop)

    def restore(self) -> None:
        """Leave the folder as it was before this command."""
        if self._request.previous:
            self.folder.write_run(self._request.previous)
        else:
            self.folder.clear()

    def _finish(self, stop: Stop | None, warnings: list[str]) -> None:
        ledger = self._ledger or Ledger(self.run, journal.read(self.folder.journal))
        self.results = list(ledger.results())
        explaining.warn_of_gaps(self.run, self.results)
        run = replace(
            ledger.summed_up(),
            stop=stop,
            finished=steps.now(),
            seconds=round(self.run.seconds + time.monotonic() - self._began, 2),
            warnings=tuple(dict.fromkeys([*self.run.warnings, *map(self._mask.text, warnings)])),
        )
        self.run = concluded(host.with_kernel_log(run, self.results), self.results)
        reports.write_run(self.folder, self.run, self.results)
        with suppress(OSError):
            self.folder.in_flight.rmdir()
