"""From unexpected failures to the rules that would describe them."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from gfxgate import console, versions
from gfxgate.records import Action, Rule, Verdict
from gfxgate.results.causes import cause_of
from gfxgate.results.merge import Merged
from gfxgate.results.outcomes import FAILURES, Outcome, Result
from gfxgate.results.verdict import BLOCKING
from gfxgate.rules import write
from gfxgate.rules.conditions import VERSIONED, Setup, ranges
from gfxgate.text import first_line

# Tried in this order, so that of two conditions that explain equally, the likelier one wins.
_EXPLANATIONS = ("os", "torch", "python", "suite", "rocm")
_ACTIONS: tuple[Action, ...] = ("skip", "flaky", "xfail")


@dataclass
class _Evidence:
    """What the runs say about one test."""

    trouble: list[tuple[Setup, Result]] = field(default_factory=list)
    fine: list[Setup] = field(default_factory=list)


def suggest(runs: Iterable[Merged]) -> list[tuple[str, str]]:
    """Each rule as text, with the test file that it is about."""
    evidence: defaultdict[str, _Evidence] = defaultdict(_Evidence)
    texts = []
    for merged in runs:
        run, setup = merged.run, Setup.of(merged.run)
        texts += [_for_suspect(setup, result) for result in merged.results if result.suspect]
        if run.verdict is Verdict.BLOCKED or (run.stop and run.stop.kind in BLOCKING):
            console.warn(f"{run.cell.name} was blocked, so its failures prove nothing")
            continue
        for result in merged.results:
            if _action_for(result):
                evidence[result.id].trouble.append((setup, result))
            elif result.outcome in (Outcome.PASSED, Outcome.XPASSED):
                evidence[result.id].fine.append(setup)

    groups: defaultdict[tuple[str, Rule], list[Result]] = defaultdict(list)
    for known in evidence.values():
        for rule, result in _rules_for(known):
            groups[cause_of(result), rule].append(result)
    for (_, rule), results in groups.items():
        names = tuple(dict.fromkeys(map(_name_of, results)))
        reason = first_line(results[0].message, 300) or str(results[0].outcome)
        texts.append((rule.file, write.render(replace(rule, tests=names, reason=reason))))
    return texts


def _action_for(result: Result) -> Action | None:
    if result.suspect:
        return None
    if result.outcome in FAILURES:
        return "xfail" if result.outcome is Outcome.FAILED and not result.is_file else "skip"
    if result.outcome is not Outcome.FLAKY or (result.rule and not result.crashed_then_passed):
        return None
    # It failed in a poisoned process and passed in a fresh one: a victim. And no action but
    # `skip` covers a crash, which is too much for a test that then passed.
    return None if result.attempts[0].poisoned or result.crashed_then_passed else "flaky"


def _name_of(result: Result) -> str:
    return result.id.partition("::")[2] or "*"


def _rules_for(known: _Evidence) -> Iterator[tuple[Rule, Result]]:
    """Rules with no names or reason yet. A crash in one cell does not hide the test in another."""
    for action in _ACTIONS:
        own = [(setup, result) for setup, result in known.trouble if _action_for(result) == action]
        if not own:
            continue
        failing, result = [setup for setup, _ in own], own[0][1]
        milder = [
            setup for setup, one in known.trouble if action == "skip" and setup not in failing
        ]
        if any(setup in known.fine for setup in failing) and action == "xfail":
            action = "flaky"  # noqa: PLW2901
        fine = [setup for setup in known.fine + milder if setup not in failing]
        for rule in _conditions(Rule(result.file, (), "", action), failing, fine):
            yield rule, result


def _conditions(bare: Rule, failing: Sequence[Setup], fine: Sequence[Setup]) -> list[Rule]:
    """The families where it fails, and the fewest other conditions that spare where it does not."""
    for size in range(len(_EXPLANATIONS) + 1):
        for names in itertools.combinations(_EXPLANATIONS, size):
            rule = _covering(bare, failing, names)
            if not any(setup.admits(rule) for setup in fine):
                return [rule]
    if len(set(failing)) > 1:  # No single rule fits, so each cell gets its own.
        return list(dict.fromkeys(r for one in failing for r in _conditions(bare, [one], fine)))
    # It passed on another build of the same series, which no simple condition tells apart.
    return [
        _covering(replace(bare, action="flaky") if bare.action == "xfail" else bare, failing, ())
    ]


def _covering(bare: Rule, setups: Sequence[Setup], names: Sequence[str]) -> Rule:
    conditions = {}
    for name in ("family", *names):
        values = {getattr(setup, name) for setup in setups}
        if all(values):
            as_range = name in VERSIONED
            conditions[name] = (
                ranges(set(map(versions.series, values))) if as_range else tuple(sorted(values))
            )
    return replace(bare, **conditions)


def _for_suspect(setup: Setup, result: Result) -> tuple[str, str]:
    reason = next(attempt.message for attempt in result.attempts if attempt.suspect)
    rule = _covering(Rule(result.file, (_name_of(result),), first_line(reason)), [setup], ["os"])
    why = "A suspect, not proved: run it alone on a sound GPU before you switch this on."
    return result.file, write.commented_out(rule, why)
