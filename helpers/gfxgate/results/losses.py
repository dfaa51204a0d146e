"""What a run has lost against its baseline: tests, files, capabilities and speed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from gfxgate.records import Key, Record, Run, label, task_of
from gfxgate.results.baseline import CellBaseline
from gfxgate.results.coverage import Abilities, Coverage
from gfxgate.results.facts import Facts
from gfxgate.results.gaps import Gap, GapKind
from gfxgate.results.measured import capability_label, kernel_label
from gfxgate.results.outcomes import Kind, Outcome, Result
from gfxgate.text import count, first_line, some

MOST_DROP = 0.05
"""The share by which the number of tests may fall."""
MOST_GROWTH = 2
"""A run was not whole if a later one executed over this many times as many tests."""
REPORTED_SLOWDOWN, GATED_SLOWDOWN = 1.5, 3
GONE = "the test is gone"
_ACCEPT = "which only --accept-drop allows"


class LostTests(Record, frozen=True):
    """Tests of one file that used to run, and that now do not for one reason."""

    file: str
    variant: str
    reason: str
    tests: tuple[str, ...]
    whole_file: bool = False
    """No test of the file runs any more, and no rule decided that."""


class SlowerKernel(Record, frozen=True):
    kernel: str
    seconds_before: float
    seconds_after: float
    factor: float
    """The lesser factor, by the clock or against the yardstick, so a busy machine adds nothing."""
    confirmed: bool
    """The slowdown is at least threefold in each of two or more rounds, and shuts the gate."""


class Losses(Record, frozen=True):
    executed: int = 0
    expected: int = 0
    """How many tests earlier runs executed, of those that this run was asked for."""
    later: int = 0
    """How many a later run executed, if that shows that this one was not whole."""
    files: tuple[Key, ...] = ()
    capabilities: tuple[str, ...] = ()
    slowdowns: tuple[SlowerKernel, ...] = ()
    tests: tuple[LostTests, ...] = ()
    """The lost tests, which `with_tests` lists. The verdict does not depend on them."""

    @property
    def worth_showing(self) -> bool:
        lists = self.files, self.capabilities, self.slowdowns, self.tests
        return self.executed < max(self.expected, self.later) or any(lists)

    def gaps(self, most_drop: float) -> Iterator[Gap]:
        """The losses that shut the gate."""
        ran = f"{count(self.executed, 'test')} ran"
        if self.executed < self.expected * (1 - most_drop):
            fall = f"a fall of {1 - self.executed / self.expected:.0%}"
            against = f"against {self.expected:,} in the baseline"
            yield Gap(GapKind.DROP, f"{ran}, {against}: {fall}, {_ACCEPT}")
        elif self.later:
            yield Gap(GapKind.DROP, f"{ran}, against {self.later:,} in a later run, {_ACCEPT}")
        if self.files:
            files = some(label(*file) for file in self.files)
            yield Gap(GapKind.LOST_FILE, f"no test of {files} runs any more, {_ACCEPT}")
        if self.capabilities:
            lost = some(map(capability_label, self.capabilities), 10)
            yield Gap(GapKind.LOST_CAPABILITY, f"the wheel has lost {lost}, {_ACCEPT}")
        for one in (one for one in self.slowdowns if one.confirmed):
            slower = f"{kernel_label(one.kernel)} takes {one.factor:.1f} times as long"
            yield Gap(GapKind.SLOWDOWN, f"{slower}, {_ACCEPT}")

    def lines(self) -> Iterator[str]:
        """One line for each group of lost tests, and for each slowdown."""
        for one in self.tests:
            tests = f"{count(len(one.tests), 'test')} of {label(one.file, one.variant)}"
            yield f"lost {tests}{' (all)' if one.whole_file else ''}: {one.reason}"
        for step in self.slowdowns:
            times = f"{step.seconds_before * 1e3:.3g} ms to {step.seconds_after * 1e3:.3g} ms"
            yield f"slower: {kernel_label(step.kernel)}, from {times}"


def of(before: CellBaseline, now: Facts) -> Losses:
    """Only a run that reached its end is held to a count, or can show that a file is lost."""
    able = before.abilities.get(now.product, Abilities())
    losses = Losses(
        now.count,
        capabilities=tuple(
            name for name in able.capabilities if now.run.capabilities.get(name) is False
        ),
        slowdowns=tuple(_slowdowns(able, Abilities().updated(now))),
    )
    if not now.ended or now.run.cell.is_inspection or now.run.options.debug:
        return losses
    later = before.later if before.later > MOST_GROWTH * now.count else 0
    files = tuple(sorted(_lost_files(before, now)))
    return replace(losses, expected=_expected(before, now), later=later, files=files)


def of_run(before: CellBaseline, run: Run, results: Sequence[Result]) -> Losses:
    """All that a run has lost, with its tests."""
    now = Facts.of(run, results)
    return with_tests(of(before, now), before, now, results)


def with_tests(
    losses: Losses, before: CellBaseline, now: Facts, results: Iterable[Result]
) -> Losses:
    """Adds the lost tests by file and reason: whole files first, and then the largest groups."""
    if not (keys := sorted(lost_tests(before, now))):
        return losses
    reasons = {one.key: _reason(one) for one in results if one.outcome.kind is Kind.SKIPPED}
    groups: defaultdict[tuple[str, str, str], list[str]] = defaultdict(list)
    for key in keys:
        reason = reasons.get(key) or reasons.get(task_of(key), GONE)
        groups[(*task_of(key), reason)].append(key[0])
    lost = [LostTests(*key, tuple(tests), key[:2] in losses.files) for key, tests in groups.items()]
    lost.sort(key=lambda one: (not one.whole_file, -len(one.tests)))
    return replace(losses, tests=tuple(lost))


def lost_tests(before: CellBaseline, now: Facts) -> set[Key]:
    """The tests that used to run, and that this run skipped, deselected or found to be gone."""
    return {
        key
        for covered, same_tests in _references(before, now)
        for key in covered.tests - now.tests.executed
        if _is_lost(key, now, same_tests)
    }


def _references(before: CellBaseline, now: Facts) -> Iterator[tuple[Coverage, bool]]:
    """The coverage that a run is held to, and whether those runs were asked for the same tests."""
    if not now.selection.sampled:
        yield before.coverage_of(now.scope), True
    if now.scope.filters:
        yield before.coverage_of(now.scope.whole), False


def _is_lost(key: Key, now: Facts, same_tests: bool) -> bool:
    """Whether a test or a file that did not execute was looked for."""
    file = task_of(key)
    if outcome := now.tests.outcome(key) or now.tests.outcome(file):
        return outcome.kind is Kind.SKIPPED
    return now.ended and (same_tests or (now.selection.whole_files and now.tests.collected(file)))


def _expected(before: CellBaseline, now: Facts) -> int:
    """A narrowed run is also held to those of its tests that runs of the whole suite executed."""
    own = 0 if now.selection.sampled else before.coverage_of(now.scope).count
    if not now.scope.filters:
        return own
    earlier, executed = before.coverage_of(now.scope.whole).tests, now.tests.executed
    lost = [key for key in earlier - executed if _is_lost(key, now, False)]
    if now.selection.sampled:  # It lists every test that a rule hides, and only some of the rest.
        lost = [key for key in lost if now.tests.outcome(key) is Outcome.SKIPPED]
    return max(own, sum(key in earlier for key in executed) + len(lost))


def _lost_files(before: CellBaseline, now: Facts) -> set[Key]:
    """A run that tried only some tests of a file can tell that it is lost if it skips at import."""
    lost: set[Key] = set()
    for covered, same_tests in _references(before, now):
        idle = {one for one in covered.files - now.tests.files if _is_lost(one, now, same_tests)}
        lost |= idle - _hidden_by_rules(idle, covered, now)
    return lost


def _hidden_by_rules(files: set[Key], covered: Coverage, now: Facts) -> set[Key]:
    """The files in which rules deselect all that used to run. That is somebody's decision."""
    outcomes = {file: {now.tests.outcome(file)} for file in files}
    for key in covered.tests if outcomes else ():
        if (file := task_of(key)) in outcomes:
            outcomes[file].add(now.tests.outcome(key))
    return {file for file, own in outcomes.items() if own - {None} == {Outcome.DESELECTED}}


def _reason(result: Result) -> str:
    reason = first_line(result.message or (result.rule.reason if result.rule else ""))
    return f"{result.outcome}: {reason}" if reason else str(result.outcome)


def _slowdowns(before: Abilities, now: Abilities) -> Iterator[SlowerKernel]:
    for kernel, timing in now.timings.items():
        if best := before.timings.get(kernel):
            # `seconds` is the fastest round, so what holds for it holds for every round.
            by_clock = timing.seconds / best.seconds
            factor = round(min(by_clock, by_clock * best.yardstick / timing.yardstick), 2)
            if factor >= REPORTED_SLOWDOWN:
                confirmed = factor >= GATED_SLOWDOWN and len(timing.rounds) > 1
                yield SlowerKernel(kernel, best.seconds, timing.seconds, factor, confirmed)
