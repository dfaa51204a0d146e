"""Keeping the history file: adding in any order, pruning, damage, and what it tells the gate."""

import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import asdict, replace

from gfxgate.history import baseline
from gfxgate.history.baseline import HistoryBaseline
from gfxgate.history.storage import database, reading
from gfxgate.matrix import Matrix
from gfxgate.matrix.from_history import new_builds_only
from gfxgate.matrix.jobs import Job
from gfxgate.records import Host, Stop, Wheel
from gfxgate.results import merge
from lab import ROOT
from nights import BLOCKED, CELL, build, of_letter, started
from nights import nights as nights
from recorded import result

FILE = Path(".gfxgate/history.sqlite")
X, Y = result("test_x"), result("test_y")


def passes(number):
    return [result(f"test_{n}") for n in range(number)]


def verdicts(nights):
    nights.history("add", "runs").exits(0)
    with reading.opened(FILE) as history:
        return [(str(run.verdict), run.executed) for run in history.runs(CELL)]


def test_the_flag_then_the_settings_then_the_default_name_the_file(nights):
    nights.run(1, [X])
    nights.history("good").exits(2, "there is no history at", "history add")
    nights.history("prune", "--older-than", 1).exits(2, "there is no history at")
    assert not FILE.exists()
    nights.history("add", "runs").exits(0)
    Path("gfxgate.toml").write_text('[defaults]\nhistory = "kept/ours #1%.db"\n')
    nights.history("add", "runs").exits(0)
    nights.history("add", "runs", "--history", "flag.db").exits(0)
    assert all(map(Path.is_file, (FILE, Path("kept/ours #1%.db"), Path("flag.db"))))
    nights.history("add", "runs", "--history", "kept").exits(2, "is a folder")


def test_neither_order_nor_repetition_matters(nights):
    frozen = {"wheel": Wheel("2.10.0+rocm7.13.0")}
    for night, letter in enumerate("pfprp", 1):
        nights.run(night, [of_letter("test_x", letter)], shard=(1, 2), runner="a", **frozen)
        nights.run(night, [Y], shard=(2, 2), hours=1, runner="b", **frozen)
    nights.run(6, [X], shard=(1, 2), runner="a")
    nights.run(6, [], shard=(2, 2), runner="b", **BLOCKED)
    nights.run(6, [Y], shard=(2, 2), hours=9, runner="c")
    nights.run(7, [X, of_letter("test_y", "n")], stop=Stop("machine", "no GPU"), runner="a")
    nights.run(7, [X, Y], finished=started(7, 5), runner="a")  # The same run, resumed.
    nights.gfxgate("report", "runs/001", "runs/002", "--out", "runs/report").exits(0)

    folders = sorted(Path("runs").iterdir())
    assert [verdict for verdict, _ in verdicts(nights)] == ["passed", "failed", *["passed"] * 5]
    expected, content = nights.answers(FILE, X.id, Y.id), FILE.read_bytes()
    assert [(one["name"], one["runs"], len(one["blocked"])) for one in expected[2]] == [
        ("a", 7, 1),
        ("b", 6, 1),
        ("c", 1, 0),
    ]
    nights.history("add", "runs").exits(0, "added 0 run folders; 16 already there")
    assert FILE.read_bytes() == content
    for seed in range(3):
        for folder in random.Random(seed).sample(folders * 2, 2 * len(folders)):
            nights.history("add", folder, "--history", f"{seed}.db").exits(0)
        assert nights.answers(f"{seed}.db", X.id, Y.id) == expected


def test_a_lost_shard_is_not_borrowed_from_the_night_before(nights):
    for night, shards in enumerate([(1, 2), (1,), (1, 2)], 1):
        for shard in shards:
            nights.run(night, [(X, Y)[shard - 1]], shard=(shard, 2), wheel=Wheel("2.10.0"))
    assert verdicts(nights) == [("passed", 2), ("incomplete", 1), ("passed", 2)]


