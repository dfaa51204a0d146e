"""May these wheels be released?"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from gfxgate.records import Cell, Record, Run, Verdict
from gfxgate.results.merge import Survey
from gfxgate.results.verdict import executed, worst

WAIVED = "waived"


@dataclass(frozen=True)
class Expected:
    cell: Cell
    version: str = ""


class CellDecision(Record, frozen=True):
    cell: Cell
    verdict: Verdict
    reason: str
    version: str = ""


class WheelDecision(Record, frozen=True):
    """A wheel is a build for one family, system and Python; each of its suites must pass."""

    channel: str
    family: str
    os: str
    python: str
    version: str
    verdict: str
    """A verdict, or `waived`."""
    reason: str


class Decision(Record, frozen=True):
    verdict: Verdict
    wheels: list[WheelDecision]
    problems: list[str]


def decide(
    survey: Survey,
    expected: Iterable[Expected] = (),
    baseline: Survey | None = None,
    waived: Collection[str] = (),
    most_drop: float = 0.05,
) -> Decision:
    by_wheel: defaultdict[tuple[str, str, str, str], list[CellDecision]] = defaultdict(list)
    for decision in _cells(survey, {one.cell: one for one in expected}, baseline, most_drop):
        cell = decision.cell
        by_wheel[cell.channel, cell.family, cell.os, cell.python].append(decision)
    wheels = [_wheel(cells, waived) for _, cells in sorted(by_wheel.items())]
    wheels += [
        WheelDecision("", family, "", "", "", WAIVED, "waived by name, and not tested")
        for family in waived
        if not any(wheel.family == family for wheel in wheels)
    ]
    verdicts = [Verdict(wheel.verdict) for wheel in wheels if wheel.verdict != WAIVED]
    problems = survey.problems + ([] if verdicts else ["no wheel was tested"])
    if problems:
        verdicts.append(Verdict.INCOMPLETE)
    return Decision(worst(verdicts), wheels, problems)


def _cells(
    survey: Survey, expected: dict[Cell, Expected], baseline: Survey | None, most_drop: float
) -> Iterator[CellDecision]:
    survey.expect(expected)
    for cell in survey.shards:
        run = survey.merged(cell).run
        doubt = ""
        if run.verdict is Verdict.PASSED:
            before = baseline and baseline.counterpart(cell, alone=len(survey.shards) == 1)
            doubt = _shortfall(run, expected.get(cell)) or _drop(
                run, before.run if before else None, most_drop
            )
        verdict = Verdict.INCOMPLETE if doubt else run.verdict
        yield CellDecision(cell, verdict, doubt or run.reason, run.version)


def _shortfall(run: Run, expected: Expected | None) -> str:
    if expected and expected.version not in ("", run.version):
        return f"tested {run.version}, but the matrix pinned {expected.version}"
    if expected and run.options.narrowed:
        return "only a part of the suite was asked for"
    return ""


def _drop(run: Run, before: Run | None, most_drop: float) -> str:
    now, then = executed(run.counts), executed(before.counts) if before else 0
    if now >= then * (1 - most_drop):
        return ""
    return f"{now:,} tests ran, against {then:,} in the baseline: a fall of {1 - now / then:.0%}"


def _wheel(cells: list[CellDecision], waived: Collection[str]) -> WheelDecision:
    cell = cells[0].cell
    verdict = worst(one.verdict for one in cells)
    reason = "; ".join(f"{one.cell.suite}: {one.reason}" for one in cells if one.verdict is verdict)
    builds = sorted({one.version for one in cells if one.version})
    if len(builds) > 1 and verdict is Verdict.PASSED:
        verdict, reason = Verdict.INCOMPLETE, "its suites tested different builds"
    # A waiver excuses the lack of a test, never a test that failed.
    excused = cell.family in waived and verdict in (Verdict.BLOCKED, Verdict.INCOMPLETE)
    word = WAIVED if excused else verdict.value
    return WheelDecision(
        cell.channel, cell.family, cell.os, cell.python, ", ".join(builds), word, reason
    )
