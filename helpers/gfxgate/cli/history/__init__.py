"""gfxgate history: keeping the file, and asking it."""

import argparse
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from gfxgate import catalog, console, values
from gfxgate.cli import shared_flags
from gfxgate.cli.history import fetch, file
from gfxgate.cli.parsing import Commands, Parser, command
from gfxgate.errors import BadInput
from gfxgate.history.questions import timelines
from gfxgate.history.questions.flaky import flaky_tests
from gfxgate.history.questions.good import good_wheels
from gfxgate.history.questions.runners import runners
from gfxgate.history.questions.slower import slowdowns
from gfxgate.history.storage import adding, pruning
from gfxgate.records import Verdict
from gfxgate.reports import facts
from gfxgate.reports.history import text
from gfxgate.results import attempts, summaries
from gfxgate.text import count, redact

_Answer = TypeVar("_Answer")
_Action = Callable[[argparse.Namespace], int]


def add_commands(commands: Commands) -> None:
    summary = "Remember every run: since when a test fails, the last good wheel, and more."
    group = commands.add_parser("history", help=summary, description=summary)
    subcommands = group.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def with_file(name: str, action: _Action) -> Parser:
        parser = command(subcommands, name, action)
        file.add_flag(parser, "the file (.gfxgate/history.sqlite)")
        parser.add_argument("--json", action="store_true", help="print the answer as JSON")
        return parser

    def question(name: str, action: _Action) -> Parser:
        parser = with_file(name, action)
        file.add_filters(parser)
        return parser

    parser = with_file("add", add)
    parser.add_argument(
        "runs", nargs="+", metavar="RUN", help="run folders, or folders that hold some"
    )
    parser.add_argument(
        "--report-url", default="", metavar="URL", help="where the page links these runs to"
    )
    with_file("prune", prune).add_argument(
        "--older-than",
        required=True,
        type=file.days(0),
        metavar="DAYS",
        help="delete the runs that started earlier",
    )
    question("test", test).add_argument(
        "ids", nargs="+", metavar="ID", help="a test's id or name, or a file"
    )
    shared_flags.add_max_drop(question("good", good))
    parser = question("page", page)
    shared_flags.add_max_drop(parser)
    parser.add_argument(
        "--out", required=True, type=values.path, metavar="DIR", help="the site's folder"
    )
    parser.add_argument(
        "--report",
        type=values.path,
        metavar="DIR",
        help="copy this output of `gfxgate report` into the site, and link its cells",
    )
    parser.add_argument(
        "--max-size",
        type=values.whole(1),
        default=500,  # GitHub Pages allows 1 GB, but fails a deployment that takes ten minutes.
        metavar="MB",
        help="remove old logs and reports to keep the site within this size (%(default)s)",
    )
    question("runners", list_runners)
    for parser in (question("flaky", flaky), question("slower", slower)):
        parser.add_argument(
            "--limit",
            type=values.whole(0),
            default=50,
            metavar="N",
            help="rows of text; 0 is all (50)",
        )
    fetch.add_command(subcommands)


def _answer(
    arguments: argparse.Namespace, answer: _Answer, lines: Callable[[_Answer], Iterable[str]]
) -> int:
    if arguments.json:
        console.say_json(answer)
    else:
        console.say_lines(lines(answer))
    return 0


def add(arguments: argparse.Namespace) -> int:
    """Add runs to the history. Exits 4 if some folders could not be read."""
    url = arguments.report_url.strip()
    if url and (not facts.href(url) or redact(url) != url):
        raise BadInput("--report-url is published. Give an http(s) address without credentials.")
    path = file.named_or_default(arguments)
    added = adding.add(path, attempts.found_in(arguments.runs), url)
    for problem in added.problems:
        console.warn(f"not added: {problem}")
    line = (
        f"{path}: added {count(added.added, 'run folder')}; {added.already_there:,} already there"
    )
    _answer(arguments, added, lambda _: [line])
    return Verdict.INCOMPLETE.exit_code if added.problems else 0


def prune(arguments: argparse.Namespace) -> int:
    """Delete old runs from the history."""
    path = file.named_or_default(arguments)
    pruned = pruning.prune(path, summaries.days_ago(arguments.older_than))
    kept = f"{pruned.kept:,} kept, in {pruned.bytes / 1e6:.1f} MB"
    line = f"{path}: removed {count(pruned.removed, 'run')}; {kept}"
    return _answer(arguments, pruned, lambda _: [line])


def test(arguments: argparse.Namespace) -> int:
    """Show a test's outcomes in each cell, since when it fails, and what changed then."""
    with file.asked(arguments) as (history, filters):
        found = timelines.timelines_of(
            history, timelines.tests_named(history, *arguments.ids), filters
        )
    return _answer(arguments, found, text.timelines)


def good(arguments: argparse.Namespace) -> int:
    """Show the newest wheel that passed in full, and the command that installs it."""
    with file.asked(arguments) as (history, filters):
        wheels = good_wheels(history, catalog.load(), filters, arguments.max_drop / 100)
    return _answer(arguments, wheels, text.good)


def flaky(arguments: argparse.Namespace) -> int:
    """List the tests that come and go, with their rates."""
    with file.asked(arguments) as (history, filters):
        tests = flaky_tests(history, filters)
    return _answer(arguments, tests, lambda _: text.flaky(tests, arguments.limit))


def list_runners(arguments: argparse.Namespace) -> int:
    """List each machine's blocked runs, GPU faults, and the failures that happen only there."""
    with file.asked(arguments) as (history, filters):
        found = runners(history, filters)
    return _answer(arguments, found, text.runners)


def slower(arguments: argparse.Namespace) -> int:
    """List the files and tests whose time stepped up and stayed up, with the build."""
    with file.asked(arguments) as (history, filters):
        found = slowdowns(history, filters)
    return _answer(arguments, found, lambda _: text.slower(found, arguments.limit))


def page(arguments: argparse.Namespace) -> int:
    """Write a static site: the good wheel for each card, what fails, and cells by night."""
    from gfxgate.reports.history import site  # jinja2 is slow to import, and a run needs none.

    with file.asked(arguments) as (history, filters):
        written = site.write(
            Path(arguments.out),
            history,
            catalog.load(),
            filters,
            arguments.max_drop / 100,
            report=Path(arguments.report) if arguments.report else None,
            most_megabytes=arguments.max_size,
        )
    return _answer(arguments, [str(path) for path in written], iter)
