"""gfxgate run."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gfxgate import catalog, console, pipeline
from gfxgate.cli import run_flags, run_options
from gfxgate.cli.parsing import Commands, command
from gfxgate.investigate import trust
from gfxgate.pipeline.recording import Recording
from gfxgate.reports import github, terminal
from gfxgate.reports.model import Report
from gfxgate.request import Request


def add_commands(commands: Commands) -> None:
    run_flags.add_to(command(commands, "run", run))


def run(arguments: argparse.Namespace) -> int:
    """Run PyTorch's tests against a wheel, and give a verdict."""
    return carry_out(run_flags.given_in(arguments))


def carry_out(flags: Mapping[str, Any], venv: Path | None = None) -> int:
    known = catalog.load()
    request = Request.of(run_options.resolve(flags, known), known, venv)
    if request.options.dry_run:
        pipeline.dry_run(request)
        return 0
    if request.options.install_only:
        pipeline.install(request)
        return 0
    if not request.previous:
        trust.remember(request.options)
    return announce(pipeline.run(request))


def announce(recording: Recording) -> int:
    story = Report.of(recording.run, recording.results)
    if stop := recording.run.stop:
        console.note(f"stopped: {stop.message}")
    terminal.show(story, recording.folder.path)
    github.publish(story)
    return recording.run.exit_code
