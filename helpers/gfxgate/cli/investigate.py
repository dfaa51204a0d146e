"""Commands that find the cause of a failure by making runs: replay, order, bisect."""

import argparse
from pathlib import Path

from msgspec.structs import replace

from gfxgate import catalog, console, values, versions
from gfxgate.cli import run, run_flags, run_options, targets
from gfxgate.cli.parsing import Commands, command
from gfxgate.cli.run_flags import Accepts
from gfxgate.cli.targets import Targets
from gfxgate.commands import rerun
from gfxgate.errors import BadInput
from gfxgate.investigate import bisect, order, recent, recorded, replay
from gfxgate.investigate.trials import Sequences
from gfxgate.options import Role
from gfxgate.records import Verdict
from gfxgate.reports import comparison
from gfxgate.request import Request
from gfxgate.results import compare
from gfxgate.results.folder import RunFolder
from gfxgate.results.merge import Merged
from gfxgate.results.outcomes import FAILURES
from gfxgate.text import count

_ORDER_ANSWERS = {
    "fails-alone": "It fails alone too, so order is not the cause.",
    "random": "The failure is random: the same tests in the same order give different outcomes.",
    "not-reproduced": "It passes after the same tests: the failure was random, or the machine's.",
}
_REPLAY = Accepts(
    ignores=Role.GROUPS,
    refuses={Role.RESUME: "a replay is a run like any other. Use `gfxgate run --resume`."},
    sets=["isolate"],
    ids=(targets.HELP, targets.METAVAR),
)
_ORDER = Accepts(
    ignores=Role.GROUPS | Role.DURATIONS | Role.RETRIES | Role.REPEAT,
    refuses={
        Role.FILTER | Role.SHARDING: "the search chooses the tests of each run. Drop it.",
        "isolate": "the search needs its tests in one process. Drop it.",
        Role.RESUME: "a search cannot be resumed. Drop it, and give a new --out.",
    },
    sets=["in_order", "workers", "variant"],
    ids=(targets.HELP, targets.METAVAR),
)
_BISECT = Accepts(
    ignores=Role.GROUPS | Role.DURATIONS | Role.RULES | Role.RETRIES | Role.RESUME,
    refuses={
        Role.BUILD | Role.PREVIEW | Role.OFFLINE: "bisect installs and runs each build itself.",
        Role.SHARDING: "each build must run all of the tests. Drop it.",
        "debug": "bisect runs without rules. Drop it.",
    },
)


def add_commands(commands: Commands) -> None:
    for name, action, accepts in (("replay", replay_run, _REPLAY), ("order", find_order, _ORDER)):
        parser = command(commands, name, action)
        targets.add_trust(parser)
        run_flags.add_to(parser, accepts)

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
    run_flags.add_to(parser, _BISECT)


def _request_like(merged: Merged, arguments: argparse.Namespace) -> Request:
    flags = run_options.with_shards_checked(run_flags.given_in(arguments))
    return recorded.request_like(merged.run, flags, catalog.load(), trusted=arguments.trust)


def replay_run(arguments: argparse.Namespace) -> int:
    """Set a run up again, and run its failures or the given tests.

    Each runs alone, or with --in-order after the tests that came before it in its process.
    """
    asked = Targets.of(arguments)
    merged = asked.load()
    if not (results := asked.results_in(merged)):
        raise BadInput(f"{asked.path} has no failures. Give the ids to replay.")
    request = replay.of_results(_request_like(merged, arguments), merged, results)
    if run.preview(request):
        return 0
    recording = run.test(request)
    if recording.run.verdict is Verdict.FAILED and Path(asked.path).absolute() != recent.last():
        recent.remember(recording.folder.path, request.options)  # For `debug` and `issue`.
    if recording.run.plan:
        unmatched = compare.differences(merged.run, recording.run)
        console.say_lines(
            ["", *comparison.of_differences("Could not be matched", unmatched)]
            if unmatched
            else ["The set-up matches."]
        )
        now = {result.key: str(result.outcome) for result in recording.results}
        for one in results:
            outcome = now.get(one.key, "fine" if one.is_file else "not-run")
            console.say(f"{one.label}: was {one.outcome}, now {outcome}")
    return recording.run.exit_code


def find_order(arguments: argparse.Namespace) -> int:
    """Find the fewest earlier tests that make a test fail. Exits 1 if order is not the cause."""
    asked = Targets.of(arguments)
    merged = asked.load()
    named = [result for result in asked.results_in(merged) if not result.is_file]
    failed = [one for one in named if one.attempts and one.attempts[0].outcome in FAILURES]
    if asked.names and not failed:
        raise BadInput(f"{' '.join(asked.names)} did not fail in that run. Give a test that did.")
    target, request = targets.only_test(failed), _request_like(merged, arguments)
    candidates = replay.predecessors(merged, target)
    console.note(f"{count(len(candidates), 'test')} ran before it in its process")
    if run.preview(replay.narrowed(request, [*candidates, target.id], variant=target.variant)):
        return 0
    out = Path(request.options.out or RunFolder.dated("order").path)
    sequences = Sequences(request, target, out)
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
    tests = [*answer.culprits, target.id]
    console.say(f"To see it:\n  {rerun(sequences.last, tests, target.variant, in_order=True)}")
    return 0


def find_build(arguments: argparse.Namespace) -> int:
    """Find the first build on which a test fails. The same command resumes a search."""
    settings, flags = catalog.load(), run_flags.given_in(arguments)
    if not flags.get("ids"):
        raise BadInput("give the id of the test that fails.")
    flags = {"torch": versions.channel_of(arguments.bad)} | flags
    # No rule may hide the test, and no retry excuse it.
    options = replace(
        run_options.resolve(flags, settings), skips=(), default_skips=False, retries=0
    )
    search = bisect.Bisection(Request.of(options, settings), arguments.repeat)
    console.say_lines(bisect.conclusion(search.search(arguments.good, arguments.bad)))
    return 0
