"""Which run folders of a cell make up one run. The answer depends on the set, not on its order.

A run's folder does not say which night it belongs to, and a frozen channel tests the same wheel
every night, so shards are grouped by what they tested and by when they started.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from typing import Generic, TypeVar

from gfxgate.records import Cell, Verdict
from gfxgate.results.attempts import ShardRun
from gfxgate.results.summaries import Summary

NIGHT = timedelta(hours=20)
"""The shards of one run start within this time of the first."""
RERUN = timedelta(days=7)
"""For this long, a shard that did not pass can be run again as part of the same run."""
_LONG_AGO = datetime.min.replace(tzinfo=timezone.utc)
_Folder = TypeVar("_Folder")


@dataclass
class Group(Generic[_Folder]):
    """The run folders of one run."""

    attempts: list[_Folder]
    """The folders to merge, oldest first."""
    superseded: list[_Folder] = field(default_factory=list)
    """Earlier states of a resumed run, and the merged copies that `report` writes."""

    @property
    def members(self) -> list[_Folder]:
        return [*self.attempts, *self.superseded]


class _Group(Group[Summary]):
    @property
    def shards(self) -> set[int]:
        return {attempt.shard for attempt in self.attempts}

    @property
    def complete(self) -> bool:
        return len(self.shards) == self.attempts[0].num_shards

    def has_passed(self, shard: int) -> bool:
        verdicts = {attempt.shard: attempt.verdict for attempt in self.attempts}
        return verdicts.get(shard) is Verdict.PASSED

    def takes(self, attempt: Summary, within: timedelta) -> bool:
        first = self.attempts[0]
        return (
            first.num_shards == attempt.num_shards
            and _moment(attempt) - _moment(first) < within
            and all(_alike(attempt, other) for other in self.attempts)
        )

    def absorb(self, other: "_Group") -> None:
        self.attempts += other.attempts
        self.superseded += other.superseded


def runs_of(attempts: Iterable[Summary]) -> list[Group[Summary]]:
    """The runs that one cell's folders make up, oldest first."""
    groups = _latest_states(attempts)
    sharded = _with_reruns(_by_night([one for one in groups if one.attempts[0].num_shards > 1]))
    whole = [one for one in groups if one.attempts[0].num_shards == 1]
    runs = sharded + [one for one in whole if not _joins_its_shards(one, sharded)]
    return sorted(runs, key=lambda group: (group.attempts[0].started, group.attempts[0].finished))


def of_folders(shards: Sequence[ShardRun]) -> list[Group[ShardRun]]:
    """`runs_of` for folders on disk, which may be those of several cells."""
    by_cell: dict[Cell, list[Summary]] = {}
    for index, (_, run) in enumerate(shards):
        by_cell.setdefault(run.cell, []).append(Summary.of(run, str(index)))

    def folders(summaries: Iterable[Summary]) -> list[ShardRun]:
        return [shards[int(one.digest)] for one in summaries]

    groups = (group for own in by_cell.values() for group in runs_of(own))
    return [Group(folders(group.attempts), folders(group.superseded)) for group in groups]


def _latest_states(attempts: Iterable[Summary]) -> list[_Group]:
    """A resumed attempt keeps its start, so its states are the attempts that share one."""
    by_start: dict[tuple[str, int, int], list[_Group]] = {}
    for attempt in sorted(attempts, key=_progress, reverse=True):
        groups = by_start.setdefault((attempt.started, attempt.shard, attempt.num_shards), [])
        if later := next((one for one in groups if _alike(attempt, one.attempts[0])), None):
            later.superseded.append(attempt)
        else:
            groups.append(_Group([attempt]))
    return [group for _, groups in sorted(by_start.items()) for group in groups]


def _progress(attempt: Summary) -> tuple[int, str, bool, str]:
    # Last of all, a run is preferred to a copy of it in which `report` has doubted its count.
    return attempt.executed, attempt.finished, attempt.verdict is Verdict.PASSED, attempt.digest


def _by_night(singles: list[_Group]) -> list[_Group]:
    nights: list[tuple[_Group, datetime]] = []
    for single in singles:
        (attempt,) = single.attempts
        open_nights = (
            group
            for group, ends in reversed(nights)
            if _moment(attempt) < ends
            and group.takes(attempt, NIGHT)
            and _workflow_run(attempt) == _workflow_run(group.attempts[0])
        )
        latest = next(open_nights, None)
        # A shard may be run again while others of its run still wait for a machine.
        if latest and not latest.complete and not latest.has_passed(attempt.shard):
            latest.absorb(single)
        else:
            # A second attempt within one night must not take in the shards of the next night.
            nights.append((single, _moment(latest.attempts[0] if latest else attempt) + NIGHT))
    return [group for group, _ in nights]


def _workflow_run(attempt: Summary) -> str:
    """Of the engines, only GitHub Actions says in a job's address which run it is a part of."""
    found = re.search(r"/actions/runs/(\d+)", attempt.job_url)
    return found[1] if found else ""


def _with_reruns(nights: list[_Group]) -> list[_Group]:
    groups: list[_Group] = []
    for night in nights:
        first = night.attempts[0]
        earlier = next((one for one in reversed(groups) if one.takes(first, RERUN)), None)
        if earlier and _reruns(night, earlier):
            earlier.absorb(night)
        else:
            groups.append(night)
    return groups


def _reruns(later: _Group, earlier: _Group) -> bool:
    """Whether `later` holds only some shards, and none that had already passed."""
    return (
        not later.complete
        and not any(map(earlier.has_passed, later.shards))
        and all(earlier.takes(attempt, RERUN) for attempt in later.attempts)
    )


def _joins_its_shards(copy: _Group, sharded: list[_Group]) -> bool:
    """Put a merged copy with its shards. It stands for them while some are missing."""
    (merged,) = copy.attempts
    for group in sharded:
        if any(one.started == merged.started and _alike(one, merged) for one in group.attempts):
            if group.complete:
                group.superseded += copy.members
            else:
                group.attempts, group.superseded = [merged], group.members + copy.superseded
            return True
    return False


def _alike(a: Summary, b: Summary) -> bool:
    """Whether both were asked for the same. A blocked attempt may lack its wheel and its plan."""
    facts = (a.wheel, b.wheel), (a.plan, b.plan)
    return (a.selection, a.suite_options) == (b.selection, b.suite_options) and all(
        ours == theirs or not (ours and theirs) for ours, theirs in facts
    )


def _moment(attempt: Summary) -> datetime:
    """A folder with no readable start is older than any other."""
    return datetime.fromisoformat(attempt.started) if attempt.started else _LONG_AGO
