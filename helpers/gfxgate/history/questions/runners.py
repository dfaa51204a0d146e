"""What each machine has done: its blocked runs, its GPU faults, and failures seen only there."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from gfxgate.errors import StopKind
from gfxgate.history.storage.reading import EVERYTHING, History, RunFilter, Timeline
from gfxgate.history.storage.vectors import FAIL, LETTERS, PASS
from gfxgate.records import Cell, Record, Verdict
from gfxgate.results.merge import NEVER
from gfxgate.results.summaries import Summary


class Incident(Record, frozen=True):
    cell: Cell
    started: str
    message: str
    job_url: str
    kind: StopKind | None = None
    """What blocked the run. Only `machine` is the machine's own fault."""


class LocalFailure(Record, frozen=True):
    id: str
    variant: str
    cell: Cell
    failures: int
    passes_elsewhere: int


@dataclass
class Runner:
    name: str
    """The machine's name. It is empty for the runs that do not say where they ran."""
    runs: int = 0
    """Each attempt at a shard counts."""
    last_run: str = ""
    blocked: list[Incident] = field(default_factory=list)
    faults: list[Incident] = field(default_factory=list)
    only_here: list[LocalFailure] = field(default_factory=list)

    @property
    def findings(self) -> int:
        """The machine's own faults. A missing wheel or an index that is down is not one."""
        own = sum(one.kind is StopKind.MACHINE for one in self.blocked)
        return own + len(self.faults) + len(self.only_here)


def runners(history: History, filters: RunFilter = EVERYTHING) -> list[Runner]:
    """Every machine that has run a job, with the most findings first."""
    found: defaultdict[str, Runner] = defaultdict(lambda: Runner(""))
    for timeline in history.timelines(filters):
        attempts = {one.digest: one for one in history.attempts(timeline.cell)}
        for run in (run for run in timeline.runs if run.finished != NEVER):
            _count_attempts([attempts[digest] for digest in run.attempts], found)
        if len({name for run in timeline.runs for name in run.runners}) > 1:
            for column in timeline.failed_columns:
                if name := only_on(timeline, column):
                    found[name].only_here.append(_local_failure(history, timeline, column, name))
    for name, runner in found.items():
        runner.name = name
        runner.only_here.sort(key=lambda one: (one.id, one.variant, one.cell.name))
        for incidents in (runner.blocked, runner.faults):
            incidents.sort(key=lambda one: (one.started, one.cell.name, one.message))
    return sorted(found.values(), key=lambda runner: (-runner.findings, runner.name))


def _count_attempts(attempts: list[Summary], found: defaultdict[str, Runner]) -> None:
    """Count each event once, though a resumed attempt and a merged copy repeat earlier ones."""
    sharded = [one for one in attempts if one.num_shards > 1]
    seen: set[tuple[object, ...]] = set()

    def is_new(*event: object) -> bool:
        known = event in seen
        seen.add(event)
        return not known

    for attempt in sorted(sharded or attempts, key=lambda one: (one.finished, one.digest)):
        names, which = attempt.runners or ("",), (attempt.started, attempt.shard)
        for name in names:
            found[name].runs += is_new("run", which, name)
            found[name].last_run = max(found[name].last_run, attempt.started)
        runner = found[names[-1]]
        where = attempt.cell, attempt.started
        blocked = attempt.verdict is Verdict.BLOCKED or attempt.stop is StopKind.MACHINE
        if blocked and is_new("blocked", which, names[-1]):
            runner.blocked.append(Incident(*where, attempt.reason, attempt.job_url, attempt.stop))
        for number, fault in enumerate(attempt.faults):
            if is_new("fault", which, number):
                runner.faults.append(Incident(*where, fault, attempt.job_url))


def only_on(timeline: Timeline, column: int) -> str:
    """The machine on which a test fails while it passes on others, if there is one."""
    letters = timeline.outcomes.column(column).translate(LETTERS)
    first, last = letters.find(FAIL), letters.rfind(FAIL)
    if first < 0 or PASS not in letters or (first == last and not timeline.same_build[first]):
        return ""
    name = timeline.runner(first, column)
    if not name or timeline.runner(last, column) != name:  # The quickest way to see that it is not.
        return ""
    if any(timeline.runner(index, column) != name for index in _where(letters, FAIL)):
        return ""
    passes = {index: timeline.runner(index, column) for index in _where(letters, PASS)}
    here = [index for index, runner in passes.items() if runner == name]
    elsewhere = [index for index, runner in passes.items() if runner not in (name, "")]
    if here:  # It has to be told from a flaky test, and from a regression that was fixed.
        between = range(first, last)
        holds = any(one in between for one in elsewhere) and not any(one in between for one in here)
    else:  # Passes elsewhere on earlier builds alone are as well explained by a regression.
        holds = any(
            first < min(one, last) or one in timeline.same_build[first] for one in elsewhere
        )
    return name if holds else ""


def _where(letters: bytes, letter: bytes) -> Iterator[int]:
    return (index for index, own in enumerate(letters) if own == letter[0])


def _local_failure(history: History, timeline: Timeline, column: int, name: str) -> LocalFailure:
    letters = timeline.outcomes.column(column).translate(LETTERS)
    passes = sum(timeline.runner(index, column) != name for index in _where(letters, PASS))
    key = history.key(timeline.cell.suite, column)
    return LocalFailure(*key, timeline.cell, letters.count(FAIL), passes)
