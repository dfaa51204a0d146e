"""The history's runs as the gate judges them, each against the runs before it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from msgspec import structs

from gfxgate.history.storage import normals
from gfxgate.history.storage.normals import AcceptedDrop
from gfxgate.history.storage.reading import History
from gfxgate.history.storage.stored_tests import StoredOutcomes, StoredTests
from gfxgate.records import Cell, Run
from gfxgate.results.baseline import CellBaseline
from gfxgate.results.facts import Facts, Scope
from gfxgate.results.gaps import NOT_AS_ASKED, gaps_of, with_more_gaps
from gfxgate.results.judgement import Judged, Policy, judge_run
from gfxgate.results.losses import MOST_DROP
from gfxgate.results.outcomes import Outcome
from gfxgate.results.summaries import Summary, in_utc


class JudgedHistory:
    """Judges each cell once, however many questions ask about it."""

    def __init__(self, history: History, max_drop: float = MOST_DROP) -> None:
        self.history, self._policy = history, Policy(max_drop)
        self._runs: dict[Cell, list[tuple[Summary, Judged]]] = {}

    def runs(self, cell: Cell) -> list[tuple[Summary, Judged]]:
        """The cell's judged runs, oldest first. A run under --debug is left out."""
        if cell not in self._runs:
            past = _VerdictsOnly(self.history, cell)
            self._runs[cell] = list(past.judge(past.summaries, self._policy))
        return self._runs[cell]


def judged_runs(
    history: History, cell: Cell, max_drop: float = MOST_DROP
) -> list[tuple[Summary, Judged]]:
    return JudgedHistory(history, max_drop).runs(cell)


class CellPast:
    """One pass over a cell's runs. `baseline` is what those that were judged have left."""

    def __init__(self, history: History, cell: Cell) -> None:
        self._history, self._cell = history, cell
        self.summaries = history.runs(cell)
        self.baseline = normals.carried(history, cell)
        self._drops = normals.accepted_drops(history, cell)
        self._folders = {one.digest: one for one in history.attempts(cell)}
        self._records = {one.digest: Facts(history.record(one)) for one in self.summaries}
        self._counts: defaultdict[tuple[Scope, str], list[tuple[str, int]]] = defaultdict(list)
        for one in self.summaries:
            facts = self._records[one.digest]
            self._counts[facts.scope, facts.run.gfxgate].append((one.started, facts.count))

    def judge(self, runs: Sequence[Summary], policy: Policy) -> Iterator[tuple[Summary, Judged]]:
        for summary in runs:
            record = self._records[summary.digest]
            if record.run.options.debug:
                continue
            accepted = self._take_drops(record, summary.starts)
            now = self._facts_of(summary, structs.replace(record.run, accepted_drop=accepted))
            before = replace(self.baseline, later=self._most_after(record))
            judged, self.baseline = judge_run(now, before, policy)
            yield summary, judged

    def before(self, run: Run) -> CellBaseline:
        """The baseline of a run that may or may not be in the file."""
        started = in_utc(run.started) or "9999"  # A cell that never started follows all others.
        others = (one for one in self.summaries if started not in one.starts)
        earlier = [one for one in others if one.started < started]
        for _ in self.judge(earlier, Policy()):
            pass
        now = Facts(run)
        if self._take_drops(now, [started]):
            return replace(self.baseline.accepting(now), later=0)
        return replace(self.baseline, later=self._most_after(now))

    def _take_drops(self, now: Facts, starts: Sequence[str]) -> bool:
        """Apply the drops that were accepted before this run. Returns whether its own was."""
        own = False
        while self._drops and self._drops[0].started <= starts[0]:
            drop = self._drops.pop(0)
            if drop.started == starts[0]:
                own |= drop.narrowed == now.selection.narrowed
            elif not drop.narrowed:
                self.baseline = self._after_absent(drop)
        return own

    def _after_absent(self, drop: AcceptedDrop) -> CellBaseline:
        """Of an accepted run that is not in the file, only the number of tests is known."""
        counted = Facts(Run(cell=self._cell, counts={Outcome.PASSED: drop.tests}))
        return replace(self.baseline, abilities={}, last_abilities={}).accepting(counted)

    def _most_after(self, now: Facts) -> int:
        """Another gfxgate may have larger suites, so only runs of the same one are comparable."""
        started, alike = in_utc(now.run.started), self._counts[now.scope, now.run.gfxgate]
        later = [count for start, count in alike if start > started]
        return 0 if now.scope.filters else max(later, default=0)

    def _facts_of(self, summary: Summary, run: Run) -> Facts:
        history = self._history
        others = [self._folders[one] for one in summary.attempts if one != summary.digest]
        others.sort(key=lambda one: (one.started, one.finished))
        # The newest merged copy tells how the run differed from what the matrix asked for.
        for copy in [one for one in others if one.num_shards == 1][-1:]:
            found = gaps_of(history.record(copy))
            run = with_more_gaps(run, (gap for gap in found if gap.kind in NOT_AS_ASKED))
        folders = self._shards_of(summary, others)
        each = [Facts(history.record(one), self._tests_of(one)) for one in folders]
        return Facts(run, self._tests_of(summary), each)

    def _shards_of(self, run: Summary, folders: Sequence[Summary]) -> list[Summary]:
        """A merged copy stands for a run that lacks a shard, but omits the other tries."""
        shards = [one for one in folders if one.num_shards > 1]
        if shards and run.num_shards == 1:
            shards.insert(sum(one.finished <= run.finished for one in shards), run)
        return shards

    def _tests_of(self, run: Summary) -> StoredTests:
        columns = self._history.columns(self._cell.suite)
        return StoredTests(self._history.database, run.digest, columns)


class _VerdictsOnly(CellPast):
    """A pass that reads only what the stored runs' verdicts need. Its baseline is of no use."""

    @cached_property
    def _runs_by_version(self) -> Counter[str]:
        return Counter(one.version for one in self.summaries)

    def _shards_of(self, run: Summary, folders: Sequence[Summary]) -> list[Summary]:
        """Shards add nothing to their merged run if each ran once, on one target, in one run."""
        shards = super()._shards_of(run, folders)
        tried_once = len({one.shard for one in shards}) == len(shards)
        alone = self._runs_by_version[run.version] == 1 and len(run.targets) < 2
        return [] if tried_once and alone and run.complete else shards

    def _tests_of(self, run: Summary) -> StoredTests:
        columns = self._history.columns(self._cell.suite)
        return StoredOutcomes(self._history.database, run.digest, columns)
