"""A run's folder: who may write to it, and reading it back."""

import itertools
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TypeVar

import filelock
import msgspec

from gfxgate import files
from gfxgate.errors import BadInput, StopKind
from gfxgate.records import FORMAT, Key, Run, Stop
from gfxgate.results import journal
from gfxgate.results.ledger import Ledger
from gfxgate.results.outcomes import Outcome, Result
from gfxgate.results.verdict import concluded

_RUN_FILES = """
    run.json results.jsonl journal.jsonl deselect.txt junit.xml summary.md report.html
    durations.json recent.json disabled-tests.json report.json logs in-flight
""".split()


class _Versioned(msgspec.Struct):
    format: int


class OutcomeRow(msgspec.Struct, gc=False):
    """A Result without its attempts."""

    id: str
    variant: str
    outcome: Outcome


Brief = OutcomeRow
"""Kept for old callers."""
_Line = TypeVar("_Line", Result, OutcomeRow)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def dated(cls, name: str) -> "RunFolder":
        """A new folder under results/."""
        stem = f"{datetime.now():%Y%m%d-%H%M%S}-{name}"
        for suffix in itertools.chain([""], (f"-{n}" for n in itertools.count(2))):
            with suppress(FileExistsError):
                Path("results", stem + suffix).mkdir(parents=True)
                break
        return cls(Path("results", stem + suffix).absolute())

    @property
    def journal(self) -> Path:
        return self.path / "journal.jsonl"

    @property
    def durations(self) -> Path:
        return self.path / "durations.json"

    @property
    def recent(self) -> Path:
        return self.path / "recent.json"

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    @property
    def in_flight(self) -> Path:
        return self.path / "in-flight"

    @property
    def holds_a_run(self) -> bool:
        return (self.path / "run.json").is_file()

    @contextmanager
    def claimed(self, *, resume: bool = False) -> Iterator[None]:
        """Lock the folder, and refuse one that holds files which a run would overwrite."""
        lock = filelock.FileLock(self.path / ".lock", timeout=0)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise BadInput(f"another run is writing to {self.path}. Give another --out.") from None
        except OSError as error:
            raise BadInput(f"--out {self.path}: {error.strerror}. Give another folder.") from None
        try:
            if self.holds_a_run and not resume:
                raise BadInput(
                    f"{self.path} already holds a run. Give another --out, or finish an "
                    "interrupted one with `gfxgate run --resume`."
                )
            taken = [name for name in _RUN_FILES if (self.path / name).exists()]
            if taken and not self.holds_a_run:
                raise BadInput(f"{self.path} already has a {taken[0]}. Give another --out.")
            yield
        finally:
            lock.release()
            with suppress(OSError):  # Remove the folder if nothing was written.
                if {path.name for path in self.path.iterdir()} <= {".lock"}:
                    (self.path / ".lock").unlink(missing_ok=True)
                    self.path.rmdir()

    def clear(self) -> None:
        """Delete all that a run writes, and leave any other file."""
        for name in _RUN_FILES:
            files.remove_tree(self.path / name)
            (self.path / name).unlink(missing_ok=True)

    def write_run(self, run: Run) -> None:
        files.write(self.path / "run.json", msgspec.json.format(msgspec.json.encode(run)) + b"\n")

    def write_results(self, results: Iterable[Result]) -> None:
        encoder, rest = msgspec.json.Encoder(), iter(results)
        with files.replacing(self.path / "results.jsonl") as stream:
            while lines := encoder.encode_lines(itertools.islice(rest, 1000)):
                stream.write(lines)

    def read_run(self) -> Run:
        path = self.path / "run.json"
        if not self.holds_a_run:
            raise BadInput(
                f"{self.path} is not a run's folder: it has no run.json. Check the path."
            )
        text = files.read_text(path, 256)
        try:
            if (found := msgspec.json.decode(text, type=_Versioned).format) > FORMAT:
                raise BadInput(f"{path} has format {found}, which needs a newer gfxgate. Upgrade.")
            return msgspec.json.decode(text, type=Run)
        except (msgspec.DecodeError, RecursionError) as error:
            raise BadInput(f"{path} is damaged ({error}). Fetch or run it again.") from None

    def load(self) -> tuple[Run, list[Result]]:
        """The run and its results; from the journal if it was killed before it wrote them."""
        run = self.read_run()
        if run.finished:
            return run, self._read_results(run, Result)
        ledger = Ledger(run, journal.read(self.journal))
        results = list(ledger.results())
        unfinished = Stop(StopKind.UNFINISHED, "the run was killed, or is still going")
        return concluded(
            msgspec.structs.replace(ledger.summed_up(), stop=unfinished), results
        ), results

    def read_outcomes(self) -> Sequence[OutcomeRow | Result]:
        """Each test's outcome alone, at a fraction of the cost of `load`."""
        run = self.read_run()
        return self._read_results(run, OutcomeRow) if run.finished else self.load()[1]

    def _read_results(self, run: Run, shape: type[_Line]) -> list[_Line]:
        path = self.path / "results.jsonl"
        data = files.read_bytes(path, 4096)
        lines = data if data.isascii() else files.decode(data)  # Decoding costs three copies.
        try:
            results = msgspec.json.Decoder(shape).decode_lines(lines)
        except (msgspec.DecodeError, RecursionError) as error:
            raise BadInput(f"{path} is damaged ({error}). Fetch or run it again.") from None
        outcomes = Counter([result.outcome for result in results])
        if any(outcomes[one] != run.counts.get(one.value, 0) for one in Outcome):
            raise BadInput(f"{path} does not add up to the counts in run.json. Fetch it again.")
        return results

    def take_in_flight(self) -> list[Key]:
        """What was running when the last supervisor died."""
        keys = []
        for marker in sorted(self.in_flight.glob("*")):
            name, variant, *_ = [*marker.read_text("utf-8", "replace").split("\n"), ""]
            keys += [(name, variant)] if name else []
            marker.unlink()
        return keys


def find(paths: Iterable[str]) -> list[RunFolder]:
    """The run folders at or below `paths`, with those that have lost their run.json."""
    found: dict[Path, RunFolder] = {}
    for path in paths:
        if not Path(path).is_dir():
            raise BadInput(
                f"{path} is not a folder. Give run folders, or a folder that holds some."
            )
        for folder, subfolders, names in os.walk(path):
            subfolders.sort()
            if {"run.json", "results.jsonl", "journal.jsonl"} & set(names):
                found.setdefault(Path(folder).resolve(), RunFolder(Path(folder)))
                subfolders.clear()
    return list(found.values())
