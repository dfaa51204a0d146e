"""Choosing tests, the run's folder, verdicts, and bad input."""

import contextlib
import json
import os
import re
import subprocess

import pytest

from lab import linux_only, passing

MIXED = """
class TestA(unittest.TestCase):
    def test_add(self): pass
    def test_add_out(self): pass
    def test_skipped(self): self.skipTest("not here")
    @unittest.expectedFailure
    def test_expected(self): assert False
@pytest.mark.parametrize("n", [1, 2])
def test_each(n): pass
"""


def test_a_green_run_fills_its_folder(lab):
    lab.tests(MIXED)
    ran = lab.run().exits(0, "Verdict: passed")
    assert ran.outcomes == {
        "TestA::test_add": "passed",
        "TestA::test_add_out": "passed",
        "TestA::test_expected": "xfailed",
        "TestA::test_skipped": "skipped",
        "test_each[1]": "passed",
        "test_each[2]": "passed",
    }
    assert ran.results["TestA::test_add"]["id"] == "test_a.py::TestA::test_add"
    assert ran.results["TestA::test_skipped"]["message"] == "not here"
    record = ran.record
    assert (record["format"], record["verdict"], record["counts"]["passed"]) == (1, "passed", 4)
    assert record["wheel"]["rocm"] == "7.13.0a20260501"
    for name in ("deselect.txt", "junit.xml", "summary.md", "report.html", "journal.jsonl"):
        assert ran.read(name)


def test_the_empty_file_that_a_killed_first_add_leaves_is_no_history(lab):
    lab.tests(passing("one"))
    lab.write("gfxgate.toml", "suites.core.files = ['test_a']")
    empty = ("--history", lab.write("history.sqlite", ""))
    ran = lab.run("--suite", "core", *empty).exits(0)
    lab.gfxgate("gate", ran.folder, *empty).exits(0)


def test_the_default_folder_is_new_each_time(lab):
    lab.tests(passing("one"))
    for _ in range(2):
        lab.gfxgate(
            "run", "--venv", lab.venv, "--family", "cpu", "--pytorch-dir", lab.tree, "test_a"
        ).exits(0)
    assert len(list(lab.path.glob("results/*/run.json"))) == 2


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["test_a.py::TestA::test_add"], ["TestA::test_add"]),
        (["--include", "test/test_a.py::test_each"], ["test_each[1]", "test_each[2]"]),
        (["-k", "add and not out"], ["TestA::test_add"]),
        (["--include", "sub/test_c", "test_b.py"], ["test_c", "test_b"]),
        (["--include", "test_a", "test_b", "--exclude", "test_a"], ["test_b"]),
        (
            ["--include", "test_a", "--exclude", "test_a.py::TestA", "test_a.py::test_each[1]"],
            ["test_each[2]"],
        ),
        (
            ["test_a.py::test_each[2]", "--in-order", "test_a.py::TestA::test_add"],
            ["test_each[2]", "TestA::test_add"],
        ),
    ],
)
def test_selection(lab, words, expected):
    lab.tests(MIXED)
    lab.tests(passing("b"), name="test_b.py")
    lab.tests(passing("c"), name="sub/test_c.py")
    assert list(lab.run(*words).exits(0).outcomes) == expected


@pytest.mark.parametrize("source", ["", "def test_one(): pytest.skip()"])
def test_nothing_executed_is_never_green(lab, source):
    lab.tests(source)
    assert lab.run().exits(4, "no test executed").record["verdict"] == "incomplete"


def test_an_id_that_does_not_exist_is_not_green(lab):
    lab.tests(passing("one", "other"))
    ran = lab.run("test_a.py::test_one", "test_a.py::test_othre").exits(4, "test_a.py::test_other")
    assert ran.outcomes == {"test_one": "passed", "test_othre": "not-run"}


def test_an_unexpected_success_fails(lab):
    lab.tests("""
        class TestA(unittest.TestCase):
            @unittest.expectedFailure
            def test_fixed(self): pass
    """)
    assert lab.run().exits(1).outcomes == {"TestA::test_fixed": "failed"}


def test_each_file_has_its_own_process_and_scratch_and_the_checkout_is_untouched(lab):
    for name in "ab":
        source = f"""
            def test_{name}():
                import importlib.util, tempfile
                assert not importlib.util.find_spec("gfxgate") and not importlib.util.find_spec("nox")
                Path("litter").write_text("x")
                tell("seen", f"{{os.getpid()}}|{{os.getcwd()}}|{{tempfile.gettempdir()}}")
        """
        lab.tests(source, name=f"test_{name}.py")
    before = sorted(lab.tree.rglob("*"))
    lab.run().exits(0)
    first, second = (line.split("|") for line in lab.lines("seen"))
    assert not set(first) & set(second)
    assert not os.path.exists(first[1])
    assert sorted(lab.tree.rglob("*")) == before


