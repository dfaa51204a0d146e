"""gfxgate run."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from gfxgate import catalog, console, pipeline
from gfxgate.cli import run_flags, run_options, run_suites
from gfxgate.cli.parsing import Commands, command
from gfxgate.errors import BadInput
from gfxgate.investigate import recent, repeat, trust
from gfxgate.pipeline.recording import Recording
from gfxgate.reports import github, terminal
from gfxgate.reports.model import Report
from gfxgate.request import Request
from gfxgate.results import verdict
from gfxgate.results.folder import RunFolder


def add_commands(commands: Commands) -> None:
    run_flags.add_to_run(command(commands, "run", run, add_help=False))


def run(arguments: argparse.Namespace) -> int:
    """Run PyTorch's tests against a wheel, and give a verdict.

    After `--`, the words from the first flag on go to pytest. TheRock's flags are the second
    spellings, and its variables are in brackets.
    """
    return carry_out(run_flags.given_in(arguments))


def carry_out(flags: Mapping[str, Any], venv: Path | None = None) -> int:
    settings = catalog.load()
    flags = run_options.with_variables(flags)
    chosen = run_options.defaults(settings) | flags
    suites = run_suites.named_in(chosen, settings)
    requests = [
        Request.of(run_options.resolve(flags | own, settings), settings, venv)
        for own in (run_suites.flags_for_each(suites, chosen, settings) if suites else [{}])
    ]
    if all(map(preview, requests)):
        return 0
    if not requests[0].previous:
        trust.remember(requests[0].options)
    recordings = _test_suites(requests) if suites else [test(requests[0])]
    for request, recording in zip(requests, recordings, strict=True):
        if not request.previous or trust.is_own(request.previous):
            trust.remember_run(recording.run)
    worst = min(recordings, key=lambda one: (not one.run.interrupted, one.run.verdict.rank))
    recent.remember(worst.folder.path, requests[0].options)
    return worst.run.exit_code


def _test_suites(requests: list[Request]) -> list[Recording]:
    if not requests[0].options.out:
        suites = "-".join(request.suite.name for request in requests)
        out = RunFolder.dated(replace(requests[0].cell, suite=suites).name).path
        requests = [one.with_options(out=str(out / one.suite.name)) for one in requests]
    recordings: list[Recording] = []
    try:
        for recording in pipeline.run_suites(requests):
            recordings.append(_shown(recording))
    except BadInput as error:
        if recordings:  # A gate must not find the suites that have ended and no others.
            for left in map(Recording, requests[len(recordings) :]):
                left.stop_as(replace(recordings[-1].run, stop=left.stop_for(error)))
        raise
    runs = [recording.run for recording in recordings]
    lines = [f"{run.verdict:<10} {run.cell.suite}: {run.reason}" for run in runs]
    console.say_lines(["", *lines, f"Verdict: {verdict.worst(run.verdict for run in runs)}"])
    return recordings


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
