"""What a test gets from gfxgate and from gfxgate's parent: variables, folders and process state."""

import json

import pytest

from gfxgate.machine import limits
from gfxgate.options import Options
from gfxgate.runner import variables
from lab import WINDOWS, linux_only

TELLS_ENVIRON = "import json\ndef test_env(): tell('environ', json.dumps(dict(os.environ)))"


def test_a_checkouts_tests_get_the_variables_of_pytorchs_ci(lab):
    lab.tests(TELLS_ENVIRON)
    silently = {"RANK": "3", "MASTER_ADDR": "head", "COLUMNS": "20", "PYTHONWARNINGS": "ignore"}
    with_a_warning = {"TORCH_LOGS": "+dynamo", "PYTORCH_TEST_SKIP_FAST": "1"}
    kept = {"NCCL_IB_PKEY": "0x8001", "HSA_CO_DMACOPY_SIZE": "4096", "TORCH_TRACE": "/trace"}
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
@pytest.mark.parametrize("inherited", ["", "OMP_NUM_THREADS=2", "MKL_NUM_THREADS=3"])
def test_no_pool_has_a_size_that_fails_pytorchs_tests(monkeypatch, physical, inherited):
    monkeypatch.setattr(limits, "physical", lambda: physical)
    environ = dict([inherited.split("=")] if inherited else [])
    monkeypatch.setattr(variables.os, "environ", environ)
    for share in range(1, 9):
        chosen = environ | variables.of_threads(share, Options())
        pool = min(int(chosen.get("MKL_NUM_THREADS") or chosen["OMP_NUM_THREADS"]), physical)
        assert pool == (min(share, physical) if min(share, physical) >= 4 and not inherited else 1)
        assert chosen.get("TORCHINDUCTOR_COMPILE_THREADS") != "1"
    assert "MKL_NUM_THREADS" not in variables.of_threads(3, Options(env=("OMP_NUM_THREADS=2",)))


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
