"""Which night a run belongs to, when a night's jobs start on both sides of midnight UTC."""

from collections.abc import Iterable
from datetime import date, datetime, timedelta
from statistics import median_low

_DAY = 24 * 3600
MOST_NIGHTS = 60


class Nights:
    """One night ends and the next begins in the longest stretch of the day in which no run starts.

    A night has the UTC date on which its runs usually start.
    """

    def __init__(self, starts: Iterable[str]) -> None:
        starts = list(starts)
        times = sorted(_seconds(start) % _DAY for start in starts) or [0]
        gaps = zip([times[-1] - _DAY, *times], times, strict=False)
        self._begins = max(gaps, key=lambda gap: gap[1] - gap[0])[1]
        self._usual = self._begins + median_low((time - self._begins) % _DAY for time in times)
        self._dates = {self._date(start) for start in starts}

    def of(self, started: str) -> str:
        return self._date(started).isoformat()

    @property
    def shown(self) -> list[str]:
        """The last nights, with those on which nothing ran."""
        if not self._dates:
            return []
        last = max(self._dates)
        total = min((last - min(self._dates)).days + 1, MOST_NIGHTS)
        return [(last - timedelta(back)).isoformat() for back in reversed(range(total))]

    def _date(self, started: str) -> date:
        number = (_seconds(started) - self._begins) // _DAY + self._usual // _DAY
        return date(1970, 1, 1) + timedelta(number)


def _seconds(time: str) -> int:
    return int(datetime.fromisoformat(time).timestamp())
