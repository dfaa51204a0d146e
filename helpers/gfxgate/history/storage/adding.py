"""Adding run folders to the file."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gfxgate.errors import BadInput
from gfxgate.history.storage import counts, grouping, vectors
from gfxgate.history.storage import database as store
from gfxgate.history.storage.columns import Slots
from gfxgate.history.storage.reading import History
from gfxgate.history.storage.summaries import Summary, in_utc
from gfxgate.history.storage.vectors import Vectors
from gfxgate.records import Cell, Run, digest
from gfxgate.results import merge
from gfxgate.results.attempts import Attempts
from gfxgate.results.folder import RunFolder
from gfxgate.results.outcomes import Result
from gfxgate.text import printable


@dataclass
class Added:
    """Counts of run folders."""

    added: int = 0
    already_there: int = 0
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Loaded(RunFolder):
    """Stands for a folder when results that are in memory are merged."""

    run: Run
    results: list[Result]

    def load(self) -> tuple[Run, list[Result]]:
        return self.run, self.results


def add(path: Path, found: Attempts, report_url: str = "") -> Added:
    """Add every folder that can be read, in one transaction."""
    added = Added(problems=list(found.problems))
    with store.writing(path) as database:
        writer = _Writer(History(database))
        for cell, shards in found.by_cell().items():
            # `report` also writes a folder for a cell that was expected and never started.
            for folder, run in (shard for shard in shards if shard[1].started):
                try:
                    is_new = writer.add_attempt(folder, run, report_url)
                except BadInput as error:
                    added.problems.append(f"unreadable: {error}")
                    continue
                added.added += is_new
                added.already_there += not is_new
            writer.derive_runs(cell)
    return added


class _Writer:
    def __init__(self, history: History) -> None:
        self._history, self._database = history, history.database
        self._slots = functools.cache(functools.partial(Slots, history.database))

    def add_attempt(self, folder: RunFolder, run: Run, report_url: str) -> bool:
        """Returns whether it was new."""
        if not in_utc(run.started):
            raise BadInput(f"{folder.path / 'run.json'}: {run.started!r} is not a time.")
        # A killed run's run.json does not tell how far it came.
        loaded = None if run.finished else folder.load()
        key = digest(loaded[0] if loaded else run)
        query = "SELECT link FROM attempts WHERE digest = ?"
        if known := self._database.execute(query, (key,)).fetchone():
            if report_url and known[0] != report_url:
                update = "UPDATE attempts SET link = ? WHERE digest = ?"
                self._database.execute(update, (report_url, key))
            return False
        run, results = loaded or folder.load()
        if run.options.num_shards == 1:  # Merging checks an unsharded run too.
            run = merge.of_attempts([(_Loaded(folder.path, run, results), run)]).run
        self._save(key, run, Vectors.of(results, self._slots(run.cell.suite)))
        link = report_url or printable(str(folder.path.absolute() / "report.html"))
        summary = msgspec.json.encode(Summary.of(run, key)).decode()
        row = key, store.cell_id(self._database, run.cell), summary, link
        self._database.execute("INSERT INTO attempts VALUES (?, ?, ?, ?)", row)
        if run.accepted_drop:
            counts.accept(self._database, run)
        return True

    def derive_runs(self, cell: Cell) -> None:
        """Bring the cell's runs into line with its attempts."""
        stale = {run.digest: run for run in self._history.runs(cell)}
        by_members = {run.attempts: run for run in stale.values()}
        groups = grouping.runs_of(self._history.attempts(cell))
        members = [tuple(sorted(one.digest for one in group.members)) for group in groups]
        for unchanged in filter(None, map(by_members.get, members)):
            del stale[unchanged.digest]
        for run in stale.values():
            self._database.execute("DELETE FROM runs WHERE digest = ?", (run.digest,))
            if run.digest not in run.attempts:
                self._database.execute("DELETE FROM data WHERE digest = ?", (run.digest,))
        for group, digests in zip(groups, members, strict=True):
            if digests not in by_members:
                starts = tuple(sorted({one.started for one in group.members}))
                run = replace(self._merged(group.attempts), attempts=digests, starts=starts)
                summary = msgspec.json.encode(run).decode()
                row = run.digest, store.cell_id(self._database, cell), run.started, summary
                self._database.execute("INSERT INTO runs VALUES (?, ?, ?, ?)", row)

    def _merged(self, attempts: Sequence[Summary]) -> Summary:
        if attempts[0].num_shards == 1:
            return attempts[0]  # The run shares the attempt's data.
        slots = self._slots(attempts[0].cell.suite)
        stored = {one.digest: Vectors.load(self._database, one.digest) for one in attempts}
        runs = {one.digest: self._history.record(one) for one in attempts}
        merged = merge.of_attempts(
            (_Loaded(Path(key), run, stored[key].results(slots)), run) for key, run in runs.items()
        )
        used = [one for one in attempts if any(f.path.name == one.digest for f in merged.folders)]
        failures = {
            slot: one for part in used for slot, one in stored[part.digest].failures.items()
        }
        combined = Vectors.of(merged.results, slots)
        key = digest(list(stored))
        self._save(key, merged.run, Vectors(combined.outcomes, combined.times, failures))
        runners = tuple(dict.fromkeys(name for one in used for name in one.runners))
        store.put(self._database, key, "runners", self._runner_of_each_test(used, runners))
        summary = Summary.of(merged.run, key)
        return replace(summary, runners=runners, num_shards=attempts[0].num_shards)

    def _runner_of_each_test(self, attempts: Sequence[Summary], runners: Sequence[str]) -> bytes:
        """A vector of positions in `runners`, from 1. A shard that moved between two has 0."""
        combined = 0
        for attempt in attempts:
            outcomes = store.get(self._database, attempt.digest, "outcomes")
            number = runners.index(attempt.runners[0]) + 1 if len(attempt.runners) == 1 else 0
            combined &= ~vectors.marked(outcomes, 255)
            combined |= vectors.marked(outcomes, number if number < 256 else 0)
        return vectors.as_vector(combined)

    def _save(self, key: str, run: Run, results: Vectors) -> None:
        whole = run.options.num_shards == 1
        results.save(self._database, key, fast=whole)
        kept = replace(run, rules=(), rule_hits={}, unmatched={}, kernel_log=(), warnings=())
        if whole:  # These are needed only to merge shards.
            kept = replace(kept, plan=None, collections=())
        store.put(self._database, key, "record", msgspec.json.encode(kept))
