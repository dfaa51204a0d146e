"""gfxgate compare."""

import argparse
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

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
    parser.add_argument("--json", action="store_true", help="print every row, as JSON")
    parser.add_argument("--by-file", action="store_true", help="list the total time of every file")
    parser.add_argument(
        "--parity", action="store_true", help="list the tests that run in A and not in B"
    )
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write the parity report here")
    parser.add_argument(
        "--previous", type=Path, metavar="FILE", help="carry notes over from this CSV"
    )
    parser.add_argument(
        "--categories",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="your own categories of gaps",
    )


def compare_runs(arguments: argparse.Namespace) -> int:
    """Show what changed from A to B. Exits 1 if B has new failures."""
    if not arguments.parity and (arguments.csv or arguments.previous or arguments.categories):
        raise BadInput("--csv, --previous and --categories belong to --parity. Add that.")
    if arguments.parity and arguments.by_file:
        raise BadInput("--by-file does not go with --parity. Drop one.")
    with suppress(MemoryError):  # Leaving this block frees the results, so the error can be shown.
        return (_compare_parity if arguments.parity else _compare)(*_sides(arguments), arguments)
    raise BadInput(
        f"{arguments.a} and {arguments.b} do not fit in this machine's memory. Compare a part."
    )


def _sides(arguments: argparse.Namespace) -> tuple[Side, Side]:
    a, b = Side.read(arguments.a), Side.read(arguments.b)
    return a.aligned_with(b), b.aligned_with(a)


def _compare(a: Side, b: Side, arguments: argparse.Namespace) -> int:
    found = compare.compare(a, b)
    for warning in found.warnings:
        console.warn(warning)
    if arguments.json:
        console.say_json(found if arguments.by_file else replace(found, files=[]))
    else:
        console.say_lines(comparison.of_runs(found, arguments.by_file))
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
