"""Green needs evidence and red needs a culprit: the cases that take real processes to show."""

import json
import signal
import time
from contextlib import suppress

import psutil
import pytest

from lab import linux_only, passing, wait_until

QUICK_PROBES = ("--device-timeout", "6")


def test_files_and_tests_that_would_leave_no_trace(lab):
    lab.tests("""
        def test_dies_once():
            if first_time("a"): os.abort()
        if not first_time("import"):
            def test_late(): pass
    """)
    lab.tests("", name="test_empty.py")
    lab.tests(passing("never"), name="sub/test_c.py")
    lab.write(
        "pytorch/test/sub/conftest.py",
        "import pytest\ndef pytest_configure(): raise pytest.UsageError('needs --gpu')",
    )
    ran = lab.run("--include", "test_a", "test_empty", "sub/test_c").exits(1, "needs --gpu")
    assert ran.outcomes == {
        "test_dies_once": "flaky",
        "test_late": "passed",
        "test_empty.py": "skipped",
        "sub/test_c.py": "failed",
    }


def test_a_file_whose_tests_differ_in_every_process_ends(lab):
    lab.tests("globals()[f'test_{os.getpid()}'] = lambda: None\ndef test_dies(): os.abort()")
    ran = lab.run("--retries", "3").exits(1)
    assert 2 < len(ran.outcomes) < 12


def test_a_rules_error_must_fit_every_failure_of_a_test(lab):
    lab.tests("""
        @pytest.fixture
        def other_error():
            yield
            raise RuntimeError("HIP error: invalid device function")
        def test_known(): assert False, "Scalars are not close"
        def test_both(other_error): test_known()
    """)
    rules = lab.rules({"tests": "test_*", "action": "xfail", "error": "Scalars are * close"})
    ran = lab.run("--retries", "0", *rules).exits(1)
    assert ran.outcomes == {"test_known": "xfailed", "test_both": "failed"}


def test_a_memory_cap_that_is_left_behind_fails_no_test(lab):
    lab.tests("""
        cap = []
        def test_caps(): cap.append(1)
        @pytest.mark.parametrize("n", range(30))
        def test_victim(n): assert not cap
    """)
    ran = lab.run("--max-retried", "1").exits(0)
    assert list(ran.outcomes.values()) == ["passed"] + ["flaky"] * 30
    assert len(list((ran.folder / "logs").iterdir())) == 3


def test_a_gpu_that_starts_to_multiply_wrongly_blocks_the_run(lab):
    lab.tests("""
        import torch
        def test_sickens(): torch.sicken("bad-multiply")
        @pytest.mark.parametrize("n", range(30))
        def test_product(n):
            one = torch.ones(1, device="cuda")
            assert (one * one).item() == 1
    """)
    ran = lab.run_on_gpu(*QUICK_PROBES).exits(3, "no healthy GPU is left")
    assert list(ran.outcomes.values()) == ["passed"] + ["not-run"] * 30


def test_the_last_test_kills_the_gpu_and_the_process_crashes_at_exit(lab):
    lab.tests("import atexit, torch\ndef test_last(): torch.sicken(); atexit.register(os.abort)")
    ran = lab.run_on_gpu(*QUICK_PROBES).exits(3)
    assert ran.outcomes == {"test_last": "passed", "test_a.py": "not-run"}


def test_a_suspect_is_journalled_before_its_gpu_is_checked(lab):
    lab.tests("import torch\ndef test_wedges(): tell('ran'); torch.sicken('hang'); os.abort()")
    process = lab.start("run", *lab.options("--family", "gfx110X", "--out", "out"))
    wait_until(lambda: any("suspected" in line for line in lab.lines("out/journal.jsonl")))
    for one in [psutil.Process(process.pid), *psutil.Process(process.pid).children()]:
        with suppress(psutil.Error):
            one.kill()
    lab.finish(process)
    (lab.machine / "sick-0").unlink()
    ran = lab.gfxgate("run", "--resume", "--out", "out").exits(4)
    assert "suspect" in ran.results["test_wedges"]["message"]
    assert len(lab.lines("ran")) == 1


def test_a_disk_that_was_full_for_a_moment_blames_no_test(lab):
    lab.tests(
        "def test_fills():\n    if first_time('a'): raise OSError(28, 'No space left on device')",
        passing("after"),
    )
    ran = lab.run("--out", "out").exits(3, "the disk is full", "--resume")
    assert ran.outcomes == {"test_fills": "not-run", "test_after": "passed"}
    lab.gfxgate("run", "--resume", "--out", "out").exits(0)


@linux_only
def test_freezing_the_whole_job_times_nothing_out(lab):
    lab.tests("""
        def test_waits():
            tell("started")
            while not (DESK / "thawed").exists(): time.sleep(0.01)
    """)
    process = lab.start("run", *lab.options("--timeout", "4", "--out", "out"))
    wait_until(lambda: lab.lines("started"))
    job = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    for one in job:
        one.send_signal(signal.SIGSTOP)
    time.sleep(5)
    for one in job:
        one.send_signal(signal.SIGCONT)
    time.sleep(0.3)
    lab.write("thawed", "")
    assert lab.finish(process, "out").exits(0).outcomes == {"test_waits": "passed"}


@pytest.mark.parametrize("damage", ["garbled", "cut off"])
def test_a_damaged_journal_cannot_erase_a_failure(lab, damage):
    lab.tests("import atexit\nif first_time('a'): atexit.register(os.abort)", passing("one"))
    ran = lab.run("--out", "out").exits(1)
    lines = ran.read("journal.jsonl").splitlines(keepends=True)
    at = next(at for at, line in enumerate(lines) if "crashed" in line)
    if damage == "garbled":  # In a run that was killed just after it, so nothing counts the lines.
        lines[at:] = ["x" + lines[at][1:]]
        lab.write("out/run.json", json.dumps(ran.record | {"journal_events": 0}))
    else:
        del lines[at:]
    lab.write("out/journal.jsonl", "".join(lines))
    lab.gfxgate("run", "--resume", "--out", "out").exits(4, "journal.jsonl has lost lines")
    lab.gfxgate("gate", "out").exits(4)
