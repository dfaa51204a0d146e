"""Which planted faults the smoke suite catches, and which sound variations it passes.

The faults are in benchmarks/planted. They spoil the CPU kernels of real torch, one at a time.
"""

import json
import os
import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import msgspec

from gfxgate import catalog
from gfxgate.install.venv import interpreter_in

PLANTED = Path(__file__).parent / "planted"
SMOKE = Path(catalog.__file__).parent / catalog.SMOKE
PARTS = ("published", "runs", "variations", "random")
# The first shard takes the measurements, and these faults change no test's result.
_FEW_TESTS = "--shard", "1", "--num-shards", "1000"


class Trial(msgspec.Struct, frozen=True):
    name: str
    description: str
    operators: list[str]
    met: int
    """How many tests ran under the fault."""
    test: str
    """The first test that failed, or nothing."""
    message: str

    @property
    def is_blamed(self) -> bool:
        """Whether the failure names the spoiled operator, and not one that calls it."""
        names = (one.partition(".")[0].rstrip("_") for one in self.operators)
        return any(f"aten.{name} gave a wrong result" in self.message for name in names)

    def __str__(self) -> str:
        about = f"{self.name} ({self.description})" if self.description else self.name
        if self.test:
            return f"{about} fails {self.test}: {self.message}"
        return f"{about} passes all {self.met} tests that meet its trigger"


def detection(arguments: Namespace, scratch: Path) -> Iterator[str]:
    parts, venv = arguments.parts, arguments.venv.absolute()
    drawn = [f"random-{arguments.fault_seed}-{number}" for number in range(arguments.faults)]
    names = [part for part in parts if part in ("published", "variations")]
    names += drawn if "random" in parts else []
    tables = _trials(venv, names, arguments.tests) if names else {}
    if published := tables.get("published"):
        yield from _caught(published, "faults like published ones")
    if random := tables.get("random"):
        yield from _caught(random, f"random faults of seed {arguments.fault_seed}")
    if variations := tables.get("variations"):
        yield from (f"false alarm: {one}" for one in variations if one.test)
        yield from (f"not tried: {one}" for one in variations if not one.met)
        passed = sum(bool(one.met) and not one.test for one in variations)
        yield f"passed {passed} of {len(variations)} sound variations"
    if arguments.out:
        first = {one.name: one.test for table in tables.values() for one in table}
        arguments.out.mkdir(parents=True, exist_ok=True)
        (arguments.out / "detection.json").write_text(json.dumps(first, indent=1))
    if "runs" in parts:
        yield from _in_runs(venv, scratch)


def _trials(venv: Path, names: list[str], tests: list[str]) -> dict[str, list[Trial]]:
    """Each table's trials, from one pass over the suite."""
    command = [str(interpreter_in(venv)), "-m", "pytest", "-p", "no:cacheprovider", "-qq", *tests]
    command += ["-p", "gfxgate_faults.trials", "--plant", ",".join(names)]
    variables = os.environ | {
        "PYTHONPATH": str(PLANTED),
        "PYTORCH_TESTING_DEVICE_ONLY_FOR": "cpu",
        "CUDA_VISIBLE_DEVICES": "-1",
        "OMP_NUM_THREADS": "1",
    }
    done = subprocess.run(
        command, cwd=SMOKE, env=variables, capture_output=True, text=True, check=False
    )
    if done.returncode:
        sys.exit(f"The trials ended with status {done.returncode}:\n{done.stdout}{done.stderr}")
    tables: dict[str, list[Trial]] = {}
    for line in done.stdout.splitlines():
        if line.startswith("{"):
            fields = json.loads(line)
            tables.setdefault(fields["table"], []).append(msgspec.convert(fields, Trial))
    return tables


def _caught(trials: list[Trial], what: str) -> Iterator[str]:
    yield from (f"missed: {one}" for one in trials if not one.test)
    caught, blamed = sum(bool(one.test) for one in trials), sum(one.is_blamed for one in trials)
    yield f"caught {caught} of {len(trials)} {what}, and named the operator of {blamed}"


def _in_runs(venv: Path, scratch: Path) -> Iterator[str]:
    """The faults that only a run's retry, timings or capabilities can show."""

    def gfxgate(*words: object) -> str:
        command = [sys.executable, "-m", "gfxgate", *map(str, words)]
        done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, check=False)
        return done.stdout

    def run(out: str, fault: str, *words: str) -> None:
        options = ["--suite", "smoke", "--family", "cpu", "--venv", venv, "--out", out]
        planting = ["--env", f"PYTHONPATH={PLANTED}", "--env", f"GFXGATE_PLANT={fault}"]
        gfxgate("run", *options, *planting, *words)

    def losses(fault: str) -> dict[str, list[object]]:
        run(fault, fault, *_FEW_TESTS)
        (wheel,) = json.loads(gfxgate("gate", fault, "--baseline", "sound", "--json"))["wheels"]
        return dict(wheel["losses"].get("smoke", {}))

    once = "--env", f"GFXGATE_PLANT_ONCE={scratch / 'struck'}"
    run("once", "product-one-nan", "test_smoke_models.py", "-k", "vit-classify-float16", *once)
    run("sound", "", *_FEW_TESTS)
    found = {
        "one NaN that the retry does not repeat": (
            json.loads(gfxgate("gate", "once", "--json"))["verdict"] == "failed"
        ),
        "a product that is 20 times slower": losses("product-slow").get("slowdowns"),
        "fused attention switched off": losses("attention-switched-off").get("capabilities"),
    }
    yield from (f"missed: {name}" for name, caught in found.items() if not caught)
    yield f"caught {sum(map(bool, found.values()))} of {len(found)} faults that need a whole run"
