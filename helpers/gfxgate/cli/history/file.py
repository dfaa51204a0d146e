"""Which history file a command means, and the flags that choose runs from it."""

import argparse
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gfxgate import catalog, console, paths, values
from gfxgate.catalog import SYSTEMS, Catalog, Channel, Family, Suite
from gfxgate.cli import run_options, shared_flags
from gfxgate.cli.parsing import Parser
from gfxgate.errors import BadInput
from gfxgate.history.storage import reading
from gfxgate.history.storage.reading import History, RunFilter
from gfxgate.results import summaries
from gfxgate.text import unknown

DEFAULT_NAME = "history.sqlite"
_FILTERS = {
    "channels": ("--torch", "--channel"),
    "families": ("--family",),
    "systems": ("--os", "--system"),
    "pythons": ("--python",),
    "suites": ("--suite",),
}


def add_flag(parser: Parser, help: str) -> None:
    parser.add_argument("--history", type=values.path, default=None, metavar="FILE", help=help)


def named(arguments: argparse.Namespace) -> Path | None:
    """The file that --history names, or else gfxgate.toml. `--history ""` means none."""
    name = getattr(arguments, "history", None)
    if name is None:
        name = run_options.defaults(catalog.load()).get("history")
    return Path(name) if name else None


def named_or_default(arguments: argparse.Namespace) -> Path:
    """The file of the `history` commands, which always need one."""
    return named(arguments) or paths.home() / DEFAULT_NAME


def days(least: int) -> Callable[[str], int]:
    return values.whole(least, 100_000)


def add_filters(parser: Parser) -> None:
    group = parser.add_argument_group(
        "filters", "Each may be repeated, or list several with commas."
    )
    for name, flags in _FILTERS.items():
        metavar = flags[-1].removeprefix("--").upper()
        group.add_argument(*flags, dest=name, action="append", default=[], metavar=metavar)
    group.add_argument("--days", type=days(1), default=0, metavar="N", help="only the last N days")


@contextmanager
def asked(arguments: argparse.Namespace) -> Iterator[tuple[History, RunFilter]]:
    """The open file and the filters of a command that has `add_filters`."""
    with reading.opened(named_or_default(arguments)) as history:
        settings, cells = catalog.load(), history.cells()
        chosen = {name: shared_flags.words(getattr(arguments, name)) for name in _FILTERS}

        def checked(
            name: str, in_file: Sequence[str], lookup: Callable[[str], Channel | Family | Suite]
        ) -> list[str]:
            """A name must be in the file or the catalog: a typo is not an empty answer."""
            return [word if word in in_file else lookup(word).name for word in chosen[name]]

        for name in set(chosen["systems"]) - set(SYSTEMS):
            raise BadInput(unknown("system", name, SYSTEMS))
        filters = reading.RunFilter(
            channels=checked("channels", [cell.channel for cell in cells], settings.channel),
            families=checked("families", [cell.family for cell in cells], settings.family),
            systems=chosen["systems"],
            pythons=chosen["pythons"],
            suites=checked("suites", [cell.suite for cell in cells], settings.suite),
            since=summaries.days_ago(arguments.days) if arguments.days else "",
            targets=_targets(chosen["families"], settings),
        )
        if not any(history.runs(cell, filters.since) for cell in history.cells(filters)):
            console.warn("the history has no run that fits the filters")
        yield history, filters


def _targets(names: Sequence[str], settings: Catalog) -> dict[str, list[str]]:
    """The GPU targets that were named, for each family that was not also named as a whole."""
    named: dict[str, list[str]] = {}
    for family in filter(None, map(settings.find_family, names)):
        named.setdefault(family.name, []).extend(family.targets)
    return {
        name: targets
        for name, targets in named.items()
        if set(targets) != set(settings.family(name).targets)
    }
