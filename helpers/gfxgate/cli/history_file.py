"""Which history file a command means, and the flags that choose runs from it."""

import argparse
from pathlib import Path

from gfxgate import catalog, files, values
from gfxgate.cli import run_options
from gfxgate.cli.parsing import Parser

DEFAULT_NAME = "history.sqlite"


def add_flag(parser: Parser, help: str) -> None:
    parser.add_argument("--history", type=values.path, default=None, metavar="FILE", help=help)


def named(arguments: argparse.Namespace) -> Path | None:
    """The file that --history names, or else gfxgate.toml. `--history ""` means none."""
    name = getattr(arguments, "history", None)
    if name is None:
        name = run_options.defaults(catalog.load()).get("history")
    return Path(name) if name else None


def named_or_default(arguments: argparse.Namespace) -> Path:
    """For the `history` commands, which always need a file."""
    return named(arguments) or files.home() / DEFAULT_NAME
