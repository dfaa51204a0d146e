"""Flags that the CI commands and the history commands have in common."""

from collections.abc import Iterable

from gfxgate import values
from gfxgate.cli.parsing import Parser
from gfxgate.results.review import MOST_DROP


def add_max_drop(parser: Parser) -> None:
    parser.add_argument(
        "--max-drop",
        type=values.whole(0, 100),
        default=round(100 * MOST_DROP),
        metavar="PERCENT",
        help="how far the number of tests that ran may fall (%(default)s)",
    )


def words(arguments: Iterable[str]) -> list[str]:
    """The values of a list flag. A workflow's input is one string, so spaces and commas divide."""
    return [word for argument in arguments for word in argument.replace(",", " ").split()]
