"""What a test gets from gfxgate and from gfxgate's parent: variables, folders and process state."""

import json
import os
import signal

import pytest

from gfxgate.machine import limits
from gfxgate.options import Options
from gfxgate.runner import variables
from lab import WINDOWS, linux_only

if not WINDOWS:
    import resource

TELLS_ENVIRON = "import json\ndef test_env(): tell('environ', json.dumps(dict(os.environ)))"


def test_a_checkouts_tests_get_the_variables_of_pytorchs_ci(lab):
    lab.tests(TELLS_ENVIRON)
    silently = {"RANK": "3", "MASTER_ADDR": "head", "COLUMNS": "20", "PYTHONWARNINGS": "ignore"}
    with_a_warning = {"TORCH_LOGS": "+dynamo", "PYTORCH_TEST_SKIP_FAST": "1"} | dict.fromkeys(
        "OMP_THREAD_LIMIT TORCHINDUCTOR_FORCE_DISABLE_CACHES TORCHDYNAMO_CAPTURE_SCALAR_OUTPUTS "
        "TORCH_BLAS_PREFER_HIPBLASLT PYTORCH_TUNABLEOP_ENABLED PYTORCH_NO_HIP_MEMORY_CACHING".split(),
        "1",
    )
    kept = {"NCCL_IB_PKEY": "0x8001", "HSA_CO_DMACOPY_SIZE": "4096", "TORCH_TRACE": "/trace"}
    kept |= {"TORCHINDUCTOR_CK_DIR": "/ck", "TORCHINDUCTOR_COMPILE_THREADS": "5"}
    env = silently | with_a_warning | kept | {"LC_ALL": "POSIX"}
    ran = lab.run_on_gpu("--env", "TORCH_TRACE", env=env).exits(0)
    seen = json.loads(lab.read("environ"))
    assert not (silently | with_a_warning).keys() & seen.keys()
    assert [name for name in env if f"--env {name} passes it" in ran.err] == list(with_a_warning)
    assert kept.items() <= seen.items()
    assert seen["TORCH_SERIALIZATION_DEBUG"] == "1"
    assert seen["TORCHINDUCTOR_COMPILE_WORKER_WAIT_TIMEOUT"] == "300"
    assert WINDOWS or seen["LC_ALL"] == "C.UTF-8"


@pytest.mark.parametrize("physical", [1, 2, 3, 4, 64])
@pytest.mark.parametrize(
    "inherited", ["", "OMP_NUM_THREADS=2", "OMP_NUM_THREADS=3,1", "MKL_NUM_THREADS=3"]
)
def test_no_pool_has_a_size_that_fails_pytorchs_tests(monkeypatch, physical, inherited):
    monkeypatch.setattr(limits, "physical", lambda: physical)
    environ = dict([inherited.split("=")] if inherited else [])
    monkeypatch.setattr(variables.os, "environ", environ)
    for share in range(1, 9):
        chosen = environ | variables.of_threads(share, Options())
        size = chosen.get("MKL_NUM_THREADS") or chosen["OMP_NUM_THREADS"]
        pool = min(int(size.split(",")[0]), physical)
        assert pool == (min(share, physical) if min(share, physical) >= 4 and not inherited else 1)
        assert chosen.get("TORCHINDUCTOR_COMPILE_THREADS") != "1"
    asked = environ | variables.of_threads(3, Options(env=("OMP_NUM_THREADS=2",)))
    assert asked.get("MKL_NUM_THREADS", "2") == "2"


@linux_only
def test_what_tests_read_outside_their_folder_is_fetched_and_within_reach(lab, server):
    outside = ["mypy.ini", "mypy_plugins/check.py", "benchmarks/dynamo/huggingface.py"]
    for name in outside:
        lab.write(f"pytorch/{name}", name)
    lab.tests(f"""
        def test_reads():
            for name in {outside}:
                assert Path("..", name).read_text() == name
                assert (Path(__file__).resolve().parents[1] / name).read_text() == name
            assert Path("../test/test_a.py").exists()
            Path("../litter").touch()
    """)
    run = ("run", "--venv", lab.venv, "--family", "cpu", "--ref", lab.commit(), "test_a")
    checkout = lab.path / lab.gfxgate(*run, *lab.fresh_out()).exits(0).record["source"]["path"]
    assert not (checkout / "litter").exists()

    for name in (".gfxgate-paths", *outside):  # As a release with a shorter list left it.
        (checkout / name).unlink()
    lab.gfxgate(*run, *lab.fresh_out()).exits(0)


def test_the_default_limits_allow_the_times_that_real_rocm_has_needed():
    assert Options().timeout >= 1.5 * 1122  # test_graph_partition_refcount, in PyTorch's CI.
    assert Options().device_timeout >= 2 * 130  # A first kernel on a Radeon 780M under Windows.


def with_limits(**pairs):
    def set_limits():
        for name, pair in pairs.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), pair)

    return set_limits


@linux_only
def test_signals_and_soft_limits_are_not_inherited_and_a_crash_is_still_seen(lab):
    def spoil():
        for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM, signal.SIGSEGV, signal.SIGINT])
        hard = {n: resource.getrlimit(getattr(resource, f"RLIMIT_{n}"))[1] for n in soft}
        with_limits(**{name: (soft[name], hard[name]) for name in soft})()
        os.close(0)

    soft = {"NOFILE": 64, "STACK": 1 << 20, "FSIZE": 1 << 20}
    lab.tests("""
        import resource
        def test_signals():
            ignored = {s for s in signal.valid_signals() if signal.getsignal(s) is signal.SIG_IGN}
            assert ignored == {signal.SIGPIPE, signal.SIGXFSZ}  # As in any Python.
            assert not signal.pthread_sigmask(signal.SIG_BLOCK, [])
            assert subprocess.call([sys.executable, "-c", "exit(7)"]) == 7
        def test_limits():
            assert len([open(os.devnull) for _ in range(500)]) == 500
            assert resource.getrlimit(resource.RLIMIT_STACK)[0] >= 8 << 20
            Path("big").write_bytes(bytes(2 << 20))
        def test_crashes(): segfault()
    """)
    ran = lab.run("--retries", "0", preexec_fn=spoil).exits(1)
    assert list(ran.outcomes.values()) == ["passed", "passed", "crashed"]
    assert "(SIGSEGV)" in ran.results["test_crashes"]["message"]


@linux_only
def test_a_hard_limit_that_is_too_low_is_the_machines_fault(lab):
    lab.tests("""
        def test_opens(): [open(os.devnull) for _ in range(500)]
        def test_wrong(): raise MemoryError
    """)
    ran = lab.run("--retries", "0", preexec_fn=with_limits(NOFILE=(256, 256)))
    assert "(ulimit -n) is lower than some tests need" in ran.err
    assert "limit on open files is too low" in ran.record["stop"]["message"]
    assert ran.outcomes == {"test_opens": "not-run", "test_wrong": "failed"}
