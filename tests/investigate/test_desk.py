"""From a red line to its cause: -v, --live, --repeat, the last run, and debug."""

import re

from gfxgate.options import Options
from gfxgate.records import Cell, Plan, Run, Task
from gfxgate.reports import progress
from gfxgate.results.journal import Attempted, Collected
from gfxgate.results.ledger import Ledger
from gfxgate.results.outcomes import Attempt, Outcome
from lab import passing


def test_verbose_names_each_test_and_live_shows_output_before_the_test_ends(lab):
    lab.tests(
        passing("one"),
        """
        def test_talks():
            print("half way")
            while not (DESK / "heard").exists(): time.sleep(0.02)
        """,
    )
    process = lab.start("run", *lab.options("-v", "--live", "--timeout", "60"))
    lines = iter(process.stderr)
    assert any("half way" in line for line in lines)
    lab.write("heard", "")
    assert any(re.match(r"passed +test_a.py::test_talks", line) for line in lines)
    lab.finish(process).exits(0)


def test_repeat_gives_the_rate_and_leaves_the_red_run_as_the_last(lab):
    lab.tests(passing("sound"), "def test_flake(): assert not first_time('flake')")
    ran = lab.run("--repeat", "3").exits(1, "test_a.py::test_flake failed in 1 of 3 runs (33%)")
    assert "test_sound failed" not in ran.out
    assert sorted(path.name for path in ran.folder.iterdir()) == ["1", "2", "3"]
    lab.gfxgate("replay").exits(0, "test_flake: was failed, now passed")


def test_a_failed_replay_of_another_folder_becomes_the_last_run(lab):
    lab.tests("def test_bad(): assert False", passing("fine"))
    red = lab.run("--retries", "0").folder
    lab.run("-k", "fine").exits(0)
    lab.gfxgate("replay", red).exits(1, "gfxgate issue")
    lab.gfxgate("issue").exits(0, "test_bad")


def test_with_no_run_here_a_command_asks_for_one(lab):
    lab.gfxgate("replay").exits(2, "no run has been made here")
    lab.gfxgate("order", "no-such-folder", "test_a.py::test_x").exits(2, "is not a folder")


def test_the_estimate_rests_on_the_tests_that_were_selected(monkeypatch, capsys):
    """Two quick tests of a light file say nothing of three in a file that weighs hours."""
    tests = {"test_light.py": 2, "test_heavy.py": 3}
    ids = {file: [f"{file}::test_{n}" for n in range(number)] for file, number in tests.items()}
    ledger = Ledger(
        Run(
            cell=Cell("2.10", "cpu", "linux", "3.12", "core"),
            options=Options(ids=tuple(test for own in ids.values() for test in own)),
            plan=Plan((Task("test_light.py", weight=50), Task("test_heavy.py", weight=9000))),
        )
    )
    now = [0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    shown = progress.Progress(ledger)
    for file, own in ids.items():
        attempts = [Attempted(test, "", Attempt(Outcome.PASSED)) for test in own[:2]]
        for event in [Collected(file, "", own, len(own), ""), *attempts]:
            now[0] += 30
            ledger.apply(event)
            shown.on_event(event)
        shown.on_tick([])
    first, second = capsys.readouterr().err.splitlines()
    assert first.endswith("2 of 2+ tests, 1m30s gone")
    assert second.endswith("4 of 5 tests, 3m00s gone, about 30.0s left")


def test_the_first_worker_imports_torch_during_the_device_check(lab):
    """The probe goes on only once a worker has started, and that worker runs the test."""
    lab.write(
        "hooks/sitecustomize.py",
        """
        import os, sys, time
        early = os.path.join(os.environ["DESK"], "early")
        if "--preload" in sys.orig_argv:
            with open(early, "a") as stream: print(os.getpid(), file=stream)
        probing = "gfxgate_probe" in str(sys.orig_argv) and {"cpu", "cuda"} & set(sys.orig_argv)
        while probing and not os.path.exists(early): time.sleep(0.02)
        """,
    )
    lab.write(
        "pytorch/test/test_a.py",
        f"import torch, os\ndef test_one(): assert int(open(r'{lab.path / 'early'}').read()) == os.getpid()",
    )
    for family in ("cpu", "gfx110X"):
        words = "--family", family, "--retries", "0", "--device-timeout", "60"
        lab.run(*words, env={"PYTHONPATH": str(lab.path / "hooks")}).exits(0)
        (lab.path / "early").unlink()
