"""A part of `nox -s benchmark -- detection`, on the few tests that it needs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

CASES = """
    language-experts-generate-float16 language-experts-train-bfloat16 vit-train-float16
    image-decoder-float16-channels-last resnet-classify-float16 lstm-dropout-train-float32
    vocoder-train-float32 int-mm-int8 grid_sample-float32 layer_norm-bfloat16
    language-vocabulary-generate-float32 vit-train-bfloat16
""".split()


@pytest.fixture(scope="module")
def detection(tmp_path_factory):
    """What the benchmark prints, and the test that failed under each fault."""
    out = tmp_path_factory.mktemp("detection")
    keywords = " or ".join(f"[{name}]" for name in CASES)
    options = ["--tests", f"test_smoke_kernels.py test_smoke_models.py -k '{keywords}'"]
    options += [
        "--parts",
        "published",
        "variations",
        "random",
        "--faults",
        "3",
        "--fault-seed",
        "3",
    ]
    options += ["--venv", sys.prefix, "--out", out]
    done = subprocess.run(
        [os.environ["GFXGATE_PYTHON"], "-m", "benchmarks", "detection", *options],
        cwd=Path(__file__).parents[2],
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return done.stdout, json.loads((out / "detection.json").read_text())


def test_a_fault_is_missed_only_if_no_chosen_case_meets_it(detection):
    printed, _ = detection
    assert [line for line in printed.splitlines() if "missed" in line] == [
        "detection: missed: product-tall passes all 0 tests that meet its trigger"
    ]
    assert "caught 16 of 17 faults like published ones, and named the operator of 15" in printed


def test_random_faults_are_caught_and_their_operators_named(detection):
    printed, failed = detection
    assert "caught 3 of 3 random faults of seed 3, and named the operator of 3" in printed
    assert failed["random-3-1"] == "test_smoke_kernels.py::test_resampling[grid_sample-float32]"


def test_each_sound_variation_is_met_and_passes(detection):
    printed, _ = detection
    assert "passed 10 of 10 sound variations" in printed
