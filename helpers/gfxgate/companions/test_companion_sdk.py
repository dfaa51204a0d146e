"""The ROCm SDK's own check of its libraries and tools."""

import subprocess
import sys
from typing import Any

import pytest


def test_rocm_sdk(companion: Any, device: str) -> None:
    companion("rocm_sdk")
    if device == "cpu":
        pytest.skip("`rocm-sdk test` runs tools that need a GPU")
    command = [sys.executable, "-m", "rocm_sdk", "test"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    print(done.stdout, done.stderr, sep="\n")
    failures = [line for line in done.stdout.splitlines() if line.startswith(("FAIL:", "ERROR:"))]
    assert done.returncode == 0, "\n".join(["`rocm-sdk test` failed", *failures])
