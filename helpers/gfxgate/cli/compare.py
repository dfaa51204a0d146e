"""gfxgate compare."""

import argparse
from pathlib import Path

from gfxgate import console
from gfxgate.cli.parsing import Commands, command
from gfxgate.errors import BadInput
from gfxgate.reports import comparison, parity_csv
from gfxgate.results import compare, parity
from gfxgate.results.compare import Side


def add_commands(commands: Commands) -> None:
    parser = command(commands, "compare", compare_runs)
    parser.add_argument(
        "a",
        metavar="A",
        help="a run's folder, a JUnit file or a folder of them; CUDA's under --parity",
    )
    parser.add_argument("b", metavar="B", help="the later one; ROCm's under --parity")
    parser.add_argument("--json", action="store_true")
    parser.add_argument(
        "--parity", action="store_true", help="list the tests that run in A and not in B"
    )
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write the parity report here")
    parser.add_argument(
        "--previous", type=Path, metavar="FILE", help="carry notes over from this CSV"
    )
    parser.add_argument("--categories", type=Path, action="append", default=[], metavar="FILE")


def compare_runs(arguments: argparse.Namespace) -> int:
    """Show what changed from A to B. Exits 1 if B has new failures."""
    if not arguments.parity and (arguments.csv or arguments.previous or arguments.categories):
        raise BadInput("--csv, --previous and --categories belong to --parity. Add that.")
    a, b = Side.read(arguments.a), Side.read(arguments.b)
    a, b = a.aligned_with(b), b.aligned_with(a)
    if arguments.parity:
        return _compare_parity(a, b, arguments)
    found = compare.compare(a, b)
    for warning in found.warnings:
        console.warn(warning)
    if arguments.json:
        console.say_json(found)
    else:
        console.say_lines(comparison.of_runs(found))
    return 1 if found.newly_failing else 0


def _compare_parity(cuda: Side, rocm: Side, arguments: argparse.Namespace) -> int:
    found = parity.measure(cuda, rocm, parity.load_categories(arguments.categories))
    warnings = list(compare.unlikeness(cuda, rocm))
    for warning in warnings:
        console.warn(warning)
    if arguments.csv:
        # Notes in the file that is about to be replaced count as well.
        sources = [arguments.previous] if arguments.previous else []
        sources += [arguments.csv] if arguments.csv.is_file() else []
        parity_csv.write(arguments.csv, found, parity_csv.read_notes(sources) if sources else None)
    if arguments.json:
        summary = {
            "disagreement": found.disagreement,
            "cuda_total": found.cuda_total,
            "rocm_only": found.rocm_only,
        }
        console.say_json(
            summary
            | {"warnings": warnings, "gaps": found.gaps, "rocm_failures": found.rocm_failures}
        )
    else:
        console.say_lines(comparison.of_parity(found))
    return 0
