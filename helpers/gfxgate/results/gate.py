"""The gate as one function. review.py judges the cells, and wheels.py the wheels."""

from collections.abc import Collection, Iterable

from gfxgate.results.earlier import EarlierRuns
from gfxgate.results.merge import Survey
from gfxgate.results.review import MOST_DROP, Expected, Review
from gfxgate.results.wheels import WAIVED, CellDecision, Decision, WheelDecision

__all__ = ["WAIVED", "CellDecision", "Decision", "Expected", "WheelDecision", "decide"]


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
    return Review(survey, expected, earlier, most_drop, waived=waived).decision()
