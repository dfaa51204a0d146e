"""A failure of a build stands until a later run of that build disproves it on the same target."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from gfxgate import ids
from gfxgate.records import Key, Record, Verdict, Wheel, task_of
from gfxgate.results.facts import Facts, Scope, may_be_one_build
from gfxgate.results.gaps import FOUND_BY_THE_GATE, without_gaps
from gfxgate.results.outcomes import FAILURES, Kind, Outcome
from gfxgate.results.summaries import runner_of

WHOLE_RUN: Key = ("", "")
"""Stands for a failure that belongs to no test, such as a wheel that does not import."""


class StandingFailures(Record, frozen=True):
    """What failed in one run folder, less what has been disproved or has failed again since."""

    tests: tuple[Key, ...]
    wheel: Wheel | None
    targets: tuple[str, ...]
    scope: Scope
    started: str
    runner: str
    shard: int
    num_shards: int
    plan: str

    def is_of(self, wheel: Wheel | None) -> bool:
        """Whether this may be the same build. A run that found no wheel rules none out."""
        return not self.wheel or not wheel or may_be_one_build(self.wheel, wheel)

    def is_on(self, target: str) -> bool:
        return not target or not self.targets or target in self.targets


def after(standing: Iterable[StandingFailures], later: Facts) -> tuple[StandingFailures, ...]:
    """The failures that stand after one more run folder, oldest first."""
    rest = [
        replace(one, tests=tuple(_left_by(later, one))) if _is_comparable(later, one) else one
        for one in standing
    ]
    rest = [one for one in rest if one.tests]
    run = later.run
    failed = later.tests.failed
    if run.verdict is Verdict.FAILED and not failed:
        # A report may only repeat failures that stand already.
        own = without_gaps(run, FOUND_BY_THE_GATE).verdict is Verdict.FAILED
        failed = (WHOLE_RUN,) if own or not of_build(rest, run.wheel) else ()
    if not failed:
        return tuple(rest)
    return *rest, StandingFailures(
        failed,
        run.wheel,
        later.targets,
        later.scope,
        run.started,
        runner_of(run.hosts[-1]) if run.hosts else "",
        run.options.shard,
        run.options.num_shards,
        run.plan.digest if run.plan else "",
    )


def of_build(standing: Sequence[StandingFailures], wheel: Wheel | None) -> list[StandingFailures]:
    """The failures that are known to be those of this build."""
    return [one for one in standing if wheel and one.wheel and one.is_of(wheel)]


def _left_by(later: Facts, failure: StandingFailures) -> Iterator[Key]:
    """The failures that a later run neither disproves nor takes over by failing alike."""
    takes_over = (later.targets, later.scope) == (failure.targets, failure.scope)
    is_proof = later.ended and later.count > 0
    for key in failure.tests:
        if later.tests.outcome(key) in FAILURES:
            gone = takes_over
        else:
            gone = is_proof and _disproves(later, failure, key)
        if not gone:
            yield key


def _is_comparable(later: Facts, failure: StandingFailures) -> bool:
    """Whether it is the same build on the same target, asked for the same tests or all of them."""
    asked, failed_in = later.scope, failure.scope
    return (
        failure.is_of(later.run.wheel)
        and failure.targets in ((), later.targets)
        and failed_in.suite in ("", asked.suite)
        and asked.filters in ("", failed_in.filters)
    )


def _disproves(later: Facts, failure: StandingFailures, key: Key) -> bool:
    """A pass disproves a failure. So does a rule, which is somebody's decision; a skip does not."""
    tests = later.tests
    if not ids.is_file(key[0]):
        outcome = tests.outcome(key) or tests.outcome(task_of(key))
        return outcome is Outcome.DESELECTED or bool(outcome and outcome.kind is Kind.OK)
    if _is_another_shard(later, failure):
        return False  # It ran another part of the file, on another machine.
    if key == WHOLE_RUN:
        return bool(tests.files) and not tests.failed
    return key in tests.files or tests.outcome(key) is Outcome.DESELECTED


def _is_another_shard(later: Facts, failure: StandingFailures) -> bool:
    options, plan = later.run.options, later.run.plan
    return (
        options.num_shards == failure.num_shards
        and options.shard != failure.shard
        and failure.plan in ("", plan and plan.digest)
    )
