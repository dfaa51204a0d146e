"""A clock for time limits, which does not count the time that the whole job is frozen."""

import time

_LONGEST_STEP = 0.5


class RunningClock:
    """Must be read several times a second.

    A longer gap between two readings means that this process was not running, as under SIGSTOP or
    in a paused container, and its children probably were not either.
    """

    def __init__(self) -> None:
        self._last = time.monotonic()
        self._elapsed = 0.0

    def now(self) -> float:
        previous, self._last = self._last, time.monotonic()
        self._elapsed += min(self._last - previous, _LONGEST_STEP)
        return self._elapsed
