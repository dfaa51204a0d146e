"""Adding run folders to the file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gfxgate.errors import BadInput
from gfxgate.history.storage import database, normals, vectors
from gfxgate.history.storage.reading import History
from gfxgate.history.storage.vectors import Vectors
from gfxgate.records import Cell, Run, digest
from gfxgate.results import choice, grouping, merge
from gfxgate.results.attempts import Attempts
from gfxgate.results.folder import RunFolder
from gfxgate.results.summaries import Summary, in_utc
from gfxgate.text import printable


@dataclass
class Added:
    """Counts of run folders."""

    added: int = 0
    already_there: int = 0
    problems: list[str] = field(default_factory=list)


def add(path: Path, found: Attempts, report_url: str = "") -> Added:
    """Add every folder that can be read, in one transaction."""
    added = Added(problems=list(found.problems))
    with database.writing(path) as connection:
        writer = _Writer(History(connection))
        for cell, shards in found.by_cell().items():
            # A cell that never started has a time only if its report has other runs.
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

    def add_attempt(self, folder: RunFolder, run: Run, report_url: str) -> bool:
        """Returns whether it was new."""
        if not in_utc(run.started):
            raise BadInput(f"{folder.path / 'run.json'}: {run.started!r} is not a time.")
        # A killed run's run.json does not tell how far it came.
        loaded = None if run.finished else folder.load()
        key = digest(loaded[0] if loaded else run)
        if self._relink(key, report_url):
            return False
        run, results = loaded or folder.load()
        if run.options.num_shards == 1:  # Merging checks an unsharded run too.
            run = merge.of_loaded([(run, results)]).run
        if self._relink(self._stored_as(run), report_url):
            return False
        self._save(key, run, Vectors.of(results, self._history.columns(run.cell.suite)))
        link = report_url or printable(str(folder.path.absolute() / "report.html"))
        summary = msgspec.json.encode(Summary.of(run, key)).decode()
        row = key, database.cell_id(self._database, run.cell), summary, link
        self._database.execute("INSERT INTO attempts VALUES (?, ?, ?, ?)", row)
        if run.accepted_drop:
            normals.accept(self._database, run)
        return True

    def _relink(self, key: str, report_url: str) -> bool:
        """Give a stored folder its new address. Returns whether it is stored."""
        query = "SELECT link FROM attempts WHERE digest = ?"
        known = self._database.execute(query, (key,)).fetchone()
        if known and report_url and known[0] != report_url:
            update = "UPDATE attempts SET link = ? WHERE digest = ?"
            self._database.execute(update, (report_url, key))
        return bool(known)

    def _stored_as(self, run: Run) -> str:
        """The digest under which another gfxgate stored this folder, or nothing.

        A digest changes whenever Run gains a field. The stored record gains it when it is read.
        """
        started, ours = in_utc(run.started), replace(_kept(run), reason="")
        for stored in self._history.attempts(run.cell, since=started):
            if (
                stored.started == started
                and replace(self._history.record(stored), reason="") == ours
            ):
                return stored.digest
        return ""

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
                row = run.digest, database.cell_id(self._database, cell), run.started, summary
                self._database.execute("INSERT INTO runs VALUES (?, ?, ?, ?)", row)

    def _merged(self, attempts: Sequence[Summary]) -> Summary:
        if attempts[0].num_shards == 1:
            return attempts[0]  # The run shares the attempt's data.
        columns = self._history.columns(attempts[0].cell.suite)
        stored = {one.digest: Vectors.load(self._database, one.digest) for one in attempts}
        parts = [
            (self._history.record(one), stored[one.digest].results(columns)) for one in attempts
        ]
        chosen = choice.among_loaded(parts)
        merged = merge.of_loaded([parts[index] for index in chosen])
        used = [attempts[index] for index in sorted(chosen)]
        failures = {
            column: one for part in used for column, one in stored[part.digest].failures.items()
        }
        combined = Vectors.of(merged.results, columns)
        key = digest(list(stored))
        self._save(key, merged.run, Vectors(combined.outcomes, combined.times, failures))
        runners = tuple(dict.fromkeys(name for one in used for name in one.runners))
        database.put(self._database, key, "runners", self._runner_of_each_test(used, runners))
        summary = Summary.of(merged.run, key)
        return replace(summary, runners=runners, num_shards=attempts[0].num_shards)

    def _runner_of_each_test(self, attempts: Sequence[Summary], runners: Sequence[str]) -> bytes:
        """A vector of positions in `runners`, from 1. A shard that moved between two has 0."""
        combined = 0
        for attempt in attempts:
            outcomes = database.get(self._database, attempt.digest, "outcomes")
            number = runners.index(attempt.runners[0]) + 1 if len(attempt.runners) == 1 else 0
            combined &= ~vectors.marked(outcomes, 255)
            combined |= vectors.marked(outcomes, number if number < 256 else 0)
        return vectors.as_vector(combined)

    def _save(self, key: str, run: Run, results: Vectors) -> None:
        results.save(self._database, key, fast=run.options.num_shards == 1)
        database.put(self._database, key, "record", msgspec.json.encode(_kept(run)))


def _kept(run: Run) -> Run:
    """What the file keeps of run.json. The plan is needed only to merge shards."""
    kept = replace(run, rules=(), rule_hits={}, unmatched={}, kernel_log=(), warnings=())
    return replace(kept, plan=None, collections=()) if run.options.num_shards == 1 else kept
