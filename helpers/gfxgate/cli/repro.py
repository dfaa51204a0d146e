"""gfxgate repro."""

import argparse
import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from gfxgate import catalog, console, values
from gfxgate.cli import run_flags, targets
from gfxgate.cli.parsing import Commands, command
from gfxgate.cli.targets import Targets
from gfxgate.errors import BadInput, StopKind
from gfxgate.install.active import users_python
from gfxgate.investigate import recorded, replay, repro
from gfxgate.investigate.repro import programs
from gfxgate.investigate.repro.answers import NothingFound
from gfxgate.investigate.repro.programs import Program
from gfxgate.options import Options
from gfxgate.records import THIS_OS
from gfxgate.reports.reproducer import for_terminal
from gfxgate.request import Request
from gfxgate.results import reproducer
from gfxgate.results.outcomes import FAILURES, Result
from gfxgate.results.reproducer import Reproducer
from gfxgate.results.wrong_calls import wrong_call
from gfxgate.text import count, shell_command

_NOTHING_FOUND = 1
_TIMEOUT = 300
"""The first kernel of a process has been seen to take 130 s."""
_OF_A_RUN = ("venv", "family", "env", "pytorch_dir", "device_timeout", "host_check")


def add_commands(commands: Commands) -> None:
    usage = (
        "gfxgate repro [RUN] [ID] [OPTION...]\n"
        "       gfxgate repro --script FILE [OPTION...] [-- ARG...]"
    )
    parser = command(commands, "repro", find_call, usage=usage)
    parser.add_ids("a run's folder (the last run made here), then a test", targets.METAVAR)
    parser.add_argument("--script", type=Path, metavar="FILE", help="a Python program of your own")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the folder for repro.py")
    parser.add_argument(
        "--every-call",
        action="store_true",
        help="check all of a script's calls, and not a sample of each shape",
    )
    parser.add_argument(
        "--timeout",
        type=values.seconds,
        default=_TIMEOUT,
        metavar="S",
        help="for one call, which then counts as hanging (%(default)s)",
    )
    parser.add_argument(
        "--time-limit",
        type=values.seconds,
        default=0,
        metavar="S",
        help="stop the program after this long, such as 10m",
    )
    parser.add_argument("--arg", action="append", default=[], help=argparse.SUPPRESS)
    parser.rewrite = _with_script_arguments
    targets.add_trust(parser)
    run_flags.add_only(parser, _OF_A_RUN)
    parser.set_defaults(own_flags={"out", "timeout", "time_limit"})


def _with_script_arguments(words: list[str]) -> list[str]:
    """Each word after `--` belongs to the script, whatever it looks like."""
    end = words.index("--") if "--" in words else len(words)
    return [*words[:end], *(f"--arg= {word}" for word in words[end + 1 :])]


def find_call(arguments: argparse.Namespace) -> int:
    """Find the aten call behind a failure, and write a short script for it.

    It takes a failure of a run, or your own program. It exits 0 if it has written repro.py and
    seen it fail, and 1 if it found nothing.
    """
    try:
        if arguments.script:
            _of_script(arguments)
        else:
            _of_test(arguments)
    except NothingFound as answer:
        console.say(str(answer))
        return _NOTHING_FOUND
    return 0


def _of_script(arguments: argparse.Namespace) -> None:
    given = run_flags.given_in(arguments)
    if names := given.pop("ids", ()):
        raise BadInput(f"--script takes no run or test. If {names[0]} is for it, put it after --.")
    given["venv"] = given.get("venv") or str(users_python())
    request = Request.of(Options(suite=catalog.CHECK, default_skips=False, **given), catalog.load())
    out = arguments.out or Path("results", f"{datetime.now():%Y%m%d-%H%M%S}-repro")
    reproducer.claim(out)
    program = programs.of_script(request, arguments.script, [word[1:] for word in arguments.arg])
    _reproduce(program, arguments, out, report=[str(out)])


def _of_test(arguments: argparse.Namespace) -> None:
    if arguments.arg:
        raise BadInput("the words after -- are for a script. Give it with --script FILE.")
    asked = Targets.of(arguments)
    try:
        merged = asked.load()
        results = asked.results_in(merged)
    except BadInput as error:
        if script := next((name for name in asked.names if os.path.isfile(name)), None):
            raise BadInput(f"{error} For your own program, give --script {script}.") from None
        raise
    if not results:
        if stop := merged.run.stop:
            broken = stop.kind == StopKind.BROKEN_WHEEL
            advice = "\n`gfxgate issue` writes the bug report." if broken else ""
            raise NothingFound(f"No test failed, but the run stopped: {stop.message}{advice}")
        raise NothingFound(f"Nothing found: {asked.path} has no failures.")
    result = _most_telling(results)
    console.step("test", result.label)
    if others := len({one.id for one in results}) - 1:
        console.step("", f"name a test to take one of the {count(others, 'other')}")
    own = reproducer.folder_for(Path(asked.path), merged.run, result.key)
    out = arguments.out or own
    reproducer.claim(out)
    flags = run_flags.given_in(arguments) | {"ids": ()}
    request = recorded.request_like(merged.run, flags, catalog.load(), trusted=arguments.trust)
    request = replay.narrowed(request, [result.id], variant=result.variant)
    has_failed = replay.went_wrong(result)
    with programs.of_test(request, has_failed=has_failed) as program:
        found = _reproduce(program, arguments, out, report=[asked.path, result.id])
    with suppress(OSError):  # `issue` looks there, but the folder may be another user's.
        found.save(own)


def _most_telling(results: list[Result]) -> Result:
    """A failure that names a wrong call, or else the first failure."""
    return min(results, key=lambda one: (one.outcome not in FAILURES, not wrong_call(one.message)))


def _reproduce(
    program: Program, arguments: argparse.Namespace, out: Path, report: list[str]
) -> Reproducer:
    """`report` is what `gfxgate issue` is to be given."""
    found = repro.reproduce(
        program,
        out,
        timeout=arguments.timeout,
        time_limit=arguments.time_limit,
        every_call=arguments.every_call or program.is_test,
    )
    console.say_lines(for_terminal(found))
    console.say(f"\nWrote {out / reproducer.SCRIPT}. In a new process it exits 1: {found.says}")
    if found.has_data:
        console.say(
            f"It loads {out / reproducer.DATA}, which holds data of {program.subject}, such as "
            "weights or inputs. Make sure that you may share it."
        )
    console.say(f"For a bug report: {shell_command(['gfxgate', 'issue', *report], THIS_OS)}")
    return found
