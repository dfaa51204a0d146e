"""gfxgate check."""

import argparse
import os
from pathlib import Path

from gfxgate import catalog, console, pipeline, values
from gfxgate.catalog import CHECK
from gfxgate.cli import run_flags
from gfxgate.cli.parsing import Commands, command
from gfxgate.install.active import named_python, users_python
from gfxgate.install.venv import interpreter_in
from gfxgate.investigate import recent, trust
from gfxgate.machine import driver, mistakes
from gfxgate.options import DECLARED, Options
from gfxgate.pipeline import diagnosis
from gfxgate.pipeline.recording import Recording
from gfxgate.records import Verdict
from gfxgate.reports.check import Check
from gfxgate.request import Request

_TIMEOUT = 300
"""No case takes long, but the first kernel of a process has been seen to take 130 s."""


def add_commands(commands: Commands) -> None:
    parser = command(commands, "check", check)
    parser.add_argument(
        "--venv",
        metavar="DIR-or-PYTHON",
        help="what to test (the active environment, or else the Python on PATH)",
    )
    parser.add_argument("--family", metavar="NAME", help=DECLARED["family"].help)
    parser.add_argument("--json", action="store_true", help="print the same as JSON")
    parser.add_argument(
        "--timeout",
        type=values.seconds,
        default=_TIMEOUT,
        metavar="S",
        help="for one test (%(default)s)",
    )
    run_flags.add_only(parser, ("device_timeout", "host_check", "env", "out"))


def check(arguments: argparse.Namespace) -> int:
    """Say whether the torch that you have works on your GPU.

    It installs nothing, and needs neither the network nor pytest.
    """
    given = run_flags.given_in(arguments)
    given["venv"] = named_python(arguments.venv) if arguments.venv else str(users_python())
    # What fails once, or fails in a way that a rule knows of, still fails for the user.
    options = Options(suite=CHECK, device_query="unique", retries=0, default_skips=False, **given)
    request = Request.of(options, catalog.load())
    trust.remember(options)
    recording = pipeline.run(request)
    recent.remember(recording.folder.path, options)
    trust.remember_run(recording.run)
    found = _explained(request, recording)
    if arguments.json:
        console.say_json(found)
    else:
        console.say_lines(found.lines())
    return recording.run.exit_code


def _explained(request: Request, recording: Recording) -> Check:
    run, version, found = recording.run, "", []
    if not run.interrupted and (run.verdict is not Verdict.PASSED or driver.OVERRIDE in os.environ):
        with console.kept_warnings() as given:
            given.extend(run.warnings)  # So that none is repeated.
            sees_gpu = any(host.gpus for host in run.hosts)
            installation = diagnosis.installation(request, sees_gpu=sees_gpu)
        version, found = installation.torch.version, installation.mistakes()
    return Check.of(
        run,
        recording.results,
        recording.folder.path,
        python=interpreter_in(Path(request.options.venv)),
        torch=version,
        listed=driver.listing().targets if run.stop else (),
        mistakes=[*found, *mistakes.opt_in(run)],
    )
