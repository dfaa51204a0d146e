"""A verdict for each wheel from those of its cells, with waivers applied."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from gfxgate.records import Cell, Record, Run, Verdict
from gfxgate.results.gaps import WAIVABLE, gaps_of
from gfxgate.results.verdict import worst

WAIVED = "waived"
NARROWED = "only a part of the suite was asked for"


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


def wheel_of(cell: Cell) -> tuple[str, str, str, str]:
    """Cells that differ only in their suite test the same wheel."""
    return cell.channel, cell.family, cell.os, cell.python


def decide(runs: Iterable[Run], problems: Sequence[str], waived: Collection[str]) -> Decision:
    by_wheel: defaultdict[tuple[str, ...], list[CellDecision]] = defaultdict(list)
    for run in runs:
        by_wheel[wheel_of(run.cell)].append(CellDecision.of(run))
    wheels = [_wheel(cells, waived) for _, cells in sorted(by_wheel.items())]
    wheels += [
        WheelDecision("", family, "", "", "", WAIVED, "waived by name, and not tested")
        for family in waived
        if not any(wheel.family == family for wheel in wheels)
    ]
    verdicts = [Verdict(wheel.verdict) for wheel in wheels if wheel.verdict != WAIVED]
    problems = [*problems, *([] if verdicts else ["no wheel was tested"])]
    return Decision(
        worst([*verdicts, Verdict.INCOMPLETE] if problems else verdicts), wheels, problems
    )


def _wheel(cells: list[CellDecision], waived: Collection[str]) -> WheelDecision:
    cell = cells[0].cell
    verdict = worst(one.verdict for one in cells)
    reason = "; ".join(f"{one.cell.suite}: {one.reason}" for one in cells if one.verdict is verdict)
    builds = ", ".join(sorted({one.version for one in cells if one.version}))
    excused = cell.family in waived and all(one.waivable for one in cells)
    word = WAIVED if excused and verdict is not Verdict.PASSED else verdict.value
    return WheelDecision(*wheel_of(cell), builds, word, reason)
