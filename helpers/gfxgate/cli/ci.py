"""gfxgate report and gfxgate gate, which take the same options and give the same verdict."""

import argparse
import gc
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

from gfxgate import catalog, console, matrix, reports, values
from gfxgate.cli.history import file
from gfxgate.cli.parsing import Commands, Parser, command
from gfxgate.cli.shared_flags import add_max_drop, words
from gfxgate.errors import BadInput
from gfxgate.history import optional
from gfxgate.history.baseline import HistoryBaseline
from gfxgate.records import Cell
from gfxgate.reports import github, terminal
from gfxgate.results import merge
from gfxgate.results.attempts import nothing_in
from gfxgate.results.baseline import Baseline, CombinedBaseline
from gfxgate.results.earlier import EarlierRuns
from gfxgate.results.folder import RunFolder
from gfxgate.results.merge import Survey
from gfxgate.results.review import Review
from gfxgate.results.wheels import WheelDecision

MOST_LOSSES = 10


def add_commands(commands: Commands) -> None:
    parser = command(commands, "report", report)
    parser.add_argument("--out", required=True, type=values.path, metavar="DIR")
    _add_flags(parser)
    _add_flags(command(commands, "gate", decide))


def _add_flags(parser: Parser) -> None:
    parser.add_argument(
        "runs", nargs="+", metavar="RUN", help="run folders, or folders that hold some"
    )
    parser.add_argument(
        "--expect", metavar="FILE", help="the output of `gfxgate matrix`: what must have run"
    )
    parser.add_argument(
        "--baseline", metavar="RUN", help="earlier runs or a report, to compare with"
    )
    file.add_flag(parser, "compare with the earlier runs in this history")
    add_max_drop(parser)
    parser.add_argument(
        "--accept-drop",
        action="store_true",
        help="lost tests, capabilities and speed are the new normal",
    )
    parser.add_argument(
        "--new-only", action="store_true", help="count only what is worse than the baseline"
    )
    parser.add_argument(
        "--waive",
        nargs="+",
        action="extend",
        default=[],
        metavar="FAMILY",
        help="pass without these families if they could not be tested",
    )
    parser.add_argument("--json", action="store_true", help="print each wheel's verdict as JSON")


def report(arguments: argparse.Namespace) -> int:
    """Merge shards and cells into one set of reports. `gate` turns them into an exit status."""
    gc.set_threshold(200_000)  # The usual 700 walks each cell's tests again and again.
    survey = Survey.of(arguments.runs)
    review = _review(arguments, survey)
    if not survey.shards and not survey.problems:
        raise nothing_in(arguments.runs, ())
    out = RunFolder(Path(arguments.out))
    with out.claimed():
        written = reports.write_review(out.path, review)
    with redirect_stdout(sys.stderr if arguments.json else sys.stdout):
        terminal.show(written, out.path)
        github.publish(written)
    if arguments.json:
        console.say_json(review.decision())
    return 0


def decide(arguments: argparse.Namespace) -> int:
    """Say whether each wheel may be released. Exits 0 only if all is complete and green."""
    decision = _review(arguments, Survey.of(arguments.runs)).decision()
    if arguments.json:
        console.say_json(decision)
        return decision.verdict.exit_code
    for wheel in decision.wheels:
        console.say_lines(_lines(wheel, pinned=bool(arguments.expect)))
    for problem in decision.problems:
        console.say(f"Problem: {problem}")
    console.say(f"Verdict: {decision.verdict}")
    return decision.verdict.exit_code


def _lines(wheel: WheelDecision, *, pinned: bool) -> Iterator[str]:
    python = wheel.python and f"py{wheel.python}"
    name = " ".join(filter(None, (wheel.version or wheel.channel, wheel.family, wheel.os, python)))
    yield f"{wheel.verdict:<10} {name}: {wheel.reason}"
    details = [f"sha256 {sha256}" for sha256 in wheel.sha256]
    if pinned and wheel.version and not details:
        details.append("no hash of the tested file is known, so only its version was checked")
    for suite, losses in wheel.losses.items():
        lines = list(losses.lines())
        details += (f"{suite}: {line}" for line in lines[:MOST_LOSSES])
        if rest := len(lines[MOST_LOSSES:]):
            details.append(f"{suite}: and {rest:,} more, which --json lists")
    yield from (f"{'':<10} {detail}" for detail in details)


def _review(arguments: argparse.Namespace, survey: Survey) -> Review:
    settings = catalog.load()
    waived = [settings.family(name).name for name in words(arguments.waive)]
    expected = matrix.expected_in(Path(arguments.expect)) if arguments.expect else []
    survey.expect(one.cell for one in expected)
    baseline = _baseline(arguments, survey)
    most_drop = arguments.max_drop / 100
    return Review(
        survey,
        expected,
        baseline,
        most_drop,
        arguments.accept_drop,
        waived,
        new_only=arguments.new_only,
    )


def _baseline(arguments: argparse.Namespace, survey: Survey) -> Baseline | None:
    path = file.named(arguments)
    history, earlier = _history(path), None
    if arguments.new_only and not (arguments.baseline or path):
        raise BadInput("--new-only needs something to compare with. Give --baseline or --history.")
    if arguments.baseline:
        found = merge.found_in([arguments.baseline])
        if arguments.new_only and _starts(found) & _starts(survey):
            raise BadInput(
                f"--baseline {arguments.baseline} holds a run that is being judged, so none of "
                "its failures would be new. Give only the runs to compare with."
            )
        earlier = EarlierRuns(found, alone=len(survey.shards) == 1 and not history)
    return CombinedBaseline(history, earlier) if history and earlier else history or earlier


def _starts(survey: Survey) -> set[tuple[Cell, str, str]]:
    """These tell one run from another, and are the same in a report's copy of it."""
    return {(run.cell, run.version, run.started) for _, run in survey.attempts.shards}


def _history(path: Path | None) -> Baseline | None:
    present = path and optional.present(path, "nothing is compared with it")
    return HistoryBaseline(path) if path and present else None
