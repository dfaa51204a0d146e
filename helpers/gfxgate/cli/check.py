"""gfxgate check."""

import argparse
import os
from pathlib import Path

from msgspec.structs import replace

from gfxgate import catalog, console, pipeline
from gfxgate.catalog import CHECK
from gfxgate.cli.parsing import Commands, command
from gfxgate.install.active import users_python
from gfxgate.install.venv import interpreter_in
from gfxgate.investigate import recent, trust
from gfxgate.machine import driver, mistakes
from gfxgate.options import DECLARED, Options, flags_of
from gfxgate.pipeline import diagnosis
from gfxgate.pipeline.recording import Recording
from gfxgate.records import Verdict
from gfxgate.reports.check import Check
from gfxgate.request import Request

_OFFERED = ("family", "out", "timeout", "device_timeout")
# Whatever fails once fails for the user, also if a rule knows of it.
_SETTINGS = Options(suite=CHECK, device_query="unique", retries=0, default_skips=False, timeout=300)


def add_commands(commands: Commands) -> None:
    parser = command(commands, "check", check)
    parser.add_argument(
        "--venv",
        type=DECLARED["venv"].parse,
        default="",
        metavar="DIR-or-PYTHON",
        help="what to test (the active environment, or else the Python on PATH)",
    )
    for name in _OFFERED:
        option, default = DECLARED[name], getattr(_SETTINGS, name)
        parser.add_argument(
            flags_of(name)[0],
            type=option.parse,
            default=default,
            metavar=option.metavar,
            help=option.help + (" (%(default)s)" if default else ""),
        )
    parser.add_argument("--json", action="store_true", help="print the same as JSON")


def check(arguments: argparse.Namespace) -> int:
    """Say whether the torch that you have works on your GPU.

    It installs nothing, and needs neither the network nor pytest.
    """
    given = {name: getattr(arguments, name) for name in _OFFERED}
    options = replace(_SETTINGS, venv=arguments.venv or str(users_python()), **given)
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
        mistakes=[*found, *mistakes.opt_in(run)],
    )
