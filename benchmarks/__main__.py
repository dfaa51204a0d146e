import argparse
import tempfile
from pathlib import Path

from benchmarks import peers, scale


def main() -> None:
    cases = peers.CASES | scale.CASES
    parser = argparse.ArgumentParser(prog="nox -s benchmark --")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(cases)} (all)")
    parser.add_argument("--pytorch-dir", type=Path, help="a checkout; a copy of it is used")
    parser.add_argument("--venv", type=Path, help="with torch and what run_test.py needs")
    parser.add_argument("--durations", type=Path, help="a run's folder, for `shards`")
    parser.add_argument("--repeat", type=int, default=3, help="rounds of each comparison (3)")
    arguments = parser.parse_args()
    for name in arguments.cases or cases:
        if name not in cases:
            parser.error(f"unknown case {name!r}; choose from {', '.join(cases)}")
        needs = ["pytorch_dir", "venv"] if name in peers.CASES else scale.NEEDS.get(name, [])
        if missing := [need for need in needs if not getattr(arguments, need)]:
            print(f"{name}: left out, since it needs --{missing[0].replace('_', '-')}")
            continue
        with tempfile.TemporaryDirectory() as scratch:
            for line in cases[name](arguments, Path(scratch)):
                print(f"{name}: {line}", flush=True)


main()
