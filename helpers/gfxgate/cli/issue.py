"""gfxgate issue."""

import argparse
from pathlib import Path

from gfxgate import catalog, console
from gfxgate.cli import targets
from gfxgate.cli.history import file
from gfxgate.cli.parsing import Commands, command
from gfxgate.cli.targets import Targets
from gfxgate.investigate import issue
from gfxgate.results import merge, reproducer


def add_commands(commands: Commands) -> None:
    parser = command(commands, "issue", print_issue)
    parser.add_ids(targets.HELP, targets.METAVAR)
    file.add_flag(parser, "say since when each test fails, and in which other cells")


def print_issue(arguments: argparse.Namespace) -> int:
    """Print Markdown about a run's failures, to paste into a bug tracker.

    RUN may also hold several cells, or be a folder that `repro` wrote. Secrets and home folders
    are taken out, and nothing is sent.
    """
    asked = Targets.of(arguments)
    folder = Path(asked.path)
    if not asked.names and (found := reproducer.load(folder)):
        console.say(issue.of_reproducer(found))
        return 0
    survey = merge.found_in([asked.path])
    for problem in survey.problems:
        console.warn(problem)
    console.say(issue.text(survey, asked.names, catalog.load(), _history(arguments), folder))
    return 0


def _history(arguments: argparse.Namespace) -> Path | None:
    """Without --history, the usual file is read if it is there."""
    if arguments.history is not None:
        return file.named(arguments)
    usual = file.named_or_default(arguments)
    return usual if usual.exists() else None
