"""Putting the shards of each cell together, and saying what does not fit."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gfxgate import files
from gfxgate.errors import BadInput, StopKind
from gfxgate.records import Cell, Key, Plan, Record, Run, Verdict
from gfxgate.results.attempts import Attempts, nothing_in
from gfxgate.results.attempts import Shard as Shard
from gfxgate.results.folder import RunFolder
from gfxgate.results.outcomes import FAILURES, Outcome, Result
from gfxgate.results.verdict import BLOCKING, concluded
from gfxgate.text import count, some


class Overview(Record, frozen=True):
    """report.json: what `gfxgate report` made of everything that it was given."""

    verdict: Verdict
    cells: dict[str, Verdict]
    problems: tuple[str, ...]


@dataclass(frozen=True)
class Merged:
    run: Run
    results: list[Result]
    folders: tuple[RunFolder, ...]


@dataclass
class Survey:
    """The runs that were found, by cell. Results are read one cell at a time."""

    shards: dict[Cell, list[Shard]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    """Folders that cannot be read, and so belong to no known cell."""

    @classmethod
    def of(cls, paths: Sequence[str]) -> "Survey":
        attempts = Attempts.of(paths)
        survey = cls(problems=list(attempts.problems))
        for overview in (Path(path, "report.json") for path in paths):
            if overview.is_file():
                survey.problems += _problems_in(overview)
        for cell, shards in attempts.by_cell().items():
            survey.shards[cell] = _newest_of_each_shard(shards)
        return survey

    def expect(self, cells: Iterable[Cell]) -> None:
        """Let cells that left no folder at all show up too."""
        for cell in cells:
            self.shards.setdefault(cell, [])

    def merged(self, cell: Cell) -> Merged:
        if self.shards[cell]:
            return _merge(self.shards[cell])
        lost = Run(cell=cell, finished="never", gaps=("expected, but no run was found",))
        return Merged(concluded(lost, []), [], ())

    def __iter__(self) -> Iterator[Merged]:
        return map(self.merged, self.shards)

    def doubting(self, merged: Merged) -> Run:
        """The run, on the view that every unreadable folder was a part of it."""
        gaps = (*merged.run.gaps, *self.problems)
        return (
            concluded(replace(merged.run, gaps=gaps), merged.results)
            if self.problems
            else merged.run
        )

    def counterpart(self, cell: Cell, *, alone: bool = False) -> Merged | None:
        """This survey's run of `cell`. If both sides have only one cell, that one will do."""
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
    if unreadable := [gap for gap in merged.run.gaps if "unreadable" in gap] + survey.problems:
        raise BadInput(unreadable[0])
    return merged


def _problems_in(overview: Path) -> Sequence[str]:
    try:
        return msgspec.json.decode(files.read_text(overview), type=Overview).problems
    except msgspec.DecodeError:
        return []  # Somebody else's report.json.


def _newest_of_each_shard(attempts: list[Shard]) -> list[Shard]:
    """A later attempt replaces an earlier one only if it was asked for the same tests."""
    newest = {}
    for found, run in sorted(attempts, key=lambda shard: shard[1].started):
        asked = run.options
        newest[asked.shard, asked.num_shards, run.selection] = found, run
    return sorted(newest.values(), key=lambda shard: shard[1].options.shard)


def _merge(shards: list[Shard]) -> Merged:
    runs: list[Run] = []
    by_key: dict[Key, Result] = {}
    gaps: list[str] = []
    overlap: list[str] = []
    for found, run in shards:
        try:
            loaded, results = found.load()
        except BadInput as error:
            gaps.append(f"shard {run.options.shard} is unreadable: {error}")
            continue
        runs.append(loaded)
        for result in results:
            earlier = by_key.setdefault(result.key, result)
            if earlier is not result:
                overlap += [] if result.is_file else [result.id]
                by_key[result.key] = max(earlier, result, key=_severity)
    if overlap:
        gaps.append(f"shards overlap in {count(len(overlap), 'test')}: {some(overlap, 3)}")
    gaps += _mismatches([run for _, run in shards], runs)
    run = _combined(runs or [shards[0][1]], gaps)
    places = {task.key: place for place, task in enumerate(run.plan.tasks)} if run.plan else {}
    results = list(by_key.values())
    if len(runs) > 1:
        results.sort(key=lambda result: places.get((result.file, result.variant), 0))
    run = concluded(run, results)
    if run.verdict is Verdict.PASSED and (short := _unaccounted(run, results)):
        run = concluded(replace(run, gaps=(short,)), results)
    return Merged(run, results, tuple(found for found, _ in shards))


def _severity(result: Result) -> tuple[bool, bool]:
    return result.outcome in FAILURES, result.outcome is Outcome.NOT_RUN


def _mismatches(found: list[Run], read: list[Run]) -> Iterator[str]:
    expected = max(run.options.num_shards for run in found)
    if missing := sorted(set(range(1, expected + 1)) - {run.options.shard for run in found}):
        yield f"shard {some(map(str, missing), 10)} of {expected} is missing"
    planned = [run for run in read if run.plan]
    if len({(run.plan.digest, run.options.num_shards) for run in planned if run.plan}) > 1:
        yield "the shards come from different plans"
    if len({msgspec.json.encode(run.wheel) for run in planned}) > 1:
        builds = some(sorted({run.version for run in planned}))
        yield f"the shards tested different wheels ({builds})"
    if len({run.source and run.source.commit for run in planned}) > 1:
        yield "the shards ran tests from different commits"
    digests: defaultdict[Key, set[str]] = defaultdict(set)
    for collection in (collection for run in read for collection in run.collections):
        digests[collection.file, collection.variant].add(collection.digest)
    if differing := [key[0] for key, seen in digests.items() if len(seen) > 1]:
        yield f"the shards collected different tests from {some(differing)}"


def _unaccounted(run: Run, results: Iterable[Result]) -> str:
    """The last check of a green cell: each file has as many results as it had tests."""
    present = Counter((result.file, result.variant) for result in results)
    totals = {(one.file, one.variant): one.total for one in run.collections}
    tasks = run.plan.tasks if run.plan else ()
    short = [task.file for task in tasks if present[task.key] < totals.get(task.key, 1)]
    return f"results are missing for {some(short)}" if short else ""


def _combined(runs: list[Run], gaps: list[str]) -> Run:
    """One run that looks as if it had never been sharded."""
    first = next((run for run in runs if run.plan), runs[0])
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
    plan = first.plan and Plan(
        tuple(replace(task, shares=(1,)) for task in first.plan.tasks),
        first.plan.left_out,
        first.plan.digest,
    )
    return replace(
        first,
        options=replace(first.options, shard=1, num_shards=1),
        plan=plan,
        stop=stops[0] if stops else None,
        started=min(run.started for run in runs),
        finished=max(run.finished or run.started for run in runs),
        seconds=round(sum(run.seconds for run in runs), 2),
        rule_hits=dict(hits),
        unmatched={source: names for source, names in unmatched.items() if names},
        collections=tuple(dict.fromkeys(one for run in runs for one in run.collections)),
        faults=tuple(fault for run in runs for fault in run.faults),
        warnings=tuple(dict.fromkeys(warning for run in runs for warning in run.warnings)),
        gaps=tuple(dict.fromkeys([*gaps, *(gap for run in runs for gap in run.gaps)])),
    )
