"""What the site's scripts draw from. Each record names its cell, so that any filter can apply."""

from collections import Counter
from collections.abc import Iterable, Iterator

from gfxgate.errors import StopKind
from gfxgate.history.judged import JudgedHistory
from gfxgate.history.questions import failing
from gfxgate.history.questions.flaky import flaky_tests
from gfxgate.history.questions.good import GoodWheel
from gfxgate.history.questions.runners import Runner, runners
from gfxgate.history.questions.slower import slowdowns
from gfxgate.history.storage.reading import History, RunFilter, Timeline
from gfxgate.records import Cell, Record, Verdict, label
from gfxgate.reports.facts import href
from gfxgate.reports.history.links import Linker
from gfxgate.reports.history.nights import Nights
from gfxgate.reports.history.text import UNKNOWN_RUNNER
from gfxgate.reports.history.wheels import Card, FailingTest
from gfxgate.results.compare import Difference
from gfxgate.results.judgement import INSPECTED_ONLY, Judged
from gfxgate.results.outcomes import FAILURES
from gfxgate.results.summaries import Summary, day_of
from gfxgate.results.wheels import INSPECTED, wheel_of
from gfxgate.text import first_line

MOST_FAILING, MOST_ROWS, MOST_FINDINGS, MOST_CHANGES = 200, 50, 5, 6
"""For each cell, so that no cell crowds out another."""


class GridEntry(Record, frozen=True):
    night: str
    started: str
    verdict: str
    """The gate's, or `inspected`."""
    reason: str
    version: str
    runners: tuple[str, ...]
    failures: int
    executed: int
    expected: int
    seconds: float
    narrowed: bool
    complete: bool
    link: str
    night_link: str
    job: str


class CellRow(Record, frozen=True):
    name: str
    family: str
    wheel: str
    runs: list[GridEntry]


class BreakRow(Record, frozen=True):
    cell: str
    night: str
    link: str
    passed_before: bool
    changes: list[str]
    tests: list[FailingTest]
    total: int


class FlakyInCell(Record, frozen=True):
    cell: str
    failures: int
    runs: int
    last_failed: str


class FlakyRow(Record, frozen=True):
    name: str
    cells: list[FlakyInCell]


class SlowerRow(Record, frozen=True):
    cell: str
    name: str
    before: float
    after: float
    build: str


class RunnerFinding(Record, frozen=True):
    kind: str
    text: str
    day: str = ""
    link: str = ""


class RunnerRow(Record, frozen=True):
    cell: str
    name: str
    runs: int
    blocked: int
    faults: int
    only_here: int
    findings: list[RunnerFinding]


class Site(Record, frozen=True):
    nights: list[str]
    cards: list[Card]
    cells: list[CellRow]
    breaks: list[BreakRow]
    flaky: list[FlakyRow]
    slower: list[SlowerRow]
    runners: list[RunnerRow]


def gather(judged: JudgedHistory, filters: RunFilter, cards: list[Card], linker: Linker) -> Site:
    history = judged.history
    runs = {
        cell: [pair for pair in judged.runs(cell) if filters.covers(pair[0].started)]
        for cell in history.cells(filters)
    }
    nights = Nights(run.started for own in runs.values() for run, _ in own)
    shown, cells = nights.shown, []
    breaks: list[BreakRow] = []
    for cell, own in runs.items():
        recent = [pair for pair in own if nights.of(pair[0].started) >= shown[0]]
        entries = [_entry(*pair, nights, linker) for pair in recent]
        cells.append(CellRow(cell.name, cell.family, GoodWheel(*wheel_of(cell)).name, entries))
        if entries:
            link = next((one.link for one in reversed(entries) if one.failures), "")
            breaks += _breaks(history, [run for run, _ in own], nights, link)
    machines = [row for cell in runs for row in _runners(history, filters, cell)]
    flaky, slower = list(_flaky(history, filters)), list(_slower(history, filters))
    return Site(shown, cards, cells, breaks, flaky, slower, machines)


