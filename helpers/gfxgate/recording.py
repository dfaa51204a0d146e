"""Keeps a run's folder truthful from the first moment to the last, however the run ends."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from msgspec.structs import replace

import gfxgate
from gfxgate import console, reports
from gfxgate.errors import BadInput, GfxgateError, os_fault
from gfxgate.interrupts import Interrupts
from gfxgate.records import Run, Stop
from gfxgate.request import Request
from gfxgate.results import journal
from gfxgate.results.folder import RunFolder
from gfxgate.results.ledger import Ledger
from gfxgate.results.outcomes import Result
from gfxgate.results.verdict import concluded
from gfxgate.text import redact

INTERRUPTED = Stop("interrupted", "interrupted; --resume with the same --out runs the rest")


class Draft:
    """What is known of a run so far."""

    def __init__(self, request: Request) -> None:
        fresh = Run(cell=request.cell, started=_now())
        earlier = request.previous or fresh
        self.run = replace(
            earlier,
            verdict=fresh.verdict,
            reason=fresh.reason,
            stop=None,
            finished="",
            gfxgate=gfxgate.__version__,
            options=request.options.redacted(),
        )

    def learn(self, **facts: Any) -> None:
        self.run = replace(self.run, **facts)


class Recording(Draft):
    """A draft that is on disk at every step."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._request = request
        self._began = time.monotonic()
        self._interrupts = Interrupts()
        out = request.options.out
        self.folder = RunFolder(Path(out)) if out else RunFolder.dated(request.cell.name)
        self.results: list[Result] = []
        self._ledger: Ledger | None = None

    def learn(self, **facts: Any) -> None:
        super().learn(**facts)
        self.folder.write_run(self.run)

    def begin_tests(self) -> Ledger:
        """From here on, a signal only shows in `should_stop`."""
        self._interrupts.defer()
        self._ledger = Ledger(self.run, journal.read(self.folder.journal))
        return self._ledger

    def should_stop(self) -> Stop | None:
        if self._interrupts.requested:
            return INTERRUPTED
        limit = self.run.options.time_limit
        if limit and time.monotonic() - self._began > limit:
            return Stop("time-limit", f"stopped by --time-limit {limit:g}; --resume runs the rest")
        return None

    def keep(self, work: Callable[[], Stop | None]) -> None:
        """Whatever stops the work, except bad input, becomes part of the record."""
        options = self._request.options
        with (
            self.folder.claimed(resume=options.resume),
            self._interrupts.caught(),
            console.kept_warnings() as warnings,
        ):
            try:
                self.learn()
                if options.resume and not self._request.previous:
                    console.warn(f"{self.folder.path} holds no run to resume, so one starts there")
                stop = work()
            except BadInput:
                self._take_back()
                raise
            except (GfxgateError, OSError) as caught:
                error = os_fault(caught) if isinstance(caught, OSError) else caught
                stop = Stop(error.kind, redact(str(error)))
            except KeyboardInterrupt:
                stop = INTERRUPTED
            self._interrupts.defer()
            self._finish(stop, warnings)
        if self._interrupts.requested and not self.run.interrupted:
            raise KeyboardInterrupt  # Too late for this run, but a search must not start the next.

    def _take_back(self) -> None:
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
            finished=_now(),
            seconds=round(self.run.seconds + time.monotonic() - self._began, 2),
            warnings=tuple(dict.fromkeys([*self.run.warnings, *warnings])),
        )
        self.run = concluded(run, self.results)
        reports.write_run(self.folder, self.run, self.results)
        with suppress(OSError):
            self.folder.in_flight.rmdir()


def _now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds")
