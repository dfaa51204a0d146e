"""argparse, made to raise our errors, and the types of our arguments."""

import argparse
import math
import os
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from packaging.requirements import InvalidRequirement, Requirement

from gfxgate import versions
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
        self.add_argument("ids", nargs="*", metavar="ID", help=help)
        self.ids_may_come_anywhere = True


def command(
    commands: Commands, name: str, action: Callable[[argparse.Namespace], int], **settings: Any
) -> Parser:
    """A subcommand, described by its function's docstring."""
    summary = (action.__doc__ or "").partition("\n")[0]
    parser = commands.add_parser(name, help=summary, description=action.__doc__, **settings)
    parser.set_defaults(command=action)
    return parser


def whole(least: int, most: int = 1_000_000) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"[0-9]{1,9}", text.strip()) or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(
                f"{text!r} is not a whole number from {least} to {most:,}"
            )
        return int(text)

    return parse


def seconds(text: str) -> float:
    found = re.fullmatch(r"([0-9]*\.?[0-9]+)([smh]?)", text.strip())
    value = float(found[1]) * {"m": 60, "h": 3600}.get(found[2], 1) if found else 0
    if not 0 < value < math.inf:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a time above zero, such as 90, 30m or 5.5h"
        )
    return value


def path(text: str) -> str:
    return os.path.abspath(os.path.expanduser(text)) if text else ""


def python(text: str) -> str:
    if not re.fullmatch(r"3\.[1-9][0-9]", text.strip()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a Python from 3.10 on, written as 3.12")
    return text.strip()


def version(text: str) -> str:
    if not versions.is_version(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a version; `gfxgate wheels` lists some")
    return text.strip()


def variable(text: str) -> str:
    if not re.fullmatch(r"(?s)[A-Za-z_]\w*=[^\0]*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return text


def pin(text: str) -> str:
    try:
        return str(Requirement(text))
    except InvalidRequirement:
        raise argparse.ArgumentTypeError(f"{text!r} is not a pin such as numpy==2.1.2") from None
