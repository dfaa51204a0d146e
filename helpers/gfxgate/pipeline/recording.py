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
from gfxgate.pipeline import host, steps
from gfxgate.pipeline.steps import Prepared
from gfxgate.records import Run, Stop
from gfxgate.request import Request
from gfxgate.results import durations, journal
from gfxgate.results.folder import RunFolder
from gfxgate.results.ledger import Ledger
from gfxgate.results.outcomes import Result
from gfxgate.results.verdict import concluded
from gfxgate.text import redact

INTERRUPTED = Stop(StopKind.INTERRUPTED, "interrupted; --resume with the same --out runs the rest")


class Recording:
    """A run, its folder, and its results once it has ended."""

    def __init__(self, request: Request) -> None:
        self.run = steps.begin(request)
        self._request = request
        self._began = time.monotonic()
        self._interrupts = Interrupts(request.options.time_limit)
        self._mask = Mask.of(os.environ, request.options.credentials())
        out = request.options.out
        self.folder = RunFolder(Path(out)) if out else RunFolder.dated(request.cell.name)
        self.results: list[Result] = []
        self._ledger: Ledger | None = None
        self._earlier_attempts = 0

    def save(self, run: Run) -> Run:
        self.run = run
        self.folder.write_run(run)
        return run

    def save_plan(self, prepared: Prepared) -> None:
        """The durations go with the plan, because --resume must divide files the same way."""
        if prepared.durations:
            durations.save(self.folder.durations, prepared.durations)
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
        limit = self.run.options.time_limit
        return self._out_of_time() if 0 < limit < time.monotonic() - self._began else None

    def _out_of_time(self) -> Stop:
        limit = self.run.options.time_limit
        return Stop(
            StopKind.TIME_LIMIT, f"stopped by --time-limit {limit:g}; --resume runs the rest"
        )

    def keep(self, work: Callable[[], Stop | None]) -> None:
        """Do the work, and record whatever stops it.

        Bad input that is found before any test has a result leaves the folder as it was.
        """
        options = self._request.options
        with (
            self.folder.claimed(resume=options.resume),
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
                    self._restore()
                    raise
                error = os_fault(caught) if isinstance(caught, OSError) else caught
                stop = Stop(error.kind, self._mask.text(redact(str(error))))
            except TimeLimit:
                stop = self._out_of_time()
            except KeyboardInterrupt:
                stop = INTERRUPTED
            self._interrupts.defer()
            self._finish(stop, warnings)
        if self._interrupts.requested and not self.run.interrupted:
            raise KeyboardInterrupt  # Too late for this run, but a search must not start the next.

    def _restore(self) -> None:
        if self._request.previous:
            self.folder.write_run(self._request.previous)
        else:
            self.folder.clear()

    def _finish(self, stop: Stop | None, warnings: list[str]) -> None:
        ledger = self._ledger or Ledger(self.run, journal.read(self.folder.journal))
        self.results = list(ledger.results())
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
