"""gfxgate issue."""

import re
import subprocess
import sys

import pytest
from msgspec.structs import replace

import recorded
from gfxgate import cli
from gfxgate.options import Options
from gfxgate.records import Gpu, Rule, Source, Stop, Wheel
from gfxgate.reports.privacy import Scrubber
from gfxgate.results.outcomes import Outcome, RuleNote
from lab import Ran, linux_only, passing
from recorded import NEW_CELL, OLD_CELL, UNSEEN_CELL, raised, record, result


@pytest.fixture
def gfxgate(tmp_path, monkeypatch, capsys):
    """The command, in this process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GFXGATE_HOME", raising=False)
    return lambda *words: Ran(cli.main(list(map(str, words))), *capsys.readouterr())


@linux_only
def test_both_commands_of_the_last_runs_issue_reproduce_it(lab):
    lab.tests(passing("fine"), "def test_bad(): assert os.environ['MODE'] != 'a b', 'off by 3'")
    (lab.path / "my tree").symlink_to(lab.tree)
    lab.env["HOME"] = str(lab.path)
    lab.run("--env", "MODE=a b", "--retries", "0", "--pytorch-dir", lab.path / "my tree").exits(1)
    text = lab.gfxgate("issue").exits(0, "test_a.py::test_bad", "off by 3").out
    assert "test_fine" not in text
    assert str(lab.path) not in text

    ours = f'gfxgate() {{ "{sys.executable}" -m gfxgate "$@" --retries 0; }}; pip() {{ :; }}'
    env = lab.env | {"PATH": f"{lab.venv / 'bin'}:{lab.env['PATH']}"}
    scripts = re.findall(r"(?s)```sh\n(.*?)```", text)
    assert ["gfxgate run" in script for script in scripts] == [True, False]
    for script in scripts:
        command = ["sh", "-c", f"{ours}\n{script}"]
        done = subprocess.run(command, cwd=lab.path, env=env, capture_output=True, check=False)
        assert (done.returncode, b"off by 3" in done.stdout) == (1, True), done


def test_a_nights_issue_names_the_machine_and_the_cells_hit_and_spared(gfxgate, tmp_path):
    recorded.night(tmp_path)
    text = gfxgate("issue", "report", "TestA.test_softmax").exits(0).out
    for phrase in (
        f"Hit: `{NEW_CELL}`\n  - Spared: `{OLD_CELL}`\n  - Not run in: `{UNSEEN_CELL}`",
        "| GPU | `Instinct MI300X (gfx942)` |",
        "| System | `Ubuntu 24.04, kernel 6.8.0` |",
        "| Driver | `amdgpu 6.14.14` |",
        "| Wheel | `torch 2.10.0+rocm7.13.0` |",
        "Greatest absolute difference: nan",
        "a warning of MIOpen",
        "ring gfx timeout",
    ):
        assert phrase in text
    assert not re.search("test_conv|node7|0000:03:00", text)
    gfxgate("issue", "report", "TestA.test_excused").exits(0, "invalid device function")
    gfxgate("issue", "report", "test_b.py::test_slow").exits(2, "did not fail")
    gfxgate("issue", "report", "test_a.py::TestA::test_softmix").exits(2, "Did you mean")
    gfxgate("issue", "before/b").exits(2, "no test failed")


def test_history_says_since_when_and_in_which_other_cells(gfxgate, tmp_path):
    for day in range(1, 6):
        fields = {
            "started": f"2026-01-0{day}T00:00:00+00:00",
            "wheel": Wheel(f"2.10.0+rocm7.{day}"),
        }
        outcome = raised("test_x") if day in (3, 4) else result("test_x")
        record(tmp_path / f"runs/{day}", [outcome], "gfx94X", **fields)
        record(tmp_path / f"runs/{day}b", [result("test_x")], "gfx1151", **fields)
    gfxgate("history", "add", "runs", "--history", "h.db").exits(0)
    gfxgate("issue", "runs/4", "--history", "h.db").exits(
        0,
        "Failing since: `2026-01-03 (2.10.0+rocm7.3)`",
        "Last passed: `2026-01-02 (2.10.0+rocm7.2)`",
        "wheel: 2.10.0+rocm7.2 -> 2.10.0+rocm7.3",
        f"Spared: `{OLD_CELL} on 2026-01-05",
    )
    assert "since" not in gfxgate("issue", "runs/4").exits(0).out
    gfxgate("issue", "runs/4", "--history", "none.db").exits(2, "none.db")


def test_a_failure_that_a_flaky_rule_excused_is_no_pass(gfxgate, tmp_path):
    rule = RuleNote.of(Rule("test_a.py", ("test_x",), "Wobbles.", "flaky", source="rules.toml:1"))
    excused = replace(raised("test_x"), outcome=Outcome.FLAKY, rule=rule)
    for day, outcome in enumerate([result("test_x"), excused, excused, raised("test_x")], 1):
        record(tmp_path / f"runs/{day}", [outcome], started=f"2026-01-0{day}T00:00:00+00:00")
    gfxgate("history", "add", "runs", "--history", "h.db").exits(0)
    gfxgate("issue", "runs/4", "--history", "h.db").exits(
        0, "Failing since: `2026-01-02", "Last passed: `2026-01-01"
    )


def test_it_installs_the_exact_wheel_and_holds_no_secret(gfxgate, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "from-this-desk")
    message = "RuntimeError: " + "x" * 170 + " from-this-desk ```\n# stored-by-0.1"
    failure = raised("distributed/test_a.py::test_x", message, root="/home/alice/pytorch/test")
    record(
        tmp_path / "run",
        [replace(failure, variant="nccl")],
        options=Options(env=("DB_PASS=stored-by-0.1",)),
        wheel=Wheel("2.10.0+rocm7.13.0", "https://bob:hunter22@example.invalid/whl/"),
        source=Source("/home/alice/pytorch", "https://example.invalid/pytorch", "c0ffee", True),
        variables={"PYTORCH_TEST_WITH_ROCM": "1", "HIP_VISIBLE_DEVICES": "3"},
        gpus=(Gpu("3", "Radeon", "gfx1100"),),
    )
    text = gfxgate("issue", "run").exits(0).out
    assert not re.search("from-th|stored-by|hunter22|alice|VISIBLE", text)
    for phrase in (
        "@example.invalid/whl/ torch==2.10.0+rocm7.13.0\n",
        "fetch --depth 1 https://example.invalid/pytorch c0ffee\n",
        "cd pytorch/test && PYTORCH_TEST_WITH_ROCM=1 BACKEND=nccl",
        "````text\nTraceback",
    ):
        assert phrase in text


def test_a_broken_wheel_has_an_issue_too(gfxgate, tmp_path):
    record(tmp_path / "run", [], stop=Stop("broken-wheel", "rocBLAS error: Cannot read"))
    gfxgate("issue", "run").exits(0, "does not work on `gfx110X`", "rocBLAS error", "print(x @ x)")


def test_many_failures_fit_in_one_github_issue(gfxgate, tmp_path):
    failures = [
        raised(f"test_{n}_{'x' * 100}", f"Error: fault_{n % 99}\n" + "y" * 9000, output="z" * 9000)
        for n in range(600)
    ]
    record(tmp_path / "run", failures)
    assert (
        len(gfxgate("issue", "run").exits(0, "and 599 more fail", "Other causes (94)").out) < 65536
    )


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ('File "/home/alice/a.py"', 'File "~/a.py"'),
        ("PATH=/nfs/home/alice/bin:/root/bin -I/Users/al.ice/x", "PATH=~/bin:~/bin -I~/x"),
        (r"C:\Users\Alice B\venv and 'c:\\users\\bob'", r"~\venv and '~'"),
        ("file:///home/alice/x /mnt/c/Users/bob/y", "file://~/x ~/y"),
        (
            "https://example.invalid/users/bob /rootfs/x",
            "https://example.invalid/users/bob /rootfs/x",
        ),
        ("{'AWS_SECRET_KEY': 'a b', 'MODE': 'x'}", "{'AWS_SECRET_KEY': '***', 'MODE': 'x'}"),
        ("Authorization: Bearer abc hf_" + "a" * 30, "Authorization: *** ***"),
    ],
)
def test_what_is_taken_out_of_another_machines_text(text, public):
    assert Scrubber([]).text(text) == public