def _entry(run: Summary, judged: Judged, nights: Nights, linker: Linker) -> GridEntry:
    inspected = run.cell.is_inspection and judged.verdict is Verdict.PASSED
    links = linker.of(run)
    return GridEntry(
        night=nights.of(run.started),
        started=run.started,
        verdict=INSPECTED if inspected else judged.verdict.value,
        reason=INSPECTED_ONLY if inspected else judged.reason,
        version=run.version,
        runners=run.runners,
        failures=sum(run.counts.get(outcome, 0) for outcome in FAILURES),
        executed=run.executed,
        expected=judged.losses.expected,
        seconds=run.seconds,
        narrowed=run.narrowed,
        complete=run.complete,
        link=links.own,
        night_link=links.night,
        job=links.job,
    )


def _breaks(history: History, runs: list[Summary], nights: Nights, link: str) -> Iterator[BreakRow]:
    room = MOST_FAILING
    for one in failing.breaks(history, Timeline(history.database, runs)):
        tests = list(one.tests.items())[: max(room, 1)]
        room -= len(tests)
        changes = _in_brief(one.changes)
        more = [f"and {rest} more"] if (rest := len(changes[MOST_CHANGES:])) else []
        yield BreakRow(
            cell=one.first.cell.name,
            night=nights.of(one.first.started),
            link=link,
            passed_before=one.last_passed is not None,
            changes=changes[:MOST_CHANGES] + more,
            tests=[FailingTest(label(*key), first_line(message)) for key, message in tests],
            total=len(one.tests),
        )


def _in_brief(changes: Iterable[Difference]) -> list[str]:
    """Packages that share a version, as a wheel's device packages do, are named by the first."""
    names: dict[tuple[str, str], str] = {}
    for change in changes:
        names.setdefault((change.before, change.after), change.what)
    return [first_line(f"{what} {before} → {after}") for (before, after), what in names.items()]


def _flaky(history: History, filters: RunFilter) -> Iterator[FlakyRow]:
    listed: Counter[Cell] = Counter()
    for test in flaky_tests(history, filters):
        listed.update(one.cell for one in test.cells)
        if any(listed[one.cell] <= MOST_ROWS for one in test.cells):
            cells = [
                FlakyInCell(one.cell.name, one.failures, one.runs, day_of(one.last_failed))
                for one in test.cells
            ]
            yield FlakyRow(label(test.id, test.variant), cells)


def _slower(history: History, filters: RunFilter) -> Iterator[SlowerRow]:
    found = slowdowns(history, filters)
    for rows in (found.files, found.tests):
        listed: Counter[Cell] = Counter()
        for one in rows:
            listed[one.cell] += 1
            if listed[one.cell] <= MOST_ROWS:
                times = one.seconds_before, one.seconds_after
                yield SlowerRow(one.cell.name, label(one.id, one.variant), *times, one.build)


def _runners(history: History, filters: RunFilter, cell: Cell) -> Iterator[RunnerRow]:
    only = RunFilter(
        [cell.channel], [cell.family], [cell.os], [cell.python], [cell.suite], filters.since
    )
    return (_runner_row(runner, cell) for runner in runners(history, only))


def _runner_row(runner: Runner, cell: Cell) -> RunnerRow:
    """A run that had no wheel or no index was blocked, but not by its machine."""
    blocked = [one for one in runner.blocked if one.kind is StopKind.MACHINE]
    findings = [
        RunnerFinding(
            kind,
            first_line(one.message, 300),
            day_of(one.started),
            href(one.job_url),
        )
        for kind, incidents in (("blocked", blocked), ("GPU fault", runner.faults))
        for one in incidents[-MOST_FINDINGS:]
    ]
    findings += (
        RunnerFinding("only here", label(one.id, one.variant))
        for one in runner.only_here[:MOST_FINDINGS]
    )
    totals = len(blocked), len(runner.faults), len(runner.only_here)
    return RunnerRow(cell.name, runner.name or UNKNOWN_RUNNER, runner.runs, *totals, findings)
