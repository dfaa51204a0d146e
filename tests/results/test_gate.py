"""What `report` and `gate` accept as proof. The runs are recorded, so no process starts."""

import json
import shutil

import pytest

from gfxgate import cli
from gfxgate.errors import StopKind
from gfxgate.options import Options
from gfxgate.records import Collection, Host, Plan, Stop, Task, Wheel
from nights import work_in
from recorded import record, result

JOB = {"channel": "2.10", "family": "gfx110X", "os": "linux", "python": "3.12", "suite": "core"}
BLOCKED = Stop(StopKind.MACHINE, "no GPU")
RED = [result("test_ok"), result("test_bad", "failed", "boom")]
GREEN = [result("test_ok"), result("test_bad")]
ONE_FILE = Options(include=("test_a.py",))
WAIVER = ("--waive", "gfx110X")


def passes(number):
    return [result(f"test_{n}") for n in range(number)]


class Desk:
    def __init__(self, path, capsys):
        self.path, self.capsys, self.days = path, capsys, 0

    def run(self, name, results, **fields):
        """Each run starts a day after the one before."""
        self.days += 1
        record(self.path / name, results, started=f"2026-01-{self.days:02}T00:00:00", **fields)

    def gate(self, *words):
        self.capsys.readouterr()
        code = cli.main(["gate", *words, "--json"])
        self.said = self.capsys.readouterr().out
        verdict = json.loads(self.said)["verdict"]
        assert (code == 0) == (verdict == "passed")
        return verdict

    def both(self, *words, out):
        """The verdict, which `report`, `gate` and `gate` on that report must share."""
        assert cli.main(["report", *words, "--out", out]) == 0
        verdict = self.read(f"{out}/report.json")["verdict"]
        assert f"Verdict: {verdict}" in self.capsys.readouterr().out
        assert self.gate(out) == verdict
        assert self.gate(*words) == verdict
        return verdict

    def read(self, name):
        return json.loads((self.path / name).read_text())

    def expect(self, **more):
        (self.path / "matrix.json").write_text(json.dumps({"include": [JOB | more]}))
        return "--expect", "matrix.json"


@pytest.fixture
def desk(tmp_path, capsys, monkeypatch):
    work_in(tmp_path, monkeypatch)
    for name in ("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY"):
        monkeypatch.delenv(name, raising=False)
    return Desk(tmp_path, capsys)


@pytest.mark.parametrize(
    "narrowing",
    [
        {"keyword": "not bad"},
        {"pytest_arg": ("-knot bad",)},
        {"env": ("PYTEST_ADDOPTS=--deselect test_a.py::TestA::test_bad",)},
    ],
)
def test_a_narrowed_run_neither_replaces_a_full_one_nor_proves_a_suite(desk, narrowing):
    desk.run("runs/full", RED)
    desk.run("runs/part", [result("test_ok")], options=Options(**narrowing))
    assert desk.gate("runs", *desk.expect()) == "failed"
    assert desk.both("runs/part", *desk.expect(), out="report") == "incomplete"
    assert desk.gate("runs/part") == "passed"
    assert "only a part of the suite" in desk.said


def test_the_expected_count_holds_until_a_drop_is_accepted(desk):
    def night(number, results, *words, **fields):
        desk.run(f"night{number}", results, **fields)
        baseline = ("--baseline", f"report{number - 1}") if number > 1 else ()
        return desk.both(f"night{number}", *baseline, *words, out=f"report{number}")

    assert night(1, passes(50)) == "passed"
    assert night(2, passes(14)) == "incomplete"
    assert night(3, passes(14)) == "incomplete"
    assert "14 tests ran, against 50" in desk.said
    assert desk.gate("report3", "--accept-drop") == "passed"
    assert night(4, [], "--accept-drop", stop=BLOCKED) == "blocked"
    assert night(5, passes(14), "--accept-drop", options=ONE_FILE) == "incomplete"
    assert night(6, passes(14), "--accept-drop") == "passed"
    assert desk.gate("report6", "--baseline", "report5") == "passed"
    assert night(7, passes(14)) == "passed"
    assert night(8, passes(13)) == "incomplete"


def test_small_falls_add_up_and_a_cell_that_sits_out_a_night_keeps_its_count(desk):
    for number, tests in enumerate((100, 96, None, 92)):
        desk.run(f"night{number}/other", passes(1), family="gfx94X")
        desk.run(f"night{number}/third", passes(1), family="gfx950")
        if tests:
            desk.run(f"night{number}/ours", passes(tests))
        baseline = ("--baseline", f"report{number - 1}") if number else ()
        verdict = desk.both(f"night{number}", *baseline, out=f"report{number}")
        assert verdict == ("incomplete" if tests == 92 else "passed")


