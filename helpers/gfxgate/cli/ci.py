"""Commands for a CI matrix: matrix, report, gate."""

import argparse
from pathlib import Path

from gfxgate import catalog, console, matrix, reports, values
from gfxgate.catalog import SYSTEMS
from gfxgate.cli.parsing import Commands, command
from gfxgate.errors import BadInput
from gfxgate.reports import github, terminal
from gfxgate.results import gate, merge
from gfxgate.results.folder import RunFolder
from gfxgate.results.merge import Survey
from gfxgate.text import redact, unknown

MATRIX_PYTHON = "3.12"


def add_commands(commands: Commands) -> None:
    parser = command(commands, "matrix", print_matrix)
    for flags, default in (
        (["--torch", "--channel"], "every channel"),
        (["--family"], "every ROCm family"),
        (["--os"], "both"),
        (["--python"], MATRIX_PYTHON),
        (["--suite"], "core"),
    ):
        parser.add_argument(
            *flags, nargs="+", action="extend", default=[], help=f"one or more ({default})"
        )
    parser.add_argument(
        "--num-shards",
        type=values.whole(0, 1000),
        default=0,
        metavar="M",
        help="for each cell (the suite's own)",
    )
    parser.add_argument("--index", default="", metavar="NAME|URL")
    parser.add_argument(
        "--pin", action="store_true", help="read the index now, and pin each cell's wheel"
    )
    parser.add_argument(
        "--with-runnerless", action="store_true", help="keep the cells that have no runner label"
    )

    parser = command(commands, "report", report)
    parser.add_argument(
        "runs", nargs="+", metavar="RUN", help="run folders, or folders that hold some"
    )
    parser.add_argument("--out", required=True, type=values.path, metavar="DIR")
    parser.add_argument(
        "--baseline", metavar="RUN", help="tell new failures from those in these runs"
    )
    parser.add_argument(
        "--expect", metavar="FILE", help="the output of `gfxgate matrix`, to show lost cells"
    )

    parser = command(commands, "gate", decide)
    parser.add_argument("runs", nargs="+", metavar="RUN")
    parser.add_argument("--expect", metavar="FILE", help="the output of `gfxgate matrix`")
    parser.add_argument("--baseline", metavar="RUN", help="refuse a sharp fall in tests that ran")
    parser.add_argument(
        "--max-drop",
        type=values.whole(0, 100),
        default=5,
        metavar="PERCENT",
        help="the fall allowed (5)",
    )
    parser.add_argument("--waive", nargs="+", action="extend", default=[], metavar="FAMILY")
    parser.add_argument("--json", action="store_true")


def _words(values: list[str]) -> list[str]:
    """A workflow's input is one string, so spaces and commas divide too."""
    return [word for value in values for word in value.replace(",", " ").split()]


def print_matrix(arguments: argparse.Namespace) -> int:
    """Print the CI matrix as JSON for GitHub Actions."""
    systems = _words(arguments.os)
    for name in set(systems) - set(SYSTEMS):
        raise BadInput(unknown("system", name, SYSTEMS))
    try:
        pythons = [values.python(word) for word in _words(arguments.python) or [MATRIX_PYTHON]]
    except argparse.ArgumentTypeError as error:
        raise BadInput(f"--python: {error}.") from None
    known = catalog.load()
    if arguments.index:
        known.index(arguments.index)
    if redact(arguments.index) != arguments.index:
        raise BadInput(
            "a matrix is public, and this index holds credentials. "
            "Name it in gfxgate.toml, or use .netrc."
        )
    filters = matrix.Filters(
        channels=_words(arguments.torch),
        families=_words(arguments.family),
        systems=[system for system in SYSTEMS if system in systems or not systems],
        pythons=pythons,
        suites=_words(arguments.suite) or ["core"],
        num_shards=arguments.num_shards,
        index=arguments.index,
        pin=arguments.pin,
        with_runnerless=arguments.with_runnerless,
    )
    console.say_json(matrix.build(known, filters))
    return 0


def report(arguments: argparse.Namespace) -> int:
    """Merge shards and cells into one set of reports. `gate` turns them into an exit status."""
    survey = Survey.of(arguments.runs)
    if arguments.expect:
        survey.expect(one.cell for one in matrix.expected_in(Path(arguments.expect)))
    if not survey.shards and not survey.problems:
        raise BadInput(f"there is no run in {', '.join(arguments.runs)}. Check the path.")
    baseline = merge.found_in([arguments.baseline]) if arguments.baseline else None
    out = RunFolder(Path(arguments.out))
    with out.claimed():
        story = reports.write_merged(out.path, survey, baseline)
    terminal.show(story, out.path)
    github.publish(story)
    return 0


def decide(arguments: argparse.Namespace) -> int:
    """Say whether each wheel may be released. Exits 0 only if all is complete and green."""
    known = catalog.load()
    decision = gate.decide(
        Survey.of(arguments.runs),
        expected=matrix.expected_in(Path(arguments.expect)) if arguments.expect else [],
        baseline=merge.found_in([arguments.baseline]) if arguments.baseline else None,
        waived=[known.family(name).name for name in _words(arguments.waive)],
        most_drop=arguments.max_drop / 100,
    )
    if arguments.json:
        console.say_json(decision)
    else:
        for wheel in decision.wheels:
            what = (
                wheel.version or wheel.channel,
                wheel.family,
                wheel.os,
                wheel.python and f"py{wheel.python}",
            )
            console.say(f"{wheel.verdict:<10} {' '.join(filter(None, what))}: {wheel.reason}")
        for problem in decision.problems:
            console.say(f"Problem: {problem}")
        console.say(f"Verdict: {decision.verdict}")
    return decision.verdict.exit_code
