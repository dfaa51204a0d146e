"""argparse, made to raise our errors, and the types of our arguments."""

import argparse
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from gfxgate.errors import BadInput
from gfxgate.text import nearest

if TYPE_CHECKING:
    Commands = argparse._SubParsersAction["Parser"]
else:
    Commands = Any


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)
        self.ids_may_come_anywhere = False

    def error(self, message: str) -> NoReturn:
        if choice := re.search(r"invalid choice: '(.*)' \(choose from (.*)\)", message):
            message += "." + nearest(choice[1], re.findall(r"[\w.-]+", choice[2]))
        raise BadInput(
            f"{message.rstrip('.')}{'' if message.endswith('?') else '.'} See `{self.prog} --help`."
        )

    def parse_known_args(self, args: Sequence[str] | None = None, namespace: Any = None) -> Any:  # type: ignore[override]
        """Refuse what is unknown here, where the nearest option is known, not in the top parser."""
        parsed, rest = super().parse_known_args(args, namespace)
        if flags := [word.partition("=")[0] for word in rest if word.startswith("-")]:
            self.error(
                f"unknown option {flags[0]}.{nearest(flags[0], self._option_string_actions)}"
            )
        if rest and not self.ids_may_come_anywhere:
            self.error(f"unexpected argument {rest[0]!r}")
        if rest:
            parsed.ids = [*getattr(parsed, "ids", ()), *rest]
        return parsed, []

    def add_ids(self, help: str) -> None:
        self.add_argument("ids", nargs="*", metavar="ID", default=argparse.SUPPRESS, help=help)
        self.ids_may_come_anywhere = True


def command(
    commands: Commands, name: str, action: Callable[[argparse.Namespace], int], **settings: Any
) -> Parser:
    """A subcommand, described by its function's docstring."""
    summary = (action.__doc__ or "").partition("\n")[0]
    parser = commands.add_parser(name, help=summary, description=action.__doc__, **settings)
    parser.set_defaults(command=action)
    return parser