def test_a_baseline_of_shards_counts_each_once(desk):
    for name, shard, tests in (("a", 1, 10), ("b", 2, 3), ("c", 2, 10), ("d", 1, 0)):
        desk.run(f"before/{name}", passes(tests), options=Options(shard=shard, num_shards=2))
    desk.run("now", passes(18))
    assert desk.gate("now", "--baseline", "before") == "incomplete"
    assert "against 20" in desk.said
    assert desk.gate("now", "--baseline", "before", "--max-drop", "10") == "passed"


def test_a_failure_keeps_its_date_through_a_blocked_night_until_it_passes(desk):
    nights = [RED, [], [result("test_ok"), result("test_bad", "skipped")], RED, GREEN]
    for number, results in enumerate(nights):
        desk.run(f"night{number}", results, stop=None if results else BLOCKED)
        baseline = ("--baseline", f"report{number - 1}") if number else ()
        desk.both(f"night{number}", *baseline, out=f"report{number}")
        (carried,) = desk.read(f"report{number}/report.json")["carried"]
        dates = [test["since"]["started"] for test in carried["failing"]]
        assert dates == ([] if results is GREEN else ["2026-01-01T00:00:00"])


@pytest.mark.parametrize("name", ["run.json", "results.jsonl", "../../report.json", "."])
def test_a_damaged_baseline_does_not_switch_the_count_off(desk, name):
    desk.run("before/ours", passes(50))
    desk.run("before/other", passes(5), family="gfx94X")
    desk.both("before", out="baseline")
    damaged = desk.path / "baseline/cells/2.10-gfx110X-linux-py3.12-core" / name
    shutil.rmtree(damaged) if damaged.is_dir() else damaged.write_text("{")
    desk.run("now/ours", passes(14))
    desk.run("now/other", passes(5), family="gfx94X")
    assert desk.both("now", "--baseline", "baseline", out="report") == "incomplete"
    desk.run("next", passes(14))
    assert desk.gate("next", "--baseline", "report") == "incomplete"
    assert "against 50" in desk.said


@pytest.mark.parametrize(
    ("later", "fields", "verdict"),
    [
        ([], {"stop": BLOCKED}, "failed"),
        ([result("test_ok"), result("test_bad", "not-run")], {}, "failed"),
        ([result("test_ok"), result("test_bad", "skipped")], {}, "failed"),
        ([result("test_b.py::test_x"), result("test_a.py", "skipped")], {}, "failed"),
        ([result("test_ok"), result("test_bad", "deselected")], {}, "passed"),
        (GREEN, {}, "passed"),
    ],
)
def test_only_an_attempt_that_disproves_a_failure_replaces_it(desk, later, fields, verdict):
    desk.run("runs/other", GREEN, family="gfx94X")
    desk.run("runs/z-first", RED)
    desk.run("runs/a-second", later, **fields)
    assert desk.both("runs", out="report") == verdict
    assert desk.gate("runs", *WAIVER) == verdict


def test_a_broken_wheel_and_a_damaged_attempt_stand_against_one_that_tested_nothing(desk):
    desk.run("broken/1", [], stop=Stop(StopKind.BROKEN_WHEEL, "does not import"))
    desk.run("broken/2", [], stop=BLOCKED)
    assert desk.gate("broken", *WAIVER) == "failed"
    desk.run("damaged/1", RED)
    desk.run("damaged/2", GREEN)
    (desk.path / "damaged/2/results.jsonl").write_text("")
    assert desk.gate("damaged") == "failed"


@pytest.mark.parametrize(("results", "verdict"), [(RED, "failed"), (GREEN, "incomplete")])
def test_a_waiver_does_not_excuse_a_damaged_folder(desk, results, verdict):
    desk.run("runs/other", GREEN, family="gfx94X")
    desk.run("runs/ours", results)
    (desk.path / "runs/ours/results.jsonl").write_text("{")
    assert desk.both("runs", out="report") == verdict
    assert desk.gate("runs", *WAIVER) == desk.gate("report", *WAIVER) == verdict
    (desk.path / "runs/ours/run.json").unlink()
    assert desk.gate("runs", *WAIVER) == "incomplete"


