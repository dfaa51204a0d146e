"""gfxgate debug."""

import argparse

from gfxgate import catalog, console
from gfxgate.cli import run_flags, run_options, targets
from gfxgate.cli.parsing import Commands, command
from gfxgate.cli.run_flags import Accepts
from gfxgate.cli.targets import Targets
from gfxgate.errors import BadInput
from gfxgate.investigate import debug, recorded, replay
from gfxgate.options import Role
from gfxgate.request import Request

_HONOURED = (
    Role.CHANNEL | Role.BUILD | Role.SOURCE | Role.SUITE | Role.TESTS | Role.TEST_ENV | Role.DEVICE
)
_ACCEPTS = Accepts(
    ignores=~(_HONOURED | Role.OFFLINE),
    refuses={Role.PREVIEW: "--print shows the command, and runs no test."},
    sets=["cache"],
    ids=(targets.HELP, targets.METAVAR),
)


def add_commands(commands: Commands) -> None:
    parser = command(commands, "debug", debug_test)
    parser.add_argument("--pdb", action="store_true", help="enter pdb where the test fails")
    parser.add_argument(
        "--under", default="", metavar="CMD", help="run it under gdb, rocgdb or a profiler"
    )
    parser.add_argument(
        "--print", action="store_true", help="only show a command that runs it without gfxgate"
    )
    targets.add_trust(parser)
    run_flags.add_to(parser, _ACCEPTS)


def debug_test(arguments: argparse.Namespace) -> int:
    """Run one test in the foreground, in a run's venv and variables.

    It has no time limit and no retry, and breakpoint() works. Without an ID, it takes the run's
    only failure.
    """
    request = _request(arguments)
    if arguments.pdb:
        request = request.with_options(pytest_arg=(*request.options.pytest_arg, "--pdb"))
    with debug.opened(request) as foreground:
        if not arguments.print:
            return foreground.run(arguments.under)
        console.say_verbatim(foreground.plain_command(arguments.under))
    return 0


def _request(arguments: argparse.Namespace) -> Request:
    asked, settings = Targets.of(arguments), catalog.load()
    flags = run_flags.given_in(arguments) | {"ids": asked.names}
    if asked.names and not asked.run and flags.keys() & {"venv", "torch", "wheel"}:
        return Request.of(run_options.resolve(flags, settings), settings)
    merged = asked.load()
    request = recorded.request_like(merged.run, flags, settings, trusted=arguments.trust)
    try:
        results = asked.results_in(merged)
    except BadInput:
        return request  # A test that the run did not cover is looked for in its tree.
    result = targets.only_test(results)
    return replay.narrowed(request, [result.id], variant=flags.get("variant", result.variant))