@pytest.mark.parametrize(("hours", "job"), [(9, ""), (23, "https://ci.invalid/actions/runs/{}")])
def test_a_rerun_does_not_join_the_next_night_of_a_frozen_wheel(nights, hours, job):
    def shard(night, number, results, hours=0):
        hosts = (Host(job_url=job.format(night)),)
        nights.run(
            night, results, shard=(number, 2), hours=hours, wheel=Wheel("2.10.0"), hosts=hosts
        )

    shard(1, 1, [X])
    shard(1, 2, [result("test_y", "failed")])
    shard(1, 2, [Y], hours)
    shard(2, 1, [X])
    shard(2, 2, [Y], hours=0.1)
    assert verdicts(nights) == [("passed", 2)] * 2


def test_a_rerun_that_tested_nothing_does_not_erase_a_failure(nights):
    nights.run(1, [result("test_x", "failed")], shard=(1, 2))
    nights.run(1, [Y], shard=(2, 2))
    nights.run(1, [], shard=(1, 2), hours=3, **BLOCKED)
    assert verdicts(nights) == [("failed", 2)]
    nights.run(1, [X], shard=(1, 2), hours=30)
    assert verdicts(nights) == [(str(merge.one("runs").run.verdict), 2)]


def test_a_damaged_folder_is_named_and_the_rest_are_added(nights):
    nights.run(1, [X])
    (nights.run(2, [X]) / "results.jsonl").write_text("{")
    (nights.run(3, [X]) / "run.json").write_text("")
    nights.run(4, [X], started="yesterday")
    nights.history("add", "runs").exits(
        4, "added 1 run folder", "002", "003", "'yesterday' is not a time"
    )
    assert nights.history("good", "--json").json[0]["version"] == build(1)
    nights.history("add", "missing").exits(2, "missing")


def _sql(statement):
    def change(path):
        with closing(sqlite3.connect(path, isolation_level=None)) as connection:
            connection.execute(statement)

    return change


SPOILED = {
    "needs a newer gfxgate": _sql(f"PRAGMA user_version = {database.VERSION + 1}"),
    "not a gfxgate history": _sql("PRAGMA application_id = 0"),
    "is not a history (file is not": lambda path: path.write_text("<html>Not Found</html>" * 50),
    "damaged or is not a history (database": lambda path: path.write_bytes(
        path.read_bytes()[:9000]
    ),
    "is damaged": lambda path: path.write_bytes(
        path.read_bytes()[:4096].ljust(path.stat().st_size, b"x")
    ),
}


@pytest.mark.parametrize("message", SPOILED)
def test_a_file_that_cannot_be_used_is_left_alone(nights, message):
    nights.history("add", nights.run(1, [X])).exits(0)
    SPOILED[message](FILE)
    content = FILE.read_bytes()
    for words in (
        ("add", nights.run(2, [X])),
        ("prune", "--older-than", 0),
        ("good",),
        ("page", "--out", "site"),
    ):
        nights.history(*words).exits(2, message, "left alone")
    assert FILE.read_bytes() == content
    assert [path.name for path in FILE.parent.iterdir()] == [FILE.name]


def test_changed_bytes_in_a_vector_are_noticed(nights):
    nights.history("add", nights.run(1, [X])).exits(0)
    _sql(
        "UPDATE data SET content = CAST(substr(content, 1, 7) || x'ff' || substr(content, 9) AS BLOB) WHERE part = 'times'"
    )(FILE)
    nights.history("test", X.id).exits(2, "is damaged")


# Dies with its changes half written into the file, as a kill during COMMIT would leave them.
KILLED_ADD = """
import os, sys
from gfxgate.cli import main
from gfxgate.history.storage import adding, database
derive_runs = adding._Writer.derive_runs
def dying(self, cell):
    self._database.execute("PRAGMA cache_size = 1")
    derive_runs(self, cell)
    database.put(self._database, "filler", "times", os.urandom(1 << 20))
    os._exit(9)
adding._Writer.derive_runs = dying
main(["history", "add", *sys.argv[1:]])
"""


