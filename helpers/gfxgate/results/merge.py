"""Merging the shards of each cell into one run, with a gap for whatever does not fit."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from gfxgate import ids
from gfxgate.errors import BadInput, StopKind
from gfxgate.records import Cell, Key, Run, Verdict
from gfxgate.results import choice
from gfxgate.results.attempts import Attempts, ShardRun, nothing_in
from gfxgate.results.attempts import Shard as Shard
from gfxgate.results.facts import Facts
from gfxgate.results.folder import RunFolder
from gfxgate.results.gaps import DAMAGE, Gap, GapKind, gaps_of, with_gaps
from gfxgate.results.outcomes import FAILURES, Outcome, Result
from gfxgate.results.overview import Overview as Overview
from gfxgate.results.verdict import BLOCKING, executed
from gfxgate.text import count, some

_T = TypeVar("_T")
NEVER = "never"
"""`finished` of the run that stands for a cell which was expected and left no folder."""
Loaded = tuple[Run, list[Result]]


@dataclass(frozen=True)
class Merged:
    run: Run
    results: list[Result]
    folders: tuple[RunFolder, ...]
    loaded: Mapping[RunFolder, Loaded] = field(default_factory=dict)
    """What each readable folder held."""

    def facts(self, shards: Iterable[ShardRun]) -> Facts:
        """`shards` are all the run's folders, oldest first, with those that do not count."""
        own = Facts.of(self.run, self.results)
        shards = list(shards)
        if len(shards) == 1 and shards[0][1].options.num_shards == 1 and self.loaded:
            return own
        each = [
            Facts.of(*self.loaded[one[0]]) if one[0] in self.loaded else choice.facts_of(one)
            for one in shards
        ]
        return Facts(own.run, own.tests, each)

    def with_more_gaps(self, gaps: Iterable[Gap]) -> "Merged":
        if not (more := list(gaps)):
            return self
        run = with_gaps(self.run, self.results, [*gaps_of(self.run), *more])
        return Merged(run, self.results, self.folders, self.loaded)


@dataclass
class Survey:
    """The run folders that were found, sorted by cell. Results are read a cell at a time."""

    shards: dict[Cell, list[ShardRun]] = field(default_factory=dict)
    """For each cell, the folder that counts for each shard."""
    problems: list[str] = field(default_factory=list)
    """Folders that cannot be read, and so belong to no known cell."""
    attempts: Attempts = field(default_factory=Attempts)
    """All that was found, with the folders that do not count."""

    @classmethod
    def of(cls, paths: Sequence[str]) -> "Survey":
        attempts = Attempts.of(paths)
        shards = {cell: choice.one_of_each_shard(own) for cell, own in attempts.by_cell().items()}
        reported = [problem for overview in attempts.reports for problem in overview.problems]
        return cls(shards, [*attempts.problems, *reported], attempts)

    def expect(self, cells: Iterable[Cell]) -> None:
        """Include these cells even if they left no folder."""
        for cell in cells:
            self.shards.setdefault(cell, [])

    def merged(self, cell: Cell) -> Merged:
        if self.shards[cell]:
            return _merge(self.shards[cell])
        lost = Merged(Run(cell=cell, finished=NEVER), [], ())
        return lost.with_more_gaps([Gap(GapKind.NO_RUN, "expected, but no run was found")])

    def __iter__(self) -> Iterator[Merged]:
        return map(self.merged, self.shards)

    def doubting(self, merged: Merged) -> Run:
        """The run, with a gap for each unreadable folder, which may have been a part of it."""
        return merged.with_more_gaps(Gap(GapKind.UNREADABLE, text) for text in self.problems).run

    def counterpart(self, cell: Cell, *, alone: bool = False) -> Merged | None:
        """This survey's run of `cell`. If both sides have only one cell, that one will do.

        Kept for old callers.
        """
        if cell in self.shards:
            return self.merged(cell)
        return next(iter(self)) if alone and len(self.shards) == 1 else None


def found_in(paths: Sequence[str]) -> Survey:
    survey = Survey.of(paths)
    if not survey.shards:
        raise nothing_in(paths, survey.problems)
    return survey


