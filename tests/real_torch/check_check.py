"""The tests of `gfxgate check` on real torch, in a venv that has neither NumPy nor pytest."""

import json
import os
import subprocess
import sysconfig
import venv
from pathlib import Path

import torch

PLANTED = Path(__file__).parents[2] / "benchmarks" / "planted"
ABSENT = ("numpy", "scipy", "pytest", "_pytest", "expecttest", "hypothesis", "setuptools")
EXPECTED = {
    "test_smoke_kernels.py::test_elementwise[silu_-float16]": "passed",
    "test_smoke_kernels.py::test_elementwise[silu-float16]": "crashed",
    "test_smoke_kernels.py::test_norm[softmax-float32]": "failed",
    "test_smoke_modes.py::test_mode[process-group]": "skipped",
    "runtime.py::test_device_keeps_a_large_buffer": "passed",
}


def test_a_wrong_number_and_a_crash_cost_one_test_each(tmp_path):
    venv.create(bare := tmp_path / "bare", symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": str(bare)}))
    for package in Path(torch.__file__).parents[1].iterdir():
        if not package.name.startswith(ABSENT) and package.suffix != ".pth":
            (site / package.name).symlink_to(package)
    command = [os.environ["GFXGATE_PYTHON"], "-m", "gfxgate", "run", *EXPECTED, "--suite", "check"]
    command += ["--family", "cpu", "--venv", bare, "--retries", "0", "--out", "out"]
    command += ["--env", f"PYTHONPATH={PLANTED}"]
    command += ["--env", "GFXGATE_PLANT=softmax-long-row,silu-crashes"]
    environ = os.environ | {"GFXGATE_HOME": str(tmp_path / "home")}
    done = subprocess.run(
        command, cwd=tmp_path, env=environ, capture_output=True, text=True, check=False
    )
    assert done.returncode == 1, done.stderr
    results = list(map(json.loads, (tmp_path / "out/results.jsonl").read_text().splitlines()))
    assert {one["id"]: one["outcome"] for one in results} == EXPECTED
    assert "aten._softmax" in done.stdout
