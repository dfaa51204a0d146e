"""Ten nights of real runs on the stand-ins, with seven things planted for history to find."""

import re
import shutil

from nights import build
from nights import nights as nights

RUNNERS = "aaabbababa"
FLAKE_ON, FALL_ON, BLOCKED_ON, BROKEN_FROM, SLOW_FROM, RENAMED_FROM = (2, 8), 3, 5, 6, 7, 8
TESTS = """
import torch
NIGHT = int(torch.__version__[-2:])

@pytest.mark.parametrize("number", range(10 if NIGHT == {FALL_ON} else 40))
def test_many(number): pass

def test_regression(): assert NIGHT < {BROKEN_FROM}, "wrong sum"
def test_flake(): assert not (NIGHT in {FLAKE_ON} and first_time(f"flake-{{NIGHT}}"))
def test_bad_runner(): assert (DESK / "runner").read_text() != "b", "bad memory"
def test_slowdown(): time.sleep(0.7 * (NIGHT >= {SLOW_FROM}))

def known(): raise RuntimeError("no kernel for half")
globals()["test_new_name" if NIGHT >= {RENAMED_FROM} else "test_old_name"] = known
""".format_map(globals())


def play(lab):
    """Each night has a build of its own, and ends with `history add`."""
    lab.venv = shutil.copytree(lab.venv, lab.path / "venv", symlinks=True)
    (version,) = lab.venv.rglob("torch/version.py")
    lab.write("pytorch/version.txt", "2.16.0a0\n")
    lab.write(
        "gfxgate.toml", '[suites.core]\nfiles = ["test_a.py"]\n[defaults]\nskips = ["rules"]\n'
    )
    lab.rules({"tests": ["test_old_name"], "action": "xfail"}, name="rules/test_a.toml")
    lab.tests(TESTS)
    for night, runner in enumerate(RUNNERS, 1):
        version.write_text(
            f"__version__ = {build(night)!r}\ngit_version = {f'{night:040x}'!r}\nhip = '7.0'\ncuda = None\n"
        )
        for stale in version.parent.glob("__pycache__/version.*"):
            stale.unlink()
        lab.write("runner", runner)
        lab.gpus(*[] if night == BLOCKED_ON else ["gfx1100"])
        yield lab.run_on_gpu("--suite", "core", env={"RUNNER_NAME": runner})


def test_history_finds_what_was_planted_and_nothing_else(lab, nights):
    gates = []
    for run in play(lab):
        nights.history("add", run.folder, "--history", "history.db").exits(0)
        gates.append(nights.gfxgate("gate", run.folder, "--history", "history.db"))

    def ask(*words):
        return nights.history(*words, "--history", "history.db", "--json").exits(0).json

    def names(found):
        return [one["id"].removeprefix("test_a.py::") for one in found]

    (regression,) = ask("test", "test_a.py::test_regression")
    assert regression["outcomes"][BLOCKED_ON - 1]["outcome"] == "blocked"
    assert f"--good {build(4)} --bad {build(BROKEN_FROM)}" in regression["bisect"]
    assert {one["what"] for one in regression["changes"]} == {
        "wheel",
        "ROCm",
        "torch commit",
        "runner",
    }

    assert [(*names([one]), one["failures"], one["runs"]) for one in ask("flaky")] == [
        ("test_flake", 2, 9)
    ]
    assert [
        (one["name"], len(one["blocked"]), one["faults"], names(one["only_here"]))
        for one in ask("runners")
    ] == [
        ("b", 1, [], ["test_bad_runner"]),
        ("a", 0, [], []),
    ]
    slower = ask("slower")
    assert [(*names([one]), one["build"]) for one in slower["files"] + slower["tests"]] == [
        ("test_a.py", build(SLOW_FROM)),
        ("test_slowdown", build(SLOW_FROM)),
    ]

    assert [gate.code for gate in gates] == [0, 0, 4, 1, 3, 1, 1, 1, 1, 1]
    assert "15 tests ran, against 45" in gates[FALL_ON - 1].said
    assert [wheel["version"] for wheel in ask("good")] == [build(FALL_ON - 1)]

    assert ask("test", "test_old_name")[0]["status"] == "gone"
    suggested = nights.gfxgate("skips", "suggest", "--history", "history.db").exits(0)
    assert (
        "test_old_name is gone, and the new test_new_name fails with the same error"
        in suggested.err
    )
    added = "".join(line for line in suggested.out.splitlines() if line.startswith("+"))
    assert set(re.findall(r'"(test_\w+)"', added)) == {"test_new_name", "test_flake"}
