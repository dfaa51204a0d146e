"""PyTorch's three CI configurations, and TheRock's flags and variables."""

import ast
import json

import pytest

from lab import linux_only, passing

RUN_TEST = """
import torch
PREFIX = "fsdp"
FSDP_TEST = [test for test in TESTS if test.startswith(PREFIX)]
ROCM_BLOCKLIST = ["test_blocked"] + FSDP_TEST
WINDOWS_BLOCKLIST = ROCM_BLOCKLIST
JIT_EXECUTOR_TESTS = ["test_jit_profiling"]
RUN_PARALLEL_BLOCKLIST = []
CUSTOM_HANDLERS = {
    "test_own_process": run_test_with_subprocess,
    "distributed/test_spawn": test_distributed,
    "test_ci_sanity_check_fail": run_ci_sanity_check,
    "test_needs_build": build_then_run,
}
def get_selected_tests(options):
    if sys.version_info >= (3, 10):
        options.exclude.extend(["test_old_python"])
    if sys.version_info >= (3, 99):
        options.exclude.extend(["test_plain"])
"""
FILES = """
    test_plain test_blocked fsdp/test_x test_jit_profiling test_quantization test_mps onnx/test_x
    test_old_python test_ci_sanity_check_fail test_needs_build distributed/test_store
    nn/test_convolution test_own_process
""".split()


@pytest.fixture
def tree(lab):
    for name in [*FILES, "jit/test_part", "test_unlisted"]:
        lab.tests(passing(name.replace("/", "_")), name=f"{name}.py")
    lab.write("pytorch/test/run_test.py", RUN_TEST)
    lab.write("pytorch/tools/testing/discover_tests.py", f"print({[*FILES, 'doctests']})")


def planned(ran):
    return ran.out.partition("rules:\n")[2].partition("Would leave out")[0].split()


def test_the_default_suite_follows_the_checkout(lab, tree):
    lab.tests(
        """
        def test_1(): tell('pids', os.getpid())
        def test_2(): tell('pids', os.getpid())
        """,
        name="test_own_process.py",
    )
    ran = lab.run("--suite", "default", "--family", "gfx110X").exits(0)
    assert ran.outcomes == {
        "test_test_plain": "passed",
        "nn/test_convolution.py": "deselected",
        "test_1": "passed",
        "test_2": "passed",
    }
    assert len(set(lab.lines("pids"))) == 2
    assert not ran.record["warnings"]
    left_out = ran.record["plan"]["left_out"]
    assert len(left_out) == len(FILES) + 1 - 3
    for name, why in {
        "fsdp/test_x": "blocklist",
        "test_ci_sanity_check_fail": "meant to fail",
        "test_needs_build": "a build",
        "doctests": "no such file",
    }.items():
        assert why in left_out[f"{name}.py"]
        assert f"{name}.py" in ran.read("report.html")


def test_groups_can_be_brought_back(lab, tree):
    flags = [f"--no-exclude-{group}" for group in ("jit-executor", "distributed", "quantization")]
    usual = planned(lab.run("--test-config", "default", "--dry-run"))
    more = planned(lab.run("--test-config", "default", "--dry-run", *flags))
    assert set(more) - set(usual) == {
        "test_jit_profiling.py",
        "distributed/test_store.py",
        "test_quantization.py",
    }
    assert planned(lab.run("--suite", "distributed", "--dry-run")) == ["distributed/test_store.py"]


@pytest.mark.parametrize(
    "script", ["raise SystemExit('usage: new flags')", "print({'tests': 1})", "print(['gone'])"]
)
def test_a_checkout_changed_beyond_recognition_falls_back_with_a_warning(lab, tree, script):
    lab.write("pytorch/tools/testing/discover_tests.py", script)
    lab.write("pytorch/test/run_test.py", "ROCM_BLOCKLIST = load_yaml()\nthis is not Python")
    ran = lab.run("--suite", "default", "--family", "gfx110X", "--dry-run").exits(
        0, "using our own"
    )
    assert {"test_plain.py", "test_unlisted.py"} <= set(planned(ran))
    assert not {"jit/test_part.py", "test_jit_profiling.py", "test_ci_sanity_check_fail.py"} & set(
        planned(ran)
    )


def test_a_discovered_file_that_is_part_of_another_runs_only_there(lab):
    lab.tests(
        passing("part"),
        """
        if __name__ == '__main__':
            print('These tests should be run through test_b.py')
        """,
    )
    lab.tests("from test_a import test_part", name="test_b.py")
    assert lab.run("--suite", "default").outcomes == {"test_a.py": "skipped", "test_part": "passed"}


@linux_only
def test_distributed_files_run_once_for_each_backend_with_all_gpus(lab, tree):
    lab.gpus("gfx1100", "gfx1100")
    source = """
        import socket
        BACKEND = os.environ["BACKEND"]
        def test_x():
            assert sorted(os.listdir(os.environ["TEMP_DIR"])) == ["barrier", "test_dir"]
            socket.create_server(("127.0.0.1", int(os.environ["MASTER_PORT"]))).close()
            tell("seen", f"{BACKEND} {os.environ['WORLD_SIZE']} {os.environ['HIP_VISIBLE_DEVICES']}")
            assert BACKEND != "nccl"
    """
    lab.tests(source, name="distributed/test_spawn.py")
    options = ("--suite", "distributed", "--include", "distributed/test_spawn", "--retries", "0")
    ran = lab.run_on_gpu(*options).exits(1)
    assert ran.outcomes == {
        "test_x test": "passed",
        "test_x nccl": "failed",
        "test_x gloo": "passed",
    }
    assert lab.lines("seen") == ["test 1 0,1", "nccl 2 0,1", "gloo 2 0,1"]
    assert "--variant nccl" in ran.read("summary.md")
    assert lab.run(*options, "--variant", "gloo").outcomes == {"test_x gloo": "passed"}
    assert lab.lines("seen")[-1] == "gloo 3 -1"


