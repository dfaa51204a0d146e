"""From a captured call to the scripts that gfxgate then verifies."""

from __future__ import annotations

import hashlib
import pickle
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from gfxgate_repro import backends, scripts
from gfxgate_repro.capturing import Captured
from gfxgate_repro.shrinking import FAILS, PASSES, UNCLEAR, Outcome, Shrinker
from gfxgate_repro.snippets import Snippet
from gfxgate_repro.trials import Trials
from gfxgate_repro.work import HANGS, RAISES, WRONG, Work, leave

_CONFIRMATIONS = 3
_REPEATS = 50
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


def search(work: Work, ending: str = "") -> None:
    """Report the scripts, the smallest first. There are none if the call does not fail alone."""
    captured: Captured = pickle.loads(work.captured.read_bytes())
    trials = Trials(work, captured)
    journal = Journal(work, captured.kind, trials, ending)
    if not (start := _start(captured, journal)):
        work.report("search", drafts=[])
        return
    is_steady = start.repeats == 1
    journal.restarts_after_failure = not is_steady
    workarounds = {
        statement: verdict == PASSES
        for statement in backends.alternatives(captured.name, start.device)
        for verdict in [
            journal.trial(replace(start, settings=(*start.settings, statement))).verdict
        ]
        if verdict != UNCLEAR
    }
    shrinker = Shrinker(start, journal.trial)
    shrinker.shrink()
    facts = shrinker.facts() if is_steady else ["does not fail every time"]
    if (
        start.device != "cpu"
        and journal.trial(replace(shrinker.best, device="cpu", settings=())).verdict == FAILS
    ):
        facts.append("fails on the CPU too, so the cause may not be in the GPU's code")
    if journal.exhausted:
        facts.append("may fail at smaller sizes; the search reached its limit")
    drafts = [_draft(work, "shrunk", captured, trials, journal, shrinker.best) | {"facts": facts}]
    if start != shrinker.best:
        drafts.append(_draft(work, "whole", captured, trials, journal, start))
    work.report("search", drafts=drafts, workarounds=workarounds)


def _start(captured: Captured, journal: Journal) -> Snippet | None:
    """The first form of the call that fails. It has repeats unless it fails every time."""
    survives = captured.kind in (WRONG, RAISES)
    for repeats in (1, _REPEATS) if survives else (1,):
        for snippet in (replace(one, repeats=repeats) for one in captured.snippets):
            if journal.trial(snippet).verdict != FAILS:
                continue
            again = range(1, 1 + _CONFIRMATIONS * (survives and repeats == 1))
            if all(journal.trial(snippet, attempt).verdict != PASSES for attempt in again):
                return snippet
            unsteady = replace(snippet, repeats=_REPEATS)
            journal.assume(unsteady, journal.trial(snippet))
            return unsteady
    return None


def _draft(
    work: Work, name: str, captured: Captured, trials: Trials, journal: Journal, snippet: Snippet
) -> dict[str, Any]:
    outcome, snippet = journal.trial(snippet), trials.fitted(snippet)
    (folder := work.path / name).mkdir(exist_ok=True)
    order = work.order
    text = scripts.script(
        snippet, captured.kind, outcome.comparison, order["header"], order["timeout"]
    )
    (folder / "repro.py").write_text(text, "utf-8")
    saved = trials.saved(snippet) | (
        {"expected": outcome.expected} if snippet.saves_expected else {}
    )
    if saved:
        torch.save(saved, folder / "repro.pt")
    return {"folder": name, "call": str(snippet)}
