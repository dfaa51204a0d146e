"""The command line of `nox -s benchmark`."""

import argparse
import shlex
import tempfile
from pathlib import Path

from benchmarks import peers, scale
from benchmarks.budget import budget
from benchmarks.detection import PARTS, detection
from benchmarks.fidelity import fidelity
from benchmarks.history import history
from benchmarks.inspection import inspection
from benchmarks.repro import repro, watching
from benchmarks.suggest import suggest

CASES = peers.CASES | scale.CASES | {"history": history, "suggest": suggest}
CASES |= {"inspection": inspection, "fidelity": fidelity, "detection": detection}
CASES |= {"repro": repro, "watching": watching, "budget": budget}
NEEDS = {name: ["pytorch_dir", "venv"] for name in peers.CASES} | scale.NEEDS
NEEDS["fidelity"] = ["pytorch_dir", "venv"]
NEEDS["budget"] = ["pytorch_dir", "venv", "durations"]
NEEDS |= {"detection": ["venv"], "repro": ["venv", "out"], "watching": ["venv"]}


def main() -> None:
    parser = argparse.ArgumentParser(prog="nox -s benchmark --")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)} (all)")
    parser.add_argument("--pytorch-dir", type=Path, help="a checkout; a copy of it is used")
    parser.add_argument("--venv", type=Path, help="with torch and what run_test.py needs")
    parser.add_argument(
        "--durations", type=Path, help="a run's folder, for `shards`, `split` and `budget`"
    )
    parser.add_argument("--repeat", type=int, default=3, help="rounds of each comparison (3)")
    group = parser.add_argument_group("fidelity")
    group.add_argument(
        "--run", type=shlex.split, metavar="WORDS", help="files and flags for `gfxgate run`"
    )
    group.add_argument(
        "--upstream-venv", type=Path, help="with the checkout's full requirements (--venv)"
    )
    group.add_argument("--out", type=Path, help="the run's folder; without --run, compare this one")
    group = parser.add_argument_group("detection", "With --out, it writes detection.json there.")
    group.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="(all)")
    group.add_argument("--faults", type=int, default=100, help="how many random faults (100)")
    group.add_argument("--fault-seed", type=int, default=1000, help="their seed (1000)")
    group.add_argument(
        "--tests", type=shlex.split, default=[], metavar="WORDS", help="pytest's selection of smoke"
    )
    arguments = parser.parse_args()
    for name in arguments.cases or CASES:
        if name not in CASES:
            parser.error(f"unknown case {name!r}; choose from {', '.join(CASES)}")
        if missing := [need for need in NEEDS.get(name, []) if not getattr(arguments, need)]:
            print(f"{name}: left out, since it needs --{missing[0].replace('_', '-')}")
            continue
        if name == "fidelity" and not (arguments.run or arguments.out):
            print(f"{name}: left out, since it needs --run or --out")
            continue
        with tempfile.TemporaryDirectory() as scratch:
            for line in CASES[name](arguments, Path(scratch)):
                print(f"{name}: {line}", flush=True)


main()
