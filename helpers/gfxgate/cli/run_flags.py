"""The flags of the commands that make runs, built from the declarations in options.py."""

import argparse
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args, get_origin

from gfxgate import console, options
from gfxgate.cli import run_suites
from gfxgate.cli.parsing import Parser
from gfxgate.errors import BadInput
from gfxgate.options import DECLARED, Role

_GROUPS = {
    "the wheel and the machine": Role.CHANNEL | Role.BUILD | Role.DEVICE,
    "the source": Role.SOURCE,
    "which tests": Role.SUITE | Role.GROUPS | Role.NARROWING | Role.ORDER,
    "shards": Role.SHARDING | Role.DURATIONS,
    "rules": Role.RULES,
    "how they run": Role.TEST_ENV | Role.WORKERS | Role.LIMITS | Role.RETRIES,
    "this command": Role.OF_ONE_COMMAND,
}
_SHORT_HELP = """\
usage: gfxgate run [OPTION...] [ID...] [-- PYTEST-ARG...]

Run PyTorch's tests against a wheel, and give a verdict.

examples:
  gfxgate run --torch 2.14 --suite smoke companions core
  gfxgate run --torch nightly --budget 20m --history history.sqlite
  gfxgate run --venv .venv --pytorch-dir pytorch test_nn.py -k conv

common options:
  --torch CHANNEL   nightly, or a release such as 2.14: its newest wheel
  --wheel FILE...   local wheels, such as dist/*.whl
  --venv DIR        the torch in this environment, with nothing installed
  --family NAME     such as gfx110X, gfx942 or cpu (detected)
  --suite NAME...   smoke, companions, core, libraries, default... (core)
  ID..., -k EXPR    only these files, classes or tests
  --budget TIME     the sample that is worth most in this time
  --out DIR         the run's folder; --resume finishes the run in it
  --dry-run         show what would be installed, fetched and run

Exits 0 if passed, 1 if failed, 2 on bad input, 3 if blocked, 4 if incomplete.
`gfxgate run --help` lists every option, with TheRock's flags."""


@dataclass(frozen=True)
class Accepts:
    """What a command does with the options of a run. It honours, and offers, all the others."""

    ignores: Role = Role.NONE
    """These mean nothing there. They are taken with a warning."""
    refuses: Mapping[Role | str, str] = field(default_factory=dict)
    """These roles or options would give a wrong result, each for the reason given."""
    sets: Collection[str] = ()
    """The options that the command sets itself. They are ignored too."""
    ids: tuple[str, str] = (DECLARED["ids"].help, "ID")
    """The help and the metavar of its positional arguments."""

    def refusal(self, name: str) -> str:
        for refused, why in self.refuses.items():
            if refused == name or (isinstance(refused, Role) and DECLARED[name].role in refused):
                return why
        return ""

    def honours(self, name: str) -> bool:
        return not (DECLARED[name].role in self.ignores or name in self.sets or self.refusal(name))


EVERYTHING = Accepts()


def add_to(parser: Parser, accepts: Accepts = EVERYTHING) -> None:
    """Options that are not given stay absent, so that the other sources can fill them in.

    A flag that the parser has already is the command's own, and no option of its runs.
    """
    own = {name for name in DECLARED if options.flags_of(name)[0] in parser.flags}
    parser.set_defaults(accepts=accepts, own_flags=own)
    parser.pass_on_to(options.flags_of("pytest_arg")[0])
    parser.rewrite = each_wheel_flagged
    for title, roles in _GROUPS.items():
        group = parser.add_argument_group(title)
        for name in options.with_role(roles):
            if name == "ids":
                parser.add_ids(*accepts.ids)
            elif name not in own:
                add_one(group, name, shown=accepts.honours(name))


def each_wheel_flagged(words: list[str]) -> list[str]:
    """Repeat the flag in `--wheel dist/*.whl`, whose other files would be taken for tests."""
    result: list[str] = []
    for word in words:
        if result[-2:-1] == ["--wheel"] and word.endswith(".whl") and not word.startswith("-"):
            result.append("--wheel")
        result.append(word)
    return result


def add_one(group: "argparse._ArgumentGroup", name: str, *, shown: bool = True) -> None:
    settings: dict[str, Any] = _settings(name) | ({} if shown else {"help": argparse.SUPPRESS})
    group.add_argument(*options.flags_of(name), dest=name, **settings)


def add_only(parser: Parser, names: Collection[str]) -> None:
    """For a command that offers just these options of a run."""
    for name in names:
        parser.add_argument(*options.flags_of(name), dest=name, **_settings(name))


def _settings(name: str) -> dict[str, Any]:
    """The arguments of `add_argument` that follow from an option's declaration and type."""
    option, kind, default = DECLARED[name], options.type_of(name), options.default_of(name)
    shown = "" if not default else " (on)" if default is True else f" ({default})"
    shown += f" [${option.variable}]" if option.variable else ""
    settings: dict[str, Any] = {"help": option.help + shown, "default": argparse.SUPPRESS}
    if kind is bool:
        return settings | {"action": argparse.BooleanOptionalAction if default else "store_true"}
    if get_origin(kind) is Literal:
        return settings | {"choices": get_args(kind)}
    settings |= {"type": option.parse, "metavar": option.metavar}
    if option.several:
        return settings | {"action": "extend", "nargs": "+"}
    return settings | ({"action": "append"} if get_origin(kind) is tuple else {})


class _ShowShortHelp(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        console.say(_SHORT_HELP)
        parser.exit()


def add_to_run(parser: Parser) -> None:
    """The flags of `gfxgate run` itself. `parser` must have been made with add_help=False."""
    parser.usage = "gfxgate run [OPTION...] [ID...] [-- PYTEST-ARG...]"
    parser.add_argument("-h", action=_ShowShortHelp, nargs=0, help="show the common options")
    parser.add_argument("--help", action="help", help="show every option")
    add_to(parser)
    parser.rewrite = lambda words: run_suites.joined(each_wheel_flagged(words))


def new_parser() -> Parser:
    parser = Parser(prog="gfxgate run", add_help=False)
    add_to_run(parser)
    return parser


def given_in(arguments: argparse.Namespace) -> dict[str, Any]:
    """The options that were given and that the command honours."""
    accepts: Accepts = getattr(arguments, "accepts", EVERYTHING)
    names = DECLARED.keys() - getattr(arguments, "own_flags", ())
    given = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in vars(arguments).items()
        if name in names and value not in ([], None)
    }
    for name, value in given.items():
        if value and value != options.default_of(name) and (why := accepts.refusal(name)):
            raise BadInput(f"{options.flags_of(name)[0]} cannot be used here: {why}")
    for name in [name for name in given if not accepts.honours(name)]:
        console.warn(f"{options.flags_of(name)[0]} has no effect on this command")
        del given[name]
    return given
