"""From a captured call to the scripts that gfxgate then verifies."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from dataclasses import replace

import torch

from gfxgate_repro import backends, scripts
from gfxgate_repro.capturing import Captured
from gfxgate_repro.journal import Journal
from gfxgate_repro.shrinking import Shrinker
from gfxgate_repro.snippets import Snippet
from gfxgate_repro.trials import FAILS, PASSES, UNCLEAR, Trials
from gfxgate_repro.work import RAISES, WRONG, Work

_CONFIRMATIONS = 5
_REPEATS = 50


def report_scripts(work: Work, ending: str) -> None:
    """Report the scripts, the smallest first. There are none if the call does not fail alone."""
    captured: Captured = pickle.loads(work.captured.read_bytes())
    trials = Trials(work, captured)
    journal = Journal(work, captured.kind, trials, ending)
    if not (start := _first_that_fails(captured, journal)):
        work.report("search", drafts=[])
        return
    journal.restarts_after_failure = start.repeats > 1
    workarounds = dict(_workarounds(captured.name, start, journal))
    shrinker = Shrinker(start, journal.trial)
    shrinker.shrink()
    if captured.kind in (WRONG, RAISES):
        shrinker.best = _confirmed(shrinker.best, journal, _CONFIRMATIONS)

    def draft(name: str, snippet: Snippet, facts: list[str]) -> dict[str, object]:
        outcome, snippet = journal.trial(snippet), trials.fitted(snippet)
        header, timeout = work.order["header"], work.order["timeout"]
        text = scripts.script(snippet, captured.kind, outcome.comparison, header, timeout)
        (folder := work.path / name).mkdir(exist_ok=True)
        (folder / "repro.py").write_text(text, "utf-8")
        expected = {"expected": outcome.expected} if snippet.saves_expected else {}
        if saved := trials.saved(snippet) | expected:
            torch.save(saved, folder / "repro.pt")
        return {"folder": name, "call": str(snippet), "facts": facts}

    drafts = [draft("shrunk", shrinker.best, list(_facts(shrinker, journal)))]
    if start != shrinker.best:
        drafts.append(draft("whole", start, []))
    work.report("search", drafts=drafts, workarounds=workarounds)


def _first_that_fails(captured: Captured, journal: Journal) -> Snippet | None:
    """A form of the call that fails alone. It has repeats unless it fails every time."""
    once = captured.snippets
    if captured.kind not in (WRONG, RAISES):  # Each failure costs a process, so one is enough.
        return next((one for one in once if journal.trial(one).verdict == FAILS), None)
    # The program's call may be large, so one more trial has to do.
    for snippet in once:
        if journal.trial(snippet).verdict == FAILS:
            return _confirmed(snippet, journal, 1)
    repeated = (replace(one, repeats=_REPEATS) for one in once)
    return next((one for one in repeated if journal.trial(one).verdict == FAILS), None)


def _confirmed(snippet: Snippet, journal: Journal, times: int) -> Snippet:
    """A snippet that has failed, with repeats if it passes when it is tried again."""
    again = (journal.trial(snippet, attempt + 1) for attempt in range(times))
    if snippet.repeats > 1 or all(one.verdict != PASSES for one in again):
        return snippet
    journal.assume(unsteady := replace(snippet, repeats=_REPEATS), journal.trial(snippet))
    return unsteady


def _workarounds(name: str, snippet: Snippet, journal: Journal) -> Iterator[tuple[str, bool]]:
    """Each statement that chooses another backend, and whether that avoids the fault."""
    for statement in backends.alternatives(name, snippet.device):
        verdict = journal.trial(replace(snippet, settings=(*snippet.settings, statement))).verdict
        if verdict != UNCLEAR:
            yield statement, verdict == PASSES


def _facts(shrinker: Shrinker, journal: Journal) -> Iterator[str]:
    best = shrinker.best
    yield from shrinker.facts() if best.repeats == 1 else ["does not fail every time"]
    on_the_cpu = replace(best, device="cpu", settings=())
    if best.device != "cpu" and journal.trial(on_the_cpu).verdict == FAILS:
        yield "fails on the CPU too, so the cause may not be in the GPU's code"
    if journal.exhausted:
        yield "may fail at smaller sizes; the search reached its limit"
