"""One test in each cell: its outcomes over time, and what changed when it broke."""

import functools
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from gfxgate import commands, ids, versions
from gfxgate.errors import BadInput
from gfxgate.history.questions.observations import Observation, Series, series_of
from gfxgate.history.storage.reading import EVERYTHING, Filters, History
from gfxgate.history.storage.vectors import Code
from gfxgate.records import Cell, Record, Run, Verdict, Word
from gfxgate.results.compare import Difference, differences
from gfxgate.text import count, nearest, printable, some

MOST_MATCHES = 20


class Status(Word):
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
    status: Status
    outcomes: list[Entry]
    last_passed: Entry | None = None
    """The last pass before `first_failed`, or the last of all if it has never failed."""
    first_failed: Entry | None = None
    """Where its latest series of failures began."""
    fixed: Entry | None = None
    """The first pass after that series."""
    changes: list[Difference] = []
    bisect: str = ""


def tests_named(history: History, name: str) -> list[str]:
    """The test with this id, or the few that have this class or this name in any file."""
    name = printable(name.strip())
    test = ids.normalize(name)
    if history.has(test):
        return [test]
    matches = [one for one in history.ids_containing(test) if ids.is_under(one, test)]
    matches += [one for one in history.ids_containing(name) if _is_called(one, name)]
    if not matches:
        in_file = history.ids_containing(ids.file_of(test))
        advice = nearest(test, in_file[max(0, bisect_left(in_file, test) - 100) :][:200])
        raise BadInput(f"the history has no test {name!r}.{advice or ' Check the id.'}")
    if len(matches) > MOST_MATCHES:
        raise BadInput(
            f"{name} names {count(len(matches), 'test')} ({some(matches, 3)}). Give one."
        )
    return matches


def _is_called(test: str, name: str) -> bool:
    whole = ids.name_of(test)
    forms = filter(None, (whole, ids.split_class(whole)[1]))
    return any(own == name or ids.is_under(own, name) for own in forms)


def timelines_of(
    history: History, tests: Sequence[str], filters: Filters = EVERYTHING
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
        changes = list(_changes(before, after, passed.runner, failed.runner))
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


def _status(seen: Sequence[Observation], ran: Sequence[Observation]) -> Status:
    if next(one for one in reversed(seen) if one.code or one.gone).gone:
        return Status.GONE
    if not ran:
        return Status.NOT_EXECUTED
    return Status.FAILING if ran[-1].failed else Status.PASSING


def _latest_break(
    ran: Sequence[Observation],
) -> tuple[Observation | None, Observation | None, Observation | None]:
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


def _entry(one: Observation) -> Entry:
    missing = "gone" if one.gone else "blocked" if one.run.verdict is Verdict.BLOCKED else "absent"
    message = one.failure.message if one.failure else ""
    outcome = str(one.outcome or missing)
    return Entry(one.run.started, one.run.version, outcome, one.seconds, one.runner, message)


def _changes(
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
