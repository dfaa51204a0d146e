"""How the `skips` commands find rule files, and how they change them."""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from gfxgate import console
from gfxgate.catalog import Catalog
from gfxgate.cli import run_flags, run_options
from gfxgate.cli.parsing import Parser
from gfxgate.options import DECLARED, Options
from gfxgate.records import Rule
from gfxgate.rules import load, write
from gfxgate.rules.load import Loaded
from gfxgate.rules.write import Change


def add_flags(parser: Parser) -> None:
    parser.add_argument("--skips", action="append", metavar="PATH", help=DECLARED["skips"].help)
    parser.add_argument(
        "--default-skips",
        action=argparse.BooleanOptionalAction,
        help=DECLARED["default_skips"].help,
    )


def loaded(arguments: argparse.Namespace, catalog: Catalog, more: Iterable[str] = ()) -> Loaded:
    """The rules that a run with these flags and settings would have, and those in `more`."""
    options = Options(**(run_options.defaults(catalog) | run_flags.given_in(arguments)))
    return load.load(catalog, [*more, *options.skips], shipped=options.default_skips).checked()


def edits(rules: Loaded, names: Iterable[tuple[Rule, str, Sequence[str]]]) -> list[Change]:
    """The changes that put new names, or none, in the place of each (rule, name, new names)."""
    by_file: defaultdict[Path, defaultdict[int, dict[str, Sequence[str]]]] = defaultdict(
        lambda: defaultdict(dict)
    )
    for rule, old, new in names:
        if path := rules.paths.get(rule.source):  # TheRock's lists have none, and are not edited.
            by_file[path][rules.lines[rule.source]][old] = new
    return [write.replacing(path, own) for path, own in by_file.items()]


def show(changes: Iterable[Change]) -> None:
    for change in changes:
        console.say_verbatim(change.diff())


def save(changes: Iterable[Change]) -> None:
    for change in changes:
        change.save()
        console.say(f"wrote {change.path}")