@linux_only
def test_a_named_test_is_not_missed_under_a_backend_for_which_its_file_has_none(lab, tree):
    file = "distributed/test_spawn.py"
    lab.tests("if os.environ['BACKEND'] == 'gloo':\n    def test_x(): pass", name=file)
    assert lab.run(f"{file}::test_x", f"{file}::test_typo").exits(4).outcomes == {
        f"{file} test": "skipped",
        "test_x gloo": "passed",
        "test_typo gloo": "not-run",
    }


def test_inductor_wraps_the_generic_files_only(lab):
    tell = "def test_{}(): tell('seen', (os.environ.get('PYTORCH_TEST_WITH_INDUCTOR'), os.environ['TORCHINDUCTOR_CACHE_DIR']))\n"
    lab.tests(tell.format("generic"), "def test_known(): assert False", name="test_ops.py")
    lab.tests(tell.format("own"), name="inductor/test_own.py")
    lab.write("gfxgate.toml", "[suites.inductor]\nfiles = ['test_ops', 'inductor/test_own']")
    rules = lab.rules(
        {"file": "test_ops.py", "tests": "test_known", "suite": "inductor", "action": "xfail"}
    )
    ran = lab.run("--suite", "inductor", *rules, env={"PYTORCH_TEST_WITH_INDUCTOR": "1"}).exits(0)
    assert ran.outcomes == {
        "test_generic inductor": "passed",
        "test_known inductor": "xfailed",
        "test_own": "passed",
    }
    generic, own = map(ast.literal_eval, lab.lines("seen"))
    assert (generic[0], own[0]) == ("1", None)
    assert generic[1] != own[1]
    assert lab.run(*rules).outcomes["test_known"] == "failed"


def test_pytorchs_lists_apply_only_when_asked_for(lab):
    lab.tests("""
        def test_x(): tell('seen', [n in os.environ and open(os.environ[n]).read() for n in ('SLOW_TESTS_FILE', 'DISABLED_TESTS_FILE')])
        """)
    lab.write("pytorch/test/slow_tests.json", "{}")
    path = lab.write("disabled.json", json.dumps({"t (m.C)": [1, "url", ["rocm"]]}))
    lab.run(env={"DISABLED_TESTS_FILE": str(path), "CI": "1"}).exits(0, "--disabled-tests")
    lab.run("--slow-tests", "checkout", "--disabled-tests", path).exits(0)
    assert lab.lines("seen") == ["[False, False]", """['{}', '{"t (m.C)":["url",["rocm"]]}']"""]


def test_therocks_variables_act_as_flags_and_flags_beat_them(lab, tree):
    env = {
        "AMDGPU_FAMILY": "gfx110X-all",
        "PYTORCH_VERSION": "2.9",
        "TEST_CONFIG": "default",
        "SHARD_NUMBER": "0",
        "NUM_TEST_SHARDS": "0",
        "TESTS_TO_INCLUDE": " test_plain  test_unlisted ",
    }
    given = ("run", "--venv", lab.venv, "--pytorch-dir", lab.tree)
    ran = lab.gfxgate(
        *given,
        "--no-cache",
        "--device-query",
        "auto",
        "--gpu-policy",
        "auto",
        "--out",
        "a",
        env=env,
    )
    ran.exits(0, *(f"{name}={value.strip()} acts as" for name, value in env.items()))
    assert list(ran.outcomes) == ["test_test_plain", "test_test_unlisted"]
    assert (ran.record["cell"]["family"], ran.record["cell"]["suite"]) == ("gfx110X", "default")
    ran = lab.gfxgate(
        *given, "--amdgpu-family", "cpu", "--include", "test_plain", "--out", "b", env=env
    )
    assert list(ran.outcomes) == ["test_test_plain"]
    assert "AMDGPU_FAMILY" not in ran.err
    lab.gfxgate(*given, env={"SHARD_NUMBER": "x"}).exits(2, "the variable SHARD_NUMBER")


def test_libraries_leaves_out_the_files_that_a_release_lacks(lab):
    lab.tests(passing("solve"), name="test_linalg.py")
    ran = lab.run("--suite", "libraries").exits(0)
    assert ran.outcomes == {"test_solve": "passed"}
    left_out = ran.record["plan"]["left_out"]
    assert left_out["test_transformers.py"] == "this release of PyTorch has no such file"


@pytest.mark.parametrize(
    "name",
    ["test_side_stream_backward_overlap", "test_consumer_to_single_producer_case_2_correctness"],
)
def test_the_shipped_rules_follow_tests_that_gained_a_device_suffix(lab, name):
    scope = ("--torch", "2.10", "--family", "gfx110X", "--os", "windows")
    for test in (f"Synchronization::{name}", f"SynchronizationCUDA::{name}_cuda"):
        typed = f"test_autograd.py::TestAutogradStream{test}"
        lab.gfxgate("skips", "list", *scope, typed).exits(0, "decides: ")