def test_a_waiver_excuses_tests_that_did_not_run_and_no_check(desk):
    desk.run("before", passes(50))
    desk.run("other", GREEN, family="gfx94X")
    desk.run("fewer", passes(14))
    desk.run("half", GREEN, options=Options(shard=1, num_shards=2))
    desk.run("smoke", GREEN, suite="smoke", wheel=Wheel("2.10.0+rocm7.14"))
    for number, (words, waived) in enumerate(
        [
            (["half"], "passed"),
            (desk.expect(torch_version="2.10.0+rocm7.14"), "passed"),
            (["fewer", "--expect", "matrix.json"], "incomplete"),
            (["fewer", "--baseline", "before"], "incomplete"),
            (["fewer", "smoke"], "incomplete"),
        ]
    ):
        assert desk.both("other", *words, out=f"report{number}") == "incomplete"
        assert desk.gate("other", *words, *WAIVER) == waived
        cli.main(["report", "other", *words, *WAIVER, "--out", f"waived{number}"])
        assert desk.read(f"waived{number}/report.json")["verdict"] == waived
        assert desk.gate(f"report{number}", *WAIVER) == waived


def shard(desk, number, results, tree="same", total=2, **fields):
    plan = Plan((Task("test_a.py", shares=(0.5, 0.5)),), tree_digest=tree)
    collections = (Collection("test_a.py", "", total, ""),) if total else ()
    options = Options(shard=number, num_shards=2, **fields.pop("options", {}))
    desk.run(
        f"runs/{number}", results, plan=plan, collections=collections, options=options, **fields
    )


@pytest.mark.parametrize(
    ("second", "fields", "phrase"),
    [
        ([result("test_a.py", "skipped")], {"total": 0}, "results are missing for test_a.py"),
        ([result("test_2")], {"tree": "edited"}, "the tree was edited"),
        ([result("test_2")], {"options": {"pytest_arg": ("--co",)}}, "asked for different tests"),
    ],
)
def test_shards_that_disagree_about_a_file_are_not_green(desk, second, fields, phrase):
    shard(desk, 1, [result("test_1")])
    shard(desk, 2, second, **fields)
    assert desk.both("runs", out="report") == "incomplete"
    assert phrase in desk.said


def test_runs_of_other_tests_are_not_called_shards(desk):
    desk.run("runs/whole", GREEN)
    desk.run("runs/replay", GREEN[:1], options=Options(keyword="ok"))
    assert desk.both("runs", out="report") == "incomplete"
    assert "these runs were asked for different tests" in desk.said
    assert "shards" not in desk.said


def test_a_merged_run_keeps_what_each_shard_knew_of_its_machine(desk):
    for n in (1, 2):
        facts = {"hosts": (Host(name=f"host{n}", shard=n),), "kernel_log": (f"reset {n}",)}
        shard(desk, n, [result(f"test_{n}")], unavailable=("z3", f"p{n}"), **facts)
    assert desk.both("runs", out="report") == "passed"
    merged = desk.read("report/run.json")
    assert [host["name"] for host in merged["hosts"]] == ["host1", "host2"]
    assert merged["kernel_log"] == ["reset 1", "reset 2"]
    assert merged["unavailable"] == ["z3", "p1", "p2"]
    assert merged["plan"]["tree_digest"] == "same"


def test_the_history_holds_the_count_and_remembers_an_accepted_drop(desk):
    def night(number, tests, *words):
        desk.run(f"night{number}", passes(tests))
        verdict = desk.gate(f"night{number}", "--history", "history", *words)
        assert cli.main(["history", "add", f"night{number}", "--history", "history"]) == 0
        return verdict

    assert [night(1, 50), night(2, 14), night(3, 14)] == ["passed", "incomplete", "incomplete"]
    both = ("--history", "history", "--baseline", "night2")
    assert desk.both("night3", *both, out="report") == "incomplete"
    assert [night(4, 14, "--accept-drop"), night(5, 14)] == ["passed", "passed"]
    assert desk.gate("night5", "--history", "history", "--baseline", "night1") == "incomplete"
    (desk.path / "history").write_text("damaged")
    assert cli.main(["gate", "night5", "--history", "history"]) == 2


@pytest.mark.parametrize(
    ("options", "listed", "verdict"),
    [
        (ONE_FILE, False, "passed"),
        (ONE_FILE, True, "incomplete"),
        (Options(keyword="1"), False, "incomplete"),
    ],
)
def test_a_count_from_narrowed_runs_is_lowered_only_by_whole_files(desk, options, listed, verdict):
    desk.run("before", passes(50), options=options)
    desk.run("now", passes(14), options=options)
    words = ("--baseline", "before", "--accept-drop", *(desk.expect() if listed else ()))
    assert desk.both("now", *words, out="report") == verdict
    assert desk.read("report/run.json")["expected"] == (14 if verdict == "passed" else 50)
