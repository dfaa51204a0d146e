"""Commands that find out why: replay, order, bisect."""

import argparse
from pathlib import Path

from msgspec.structs import replace

from gfxgate import catalog, console, pipeline, values, versions
from gfxgate.cli import run_flags, run_options
from gfxgate.cli.parsing import Commands, command
from gfxgate.cli.run import announce
from gfxgate.errors import BadInput
from gfxgate.investigate import bisect, order, replay
from gfxgate.investigate.trials import Sequences
from gfxgate.records import Verdict, digest
from gfxgate.reports import commands as shell
from gfxgate.reports import comparison
from gfxgate.request import Request
from gfxgate.results import compare, merge
from gfxgate.results.folder import RunFolder
from gfxgate.results.merge import Merged
from gfxgate.results.outcomes import FAILURES
from gfxgate.text import count

_ORDER_ANSWERS = {
    "fails-alone": "It fails alone too, so order is not the cause.",
    "random": "The failure is random: the same tests in the same order give different outcomes.",
    "not-reproduced": "It passes after the same tests: the failure was random, or the machine's.",
}


def add_commands(commands: Commands) -> None:
    for name, action in (("replay", replay_run), ("order", find_order)):
        parser = command(commands, name, action)
        parser.add_argument("run", metavar="RUN")
        parser.add_argument(
            "--trust",
            action="store_true",
            help="use the index, repository and folders that the run names",
        )
        run_flags.add_to(parser)

    parser = command(commands, "bisect", find_build)
    parser.add_argument("--good", required=True, type=values.version, metavar="V")
    parser.add_argument("--bad", required=True, type=values.version, metavar="V")
    parser.add_argument(
        "--repeat",
        type=values.whole(1, 1000),
        default=1,
        metavar="N",
        help="passes that make a build good",
    )
    run_flags.add_to(parser)


def _request_like(merged: Merged, arguments: argparse.Namespace) -> Request:
    flags = run_flags.given_in(arguments)
    if "resume" in flags:
        raise BadInput("a replay is a run like any other. Resume it with `gfxgate run --resume`.")
    return replay.request_like(merged.run, flags, catalog.load(), trusted=arguments.trust)


def replay_run(arguments: argparse.Namespace) -> int:
    """Set a run up again, and run its failures or the given ids.

    Each runs alone, or with --in-order after the tests that came before it in its process.
    """
    merged = merge.one(arguments.run)
    targets = replay.chosen(merged, getattr(arguments, "ids", ()))
    if not targets:
        raise BadInput(f"{arguments.run} has no failures. Give the ids to replay.")
    request = _request_like(merged, arguments)
    in_order = request.options.in_order
    ids = [
        test
        for one in targets
        for test in [*(replay.predecessors(merged, one) if in_order else ()), one.id]
    ]
    variants = {target.variant for target in targets}
    request = replay.narrowed(
        request,
        ids,
        isolate=not in_order,
        variant=variants.pop() if len(variants) == 1 else request.options.variant,
    )
    if request.options.dry_run:
        pipeline.dry_run(request)
        return 0
    recording = pipeline.run(request)
    code = announce(recording)
    if recording.run.plan:
        unmatched = compare.differences(merged.run, recording.run)
        console.say_lines(
            ["", *comparison.of_differences("Could not be matched", unmatched)]
            if unmatched
            else ["The set-up matches."]
        )
        now = {result.key: str(result.outcome) for result in recording.results}
        for one in targets:
            outcome = now.get(one.key, "fine" if one.is_file else "not-run")
            console.say(f"{one.label}: was {one.outcome}, now {outcome}")
    return code


def find_order(arguments: argparse.Namespace) -> int:
    """Find the fewest earlier tests that make a test fail. Exits 1 if order is not the cause."""
    merged = merge.one(arguments.run)
    ids: list[str] = getattr(arguments, "ids", [])
    if len(ids) != 1:
        raise BadInput("give one whole id after the run's folder.")
    failed = [
        r
        for r in replay.chosen(merged, ids)
        if not r.is_file and r.attempts and r.attempts[0].outcome in FAILURES
    ]
    if not failed:
        raise BadInput(f"{ids[0]} did not fail in that run. Give a test that did.")
    target, request = failed[0], _request_like(merged, arguments)
    candidates = replay.predecessors(merged, target)
    console.note(f"{count(len(candidates), 'test')} ran before it in its process")
    sequences = Sequences(
        request, target, Path(request.options.out or RunFolder.dated("order").path)
    )
    answer = order.search(candidates, sequences.fails_after)
    if answer.kind != "order":
        console.say(f"{_ORDER_ANSWERS[answer.kind]} ({count(sequences.runs, 'run')})")
        return Verdict.FAILED.exit_code
    console.say_lines(
        [
            f"{target.id} fails after ({count(sequences.runs, 'run')}):",
            *(f"  {test}" for test in answer.culprits),
        ]
    )
    ids, extra = [*answer.culprits, target.id], ["--in-order", "--retries", "0"]
    console.say(f"To see it:\n  {shell.rerun(sequences.last, ids, target.variant, extra)}")
    return 0


def find_build(arguments: argparse.Namespace) -> int:
    """Find the first build on which a test fails. The same command resumes a search."""
    known, flags = catalog.load(), run_flags.given_in(arguments)
    if not flags.get("ids"):
        raise BadInput("give the id of the test that fails.")
    if flags.keys() & {"venv", "wheel", "torch_version", "dry_run", "install_only", "no_install"}:
        raise BadInput(
            "bisect installs and runs each build itself. Drop the options that prevent that."
        )
    flags = {"torch": versions.channel_of(arguments.bad)} | flags | {"resume": False}
    # The test is to be seen as it is: no rule may hide it, and no retry excuse it.
    options = replace(run_options.resolve(flags, known), skips=(), default_skips=False, retries=0)
    name = digest([replace(options.redacted(), timeout=0), arguments.good, arguments.bad])[:8]
    out = Path(options.out or f"results/bisect-{name}").absolute()
    search = bisect.Bisection(Request.of(options, known), out, arguments.repeat)
    console.say_lines(bisect.conclusion(search.search(arguments.good, arguments.bad)))
    return 0
