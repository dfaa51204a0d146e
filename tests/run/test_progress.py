"""What a run shows while it goes on: -v, --live, and the time that is left."""

import re
import subprocess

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
    options = lab.options("-v", "--live", "--timeout", "60")
    process = lab.start("run", *options, stderr=subprocess.PIPE)
    lines = iter(process.stderr)
    assert any("half way" in line for line in lines)
    lab.write("heard", "")
    assert any(re.match(r"passed +test_a.py::test_talks", line) for line in lines)
    lab.finish(process).exits(0)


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
