"""Every way for a test or a file to go wrong, with the outcomes of its neighbours."""

import textwrap
from xml.etree import ElementTree

import pytest

from lab import WINDOWS, is_gone, linux_only, passing

NEIGHBOURS = {"test_before": "passed", "test_after": "passed"}
SLEEPER = "[sys.executable, '-c', 'import time; time.sleep(600)']"


def between_neighbours(lab, body):
    faulty = f"def test_faulty():\n{textwrap.indent(textwrap.dedent(body), '    ')}\n"
    lab.tests(passing("before"), faulty, passing("after"))


def run_between_neighbours(lab, faults, opening, *words):
    """One run of a test for each fault, each followed by one that passes. It returns the attempts."""
    parts = [
        f"def test_{name}():\n    {opening}\n    {body}\n{passing(f'after_{name}')}"
        for name, (body, *_) in faults.items()
    ]
    lab.tests(passing("before"), *parts)
    ran = lab.run(*words).exits(1)
    assert ran.outcomes["test_before"] == "passed"
    assert len(ran.outcomes) == 1 + 2 * len(faults)
    attempts = {}
    for name in faults:
        (attempts[name],) = ran.results[f"test_{name}"]["attempts"]
        (after,) = ran.results[f"test_after_{name}"]["attempts"]
        assert ran.outcomes[f"test_{name}"] == attempts[name]["outcome"]
        assert after["outcome"] == "passed"
        assert after["worker"] != attempts[name]["worker"]
    return attempts


def test_a_death_is_a_crash(lab):
    fault = "access violation (0xC0000005)" if WINDOWS else "segmentation fault"
    deaths = {
        "segfault": ("segfault()", fault, True),
        "abort": ("os.abort()", "an abort", True),
        "exit": ("os._exit(0)", "exited with status 0", True),
        "pytest_exit": ("pytest.exit('enough')", "exited with status 2", False),
    }
    if not WINDOWS:
        deaths |= {
            "kill": ("os.kill(os.getpid(), 9)", "out-of-memory killer", False),
            "group": ("os.killpg(0, signal.SIGTERM)", "SIGTERM", False),
            "parent": ("os.kill(os.getppid(), 9); time.sleep(99)", "SIGKILL", False),
        }
    last_words = "os.write(2, b'last native words\\n')"
    for name, attempt in run_between_neighbours(lab, deaths, last_words, "--retries", "0").items():
        _, cause, has_stack = deaths[name]
        assert attempt["outcome"] == "crashed", name
        assert cause in attempt["message"], name
        assert "last native words" in attempt["output"], name
        assert (f"in test_{name}" in attempt.get("detail", "")) is has_stack, name


def test_a_gpu_fault_is_quoted_but_its_text_alone_is_no_crash(lab):
    lab.tests("""
        def say(): os.write(2, b"Memory access fault by GPU node-1 on address 0x7f00\\n")
        def test_only_talks(): say()
        def test_dies(): say(); os.abort()
    """)
    ran = lab.run("--retries", "0")
    assert ran.outcomes == {"test_only_talks": "passed", "test_dies": "crashed"}
    assert "Memory access fault by GPU node-1" in ran.results["test_dies"]["message"]


def test_a_hang_times_out_with_its_whole_tree(lab):
    in_c = "ctypes.PyDLL('kernel32').Sleep(600000)" if WINDOWS else "ctypes.PyDLL(None).sleep(600)"
    hangs = {"sleep": ("time.sleep(600)", True), "with_the_gil": (in_c, True)}
    if not WINDOWS:
        block = "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())"
        hangs |= {
            "blocked": (f"{block}; time.sleep(600)", True),
            "stopped": ("os.kill(os.getpid(), signal.SIGSTOP)", False),
        }
    child = f"tell('pids', subprocess.Popen({SLEEPER}, start_new_session=True).pid)"
    for name, attempt in run_between_neighbours(lab, hangs, child, "--timeout", "2").items():
        assert attempt["outcome"] == "timed-out", name
        assert (f"in test_{name}" in attempt.get("detail", "")) is hangs[name][1], name
    assert [is_gone(pid) for pid in lab.lines("pids")] == [True] * len(hangs)


def test_an_orphan_that_holds_the_pipes_neither_outlives_its_worker_nor_holds_the_run(lab):
    lab.write(
        "daemon.py",
        f"import subprocess, sys\nprint(subprocess.Popen({SLEEPER}, start_new_session=True).pid, file=open(sys.argv[1], 'w'))",
    )
    between_neighbours(
        lab, "subprocess.run([sys.executable, DESK / 'daemon.py', DESK / 'pids'], check=True)"
    )
    ran = lab.run().exits(0)
    assert not ran.record["warnings"]
    assert [is_gone(pid) for pid in lab.lines("pids")] == [True]