def test_variables_follow_the_family_and_not_the_caller(lab):
    lab.tests("def test_env(): import json; tell('env', json.dumps(dict(os.environ)))")
    stray = {
        "CI": "1",
        "PYTORCH_TEST_WITH_ROCM": "1",
        "PYTEST_ADDOPTS": "-k nothing",
        "PYTHONOPTIMIZE": "1",
    }
    lab.run(env=stray).exits(0)
    record = lab.run_on_gpu("--env", "MY_TOKEN=hunter2", env={"HSA_XNACK": "1"}).exits(0).record
    cpu, gpu = map(json.loads, lab.lines("env"))
    assert not stray.keys() & cpu.keys()
    assert (cpu["PYTORCH_TESTING_DEVICE_ONLY_FOR"], cpu["HIP_VISIBLE_DEVICES"]) == ("cpu", "-1")
    assert (gpu["PYTORCH_TESTING_DEVICE_ONLY_FOR"], gpu["PYTORCH_TEST_WITH_ROCM"]) == ("cuda", "1")
    assert gpu["MY_TOKEN"] == "hunter2"
    assert record["variables"]["HSA_XNACK"] == "1"
    assert "hunter2" not in json.dumps(record)


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (["--family", "gfx110"], "Did you mean 'gfx110X'?"),
        (["--torch", "nigthly"], "Did you mean 'nightly'?"),
        (["--torch", "2.1"], "Did you mean '2.10'?"),
        (["--torch", "2.9"], "holds torch 2.10.0"),
        (["--suite", "smok"], "Did you mean 'smoke'?"),
        (["--include", "test_aa"], "Did you mean 'test_a.py'?"),
        (["--include", "../version"], "is not under test/"),
        (["--exclude", "test_aa"], "Did you mean 'test_a.py'?"),
        (["--timeot", "3"], "Did you mean '--timeout'?"),
        (["--timeout", "-1"], "not a time above zero"),
        (["--workers", "0"], "not a whole number from 1"),
        (["--shard", "3", "--num-shards", "2"], "there is no shard 3 of 2"),
        (["--num-shards", "2"], "needs --shard"),
        (["--skips", "nowhere"], "no such file or folder"),
        (["--index", "v2-stagin"], "Did you mean 'v2-staging'?"),
        (["--venv", "pytorch"], "is not a Python environment"),
        (["--pytorch-dir", "machine"], "has no test/ folder"),
        (["--pytest-arg=--no-such-flag"], "pytest refuses --pytest-arg=--no-such-flag"),
        (["-k", "one and"], "pytest refuses -k 'one and'"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(lab, words, phrase):
    lab.tests("def test_one(): tell('ran')")
    lab.tests(passing("b"), name="test_b.py")
    ran = lab.run(*words).exits(2, phrase)
    assert ran.err.count("error:") == 1
    assert not ran.folder.exists()
    assert not lab.lines("ran")


@pytest.mark.parametrize(
    ("settings", "phrase"),
    [
        ("[families\n", "gfxgate.toml:1: not valid TOML"),
        ("[familes.x]\n", "Did you mean 'families'?"),
        ("[families.gfx110X]\ntarget = []\n", "Did you mean 'targets'?"),
        ("[families.new]\nfolders = ['new']\n", "has no targets"),
        ("[families.gfx110X]\nos = 3\n", "[families.gfx110X]: Expected `array`"),
        ("[channels.2.13]\n", 'as in [channels."2.13"]'),
        ("[channels.nightly]\nindexes = ['nxt']\n", "Did you mean 'next'?"),
        ("[defaults]\ntimout = 3\n", "Did you mean 'timeout'?"),
        ("[defaults]\ntorch = 2.10\n", "in quotes"),
        ("[defaults]\nworkers = 'many'\n", "[defaults]: argument --workers"),
        ("#" * (2 << 20), "over the limit of 1 MB"),
    ],
    ids=lambda text: text[:20],
)
def test_broken_settings(lab, settings, phrase):
    lab.write("gfxgate.toml", settings)
    lab.gfxgate("run").exits(2, phrase)


def test_settings_add_suites_and_defaults_however_they_were_saved(lab):
    lab.tests("def test_bad(): assert False")
    settings = (
        '[suites.mine]\nfiles = [" test_a "]\n[defaults]\nretries = 3\ndefault-skips = false\n'
    )
    lab.write("gfxgate.toml", b"\xef\xbb\xbf" + settings.replace("\n", "\r\n").encode())
    assert len(lab.run("--suite", "mine").exits(1).results["test_bad"]["attempts"]) == 4
    assert len(lab.run("--suite", "mine", "--retries", "0").results["test_bad"]["attempts"]) == 1


def test_an_out_that_is_taken_is_not_overwritten(lab):
    lab.tests(passing("one"))
    before = lab.run("--out", "mine").read("run.json")
    assert lab.run("--out", "mine").exits(2, "already holds a run").read("run.json") == before
    lab.write("notes/summary.md", "mine")
    assert (
        lab.run("--out", "notes").exits(2, "already has a summary.md").read("summary.md") == "mine"
    )


def test_tests_of_another_version_are_refused_unless_allowed(lab):
    lab.tests(passing("one"))
    lab.write("pytorch/version.txt", b"\xef\xbb\xbf2.9.0a0\r\n")
    lab.run().exits(2, "the wheel is torch 2.10", "--allow-version-mismatch")
    lab.run("--allow-version-mismatch").exits(0, "warning: the wheel is torch 2.10")


@linux_only
def test_a_terminal_gets_a_live_display_with_the_time_left(lab):
    import pty

    lab.tests("""
        @pytest.mark.parametrize('n', range(10))
        def test_slow(n): time.sleep(0.2)
        """)
    ours, theirs = pty.openpty()
    process = lab.start(
        "run", *lab.options(), stdout=subprocess.DEVNULL, stderr=theirs, env={"TERM": "xterm"}
    )
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while chunk := terminal.read(4096):
            shown += chunk
    assert process.wait() == 0
    assert re.search(rb"\d of 10 tests, .* about .* left", shown)


@linux_only
def test_venv_takes_a_prefix_that_has_only_python3_as_usr_does(lab):
    lab.tests(passing("one"))
    python = lab.write("usr/bin/python3", f'#!/bin/sh\nexec "{lab.venv}/bin/python" "$@"\n')
    python.chmod(0o755)
    ran = lab.run("--venv", "usr").exits(0)
    assert ran.outcomes == {"test_one": "passed"}
