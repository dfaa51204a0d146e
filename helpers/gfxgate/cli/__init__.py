"""The `gfxgate` command: parsing, and the one place where errors become exit statuses."""

import argparse
import io
import os
import sys
from collections.abc import Callable, Sequence

import gfxgate
from gfxgate import console
from gfxgate.cli import ci, compare, debug, history, investigate, issue, machine, run, skips
from gfxgate.cli.parsing import Parser
from gfxgate.errors import BadInput, GfxgateError, os_fault
from gfxgate.interrupts import Interrupts, TimeLimit
from gfxgate.records import Verdict
from gfxgate.text import first_line

INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        _leave_ascii_locale()
    parser = Parser(prog="gfxgate", description=gfxgate.__doc__)
    parser.add_argument("--version", action="version", version=gfxgate.__version__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (run, debug, investigate, issue, compare, history, skips, ci, machine):
        module.add_commands(commands)

    def dispatch() -> int:
        arguments = parser.parse_args(argv)
        command: Callable[[argparse.Namespace], int] = arguments.command
        return command(arguments)

    return guarded(dispatch)


def _leave_ascii_locale() -> None:
    """Start again in UTF-8 mode, in which we and the workers can name any path."""
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        os.execve(
            sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"}
        )


def guarded(command: Callable[[], int]) -> int:
    for stream in (sys.stdout, sys.stderr):  # A test's name may not fit the console's code page.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with Interrupts().caught():
            return command()
    except UnicodeEncodeError as caught:
        console.note(
            f"error: {first_line(caught.object)!r} cannot be written as {caught.encoding}. "
            "If it is a path, rename it, or use a UTF-8 locale such as LC_ALL=C.UTF-8."
        )
        return BadInput.exit_code
    except (GfxgateError, OSError) as caught:
        error = os_fault(caught) if isinstance(caught, OSError) else caught
        console.note(f"error: {error}")
        return error.exit_code
    except TimeLimit:
        console.note("stopped by --time-limit; the same command goes on from here")
        return Verdict.INCOMPLETE.exit_code
    except KeyboardInterrupt:
        console.note("interrupted")
        return INTERRUPTED
