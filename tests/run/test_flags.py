"""Each command honours the flags that it offers, and warns of or refuses the others."""

import argparse
import json

import pytest

from lab import linux_only, passing

VICTIM = "test_a.py::test_victim"


@pytest.fixture
def red_run(lab):
    lab.tests(passing("first"), "def test_victim(): tell('ran'); assert False")
    return lab.run("--retries", "0").exits(1).folder


def test_a_preview_runs_no_test(lab, red_run):
    lab.gfxgate("order", red_run, VICTIM, "--dry-run").exits(0, "Would run", "test_first")
    lab.gfxgate("replay", red_run, "--install-only", "--out", "again").exits(0)
    assert len(lab.lines("ran")) == 1
    assert not (lab.path / "again").exists()
    assert not (lab.path / "results").exists()


def test_flags_that_a_command_cannot_honour(lab, red_run):
    words = "--shard", "0", "--num-shards", "0", "--isolate"
    lab.gfxgate("replay", red_run, *words).exits(1, "now failed", "--isolate has no effect")
    lab.gfxgate("order", red_run, "-k", "first").exits(2, "-k cannot be used here")
    offered = lab.gfxgate("bisect", "--help").out
    assert [flag in offered for flag in ("--index", "--venv", "--skips")] == [True, False, False]


def test_a_dry_run_judges_rules_as_the_run_would(lab):
    lab.tests(passing("one"))
    lab.tests(passing("two"), name="test_b.py")
    rules = lab.rules(
        {"tests": ["*"], "family": "gfx1101"},
        {"file": "test_b.py", "tests": ["*"], "torch": "2.12", "reason": "only on 2.12"},
    )
    ran = lab.run_on_gpu(*rules, "--dry-run", "--pytorch-version", "2.12").exits(0)
    would_run, left_out = ran.out.split("Would leave out:")
    assert "test_a.py" in would_run
    assert "test_b.py: rules.toml" in left_out


def test_words_after_a_double_dash_go_to_pytest_from_the_first_flag(lab):
    lab.tests(passing("one", "two", "three"))
    last = "--", "test_a.py", "--continue-on-collection-errors", "-k", "t_t"
    ran = lab.gfxgate("run", *lab.options(), *last).exits(0)
    assert set(ran.outcomes) == {"test_two", "test_three"}
    assert ran.record["options"]["ids"] == ["test_a.py"]
    lab.run("--pytest-arg=--pdb").exits(2, "gfxgate debug")


def test_bad_input_that_is_found_late_keeps_the_results(lab):
    lab.tests(
        "def test_bad(): assert False",
        "def test_removes_the_next_file(): (DESK / 'pytorch/test/sub/test_b.py').unlink()",
    )
    lab.tests(passing("two"), name="sub/test_b.py")
    lab.tests(passing("three"), name="sub2/test_c.py")
    lab.write(
        "pytorch/test/sub2/conftest.py",
        "import pytest\ndef pytest_configure(): raise pytest.UsageError('no')",
    )
    ran = lab.run("--no-speedups", "--include", "test_a", "sub/test_b", "sub2/test_c").exits(1)
    assert ran.outcomes["test_bad"] == "failed"


def test_resume_refuses_a_tree_that_was_edited(lab):
    lab.write("pytorch/test/parts/shared.py", "import deeper")
    edited = [lab.write(f"pytorch/test/{name}.py", "") for name in ("deeper", "conftest")]
    lab.tests("from parts.shared import *", "def test_bad(): assert False", passing("later"))
    ran = lab.run("--max-failures", "1", "--retries", "0").exits(1)
    before = ran.record
    for path in (*edited, lab.tree / "test" / "test_a.py"):
        original = path.read_bytes()
        path.write_bytes(original + b"# edited")
        lab.gfxgate("run", "--resume", "--out", ran.folder).exits(2, "edited after this run began")
        path.write_bytes(original)
    assert ran.record == before


def test_a_bundled_suite_resumes_after_an_upgrade_has_changed_its_tests(lab):
    ran = lab.run("--suite", "check", "--include", "test_smoke_basics").exits(0)
    finished, record = ran.outcomes, ran.record
    record["plan"]["tree_digest"] = "that of an earlier release"
    (ran.folder / "run.json").write_text(json.dumps(record | {"finished": ""}))
    assert lab.gfxgate("run", "--resume", "--out", ran.folder).exits(0).outcomes == finished


@linux_only
def test_the_time_limit_ends_a_step_before_the_tests(lab):
    lab.tests(passing("one"))
    lab.write("slow/sitecustomize.py", "import time; time.sleep(600)")
    words = "--time-limit", "1", "--env", f"PYTHONPATH={lab.path / 'slow'}"
    assert lab.run(*words).exits(4).record["stop"]["kind"] == "time-limit"
    lab.run(*words, "--install-only").exits(4, "--time-limit")


def test_the_private_parts_of_argparse_that_we_use_are_there():
    parser = argparse.ArgumentParser()
    assert list(parser._option_string_actions) == ["-h", "--help"]
    assert isinstance(parser.add_subparsers(), argparse._SubParsersAction)


def test_the_shipped_rules_leave_a_users_folder_alone(lab):
    lab.write("gfxgate.toml", "[suites.ours]\nfolder = 'checks'")
    lab.write("checks/test_nn.py", passing("RNN_dropout_state"))
    words = "--venv", lab.venv, "--family", "gfx110X", "--suite", "ours", "--out", "out"
    assert lab.gfxgate("run", *words).exits(0).outcomes == {"test_RNN_dropout_state": "passed"}
