"""The old home of results/summaries.py."""

from gfxgate.results.summaries import Summary as Summary
from gfxgate.results.summaries import day_of as day_of
from gfxgate.results.summaries import days_ago as days_ago
from gfxgate.results.summaries import in_utc as in_utc
from gfxgate.results.summaries import runner_of as runner_of
