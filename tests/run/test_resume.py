"""When gfxgate itself is stopped: signals, kill -9, time limits, full disks, and --resume."""

import itertools
import json
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from lab import WINDOWS, is_gone, linux_only, passing, wait_until

STALLS_ONCE = f"""
def test_first(): tell("ran", "first")
def test_stalls():
    if first_time("stall"):
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], start_new_session=True)
        time.sleep(0.5)
        tell("pids", f"{{os.getpid()}} {{child.pid}}")
        time.sleep(600)
{passing("last")}
"""
ALL_PASSED = dict.fromkeys(["test_first", "test_stalls", "test_last"], "passed")


def stalled(lab, *words, **settings):
    lab.tests(STALLS_ONCE)
    process = lab.start("run", *lab.options("--out", "out", *words), **settings)
    wait_until(lambda: lab.lines("pids"))
    return process


def kill_9(lab, process):
    """On Windows a venv's python.exe is a launcher, and gfxgate is its child."""
    with suppress(psutil.Error):
        if WINDOWS and sys.prefix != sys.base_prefix:
            for child in psutil.Process(process.pid).children():
                child.kill()
    process.kill()
    return lab.finish(process, "out")


def resume(lab, *words):
    return lab.gfxgate("run", "--resume", "--out", "out", *words)


@pytest.mark.parametrize(
    "name", ["CTRL_BREAK_EVENT"] if WINDOWS else ["SIGINT", "SIGTERM", "SIGHUP"]
)
def test_a_signal_writes_all_reports_and_the_run_resumes(lab, name):
    if WINDOWS and "WINEPREFIX" in lab.env:
        pytest.skip("Wine delivers no console events without a console")
    if WINDOWS:
        process = stalled(lab, creationflags=subprocess.CREATE_NEW_PROCESS_GROUP)
    else:
        process = stalled(lab)
    process.send_signal(getattr(signal, name))
    ran = lab.finish(process, "out").exits(130)
    assert ran.outcomes == {
        "test_first": "passed",
        "test_stalls": "not-run",
        "test_last": "not-run",
    }
    assert ran.record["verdict"] == "incomplete"
    assert "test_stalls" in ran.read("junit.xml")
    assert all(map(is_gone, lab.read("pids").split()))
    assert resume(lab).exits(0).outcomes == ALL_PASSED
    assert lab.lines("ran") == ["first"]


@linux_only
def test_under_nohup_a_run_outlives_its_terminal(lab):
    nohup = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)}
    process = stalled(lab, "--timeout", "4", **nohup)
    process.send_signal(signal.SIGHUP)
    assert lab.finish(process, "out").exits(1).outcomes == ALL_PASSED | {"test_stalls": "timed-out"}


SIGNAL_AT_A_WRITE = """
    import itertools, os, signal, sys
    from gfxgate.cli import main
    writes, chosen = itertools.count(1), int(sys.argv[1])
    def hook(event, arguments):
        if event == "os.rename" and "out" in str(arguments[1]).split(os.sep) and next(writes) == chosen:
            print("signalled", flush=True)
            signal.raise_signal(signal.SIGTERM)
    sys.addaudithook(hook)
    sys.exit(main(sys.argv[2:]))
    """


def test_a_signal_is_obeyed_at_every_write_from_the_first_to_the_last(lab):
    lab.tests(passing("one"))
    lab.write("signalling.py", SIGNAL_AT_A_WRITE)
    verdicts = []
    for write in itertools.count(1):
        options = lab.options("--out", f"out/{write}")
        ran = lab.finish(lab.start(write, "run", *options, module="signalling"), f"out/{write}")
        if "signalled" not in ran.out:
            break
        ran.exits(130, "interrupted")
        assert ran.record["finished"]
        assert "</html>" in ran.read("report.html")
        verdicts.append(ran.record["verdict"])
    assert (verdicts[0], verdicts[-1]) == ("incomplete", "passed")


def test_after_kill_9_no_process_is_left_and_only_the_rest_runs(lab):
    rules = lab.rules({"tests": "test_absent"})
    ran = kill_9(lab, stalled(lab, *rules))
    wait_until(lambda: all(map(is_gone, lab.read("pids").split())))
    assert ran.record["verdict"] == "incomplete"
    lab.gfxgate("gate", "out").exits(4, "2 not run")

    with (ran.folder / "journal.jsonl").open("ab") as journal:
        journal.write(b'{"event":"attempted","id":"test_a.py::te\x00\x00')
    lab.rules({"tests": "test_last"})  # The run keeps the rules that it began with.
    assert resume(lab, *rules, "--workers", "2").exits(0).outcomes == ALL_PASSED
    assert lab.lines("ran") == ["first"]
    assert resume(lab).exits(0).outcomes == ALL_PASSED


def test_resume_refuses_other_options(lab):
    lab.tests(passing("one"))
    before = lab.run("--out", "out").read("run.json")
    assert resume(lab, "-k", "one").exits(2, "-k was ''").read("run.json") == before
    resume(lab, "--family", "gfx110X").exits(2, "--family was 'cpu'")
    lab.gfxgate("run", "--resume").exits(2, "--out")


