"""How the `skips` commands find rule files, and how they change them."""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from gfxgate import console
from gfxgate.catalog import Catalog
from gfxgate.cli import run_flags, run_options
from gfxgate.cli.parsing import Parser
from gfxgate.options import DECLARED, Options
from gfxgate.records import Rule
from gfxgate.rules import load, write
from gfxgate.rules.load import Loaded
from gfxgate.rules.write import Change

_T = TypeVar("_T")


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


def edits(
    rules: Loaded,
    names: Iterable[tuple[Rule, str, Sequence[str]]],
    families: Iterable[tuple[Rule, str, tuple[str, ...]]] = (),
) -> list[Change]:
    """The changes for each (rule, name, its new names) and each (rule, name, its new families)."""
    renamed, narrowed = _by_place(rules, names), _by_place(rules, families)
    return [write.replacing(path, renamed[path], narrowed[path]) for path in renamed | narrowed]


def _by_place(
    rules: Loaded, edits: Iterable[tuple[Rule, str, _T]]
) -> defaultdict[Path, dict[int, dict[str, _T]]]:
    found: defaultdict[Path, dict[int, dict[str, _T]]] = defaultdict(dict)
    for rule, name, value in edits:
        if path := rules.paths.get(rule.source):  # TheRock's lists have none, and are not edited.
            found[path].setdefault(rules.lines[rule.source], {})[name] = value
    return found


def show(changes: Iterable[Change]) -> None:
    for change in changes:
        console.say_verbatim(change.diff())


def save(changes: Iterable[Change]) -> None:
    for change in changes:
        change.save()
        console.say(f"wrote {change.path}")
