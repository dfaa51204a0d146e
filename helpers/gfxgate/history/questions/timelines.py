"""One test in each cell: its outcomes over time, and what changed when it broke."""

import functools
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from gfxgate import commands, ids, typed_names, versions
from gfxgate.errors import BadInput
from gfxgate.history.questions.observations import ObservedRun, Series, series_of
from gfxgate.history.storage.reading import EVERYTHING, History, RunFilter
from gfxgate.history.storage.vectors import Code
from gfxgate.records import Cell, Record, Run, Verdict
from gfxgate.results.compare import Difference, differences
from gfxgate.text import StrEnum, count, nearest, printable, some

MOST_MATCHES = 20


class TestStatus(StrEnum):
    PASSING = "passing"
    FAILING = "failing"
    GONE = "gone"
    NOT_EXECUTED = "not-executed"


class Entry(Record, frozen=True):
    started: str
    build: str
    outcome: str
    """An outcome; or `gone`, `blocked` or `absent` if the run has none for the test."""
    seconds: float
    runner: str
    message: str


class TestInCell(Record, frozen=True):
    id: str
    variant: str
    cell: Cell
    status: TestStatus
    outcomes: list[Entry]
    last_passed: Entry | None = None
    """The last pass before `first_failed`, or the last of all if it has never failed."""
    first_failed: Entry | None = None
    """Where its latest series of failures began."""
    fixed: Entry | None = None
    """The first pass after that series."""
    changes: list[Difference] = []
    bisect: str = ""


def tests_named(history: History, *words: str) -> list[str]:
    """For each name, the test with that id, or the few that have that class or function."""
    if not all(map(str.strip, words)):
        raise BadInput("the history has no test ''. Is a variable in the command empty?")
    recorded, found = history.ids(), []
    for name in typed_names.joined(map(printable, words)):
        matches, typed = typed_names.matching(name, recorded), name.removeprefix(ids.SEPARATOR)
        if not matches:
            test = ids.normalize(typed)
            advice = nearest(test, recorded[max(0, bisect_left(recorded, test) - 100) :][:200])
            advice = advice or typed_names.offer(typed, recorded) or " Check the id."
            raise BadInput(f"the history has no test {typed!r}.{advice}")
        if len(matches) > MOST_MATCHES:
            raise BadInput(
                f"{typed} names {count(len(matches), 'test')} ({some(matches, 3)}). Give one."
            )
        found += matches
    return found


def timelines_of(
    history: History, tests: Sequence[str], filters: RunFilter = EVERYTHING
) -> list[TestInCell]:
    builds_of = functools.cache(history.builds)
    found = [_in_cell(history, series, builds_of) for series in series_of(history, tests, filters)]
    return sorted(found, key=lambda one: (one.id, one.variant))


def _in_cell(history: History, series: Series, builds_of: Callable[[str], set[str]]) -> TestInCell:
    seen = series.observations()
    ran = [one for one in seen if one.passed or one.failed or one.code == Code.FLAKY]
    passed, failed, fixed = _latest_break(ran)
    changes, bisect = [], ""
    if passed and failed:
        before, after = history.record(passed.run), history.record(failed.run)
        changes = list(changes_between(before, after, passed.runner, failed.runner))
        if _builds_lie_between(before.version, after.version, builds_of(series.cell.channel)):
            bisect = commands.bisect(before.version, after, *series.key)
    return TestInCell(
        *series.key,
        series.cell,
        _status(seen, ran),
        outcomes=list(map(_entry, seen)),
        last_passed=_entry(passed) if passed else None,
        first_failed=_entry(failed) if failed else None,
        fixed=_entry(fixed) if fixed else None,
        changes=changes,
        bisect=bisect,
    )


def _status(seen: Sequence[ObservedRun], ran: Sequence[ObservedRun]) -> TestStatus:
    if next(one for one in reversed(seen) if one.code or one.gone).gone:
        return TestStatus.GONE
    if not ran:
        return TestStatus.NOT_EXECUTED
    return TestStatus.FAILING if ran[-1].failed else TestStatus.PASSING


def _latest_break(
    ran: Sequence[ObservedRun],
) -> tuple[ObservedRun | None, ObservedRun | None, ObservedRun | None]:
    """The pass before the latest series of failures, its first failure, and the pass after it."""
    passed = failed = fixed = previous = None
    for one in ran:
        if one.failed and not (previous and previous.failed):
            passed, failed, fixed = previous, one, None
        elif not one.failed and not failed:
            passed = one
        elif not one.failed and not fixed:
            fixed = one
        previous = one
    return passed, failed, fixed


def _entry(one: ObservedRun) -> Entry:
    missing = "gone" if one.gone else "blocked" if one.run.verdict is Verdict.BLOCKED else "absent"
    message = one.failure.message if one.failure else ""
    outcome = str(one.outcome or missing)
    return Entry(one.run.started, one.run.version, outcome, one.seconds, one.runner, message)


def changes_between(
    before: Run, after: Run, runner_before: str, runner_after: str
) -> Iterator[Difference]:
    yield from differences(replace(before, hosts=()), replace(after, hosts=()))
    if runner_before != runner_after:
        yield Difference("runner", runner_before or "unknown", runner_after or "unknown")


def _builds_lie_between(good: str, bad: str, tested: set[str]) -> bool:
    """Whether some cell tested a build in between, or their dates leave a day for one."""
    if not (versions.is_version(good) and versions.is_version(bad)):
        return False
    first, last = versions.date_of(good), versions.date_of(bad)
    if first and last and (last - first).days > 1:
        return True
    low, high = versions.build_order(good), versions.build_order(bad)
    return any(low < versions.build_order(one) < high for one in tested if versions.is_version(one))
