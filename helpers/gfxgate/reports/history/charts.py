"""Line charts by night, as coordinates for an SVG of 100 by 100 that is stretched to fit."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Point:
    night: str
    text: str
    x: float
    y: float


@dataclass(frozen=True)
class Chart:
    title: str
    low: str
    high: str
    lines: list[list[Point]]
    """A night with no value breaks the line."""

    @property
    def points(self) -> list[Point]:
        return [point for line in self.lines for point in line]


def line(
    title: str,
    nights: Sequence[str],
    values: Mapping[str, float],
    written: Callable[[float], str],
    top: float | None = None,
) -> Chart:
    """The axis runs from zero to the highest value, or from the lowest value to a fixed `top`."""
    if top is None:
        low, high = 0.0, max(values.values(), default=0) or 1
    else:
        low, high = min([*values.values(), 0.99 * top]), top

    def point(index: int, night: str) -> Point:
        x = 100 * index / (len(nights) - 1) if len(nights) > 1 else 50
        y = 100 * (high - values[night]) / (high - low)
        return Point(night, written(values[night]), round(x, 1), round(y, 1))

    stretches = itertools.groupby(enumerate(nights), key=lambda pair: pair[1] in values)
    lines = [list(itertools.starmap(point, pairs)) for present, pairs in stretches if present]
    return Chart(title, written(low), written(high), lines)
