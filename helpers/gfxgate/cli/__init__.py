"""The `gfxgate` command: parsing, and the one place where errors become exit statuses."""

import argparse
import importlib
import io
import os
import sys
import traceback
from collections.abc import Callable, Sequence

import gfxgate
from gfxgate import console
from gfxgate.cli.parsing import Parser, listing
from gfxgate.errors import BadInput, Blocked, GfxgateError, os_fault
from gfxgate.interrupts import Interrupts, TimeLimit
from gfxgate.records import Verdict
from gfxgate.text import first_line

INTERRUPTED = 130
_GROUPS = {
    "Test a wheel": {"check": "check", "run": "run", "inspect": "inspect"},
    "Find the cause of a failure": {
        "repro": "repro",
        "debug": "debug",
        "replay": "investigate",
        "order": "investigate",
        "bisect": "investigate",
        "compare": "compare",
        "issue": "issue",
        "skips": "skips",
    },
    "Run in CI": {"matrix": "matrix", "report": "ci", "gate": "ci", "history": "history"},
    "Look after this machine": {
        "doctor": "machine",
        "wheels": "machine",
        "prune": "machine",
        "plugin-path": "machine",
    },
}
"""Each command, under its heading in --help, with the module of this package that adds it."""
_MODULES = {name: module for group in _GROUPS.values() for name, module in group.items()}
_WHERE_TO_START = """\
where to start:
  gfxgate check                             Does the torch that I have work on my GPU?
  gfxgate run --torch 2.14 --suite smoke    Does the newest wheel of that release work?
  gfxgate COMMAND -h                        Which options does a command have?"""


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        _leave_ascii_locale()
    words = list(sys.argv[1:] if argv is None else argv)

    def dispatch() -> int:
        arguments = _parser_for(words[0] if words else "").parse_args(words)
        command: Callable[[argparse.Namespace], int] = arguments.command
        return command(arguments)

    return guarded(dispatch)


def _parser_for(name: str) -> Parser:
    """A known command imports only its own module, which shortens its start."""
    parser = Parser(
        prog="gfxgate",
        usage="gfxgate COMMAND ...",
        description=gfxgate.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=gfxgate.__version__)
    commands = parser.add_subparsers(
        prog="gfxgate", metavar="COMMAND", required=True, help=argparse.SUPPRESS
    )
    for module in [_MODULES[name]] if name in _MODULES else dict.fromkeys(_MODULES.values()):
        importlib.import_module(f"{__name__}.{module}").add_commands(commands)
    parser.epilog = f"{_WHERE_TO_START}\n\n{listing(commands, _GROUPS)}"
    return parser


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
    except MemoryError:
        console.note("error: gfxgate ran out of memory. Free some, or raise `ulimit -v` and `-d`.")
        return Blocked.exit_code
    except Exception:
        # Python would exit with 1, which says that the wheel failed.
        console.note(f"{traceback.format_exc()}error: this is a bug in gfxgate. Please report it.")
        return Blocked.exit_code
