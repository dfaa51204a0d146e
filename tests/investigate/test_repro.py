"""gfxgate repro, as far as it needs no kernels. tests/real_torch/check_repro.py has the rest."""

import json
from random import Random

from gfxgate.investigate.repro.verifying import commands_in
from gfxgate.records import Stop
from gfxgate.results import merge, reproducer
from gfxgate.results.reproducer import FailedCall, Reproducer
from lab import linux_only, passing
from recorded import raised, record, result

FOUND = Reproducer(
    FailedCall("wrong", "aten.mm", "aten.mm.default()", "off", at="/home/alice/a.py:3"),
    call="aten.mm.default(self=float16[128, 4])",
    script='import torch\nprint("```")\n',
    says="4 of 16 elements are wrong",
    workarounds={"use_rocblas()": True, "use_hipblaslt()": False},
    commands=("hipblaslt-bench -m 128",),
    has_data=True,
)


def repro(lab, *words):
    return lab.gfxgate("repro", "--venv", lab.venv, "--family", "cpu", *words)


def test_bad_input_is_refused_before_anything_runs(lab):
    lab.write("train.py", "open('ran', 'w')")
    lab.write("mine/repro.py", "# Written by hand.")
    lab.gfxgate("repro").exits(2, "no run has been made here")
    for words, phrase in (
        (["--script", "absent.py"], "absent.py"),
        (["--script", "mine"], "mine"),
        (["--script", "train.py", "config.yaml"], "put it after --"),
        (["--", "--epochs"], "--script FILE"),
        (["train.py"], "give --script train.py"),
        (["--script", "train.py", "--out", "train.py"], "is a file"),
        (["--script", "train.py", "--out", "train.py/below"], "is a file"),
        (["--script", "train.py", "--out", "mine"], "was not written by gfxgate"),
        (["--script", "train.py", "--timeout", "soon"], "--timeout"),
    ):
        repro(lab, *words).exits(2, phrase)
    assert lab.read("mine/repro.py") == "# Written by hand."
    assert not (lab.path / "ran").exists()


def test_a_run_without_a_failure_has_nothing_to_find(lab):
    record(lab.path / "green", [result("test_x")])
    record(lab.path / "stopped", [], stop=Stop("broken-wheel", "torch does not import"))
    lab.gfxgate("repro", "green").exits(1, "has no failures")
    lab.gfxgate("repro", "green", "test_a.py::TestA::test_y").exits(2, "Did you mean")
    lab.gfxgate("repro", "green", "st_x").exits(2, "in their names: test_a.py::TestA::test_x")
    lab.gfxgate("repro", "stopped").exits(1, "torch does not import", "gfxgate issue")
    record(lab.path / "blocked", [], stop=Stop("machine", "there is no torch"))
    assert "issue" not in lab.gfxgate("repro", "blocked").exits(1, "there is no torch").out


def test_a_script_runs_as_python_would_run_it_and_no_calls_are_no_proof(lab):
    lab.write("src/neighbour.py", "")
    lab.write(
        "src/train.py",
        """
        import json, os, random, sys, neighbour
        print("loss 0.5")
        seen = [__name__, os.path.isabs(__file__), sys.argv[1:], os.environ["KNOB"], random.random()]
        json.dump(seen, open("seen.json", "w"))
        """,
    )
    words = ["--out", "a b", "-h", "", "--", "test_a.py"]
    ran = repro(lab, "--script", "src/train.py", "--env", "KNOB=7", "--", *words)
    ran.exits(1, "loss 0.5", "Nothing was checked: the program passed")
    assert json.loads(lab.read("seen.json")) == ["__main__", True, words, "7", Random(0).random()]
    assert not (lab.path / "results").exists()


def test_the_time_limit_stops_a_script(lab):
    lab.write("train.py", "import time; time.sleep(600)")
    repro(lab, "--script", "train.py", "--time-limit", "1").exits(1, "stopped by --time-limit")


@linux_only
def test_a_test_of_the_last_run_is_run_alone_with_the_runs_variables(lab):
    lab.tests(passing("fine"), "def test_bad(): tell('ran'); raise ValueError(os.environ['KNOB'])")
    lab.run("--env", "KNOB=seven", "--retries", "0").exits(1)
    lab.gfxgate("repro").exits(1, "ValueError: seven", "the test exited with status 1")
    assert len(lab.lines("ran")) == 2


def test_issue_shows_what_was_found_for_a_run_and_for_a_script(lab):
    failure = raised("test_x")
    run = merge.one(str(record(lab.path / "night" / "run", [failure]))).run
    FOUND.save(own := reproducer.folder_for(lab.path / "night" / "run", run, failure.key))
    for folder in ("night", "night/run", own):
        ran = lab.gfxgate("issue", folder).exits(
            0,
            '````python\nimport torch\nprint("```")',
            "avoid with use_rocblas()\n  no help    use_hipblaslt()",
            "```sh\nhipblaslt-bench -m 128",
            "`repro.pt`, which has to be attached",
        )
        assert "alice" not in ran.out
    (own / "repro.json").write_text("{")
    lab.gfxgate("issue", "night").exits(0, "repro.json is damaged", "Tensor-likes are not close")


def test_the_libraries_command_lines_are_picked_out_of_their_logs():
    gemm, conv = "rocblas-bench -f gemm -r f32_r -m 4", "MIOpenDriver convfp16 -n 1 -c 3"
    lt = "hipblaslt-bench --api_method c -m 128"
    log = (
        f"./{gemm}\r\n./{gemm}\r\nepoch 1\n{lt}\n"
        f"MIOpen(HIP): Command [LogCmdConvolution] ./bin/{conv}\n"
    )
    assert commands_in(log) == (gemm, lt, conv)