@linux_only
def test_a_forked_child_neither_reports_nor_hangs(lab):
    between_neighbours(lab, "if pid := os.fork():\n    os.waitpid(pid, 0)")
    assert lab.run().exits(0).outcomes == NEIGHBOURS | {"test_faulty": "passed"}


def test_a_process_that_cannot_be_killed_is_given_up(lab):
    """No test can put a process to sleep inside a driver, so here the first kill has no effect."""
    lab.write(
        "numb.py",
        """
        import os
        from gfxgate import cli, processes
        from gfxgate.runner import worker
        kill, spared = processes.Tree.kill, []
        def numb(tree):
            if os.path.exists("hanging") and not spared:
                spared.append(tree)
            if tree not in spared:
                kill(tree)
        processes.Tree.kill, worker.KILL_WAIT = numb, 0.5
        raise SystemExit(cli.main())
        """,
    )
    between_neighbours(lab, "tell('hanging'); time.sleep(600)")
    ran = lab.run("--timeout", "2", module="numb").exits(1, "cannot be killed")
    assert ran.outcomes == NEIGHBOURS | {"test_faulty": "timed-out"}


BROKEN_AT_IMPORT = [
    ("undefined_name", "failed", "NameError"),
    ("def broken(:", "failed", "SyntaxError"),
    ("sys.exit(3)", "failed", "exits at import, with 3"),
    ("os.abort()", "crashed", "at import"),
    ("time.sleep(600)", "timed-out", "the import took more than 8 s"),
]
SKIPPED_AT_IMPORT = [
    ("sys.exit(0)", "skipped", "status 0"),
    ("os._exit(0)", "skipped", "status 0"),
    ("raise unittest.SkipTest('no triton')", "skipped", "no triton"),
    ("pytest.skip('no gloo', allow_module_level=True)", "skipped", "no gloo"),
]


@pytest.mark.parametrize(("troubles", "code"), [(BROKEN_AT_IMPORT, 1), (SKIPPED_AT_IMPORT, 0)])
def test_trouble_at_import_is_the_files_alone(lab, troubles, code):
    files = {f"test_{number}.py": trouble for number, trouble in enumerate(troubles)}
    for name, (source, _, _) in files.items():
        lab.tests(f"tell('imports', __file__)\n{source}\n", passing("never"), name=name)
    lab.tests(passing("other"), name="test_b.py")
    ran = lab.run("--startup-timeout", "8").exits(code)
    expected = {name: outcome for name, (_, outcome, _) in files.items()}
    assert ran.outcomes == expected | {"test_other": "passed"}
    for name, (_, _, message) in files.items():
        assert message in ran.results[name]["message"]
    assert len(set(lab.lines("imports"))) == len(lab.lines("imports"))


def test_a_broken_conftest_fails_its_files_only(lab):
    lab.write("pytorch/test/sub/conftest.py", "import no_such_module")
    lab.tests(passing("never"), name="sub/test_a.py")
    lab.tests(passing("other"), name="test_b.py")
    ran = lab.run("--include", "sub/test_a", "test_b").exits(1, "no_such_module")
    assert ran.outcomes == {"sub/test_a.py": "failed", "test_other": "passed"}


def test_a_hook_that_pytest_refuses_blocks_the_run_unless_it_is_pytorchs_collector(lab):
    hook = "def pytest_pycollect_makemodule(module_path, no_longer_known, parent): {}"
    lab.tests(passing("fine"))
    lab.write("pytorch/test/conftest.py", hook.format("pass"))
    lab.run().exits(3, "pytest refuses a hook", "requirements-ci.txt")
    lab.write("pytorch/test/conftest.py", hook.format("parent.config.option['--use-main-module']"))
    assert lab.run().exits(0).outcomes == {"test_fine": "passed"}


def test_restarts_need_progress(lab):
    lab.tests(
        """
        tell('imports')
        if not first_time('import'): os.abort()
        def test_dies(): os.abort()
        """,
        passing("left"),
    )
    ran = lab.run("--retries", "0").exits(1)
    assert ran.outcomes == {"test_dies": "crashed", "test_left": "not-run", "test_a.py": "crashed"}
    assert len(lab.lines("imports")) == 2


def test_a_hang_at_exit_costs_a_warning(lab):
    lab.tests("def test_one(): threading.Thread(target=time.sleep, args=[600]).start()")
    ran = lab.run("--exit-grace", "1").exits(0, "hung at exit")
    assert ran.outcomes == {"test_one": "passed"}
    assert "hung at exit" in ran.record["warnings"][0]