@pytest.mark.parametrize("first_add", [False, True])
def test_a_kill_during_an_add_loses_nothing(nights, first_add):
    earlier = nights.run(1, [X])
    if not first_add:
        nights.history("add", earlier).exits(0)
    assert subprocess.call([sys.executable, "-c", KILLED_ADD, nights.run(2, [X])]) == 9
    assert FILE.stat().st_size > 500_000
    if not first_add:
        assert nights.history("good", "--json").json[0]["version"] == build(1)
    nights.gfxgate("gate", "runs/002", "--history", FILE).exits(0, *["no history"] * first_add)
    assert verdicts(nights) == [("passed", 1)] * 2


def test_prune_frees_what_only_old_runs_used_but_keeps_the_expected_count(nights):
    nights.run(1, passes(3000))
    nights.run(2, [X], shard=(1, 2))
    nights.run(2, [Y], shard=(2, 2))
    nights.run(29, [X, Y])
    nights.history("add", "runs").exits(0)
    size = FILE.stat().st_size
    nights.history("prune", "--older-than", 7).exits(0, "removed 2 runs; 1 kept")
    assert FILE.stat().st_size < size / 4
    nights.history("test", "test_0").exits(2, "has no test")
    assert nights.history("good", "--json").json[0]["version"] == ""

    shutil.rmtree("runs")
    nights.run(30, [result("test_new", "failed"), X])  # It takes a column that was freed.
    assert [one["outcome"] for one in nights.ask("test", "test_new")[0]["outcomes"]] == [
        "gone",
        "failed",
    ]


def test_the_baseline_is_the_last_run_in_which_the_test_really_ran(nights):
    nights.play(test_known="pffs", test_fixed="ffn ", test_new="fpnn", test_other="pppp")
    nights.run(5, [], **BLOCKED)
    letters = {"test_known": "f", "test_fixed": "p", "test_new": "f", "test_other": "p"}
    tonight = merge.one(str(nights.run(6, [of_letter(*pair) for pair in letters.items()])))
    nights.run(7, [result(name) for name in letters])
    nights.history("add", "runs").exits(0)
    before = HistoryBaseline(FILE).before(tonight.run)
    assert [str(before.change(one)) for one in tonight.results] == ["known", "fixed", "new", "None"]
    assert before.failing[tonight.results[0].key].build == build(2)


def test_the_expected_count_holds_until_a_drop_is_accepted(nights):
    runs = [
        merge.one(str(nights.run(night, passes(size)))).run
        for night, size in enumerate([50, 14, 14, 14], 1)
    ]
    nights.history("add", "runs").exits(0)
    history = HistoryBaseline(FILE)
    assert [history.before(run).expected for run in runs] == [0, 50, 50, 50]
    history.accept_drop([replace(runs[1], options=replace(runs[1].options, keyword="some"))])
    assert history.before(runs[3]).expected == 50
    history.accept_drop([runs[2]])
    assert [history.before(run).expected for run in runs] == [0, 50, 14, 14]
    assert nights.ask("good")[0]["version"] == build(4)


def test_a_drop_that_a_report_accepted_is_remembered(nights):
    first, second = nights.run(1, passes(50)), nights.run(2, passes(14))
    assert nights.ask("good")[0]["version"] == build(1)
    nights.gfxgate(
        "report", second, "--baseline", first, "--accept-drop", "--out", "runs/report"
    ).exits(0)
    assert nights.ask("good")[0]["version"] == build(2)


