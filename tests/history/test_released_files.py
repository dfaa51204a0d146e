"""tests/data/5c16712 was written by that release, on the stand-ins. Never regenerate it."""

import json
import shutil
from pathlib import Path

import pytest

from gfxgate.records import Cell
from gfxgate.results import merge
from gfxgate.results.earlier import EarlierRuns
from lab import OS, PYTHON, ROOT
from nights import nights as nights

CELL = Cell("2.10", "gfx110X", "linux", "3.11", "core")
BAD = "test_a.py::test_bad"


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(ROOT / "tests/data/5c16712", tmp_path / "stored")


def test_the_run_and_the_report_open_whole(nights, stored):
    run = merge.one(str(stored / "run"))
    assert [str(one.outcome) for one in run.results] == [
        *["passed"] * 2,
        "skipped",
        *["passed"] * 2,
    ]
    assert (run.run.cell, run.run.gpus[0].target) == (CELL, "gfx1100")
    nights.gfxgate("gate", stored / "run").exits(0)
    nights.gfxgate("gate", stored / "report").exits(1, "1 failed")

    before = EarlierRuns(merge.found_in([str(stored / "report")])).before(run.run)
    assert (before.expected, list(before.failing)) == (4, [(BAD, "")])
    again = nights.run(1, merge.one(str(stored / "report")).results)
    new_only = ("--baseline", stored / "report", "--new-only")
    nights.gfxgate("gate", again, *new_only).exits(0, "1 known failure")


def test_the_history_is_read_as_it_is_and_migrated_by_the_first_add(nights, stored):
    file = stored / "history.sqlite"
    content, answers = file.read_bytes(), nights.answers(file, BAD)
    (good,), *_, (test,) = answers
    assert [one["outcome"] for one in test["outcomes"]] == ["passed", "failed"]
    assert "wrong sum" in test["first_failed"]["message"]
    assert (good["version"], good["doubted"]["version"]) == ("", "2.10.0+rocm7.13.0a20260501")
    assert file.read_bytes() == content

    again = nights.history("add", stored / "run", stored / "report", "--history", file)
    again.exits(0, "added 0 run folders; 2 already there")
    assert file.read_bytes() != content
    assert nights.answers(file, BAD) == answers
    nights.history("prune", "--older-than", 0, "--history", file).exits(0)


@pytest.mark.skipif(OS != "linux", reason="the run was made on Linux")
def test_the_unfinished_run_resumes(lab, stored):
    record = stored / "unfinished/run.json"
    moved = record.read_text().replace("/tmp/desk/venv", str(lab.venv))
    record.write_text(moved.replace("/tmp/desk", str(lab.path)).replace('"3.11"', f'"{PYTHON}"'))
    for name in ("pytest.ini", "test/test_a.py"):
        shutil.copy(stored / Path(name).name, lab.tree / name)
    lab.write("gfxgate.toml", '[suites.core]\nfiles = ["test_a.py"]\n')
    lab.write("broken", "")  # test_bad has passed already, and would fail if it ran again.
    resumed = lab.run_on_gpu("--suite", "core", "--out", stored / "unfinished", "--resume").exits(0)
    assert list(resumed.outcomes.values()) == [*["passed"] * 2, "skipped", *["passed"] * 2]
    assert resumed.record["started"] == json.loads(moved)["started"]
