"""The answers of `gfxgate history`, as lines for a terminal."""

import itertools
from collections.abc import Iterator, Sequence

from gfxgate.history.questions.flaky import FlakyTest
from gfxgate.history.questions.good import GoodWheel
from gfxgate.history.questions.runners import Runner
from gfxgate.history.questions.slower import Slowdown, Slowdowns
from gfxgate.history.questions.timelines import Entry, TestInCell, TestStatus
from gfxgate.records import label
from gfxgate.results.summaries import day_of
from gfxgate.text import count, first_line, some

UNKNOWN_RUNNER = "(not recorded)"
MOST_PER_RUNNER = 10


def timelines(found: Sequence[TestInCell]) -> Iterator[str]:
    for name, cells in itertools.groupby(found, key=lambda one: label(one.id, one.variant)):
        yield name
        for one in cells:
            yield ""
            yield from _in_cell(one)
        yield ""
    if not found:
        yield "No run that fits the filters has this test."


def _in_cell(test: TestInCell) -> Iterator[str]:
    failing = test.status is TestStatus.FAILING and test.first_failed
    yield f"{test.cell.name}: {test.status}" + (
        f" since {day_of(failing.started)}" if failing else ""
    )
    rows = []
    for outcome, alike in itertools.groupby(test.outcomes, key=lambda entry: entry.outcome):
        first, *rest = alike
        days = dict.fromkeys(day_of(entry.started) for entry in (first, *rest[-1:]))
        rows.append(
            (" to ".join(days), count(1 + len(rest), "run"), outcome, first_line(first.message, 80))
        )
    yield from (f"  {line}" for line in _columns(rows))
    facts = [
        (what, _described(entry))
        for what, entry in (
            ("last passed", test.last_passed),
            ("first failed", test.first_failed),
            ("passed again", test.fixed),
        )
        if entry
    ]
    if test.last_passed and test.first_failed:
        changes = [f"{one.what}: {one.before} -> {one.after}" for one in test.changes]
        facts += zip(
            itertools.chain(["changed"], itertools.repeat("")),
            changes or ["nothing that is recorded"],
            strict=False,
        )
    facts += [("bisect", test.bisect)] if test.bisect else []
    yield from (f"  {line}" for line in _columns(facts))


def _described(entry: Entry) -> str:
    return f"{entry.build} ({day_of(entry.started)}{entry.runner and f', on {entry.runner}'})"


def good(wheels: Sequence[GoodWheel]) -> Iterator[str]:
    for wheel in wheels:
        if not wheel.version:
            tried = f"none of {count(wheel.newer, 'build')}" if wheel.newer else "no wheel"
            yield f"{wheel.name}: {tried} has passed in full"
        else:
            newer = f"; {count(wheel.newer, 'newer build')} did not" if wheel.newer else ""
            where = f" ({', '.join(wheel.targets)})" if wheel.targets else ""
            yield f"{wheel.name}: {wheel.version}"
            yield f"  passed {', '.join(wheel.suites)}{where} on {day_of(wheel.tested)}{newer}"
            yield f"  {wheel.install}"
            yield from [f"  ({wheel.note})"] if wheel.note else []
        if wheel.doubted:
            yield f"  in doubt: {wheel.doubted.version}. {wheel.doubt}"


def flaky(tests: Sequence[FlakyTest], limit: int) -> Iterator[str]:
    if not tests:
        yield "No test is flaky."
        return
    rows = [
        (
            f"{test.rate:.0%}",
            f"{test.failures:,} of {count(test.runs, 'run')}",
            label(test.id, test.variant),
            some((one.cell.name for one in test.cells), 2),
        )
        for test in tests[: limit or None]
    ]
    yield from _columns([("rate", "failed in", "test", "cells"), *rows])
    yield from _rest(len(tests), limit)


def runners(found: Sequence[Runner]) -> Iterator[str]:
    for runner in found:
        totals = [
            count(runner.runs, "run"),
            f"{len(runner.blocked):,} blocked",
            count(len(runner.faults), "GPU fault"),
            f"{len(runner.only_here):,} failing only here",
        ]
        yield f"{runner.name or UNKNOWN_RUNNER}: {', '.join(totals)}"
        rows = [
            (what, one.cell.name, f"{day_of(one.started)}: {first_line(one.message, 120)}")
            for what, incidents in (("blocked", runner.blocked), ("GPU fault", runner.faults))
            for one in incidents[-MOST_PER_RUNNER:]
        ]
        rows += [
            (
                "only here",
                one.cell.name,
                f"{label(one.id, one.variant)}: "
                f"failed {count(one.failures, 'time')}, passed {one.passes_elsewhere:,} elsewhere",
            )
            for one in runner.only_here[:MOST_PER_RUNNER]
        ]
        yield from (f"  {line}" for line in _columns(rows))
        if hidden := len([*runner.blocked, *runner.faults, *runner.only_here]) - len(rows):
            yield f"  and {hidden:,} more, which --json lists"


def slower(found: Slowdowns, limit: int) -> Iterator[str]:
    for what, slowdowns in (("file", found.files), ("test", found.tests)):
        if slowdowns:
            rows = map(_slowdown, slowdowns[: limit or None])
            yield from _columns([("before", "after", what, "cell", "since"), *rows])
            yield from _rest(len(slowdowns), limit)
            yield ""
    if not (found.files or found.tests):
        yield "Nothing has become slower."


def _slowdown(one: Slowdown) -> tuple[str, ...]:
    times = (f"{seconds:,.2f}s" for seconds in (one.seconds_before, one.seconds_after))
    return *times, label(one.id, one.variant), one.cell.name, f"{one.build} ({day_of(one.since)})"


def _rest(total: int, limit: int) -> list[str]:
    return [f"and {total - limit:,} more; --limit 0 shows all"] if 0 < limit < total else []


def _columns(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
