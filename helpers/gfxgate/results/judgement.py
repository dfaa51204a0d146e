"""The one judgement of a build. It reads no file, and knows nothing of where runs are stored.

A build is good on a GPU target only if each suite that is expected of it ran whole and passed
there, and each earlier failure of that build was disproved on that target. `judge_run` holds one
run against the past of its cell, and `judge_build` adds up the judged runs of one build.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import starmap

from msgspec import structs

from gfxgate.records import Key, Run, Verdict, label
from gfxgate.results import losses as lost
from gfxgate.results import standing as failures
from gfxgate.results.baseline import CellBaseline
from gfxgate.results.facts import Facts
from gfxgate.results.gaps import LOSSES, Gap, GapKind, gaps_of, with_more_gaps, without_gaps
from gfxgate.results.losses import MOST_DROP, Losses
from gfxgate.results.outcomes import FAILURES, Outcome
from gfxgate.results.standing import WHOLE_RUN, StandingFailures
from gfxgate.results.summaries import day_of
from gfxgate.results.verdict import decided, worst
from gfxgate.text import count, some

NARROWED = "only a part of the suite was asked for"
INSPECTED_ONLY = "inspected, not tested"


@dataclass(frozen=True)
class Policy:
    """The options of `gate`."""

    most_drop: float = MOST_DROP
    accept_drop: bool = False
    new_only: bool = False


@dataclass(frozen=True)
class Judged:
    """A run, held against the past of its cell."""

    run: Run
    """The run's record, with a gap for each thing that was found against it."""
    counted: Run
    """The run as the gate counts it: without `standing`, or what --new-only lets through."""
    standing: Sequence[StandingFailures] = ()
    """The failures of its build that count after it, its own included."""
    losses: Losses = field(default_factory=Losses)
    """What it has lost. Under --new-only, that is less what the last run had lost already."""
    targets: tuple[str, ...] = ()
    narrowed: bool = False

    @classmethod
    def alone(cls, run: Run) -> "Judged":
        """A run whose record has the verdict already."""
        return cls(run, run, targets=Facts(run).targets, narrowed=run.selection.narrowed)

    @property
    def verdict(self) -> Verdict:
        return _with_standing(self.counted, self.standing).verdict

    @property
    def reason(self) -> str:
        return _with_standing(self.counted, self.standing).reason

    @property
    def is_proof(self) -> bool:
        """Whether the whole suite ran, and nothing was found against this run."""
        return self.counted.verdict is Verdict.PASSED and not self.narrowed


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str
    proofs: Sequence[Judged]
    """For each suite, the last run in which it passed whole. Empty unless the build is good."""
    tested: bool = True
    """False if the build was only inspected."""

    @property
    def good(self) -> bool:
        """A build that passed only a part of a suite, or only an inspection, is not good."""
        return bool(self.proofs)


def judge_run(now: Facts, before: CellBaseline, policy: Policy) -> tuple[Judged, CellBaseline]:
    """The judged run, and the baseline of the next."""
    own = without_gaps(now.run, LOSSES)
    losses, stored = _losses(before, now)
    after = before.including(now)
    if own.accepted_drop or (policy.accept_drop and _accepts(now, own, before, losses, stored)):
        run = own = structs.replace(own, accepted_drop=True, expected=now.count)
        after = after.accepting(now)
    else:
        most = losses.expected, losses.later, before.coverage_of(now.scope).count
        own = structs.replace(own, expected=max(own.expected, now.count, *most))
        run = _with_losses(own, [*stored, *losses.gaps(policy.most_drop)])
    standing = failures.of_build(after.standing, run.wheel)
    counted, run = run, _with_standing(run, standing)

    if policy.new_only:
        known = before.known_to(now)
        counted = _without_known_failures(own, known, now)
        standing = _new_failures(standing, known, after)
        if not own.accepted_drop:
            losses = lost.of(before.latest, now)
            counted = _with_losses(counted, list(losses.gaps(policy.most_drop)))
    return Judged(run, counted, standing, losses, now.targets, bool(now.scope.filters)), after


def judge_build(runs: Sequence[Judged], suites: Iterable[str] = (), target: str = "") -> Judgement:
    """Whether one build is good, on a target or else on its family.

    `runs` are oldest first within each suite. `suites` are expected beside those that have a run.
    """
    by_suite: dict[str, list[Judged]] = {suite: [] for suite in suites}
    for one in runs:
        by_suite.setdefault(one.run.cell.suite, []).append(one)
    inspections = {one.run.cell.suite for one in runs if one.run.cell.is_inspection}
    found = {
        suite: _judge_suite(own, "" if suite in inspections else target)
        for suite, own in by_suite.items()
    }
    verdict = worst(one.verdict for one in found.values())
    tested = {suite: one for suite, one in found.items() if suite not in inspections}
    if verdict is not Verdict.PASSED:
        return Judgement(verdict, _reasons(found, verdict), (), bool(tested))
    good = all(one.good for one in tested.values())
    proofs = [proof for one in tested.values() for proof in one.proofs if good]
    return Judgement(verdict, _reasons(tested, verdict) or INSPECTED_ONLY, proofs, bool(tested))