@pytest.mark.parametrize(("where", "deaths"), [("def test_killer(): die()", 2), ("die()", 3)])
def test_what_kills_the_machine_is_not_run_for_ever(lab, where, deaths):
    """The innocent file is slow to import, so it would be in flight too if it started early."""
    lab.tests(f"def die(): time.sleep(1.5); tell('deaths'); time.sleep(600)\n{where}")
    lab.tests("time.sleep(3)", passing("innocent"), name="test_b.py")
    for death in range(1, deaths + 1):
        process = lab.start("run", *lab.options("--out", "out", "--resume"))
        wait_until(lambda: len(lab.lines("deaths")) == death)  # noqa: B023
        kill_9(lab, process)
    ran = resume(lab).exits(4)
    assert list(ran.outcomes.values()) == ["not-run", "passed"]
    assert "suspect" in next(iter(ran.results.values()))["message"]


def test_the_time_limit_ends_a_run_tidily(lab):
    lab.tests(STALLS_ONCE)
    ran = lab.run("--time-limit", "12", "--out", "out").exits(4, "--time-limit")
    assert ran.outcomes == {
        "test_first": "passed",
        "test_stalls": "not-run",
        "test_last": "not-run",
    }
    assert resume(lab).exits(0).outcomes == ALL_PASSED


def test_two_runs_cannot_share_a_folder(lab):
    process = stalled(lab)
    resume(lab).exits(2, "another run is writing")
    kill_9(lab, process)


@linux_only
def test_a_disk_that_takes_no_more_leaves_a_journal_that_resumes(lab):
    import resource

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    lab.tests("""
        @pytest.mark.parametrize('n', range(500))
        def test_x(n): pass
        """)
    lab.run("--out", "out", preexec_fn=limit_files).exits(3, "free space", "--resume")
    assert json.loads(lab.read("out/run.json"))["verdict"] != "passed"
    assert list(resume(lab).exits(0).outcomes.values()) == ["passed"] * 500


@pytest.mark.parametrize("seed", range(2))
def test_chaos_leaves_every_test_exactly_one_outcome(lab, seed):
    chance = random.Random(seed)
    names = [f"test_{file}[{n}]" for file in "abc" for n in range(40)]
    for file in "abc":
        source = f"@pytest.mark.parametrize('n', range(40))\ndef test_{file}(n): tell('pids', os.getpid()); time.sleep(0.05)"
        lab.tests(source, name=f"test_{file}.py")
    options = lab.options("--out", "out", "--resume", "--workers", "2")
    for _ in range(4):
        process = lab.start("run", *options)
        for _ in range(chance.randint(1, 3)):
            target = len(lab.lines("pids")) + chance.randint(1, 8)
            wait_until(lambda: len(lab.lines("pids")) >= target or process.poll() is not None)  # noqa: B023
            time.sleep(chance.random() / 10)
            with suppress(psutil.Error, ValueError):
                psutil.Process(int(lab.lines("pids")[-1])).kill()
        time.sleep(chance.random() / 2)
        kill_9(lab, process)

    results = lab.gfxgate("run", *options).results
    tests = {name: result for name, result in results.items() if "::" in result["id"]}
    assert sorted(tests) == sorted(names)
    for result in tests.values():
        attempts = [attempt["outcome"] for attempt in result["attempts"]]
        assert attempts.count("passed") <= 1
        assert result["outcome"] != "not-run" or result["attempts"][0]["suspect"]
    assert {result["outcome"] for result in tests.values()} >= {"passed", "flaky"}


@linux_only
def test_a_signal_does_not_wait_for_a_hung_probe(lab):
    lab.tests(passing("one"))
    lab.write(
        "machine/import.py",
        "if 'cuda' in __import__('sys').argv: (_machine / 'hung').touch(); time.sleep(999)",
    )
    process = lab.start(
        "run", *lab.options("--family", "gfx110X", "--device-timeout", "999", "--out", "out")
    )
    wait_until((lab.machine / "hung").exists)
    process.terminate()
    assert lab.finish(process, "out").exits(130).record["verdict"] == "incomplete"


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


@linux_only
@pytest.mark.parametrize(
    ("first", "family"), [("worker", "gfx110X"), ("worker", "cpu"), ("us", "cpu")]
)
def test_a_job_that_is_cancelled_process_by_process_resumes_green(lab, first, family):
    process = stalled(lab, "--family", family, "--retries", "0")
    worker = int(lab.read("pids").split()[0])
    if first == "worker":
        os.kill(worker, signal.SIGTERM)
        wait_until(lambda: is_gone(worker))
        time.sleep(0.3)
    process.terminate()
    with suppress(ProcessLookupError):
        os.kill(worker, signal.SIGTERM)
    assert lab.finish(process, "out").exits(130).outcomes["test_stalls"] == "not-run"
    assert resume(lab).exits(0).outcomes == ALL_PASSED


@linux_only
def test_a_test_whose_child_is_cancelled_with_the_job_is_not_blamed(lab):
    lab.tests("""
        def test_rank():
            if first_time("started"):
                rank = subprocess.Popen(["sleep", "100"])
                tell("rank", rank.pid)
                assert rank.wait() == 0
    """)
    process = lab.start("run", *lab.options("--out", "out", "--retries", "0"))
    wait_until(lambda: lab.lines("rank"))
    process.terminate()
    with suppress(ProcessLookupError):
        os.kill(int(lab.read("rank")), signal.SIGTERM)
    assert lab.finish(process, "out").exits(130).outcomes == {"test_rank": "not-run"}
    assert resume(lab).exits(0).outcomes == {"test_rank": "passed"}
