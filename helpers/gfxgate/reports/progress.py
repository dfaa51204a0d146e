"""How far a run has come: a live display on a terminal, and a plain line now and then elsewhere."""

import os
import sys
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from gfxgate import console, ids
from gfxgate.records import Key, label
from gfxgate.results.journal import Attempted, Event, Fault
from gfxgate.results.ledger import Ledger
from gfxgate.results.outcomes import FAILURES, Outcome
from gfxgate.text import duration, first_line

if TYPE_CHECKING:
    from rich.live import Live

_PLAIN_EVERY, _LIVE_EVERY = 30.0, 0.25
_LEAST_FOR_AN_ESTIMATE = 0.005
_MOST_LINES = 100
"""Failures and retries that are shown as they happen; the reports have the rest."""


class Progress:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._began = self._shown = time.monotonic()
        self._whole_files = ledger.run.selection.whole_files
        self._first_measure: tuple[float, float] | None = None
        self._verbose = ledger.run.options.verbose
        self._lines = 0
        self._live: Live | None = None

    def __enter__(self) -> "Progress":
        if sys.stderr.isatty() and not (os.environ.get("CI") or self._ledger.run.options.live):
            from rich.console import Console
            from rich.live import Live

            self._live = Live(console=Console(stderr=True), auto_refresh=False, transient=True)
            self._live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._live:
            self._live.stop()

    def on_event(self, event: Event) -> None:
        if isinstance(event, Fault):
            console.step("fault", event.message)
        elif isinstance(event, Attempted):
            if self._verbose or self._lines < _MOST_LINES:
                self._show(event)
            if not self._first_measure and (fraction := self._fraction()) is not None:
                self._first_measure = time.monotonic(), fraction

    def _show(self, event: Attempted) -> None:
        key, attempt = (event.id, event.variant), event.attempt
        if len(self._ledger.attempts[key]) > 1 and not ids.is_file(event.id):
            self._lines += 1
            console.step("retry", f"{label(*key)}: {attempt.outcome}")
        elif attempt.outcome in FAILURES and self._ledger.outcome(key) in FAILURES:
            self._lines += 1
            console.step(attempt.outcome, f"{label(*key)}: {first_line(attempt.message)}")
        elif self._verbose:
            note = first_line(attempt.message) or duration(attempt.seconds)
            console.step(self._ledger.outcome(key), f"{label(*key)} ({note})")

    def on_tick(self, activities: Iterable[tuple[str, float]]) -> None:
        """`activities` has what each worker is doing, and for how many seconds."""
        now = time.monotonic()
        if now - self._shown < (_LIVE_EVERY if self._live else _PLAIN_EVERY):
            return
        self._shown = now
        doing = [
            f"{name} ({duration(seconds)})"
            for name, seconds in sorted(activities, key=lambda activity: -activity[1])
            if name
        ]
        if not self._live:
            console.step("progress", "; ".join([self._summary(), *doing[:1]]))
            return
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.text import Text

        lines = [Text(f"  {one}", "dim", no_wrap=True, overflow="ellipsis") for one in doing[:8]]
        bar = ProgressBar(total=1, completed=self._fraction() or 0, width=60)
        self._live.update(Group(bar, Text(f"\n{self._summary()}"), *lines), refresh=True)

    def _summary(self) -> str:
        tally = self._ledger.tally
        total, more = tally.total(), "" if self._all_collected() else "+"
        done = total - tally[Outcome.NOT_RUN]
        bad = "".join(f", {tally[outcome]:,} {outcome}" for outcome in FAILURES if tally[outcome])
        spent = duration(time.monotonic() - self._began)
        return f"{done:,} of {total:,}{more} tests{bad}, {spent} gone{self._estimate()}"

    def _estimate(self) -> str:
        """The time left, at the pace since progress could first be measured."""
        if self._ledger.run.options.budget:
            return f", of a budget of {duration(self._ledger.run.options.budget)}"
        if not self._first_measure or (fraction := self._fraction()) is None:
            return ""
        since, gained = self._first_measure[0], fraction - self._first_measure[1]
        if gained < _LEAST_FOR_AN_ESTIMATE:
            return ""
        return f", about {duration((time.monotonic() - since) * (1 - fraction) / gained)} left"

    def _fraction(self) -> float | None:
        """The part that is done. The plan's weights are of whole files, so a run of parts of
        files counts its tests, and has no measure until all of them are collected."""
        ledger = self._ledger
        if not self._whole_files:
            left = ledger.tally[Outcome.NOT_RUN] / (ledger.tally.total() or 1)
            return 1 - left if self._all_collected() else None
        weights = {t.key: t.weight * t.shares[ledger.run.options.shard - 1] for t in ledger.tasks}
        done = sum(weight * (self._fraction_of(key) or 0) for key, weight in weights.items())
        return done / (sum(weights.values()) or 1)

    def _all_collected(self) -> bool:
        return all(self._fraction_of(task.key) is not None for task in self._ledger.tasks)

    def _fraction_of(self, key: Key) -> float | None:
        if collected := self._ledger.collected.get(key):
            return min(1, self._ledger.tried[key] / len(collected.ids)) if collected.ids else 1
        return 1 if key in self._ledger.attempts else None
