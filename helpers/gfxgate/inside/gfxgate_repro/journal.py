"""Keeps the outcomes of trials, since a trial that crashes or hangs ends its process."""

from __future__ import annotations

import hashlib
import pickle
import time
from contextlib import suppress

from gfxgate_repro.snippets import Snippet
from gfxgate_repro.trials import FAILS, UNCLEAR, Outcome, Trials
from gfxgate_repro.work import HANGS, Work, leave

_MOST_SECONDS = 120
# A GPU may need a reset after a hang, and each one takes the whole time limit.
_MOST_RESTARTS, _MOST_HANGS = 16, 4


class Journal:
    """Runs each trial once, and keeps its outcome for the process that follows this one."""

    def __init__(self, work: Work, kind: str, trials: Trials, ending: str) -> None:
        """`ending` is how the last process died during a call, if it did."""
        self._work = work
        self._trials = trials
        self._most_restarts = _MOST_HANGS if kind == HANGS else _MOST_RESTARTS
        self._outcomes: dict[str, Outcome | None] = {}
        self._seconds, self._restarts = 0.0, -1
        self._has_failed = False
        self.restarts_after_failure = False
        """Set this for a fault that may strike only once in a process."""
        self.exhausted = False
        with suppress(FileNotFoundError):
            self._outcomes, self._seconds, self._restarts = pickle.loads(work.journal.read_bytes())
        self._restarts += 1
        last = Outcome(FAILS if ending == kind else UNCLEAR)
        self._outcomes = {key: outcome or last for key, outcome in self._outcomes.items()}

    def trial(self, snippet: Snippet, attempt: int = 0) -> Outcome:
        key = _key(snippet, attempt)
        if known := self._outcomes.get(key):
            return known
        if self._seconds > _MOST_SECONDS or self._restarts >= self._most_restarts:
            self.exhausted = True
            return Outcome(UNCLEAR)
        if self.restarts_after_failure and self._has_failed:
            leave()
        self._note(key, None)
        began = time.monotonic()
        outcome = self._trials.run(snippet)
        self._seconds += time.monotonic() - began
        self._has_failed |= outcome.verdict == FAILS
        self._note(key, outcome)
        if outcome.spoils_process:
            leave()
        return outcome

    def assume(self, snippet: Snippet, outcome: Outcome) -> None:
        self._outcomes[_key(snippet, 0)] = outcome

    def _note(self, key: str, outcome: Outcome | None) -> None:
        self._outcomes[key] = outcome
        self._work.journal.write_bytes(
            pickle.dumps((self._outcomes, self._seconds, self._restarts))
        )


def _key(snippet: Snippet, attempt: int) -> str:
    return hashlib.sha256(f"{attempt} {snippet!r}".encode()).hexdigest()
