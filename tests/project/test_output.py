"""What gfxgate prints survives closed pipes, legacy encodings and CI runners."""

import json
import os

import pytest

from gfxgate import cli
from lab import linux_only, passing
from recorded import record, result


def test_json_is_valid_in_any_encoding(lab):
    reason = "naïve 測試 \U0001f4a5 ##[error]"
    lab.write("r.toml", f'[[rule]]\nfile = "test_a.py"\ntests = ["test_x"]\nreason = "{reason}"')
    words = "skips", "list", "--json", "--no-default-skips", "--skips", "r.toml"
    ran = lab.gfxgate(*words, env={"PYTHONIOENCODING": "cp1252"}).exits(0)
    assert "##[" not in ran.out
    assert json.loads(ran.out)[0]["reason"] == reason


@linux_only
def test_a_closed_pipe_leaves_the_exit_status_alone(lab):
    lab.tests(passing("one"))
    reader, writer = os.pipe()
    os.close(reader)
    process = lab.start("run", *lab.options("--out", "out"), stdout=writer, stderr=writer)
    os.close(writer)
    assert process.wait(120) == 0
    assert json.loads(lab.read("out/run.json"))["verdict"] == "passed"


def test_text_from_a_test_is_no_command_for_a_ci_runner(lab):
    lab.tests(r"""
        def test_bad():
            print("  ::add-mask::x\n##[group]y")
            raise ValueError("a ##[error]b\n::stop-commands::c")
        """)
    ran = lab.run("--retries", "0", "-v", "--live", env={"GITHUB_ACTIONS": "true"}).exits(1)
    assert "##[" not in ran.said
    commands = [line.strip() for line in ran.said.splitlines() if line.strip().startswith("::")]
    assert [line.startswith("::error title=") for line in commands] == [True]


@linux_only
def test_any_path_works_under_an_ascii_locale(lab):
    lab.tests(passing("one"))
    lab.tree = lab.tree.rename(lab.path / "pytörch")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert lab.run("--out", "résultats", env=ascii_only).exits(0).outcomes == {"test_one": "passed"}
    lab.run("--out", os.fsdecode(b"r\xe9sultats")).exits(2, "rename it")


@linux_only
def test_a_limit_on_address_space_does_not_fail_the_gate(lab):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))

    record(lab.path / "run", [result("test_x")])
    for words in (["gate"], ["report", "--out", "report"], ["history", "add"]):
        lab.gfxgate(*words, "run", preexec_fn=limit).exits(0)


@pytest.mark.parametrize("error", [MemoryError, KeyError])
def test_a_fault_of_ours_is_not_the_wheels(error, capsys):
    def command():
        raise error

    assert cli.guarded(command) == 3
    assert capsys.readouterr().err.splitlines()[-1].startswith("error: ")
