"""gfxgate run."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gfxgate import catalog, console, pipeline
from gfxgate.cli import run_flags, run_options
from gfxgate.cli.parsing import Commands, command
from gfxgate.investigate import recent, repeat, trust
from gfxgate.pipeline.recording import Recording
from gfxgate.reports import github, terminal
from gfxgate.reports.model import Report
from gfxgate.request import Request


def add_commands(commands: Commands) -> None:
    run_flags.add_to(command(commands, "run", run))


def run(arguments: argparse.Namespace) -> int:
    """Run PyTorch's tests against a wheel, and give a verdict.

    After `--`, the words from the first flag on go to pytest.
    """
    return carry_out(run_flags.given_in(arguments))


def carry_out(flags: Mapping[str, Any], venv: Path | None = None) -> int:
    settings = catalog.load()
    request = Request.of(run_options.resolve(flags, settings), settings, venv)
    if preview(request):
        return 0
    if not request.previous:
        trust.remember(request.options)
    recording = test(request)
    recent.remember(recording.folder.path, request.options)
    if not request.previous or trust.is_own(request.previous):
        trust.remember_run(recording.run)
    return recording.run.exit_code


def preview(request: Request) -> bool:
    """Carry out --dry-run or --install-only, and say whether either was given."""
    if request.options.dry_run:
        pipeline.dry_run(request)
    elif request.options.install_only:
        pipeline.install(request)
    return request.options.dry_run or request.options.install_only


def test(request: Request) -> Recording:
    """Make the run, or the runs of --repeat, and show the one that gives the exit status."""
    if request.options.repeat == 1:
        return _shown(pipeline.run(request))
    repeats = repeat.run(request)
    _shown(repeats.worst)
    console.say_lines(["", *repeats.lines()])
    return repeats.worst


def _shown(recording: Recording) -> Recording:
    report = Report.of(recording.run, recording.results)
    if stop := recording.run.stop:
        console.note(f"stopped: {stop.message}")
    terminal.show(report, recording.folder.path, recording.run.options.verbose)
    github.publish(report)
    return recording