def _judge_suite(runs: Sequence[Judged], target: str) -> Judgement:
    if standing := [one for one in (runs[-1].standing if runs else ()) if one.is_on(target)]:
        last = _with_standing(runs[-1].counted, standing)
        return Judgement(Verdict.FAILED, last.reason, ())
    there = [one for one in runs if not target or one.targets in ((), (target,))]
    if not there:
        return Judgement(Verdict.INCOMPLETE, f"not run{target and f' on {target}'}", ())
    # A later run that was blocked or cut short takes nothing away from a whole pass.
    proofs = [one for one in there if one.is_proof][-1:]
    last = (proofs or there)[-1].counted
    partial = last.verdict is Verdict.PASSED and not proofs
    return Judgement(
        last.verdict, f"{last.reason}, but {NARROWED}" if partial else last.reason, proofs
    )


def _reasons(by_suite: dict[str, Judgement], verdict: Verdict) -> str:
    return "; ".join(
        f"{suite}: {one.reason}" for suite, one in by_suite.items() if one.verdict is verdict
    )


def _losses(before: CellBaseline, now: Facts) -> tuple[Losses, list[Gap]]:
    """What a run has lost, and the gaps that its report found against a baseline of its own."""
    losses = lost.of(before, now)
    stored = [gap for gap in gaps_of(now.run) if gap.kind in LOSSES]
    if any(gap.kind is GapKind.DROP for gap in stored):  # It is found anew, under this --max-drop.
        losses = structs.replace(losses, expected=max(losses.expected, now.run.expected))
    return losses, [gap for gap in stored if gap.kind is not GapKind.DROP]


def _accepts(now: Facts, run: Run, before: CellBaseline, losses: Losses, stored: list[Gap]) -> bool:
    """Whether the run has lost something, and is whole enough to become the new normal."""
    return before.may_lower(run) and bool(
        losses.worth_showing or stored or lost.lost_tests(before, now)
    )


def _with_losses(run: Run, gaps: Sequence[Gap]) -> Run:
    """The reason of a failed run names its failures alone."""
    return run if run.verdict is Verdict.FAILED else with_more_gaps(run, gaps)


def _with_standing(run: Run, standing: Sequence[StandingFailures]) -> Run:
    if run.verdict is Verdict.FAILED:
        return run
    return with_more_gaps(run, (Gap(GapKind.STANDING_FAILURE, describe(one)) for one in standing))


def describe(failure: StandingFailures) -> str:
    """A sentence that says what failed, where and when."""
    tests = "a run" if WHOLE_RUN in failure.tests else some(starmap(label, failure.tests), 3)
    places = filter(None, [*failure.targets, failure.runner])
    where = "".join(
        f" on {place}" for place in (day_of(failure.started), ", ".join(places)) if place
    )
    return f"{tests} of this build failed{where}, and no pass there has disproved that"


def _without_known_failures(run: Run, before: CellBaseline, now: Facts) -> Run:
    """The run as it would be if a rule expected each failure that the baseline has too."""
    if failures.of_build(before.standing, run.wheel):  # `_new_failures` weighs these one by one.
        run = without_gaps(run, {GapKind.STANDING_FAILURE})
    counts, known = Counter(run.counts), 0
    for key, signatures in now.tests.failures.items():
        outcome = now.tests.outcome(key)
        if outcome in FAILURES and before.fails_alike(key, signatures):
            counts[outcome] -= 1
            known += 1
    if not known:
        return run
    counts[Outcome.XFAILED] += known
    rest = with_more_gaps(decided(structs.replace(run, counts=dict(counts))), gaps_of(run))
    return structs.replace(
        rest, reason=f"{rest.reason} ({count(known, 'known failure')} not counted)"
    )


def _new_failures(
    standing: Sequence[StandingFailures], before: CellBaseline, after: CellBaseline
) -> list[StandingFailures]:
    """The standing failures that the baseline does not have alike."""

    def is_new(key: Key) -> bool:
        return key not in after.errors or not before.fails_alike(key, after.errors[key])

    rest = (structs.replace(one, tests=tuple(filter(is_new, one.tests))) for one in standing)
    return [one for one in rest if one.tests]
