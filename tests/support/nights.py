"""Nights of recorded runs, and `gfxgate history` called in this process."""

import functools
import json
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from msgspec.structs import replace

from gfxgate import catalog, cli
from gfxgate.options import Options
from gfxgate.records import Cell, Collection, Host, Plan, Run, Stop, Task, Wheel
from gfxgate.results.folder import RunFolder
from gfxgate.results.outcomes import Attempt, Outcome, Result
from gfxgate.results.verdict import concluded
from lab import Ran
from recorded import result

LAST_NIGHT = 30
NIGHT_0 = datetime.now(timezone.utc).replace(hour=0, minute=0) - timedelta(LAST_NIGHT)
INDEX = "https://nightly.repo.amd.com/rocm/whl-next/"
CELL = Cell("nightly", "gfx1151", "linux", "3.12", "core")
BLOCKED = {"stop": Stop("machine", "/dev/kfd is missing"), "wheel": None, "plan": None}
LETTERS = {"p": "passed", "f": "failed", "c": "crashed", "s": "skipped", "n": "not-run"}


def build(night):
    return f"2.16.0a0+rocm10.3.0a{datetime(2026, 11, 1) + timedelta(night - 1):%Y%m%d}"


def started(night, hours=0):
    return (NIGHT_0 + timedelta(night, hours=hours)).isoformat(timespec="milliseconds")


def day(night):
    return started(night)[:10]


def of_letter(test, letter):
    """One of LETTERS; `r` passed on a retry; `e` failed, and a `flaky` rule excused it."""
    if letter in LETTERS:
        return result(test, LETTERS[letter], "AssertionError: no" if letter in "fc" else "")
    attempts = (
        Attempt(Outcome.FAILED, message="boom"),
        *[Attempt(Outcome.PASSED)] * (letter == "r"),
    )
    return Result(result(test).id, "", Outcome.FLAKY, 0.01, attempts, "boom")


class Nights:
    def __init__(self, path, capsys):
        self.path, self._capsys, self._made = path, capsys, 0

    def run(self, night, results, *, hours=0, shard=(1, 1), runner="", options=None, **fields):
        """Write a run's folder under runs/. `fields` may be those of its Cell too."""
        cell = {name: fields.pop(name) for name in Cell.__struct_fields__ if name in fields}
        keys = dict.fromkeys((one.file, one.variant) for one in results)
        unimported = {one.key for one in results if one.is_file}
        run = Run(
            cell=replace(CELL, **cell),
            options=Options(shard=shard[0], num_shards=shard[1], **options or {}),
            wheel=Wheel(build(night), INDEX, rocm=build(night)[13:], commit=f"c0ffee{night}"),
            plan=Plan(tuple(Task(*key, shares=(1,) * shard[1]) for key in keys), digest="plan"),
            collections=tuple(Collection(*key, 1, "") for key in keys if key not in unimported),
            hosts=(Host(name="container", runner=runner, shard=shard[0]),) if runner else (),
            started=started(night, hours),
            finished=started(night, hours + 0.5),
            seconds=sum(one.seconds for one in results),
        )
        self._made += 1
        folder = RunFolder(self.path / "runs" / f"{self._made:03}")
        folder.write_run(concluded(replace(run, **fields), results))
        folder.write_results(results)
        return folder.path

    def play(self, runners="", fields=None, **letters):
        """A night for each letter of each test's string. A space means that the test is absent."""
        for night, own in enumerate(zip(*letters.values(), strict=True), 1):
            pairs = zip(letters, own, strict=True)
            results = [of_letter(test, letter) for test, letter in pairs if letter != " "]
            self.run(night, results, runner=runners[night - 1 : night], **fields or {})

    def gfxgate(self, *words):
        code = cli.main(list(map(str, words)))
        return Ran(code, *self._capsys.readouterr())

    def history(self, *words):
        return self.gfxgate("history", *words)

    def ask(self, *words):
        """Add all that has been written, and return the answer to a question."""
        self.history("add", "runs").exits(0)
        return self.history(*words, "--json").exits(0).json

    def answers(self, file, *tests):
        questions = [["good"], ["flaky"], ["runners"], ["slower"], *(["test", t] for t in tests)]
        return [
            json.loads(self.history(*q, "--json", "--history", file).exits(0).out)
            for q in questions
        ]


_load, _shipped = catalog.load, functools.cache(catalog.load)


def work_in(path, monkeypatch):
    """Loading the catalog is half the cost of a command, so the shipped one is loaded once."""
    monkeypatch.chdir(path)
    settings = Path(catalog.SETTINGS)
    monkeypatch.setattr(catalog, "load", lambda: _load() if settings.exists() else _shipped())


@pytest.fixture
def nights(tmp_path, capsys, monkeypatch):
    work_in(tmp_path, monkeypatch)
    monkeypatch.delenv("GFXGATE_HOME", raising=False)
    return Nights(tmp_path, capsys)
