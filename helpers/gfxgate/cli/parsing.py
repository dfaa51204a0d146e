"""argparse, made to raise our errors. This is the only module that uses its private parts."""

import argparse
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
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
        self._takes_ids = False
        self._passed_on = ""
        self.rewrite: Callable[[list[str]], list[str]] = list
        """Changes the words before they are parsed."""

    @property
    def flags(self) -> list[str]:
        return list(self._option_string_actions)

    def add_ids(self, help: str, metavar: str = "ID") -> None:
        """Take ids before, between and after the flags."""
        self.add_argument("ids", nargs="*", metavar=metavar, default=argparse.SUPPRESS, help=help)
        self._takes_ids = True

    def pass_on_to(self, flag: str) -> None:
        """After `--`, give `flag` each word from the first that starts with a dash."""
        self._passed_on = flag

    def error(self, message: str) -> NoReturn:
        if choice := re.search(r"invalid choice: '(.*)' \(choose from (.*)\)", message):
            message += "." + nearest(choice[1], re.findall(r"[\w.-]+", choice[2]))
        raise BadInput(
            f"{message.rstrip('.')}{'' if message.endswith('?') else '.'} See `{self.prog} --help`."
        )

    def parse_known_args(self, args: Sequence[str] | None = None, namespace: Any = None) -> Any:  # type: ignore[override]
        """Refuse what is unknown here, where the nearest option is known, not in the top parser."""
        words, last_ids = self._without_double_dash(list(sys.argv[1:] if args is None else args))
        parsed, rest = super().parse_known_args(self.rewrite(words), namespace)
        if flags := [word.partition("=")[0] for word in rest if word.startswith("-")]:
            self.error(f"unknown option {flags[0]}.{nearest(flags[0], self.flags)}")
        if rest and not self._takes_ids:
            is_path = "--venv" in self.flags and os.path.exists(rest[0])
            advice = ". An environment goes after --venv" if is_path else ""
            self.error(f"unexpected argument {rest[0]!r}{advice}")
        if rest or last_ids:
            parsed.ids = [*getattr(parsed, "ids", ()), *rest, *last_ids]
        return parsed, []

    def _without_double_dash(self, words: list[str]) -> tuple[list[str], list[str]]:
        """The words for argparse, and the ids that follow `--`."""
        if not self._passed_on or "--" not in words:
            return words, []
        own, after = words[: words.index("--")], words[words.index("--") + 1 :]
        first = next((n for n, word in enumerate(after) if word.startswith("-")), len(after))
        return [*own, *(f"{self._passed_on}={word}" for word in after[first:])], after[:first]


def command(
    commands: Commands, name: str, action: Callable[[argparse.Namespace], int], **settings: Any
) -> Parser:
    """A subcommand, described by its function's docstring."""
    summary = (action.__doc__ or "").partition("\n")[0]
    parser = commands.add_parser(name, help=summary, description=action.__doc__, **settings)
    parser.set_defaults(command=action)
    return parser


def listing(commands: Commands, groups: Mapping[str, Iterable[str]]) -> str:
    """The commands under their headings, each with the first sentence of its summary."""
    summaries = {one.dest: one.help or "" for one in commands._choices_actions}
    lines = ["commands:"]
    for heading, names in groups.items():
        lines.append(f"  {heading}")
        lines += (
            f"    {name:<13}{summaries.get(name, '').split('. ')[0].rstrip('.')}." for name in names
        )
    return "\n".join(lines)
