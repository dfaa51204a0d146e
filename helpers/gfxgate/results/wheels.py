"""The gate's answer: the judgement of each wheel, with waivers applied."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from gfxgate import signs
from gfxgate.records import Cell, Record, Run, Verdict
from gfxgate.results.gaps import WAIVABLE, gaps_of
from gfxgate.results.judgement import NARROWED as NARROWED
from gfxgate.results.judgement import Judged, judge_build
from gfxgate.results.losses import Losses
from gfxgate.results.verdict import worst

WAIVED, INSPECTED = "waived", "inspected"
"""Verdicts of a wheel that neither shut the gate nor count as a tested wheel."""


class CellDecision(Record, frozen=True):
    """Kept for old callers."""

    cell: Cell
    verdict: Verdict
    reason: str
    version: str = ""
    waivable: bool = False

    @classmethod
    def of(cls, run: Run) -> "CellDecision":
        judged = Judged.alone(run)
        reason = judge_build([judged]).reason.removeprefix(f"{run.cell.suite}: ")
        return cls(run.cell, run.verdict, reason, run.version, _is_waivable(judged))


class WheelDecision(Record, frozen=True):
    """A wheel is a build for one family, system and Python; each of its suites must pass."""

    channel: str
    family: str
    os: str
    python: str
    version: str
    verdict: str
    """A verdict, or `waived` or `inspected`."""
    reason: str
    sha256: tuple[str, ...] = ()
    """The hashes of the torch files that were tested. There are none if a run could not tell."""
    targets: tuple[str, ...] = ()
    """The GPU targets that it ran on."""
    losses: dict[str, Losses] = {}
    """What each suite has lost against its baseline."""


class Decision(Record, frozen=True):
    verdict: Verdict
    wheels: list[WheelDecision]
    problems: list[str]


def wheel_of(cell: Cell) -> tuple[str, str, str, str]:
    """Cells that differ only in their suite test the same wheel."""
    return cell.channel, cell.family, cell.os, cell.python


def decide(
    runs: Iterable[Run | Judged], problems: Sequence[str], waived: Collection[str]
) -> Decision:
    by_wheel: defaultdict[tuple[str, ...], list[Judged]] = defaultdict(list)
    for one in (Judged.alone(run) if isinstance(run, Run) else run for run in runs):
        by_wheel[wheel_of(one.run.cell)].append(one)
    wheels = [_wheel(cells, waived) for _, cells in sorted(by_wheel.items())]
    wheels += [
        WheelDecision("", family, "", "", "", WAIVED, "waived by name, and not tested")
        for family in waived
        if not any(wheel.family == family for wheel in wheels)
    ]
    verdicts = [Verdict(one.verdict) for one in wheels if one.verdict not in (WAIVED, INSPECTED)]
    problems = [*problems, *([] if verdicts else ["no wheel was tested"])]
    return Decision(
        worst([*verdicts, Verdict.INCOMPLETE] if problems else verdicts), wheels, problems
    )


def hashes_of(run: Run) -> tuple[str, ...]:
    """The SHA-256 of the torch file from an index, or those of the local wheels."""
    if not run.wheel:
        return ()
    return (run.wheel.sha256,) if run.wheel.sha256 else tuple(run.wheel.files.values())


def _wheel(cells: list[Judged], waived: Collection[str]) -> WheelDecision:
    cell, judgement = cells[0].run.cell, judge_build(cells)
    word = judgement.verdict.value
    if judgement.verdict is Verdict.PASSED:
        word = word if judgement.tested else INSPECTED
    elif cell.family in waived and all(map(_is_waivable, cells)):
        word = WAIVED
    hashes = [hashes_of(one.run) for one in cells if one.run.wheel]
    return WheelDecision(
        *wheel_of(cell),
        version=", ".join(sorted({one.run.version for one in cells if one.run.version})),
        verdict=word,
        reason=judgement.reason,
        sha256=tuple(sorted({one for own in hashes for one in own})) if all(hashes) else (),
        targets=tuple(sorted({target for one in cells for target in one.targets})),
        losses={one.run.cell.suite: one.losses for one in cells if one.losses.worth_showing},
    )


def _is_waivable(judged: Judged) -> bool:
    """A waiver excuses tests that could not run: never a failure, nor what a check found."""
    run = judged.counted
    if judged.verdict in (Verdict.PASSED, Verdict.FAILED):
        return judged.verdict is Verdict.PASSED
    lacks_code = run.stop is not None and signs.of_wheel(run.stop.message) is not None
    return run.cut_short and not lacks_code and all(gap.kind in WAIVABLE for gap in gaps_of(run))
