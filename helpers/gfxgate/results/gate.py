"""The gate: a verdict for each wheel from those of its cells, with waivers applied."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from gfxgate.records import Cell, Record, Run, Verdict
from gfxgate.results.earlier import EarlierRuns
from gfxgate.results.gaps import WAIVABLE, gaps_of
from gfxgate.results.merge import Survey
from gfxgate.results.review import MOST_DROP, NARROWED, Review, overall, wheel_of
from gfxgate.results.review import Expected as Expected
from gfxgate.results.verdict import worst

WAIVED = "waived"


class CellDecision(Record, frozen=True):
    cell: Cell
    verdict: Verdict
    reason: str
    version: str = ""
    waivable: bool = False
    """A waiver excuses tests that did not run: never a failure, nor what a check found."""

    @classmethod
    def of(cls, run: Run) -> "CellDecision":
        partial = run.verdict is Verdict.PASSED and run.selection.narrowed
        reason = f"{run.reason}, but {NARROWED}" if partial else run.reason
        checks_hold = all(gap.kind in WAIVABLE for gap in gaps_of(run))
        waivable = checks_hold and run.verdict is not Verdict.FAILED
        return cls(run.cell, run.verdict, reason, run.version, waivable)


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
    most_drop: float = MOST_DROP,
) -> Decision:
    expected = list(expected)
    survey.expect(one.cell for one in expected)
    earlier = EarlierRuns(baseline, alone=len(survey.shards) == 1) if baseline else None
    return decide_on(Review(survey, expected, earlier, most_drop), waived)


def decide_on(review: Review, waived: Collection[str] = ()) -> Decision:
    by_wheel: defaultdict[tuple[str, ...], list[CellDecision]] = defaultdict(list)
    for run in (cell.merged.run for cell in review):
        by_wheel[wheel_of(run.cell)].append(CellDecision.of(run))
    wheels = [_wheel(cells, waived) for _, cells in sorted(by_wheel.items())]
    wheels += [
        WheelDecision("", family, "", "", "", WAIVED, "waived by name, and not tested")
        for family in waived
        if not any(wheel.family == family for wheel in wheels)
    ]
    verdicts = [Verdict(wheel.verdict) for wheel in wheels if wheel.verdict != WAIVED]
    problems = review.problems + ([] if verdicts else ["no wheel was tested"])
    return Decision(overall(verdicts, problems), wheels, problems)


def _wheel(cells: list[CellDecision], waived: Collection[str]) -> WheelDecision:
    cell = cells[0].cell
    verdict = worst(one.verdict for one in cells)
    reason = "; ".join(f"{one.cell.suite}: {one.reason}" for one in cells if one.verdict is verdict)
    builds = ", ".join(sorted({one.version for one in cells if one.version}))
    excused = cell.family in waived and all(one.waivable for one in cells)
    word = WAIVED if excused and verdict is not Verdict.PASSED else verdict.value
    return WheelDecision(*wheel_of(cell), builds, word, reason)