def test_which_builds_have_a_full_verdict_and_how_long_tests_take(nights):
    nights.run(1, [result("test_x", seconds=60), result("test_y", seconds=5)])
    nights.run(2, [result("test_x", "failed", seconds=10), of_letter("test_y", "p")])
    nights.run(3, [], stop=Stop("broken-wheel", "does not import"))
    nights.run(4, [], stop=Stop("machine", "no GPU"))
    nights.run(5, [X, Y], options={"keyword": "x"})
    nights.run(6, [result("test_x", "failed", seconds=20)], stop=Stop("max-failures", "enough"))
    nights.history("add", "runs").exits(0)
    with reading.opened(FILE) as history:
        assert [
            night for night in range(1, 8) if baseline.has_full_verdict(history, CELL, build(night))
        ] == [1, 2, 3]
        for cell in (CELL, replace(CELL, python="3.13")):
            assert baseline.durations(history, cell)[""] == pytest.approx(
                {X.id: 20, Y.id: 0.01}, rel=0.04
            )
        assert baseline.durations(history, replace(CELL, suite="smoke")) == {}


def test_a_failed_run_that_lost_tests_has_a_full_verdict_once_that_is_accepted(nights):
    nights.run(1, passes(50))
    fewer = nights.run(2, [X, result("test_y", "failed")])
    nights.history("add", "runs").exits(0)
    for words in ([], ["--accept-drop"]):
        nights.gfxgate("gate", fewer, "--history", FILE, *words).exits(1)
        with reading.opened(FILE) as history:
            assert baseline.has_full_verdict(history, CELL, build(2)) == bool(words)


def test_a_file_that_replaced_a_tested_one_has_no_verdict(nights):
    nights.run(1, [X], wheel=Wheel(build(1), sha256="a" * 64))
    nights.history("add", "runs").exits(0)
    with reading.opened(FILE) as history:
        for pinned, kept in [("a" * 64, 0), ("b" * 64, 1), ("", 0)]:
            job = Job(**asdict(CELL), torch_version=build(1), sha256=pinned)
            assert len(new_builds_only(Matrix([job]), history).include) == kept


def test_a_run_of_the_released_format_is_added(nights):
    nights.history("add", ROOT / "tests/data/format-1/run").exits(0, "added 1 run folder")
    assert [(one["name"], one["runs"]) for one in nights.history("runners", "--json").json] == [
        ("", 1)
    ]


def test_adds_at_the_same_time_all_arrive(nights, lab):
    adds = [lab.start("history", "add", nights.run(night, [X])) for night in (1, 2, 3)]
    for process in adds:
        lab.finish(process).exits(0, "added 1 run folder")
    nights.history("add", "runs").exits(0, "3 already there")


def test_a_file_of_schema_1_still_opens_whole(nights):
    """tests/data/history-1 was written when the schema had version 1. Never regenerate it."""
    stored = shutil.copytree(ROOT / "tests/data/history-1", nights.path / "stored")
    Path("gfxgate.toml").write_text('[defaults]\nhistory = "stored/history.sqlite"\n')

    def ask(*words):
        return nights.history(*words, "--json").exits(0).json

    (broken,) = ask("test", "test_broke")
    assert [one["outcome"] for one in broken["outcomes"]] == [
        *["passed"] * 3,
        "blocked",
        *["failed"] * 3,
    ]
    assert (broken["first_failed"]["message"], broken["first_failed"]["runner"]) == (
        "wrong sum",
        "a",
    )
    assert {"what": "driver", "before": "6.14", "after": "6.16"} in broken["changes"]
    assert [(one["id"], one["failures"], one["runs"]) for one in ask("flaky")] == [(X.id, 1, 6)]
    assert [(one["id"], one["build"]) for one in ask("slower")["tests"]] == [(Y.id, build(5))]
    assert [(one["name"], len(one["blocked"])) for one in ask("runners")] == [("b", 1), ("a", 0)]
    assert [(one["version"], one["newer"]) for one in ask("good")] == [
        (build(3), 3)
    ]  # Its drop was accepted.
    nights.history("page", "--out", "site").exits(0)
    assert "https://reports.invalid/7/" in Path("site/index.html").read_text("utf-8")

    # The last night lacks a shard, which is merged with the stored one when it arrives.
    nights.history("add", stored / "late-shard").exits(0)
    with reading.opened(stored / "history.sqlite") as history:
        assert [run.complete for run in history.runs(CELL)] == [*[True] * 3, False, *[True] * 3]
