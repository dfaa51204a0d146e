"""The `gfxgate` command: parsing, and the one place where errors become exit statuses."""

import argparse
import io
import os
import sys
from collections.abc import Callable, Sequence

import gfxgate
from gfxgate import console
from gfxgate.cli import ci, compare, explain, history, issue, machine, run, skips
from gfxgate.cli.parsing import Parser
from gfxgate.errors import GfxgateError, os_fault
from gfxgate.interrupts import Interrupts

INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(prog="gfxgate", description=gfxgate.__doc__)
    parser.add_argument("--version", action="version", version=gfxgate.__version__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (run, machine, skips, ci, history, compare, explain, issue):
        module.add_commands(commands)

    def dispatch() -> int:
        arguments = parser.parse_args(argv)
        command: Callable[[argparse.Namespace], int] = arguments.command
        return command(arguments)

    return guarded(dispatch)


def guarded(command: Callable[[], int]) -> int:
    for stream in (sys.stdout, sys.stderr):  # A test's name may not fit the console's code page.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with Interrupts().caught():
            return command()
    except BrokenPipeError:  # As in `gfxgate wheels | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (GfxgateError, OSError) as caught:
        error = os_fault(caught) if isinstance(caught, OSError) else caught
        console.note(f"error: {error}")
        return error.exit_code
    except KeyboardInterrupt:
        console.note("interrupted")
        return INTERRUPTED