def test_a_crash_at_exit_fails_the_file_and_no_retry_erases_it(lab):
    lab.tests("""
        import atexit
        if first_time("import"): atexit.register(os.abort)
        def test_flaky(): assert not first_time("flaky")
    """)
    ran = lab.run().exits(1, "after its last test")
    assert ran.outcomes == {"test_flaky": "flaky", "test_a.py": "crashed"}


def test_retries(lab):
    lab.tests("""
        def test_flaky(): assert not first_time("a")
        def test_crashes_once():
            if first_time("b"): os.abort()
        def test_then_skips():
            assert not first_time("c")
            pytest.skip()
        def test_always(): assert False
    """)
    ran = lab.run().exits(1)
    tried = {
        name: (r["outcome"], [a["outcome"] for a in r["attempts"]])
        for name, r in ran.results.items()
    }
    assert tried == {
        "test_flaky": ("flaky", ["failed", "passed"]),
        "test_crashes_once": ("flaky", ["crashed", "passed"]),
        "test_then_skips": ("failed", ["failed", "skipped"]),
        "test_always": ("failed", ["failed", "failed"]),
    }
    retries = [result["attempts"][1] for result in ran.results.values()]
    assert len({retry["worker"] for retry in retries}) == 4
    assert not any("position" in retry for retry in retries)
    assert "Crashed, then passed (1)\n\n- `test_a.py::test_crashes_once`" in ran.read("summary.md")


def test_a_wrong_number_is_a_failure_even_if_the_retry_passes(lab):
    lab.tests("""
        class WrongResult(AssertionError): pass
        def test_races():
            if first_time("a"): raise WrongResult("got 3, expected 4")
    """)
    (result,) = lab.run().exits(1).results.values()
    assert result["outcome"] == "failed"
    assert [attempt["outcome"] for attempt in result["attempts"]] == ["failed", "passed"]


def test_only_so_many_tests_are_retried(lab):
    lab.tests("""
        @pytest.mark.parametrize('n', range(4))
        def test_bad(n): assert False
        """)
    ran = lab.run("--max-retried", "2")
    assert [len(result["attempts"]) for result in ran.results.values()] == [2, 2, 1, 1]


def test_max_failures_stops_the_run_but_not_for_a_flaky_test(lab):
    lab.tests("""
        def test_flaky(): assert not first_time("a")
        @pytest.mark.parametrize("n", range(4))
        def test_bad(n): assert False
    """)
    ran = lab.run("--max-failures", "2").exits(1, "--max-failures")
    assert list(ran.outcomes.values()) == ["flaky", "failed", "failed", "not-run", "not-run"]


def test_a_flood_of_output_keeps_its_head_and_tail(lab):
    between_neighbours(
        lab,
        """
        print("THE HEAD")
        for _ in range(150):
            print("x" * 1_000_000)
            os.write(2, b"y" * 1_000_000)
        print("THE TAIL")
        assert False
        """,
    )
    ran = lab.run("--retries", "0").exits(1)
    assert ran.outcomes == NEIGHBOURS | {"test_faulty": "failed"}
    output = ran.results["test_faulty"]["attempts"][0]["output"]
    assert output.startswith("THE HEAD")
    assert output.endswith("THE TAIL")
    assert sum(path.stat().st_size for path in ran.folder.rglob("*.*")) < 6 << 20


def test_hostile_text_leaves_every_report_valid(lab):
    lab.tests(r"""
        NASTY = "<script>alert(1)</script> ]]> & \x00\x1b[31m\udcff | `x` \r\n::error::forged \u2028 \U0001f525"
        def fail(self):
            os.write(2, b"\xff\xfe\x00")
            print(NASTY)
            raise ValueError(NASTY)
        TestA = type("TestA", (unittest.TestCase,), {"test_" + NASTY.replace("\x00", "").replace("\udcff", ""): fail})
    """)
    ran = lab.run(env={"GITHUB_ACTIONS": "true"}).exits(1)
    ((name, result),) = ran.results.items()
    assert name.isprintable()
    assert [attempt["outcome"] for attempt in result["attempts"]] == ["failed", "failed"]
    case = ElementTree.parse(ran.folder / "junit.xml").find(".//testcase")
    assert "<script>alert(1)</script> ]]> &" in case.find("failure").get("message")
    assert "<script>alert" not in ran.read("report.html")
    for text in (ran.said, ran.read("summary.md"), ran.read("report.html")):
        assert not set(text) & set("\x00\x1b")
    assert "\n::error::forged" not in ran.said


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