def one(path: str) -> Merged:
    """The run in a folder, or the one that its shards add up to."""
    survey = found_in([path])
    if len(survey.shards) > 1:
        names = some(cell.name for cell in survey.shards)
        raise BadInput(f"{path} holds several cells ({names}). Give the folder of one.")
    merged = next(iter(survey))
    for gap in gaps_of(survey.doubting(merged)):
        if gap.kind in DAMAGE:
            raise BadInput(gap.message)
    return merged


def of_attempts(attempts: Iterable[ShardRun]) -> Merged:
    """Choose among one cell's folders, and merge those that count."""
    return _merge(choice.one_of_each_shard(attempts))


def _merge(shards: list[ShardRun]) -> Merged:
    loaded: dict[RunFolder, Loaded] = {}
    damaged: list[tuple[Run, BadInput]] = []
    for found, run in shards:
        try:
            loaded[found] = found.load()
        except BadInput as error:
            damaged.append((run, error))
    merged = of_loaded(list(loaded.values()), damaged)
    return Merged(merged.run, merged.results, tuple(found for found, _ in shards), loaded)


def of_loaded(parts: Sequence[Loaded], damaged: Sequence[tuple[Run, BadInput]] = ()) -> Merged:
    """Merge shards that are in memory, beside the records of those that could not be read."""
    runs = [run for run, _ in parts]
    recorded = [*runs, *(run for run, _ in damaged)]
    gaps = [_unreadable(run, error) for run, error in damaged]
    by_key: dict[Key, Result] = {}
    overlap: list[str] = []
    for result in chain.from_iterable(results for _, results in parts):
        earlier = by_key.setdefault((result.id, result.variant), result)
        if earlier is not result:
            overlap += [] if result.is_file else [result.id]
            by_key[result.key] = max(earlier, result, key=_severity)
    gaps += _missing_shards(recorded)
    gaps += (Gap(GapKind.MISMATCH, message) for message in _mismatches(runs, overlap))
    gaps += (gap for run in runs for gap in gaps_of(run))

    run = _combined(runs or recorded[:1])
    results = list(by_key.values())
    by_task: defaultdict[Key, list[Result]] = defaultdict(list)
    for result in results:
        by_task[ids.file_of(result.id), result.variant].append(result)
    if len(runs) > 1 and run.plan:
        order = {task.key: index for index, task in enumerate(run.plan.tasks)}
        tasks = sorted(by_task, key=lambda task: order.get(task, 0))
        results = [result for task in tasks for result in by_task[task]]
    merged = Merged(with_gaps(run, results, gaps), results, ())
    if executed(merged.run.counts) and not merged.run.cut_short and not run.options.budget:
        return merged.with_more_gaps(_missing_results(merged.run, by_task, by_key))
    return merged


def _severity(result: Result) -> tuple[bool, bool]:
    return result.outcome in FAILURES, result.outcome is Outcome.NOT_RUN


def _unreadable(run: Run, error: BadInput) -> Gap:
    shard = f"shard {run.options.shard}"
    if run.verdict is Verdict.FAILED:
        message = f"{shard} failed ({run.reason}), and is unreadable: {error}"
        return Gap(GapKind.UNREADABLE_FAILURE, message)
    return Gap(GapKind.UNREADABLE, f"{shard} is unreadable: {error}")


def _missing_shards(runs: list[Run]) -> Iterator[Gap]:
    total = max(run.options.num_shards for run in runs)
    if missing := sorted(set(range(1, total + 1)) - {run.options.shard for run in runs}):
        numbers = some(map(str, missing), 10)
        yield Gap(GapKind.MISSING_SHARD, f"shard {numbers} of {total} is missing")


