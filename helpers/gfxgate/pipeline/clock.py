"""What is left of --time-limit and --budget. They count from the start of the command."""

import time
from dataclasses import dataclass, field

from gfxgate.errors import StopKind
from gfxgate.options import Options
from gfxgate.records import Stop
from gfxgate.text import duration

# The part of a budget that is kept for stopping the workers and writing the reports.
_RESERVE_SECONDS, _RESERVE_PART, _MOST_RESERVE = 2, 0.01, 0.25


@dataclass(frozen=True)
class Clock:
    options: Options
    began: float = field(default_factory=time.monotonic)
    suites_left: int = 1
    """How many suites must share what is left, with this one."""

    @property
    def _elapsed(self) -> float:
        return time.monotonic() - self.began

    @property
    def for_set_up(self) -> float:
        """The seconds after which a step before the tests is ended. 0 means no limit."""
        limits = list(filter(None, [self.options.time_limit, self.options.budget]))
        return max(min(limits) - self._elapsed, 0.001) if limits else 0

    @property
    def for_sample(self) -> float:
        """The seconds that this suite's tests may take under --budget."""
        budget = self.options.budget
        reserve = min(_RESERVE_SECONDS + _RESERVE_PART * budget, _MOST_RESERVE * budget)
        return (budget - self._elapsed - reserve) / self.suites_left

    @property
    def is_past_time_limit(self) -> bool:
        return 0 < self.options.time_limit < self._elapsed

    def out_of_time(self) -> Stop:
        limit, budget = self.options.time_limit, self.options.budget
        message = f"stopped by --time-limit {limit:g}; --resume runs the rest"
        if budget and not 0 < limit <= budget:
            message = (
                f"the budget of {duration(budget)} was spent before the first test. Raise it, or "
                "prepare with --install-only"
            )
        return Stop(StopKind.TIME_LIMIT, message)