def _mismatches(runs: list[Run], overlap: Sequence[str]) -> Iterator[str]:
    """`overlap` are the tests that more than one of the runs has."""
    plans = [(run, run.plan) for run in runs if run.plan]
    planned = [run for run, _ in plans]
    options = {name for run in planned for name in run.selection.differences(runs[0].selection)}
    different = f"asked for different tests (see {some(sorted(options))} in run.json)"
    if options and all(run.options.num_shards == 1 for run in runs):
        yield f"these runs were {different}; give one, or add them to a history"
        return
    if overlap:
        yield f"shards overlap in {count(len(overlap), 'test')}: {some(overlap, 3)}"
    if len({(plan.digest, run.options.num_shards) for run, plan in plans}) > 1:
        yield "the shards come from different plans"
    if options:
        yield f"the shards were {different}"
    if len({msgspec.json.encode(run.wheel) for run in planned}) > 1:
        builds = some(sorted({run.version for run in planned}))
        yield f"the shards tested different wheels ({builds})"
    if len({run.source and run.source.commit for run in planned}) > 1:
        yield "the shards ran tests from different commits"
    elif len({plan.tree_digest for _, plan in plans} - {""}) > 1:
        yield "the shards ran different test files: the tree was edited between them"
    digests: defaultdict[Key, set[str]] = defaultdict(set)
    for collection in (collection for run in runs for collection in run.collections):
        digests[collection.file, collection.variant].add(collection.digest)
    if differing := [file for (file, _), seen in digests.items() if len(seen) > 1]:
        yield f"the shards collected different tests from {some(differing)}"


def _missing_results(
    run: Run, by_task: Mapping[Key, Sequence[Result]], by_key: Mapping[Key, Result]
) -> Iterator[Gap]:
    """Each file needs a result for every test that a shard collected, or else one of its own."""
    totals = {(one.file, one.variant): one.total for one in run.collections}

    def accounted_for(task: Key) -> bool:
        own = by_key.get(task)
        tests = len(by_task.get(task, ())) - (own is not None)
        if own and not tests and own.outcome is Outcome.DESELECTED:
            return True  # A rule hides the whole file.
        return tests >= totals.get(task, 0 if own else 1)

    tasks = run.plan.tasks if run.plan else ()
    if short := [task.file for task in tasks if not accounted_for(task.key)]:
        yield Gap(GapKind.MISSING_RESULTS, f"results are missing for {some(short)}")


def _combined(runs: list[Run]) -> Run:
    """One run that looks as if it had never been sharded, apart from its verdict."""

    def distinct(values: Callable[[Run], Iterable[_T]]) -> tuple[_T, ...]:
        return tuple(dict.fromkeys(value for run in runs for value in values(run)))

    first = next((run for run in runs if run.plan), runs[0])
    measured = next((run for run in runs if run.capabilities or run.timings), first)
    targets = {gpu.target for gpu in first.gpus}
    others = {gpu.target: gpu for run in runs for gpu in run.gpus if gpu.target not in targets}
    hits: Counter[str] = Counter()
    unmatched: dict[str, tuple[str, ...]] = {}
    for run in runs:
        hits.update(run.rule_hits)
        for source in run.rule_hits:
            idle = run.unmatched.get(source, ())
            unmatched[source] = tuple(name for name in unmatched.get(source, idle) if name in idle)
    stops = sorted(
        (run.stop for run in runs if run.stop),
        key=lambda stop: (stop.kind != StopKind.BROKEN_WHEEL, stop.kind not in BLOCKING),
    )
    plan = first.plan and replace(
        first.plan, tasks=tuple(replace(task, shares=(1,)) for task in first.plan.tasks)
    )
    return replace(
        first,
        options=replace(first.options, shard=1, num_shards=1),
        plan=plan,
        gpus=(*first.gpus, *others.values()),
        capabilities=measured.capabilities,
        capability_notes=measured.capability_notes,
        timings=measured.timings,
        stop=stops[0] if stops else None,
        started=min(run.started for run in runs),
        finished=max(run.finished or run.started for run in runs),
        seconds=round(sum(run.seconds for run in runs), 2),
        rule_hits=dict(hits),
        unmatched={source: names for source, names in unmatched.items() if names},
        faults=tuple(fault for run in runs for fault in run.faults),
        kernel_log=tuple(line for run in runs for line in run.kernel_log),
        collections=distinct(lambda run: run.collections),
        warnings=distinct(lambda run: run.warnings),
        hosts=distinct(lambda run: run.hosts),
        unavailable=distinct(lambda run: run.unavailable),
    )
