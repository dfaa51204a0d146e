"""Commands that find out why: compare, replay, order, bisect."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from gfxgate import catalog, console, pipeline, preview, versions
from gfxgate.cli import parsing, run_flags, run_options
from gfxgate.cli.parsing import Commands, command
from gfxgate.cli.run import announce
from gfxgate.errors import BadInput
from gfxgate.investigate import bisect, order, replay
from gfxgate.investigate.trials import Sequences
from gfxgate.records import Verdict, digest
from gfxgate.reports import commands as shell
from gfxgate.reports import comparison, parity_csv
from gfxgate.request import Request
from gfxgate.results import compare, merge, parity
from gfxgate.results.compare import Side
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
    parser = command(commands, "compare", compare_runs)
    parser.add_argument(
        "a",
        metavar="A",
        help="a run's folder, a JUnit file or a folder of them; CUDA's under --parity",
    )
    parser.add_argument("b", metavar="B", help="the later one; ROCm's under --parity")
    parser.add_argument("--json", action="store_true")
    parser.add_argument(
        "--parity", action="store_true", help="list the tests that run in A and not in B"
    )
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write the parity report here")
    parser.add_argument(
        "--previous", type=Path, metavar="FILE", help="carry notes over from this CSV"
    )
    parser.add_argument("--categories", type=Path, action="append", default=[], metavar="FILE")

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
    parser.add_argument("--good", required=True, type=parsing.version, metavar="V")
    parser.add_argument("--bad", required=True, type=parsing.version, metavar="V")
    parser.add_argument(
        "--repeat",
        type=parsing.whole(1, 1000),
        default=1,
        metavar="N",
        help="passes that make a build good",
    )
    run_flags.add_to(parser)


def _say(lines: Iterable[str]) -> None:
    console.say("\n".join(lines).rstrip())


def compare_runs(arguments: argparse.Namespace) -> int:
    """Show what changed from A to B. Exits 1 if B has new failures."""
    if not arguments.parity and (arguments.csv or arguments.previous or arguments.categories):
        raise BadInput("--csv, --previous and --categories belong to --parity. Add that.")
    a, b = Side.read(arguments.a), Side.read(arguments.b)
    a, b = a.aligned_with(b), b.aligned_with(a)
    if arguments.parity:
        return _compare_parity(a, b, arguments)
    found = compare.compare(a, b)
    for warning in found.warnings:
        console.warn(warning)
    if arguments.json:
        console.say_json(found)
    else:
        _say(comparison.of_runs(found))
    return 1 if found.newly_failing else 0


def _compare_parity(cuda: Side, rocm: Side, arguments: argparse.Namespace) -> int:
    found = parity.measure(cuda, rocm, parity.load_categories(arguments.categories))
    warnings = list(compare.unlikeness(cuda, rocm))
    for warning in warnings:
        console.warn(warning)
    if arguments.csv:
        # Notes in the file that is about to be replaced count as well.
        sources = [arguments.previous] if arguments.previous else []
        sources += [arguments.csv] if arguments.csv.is_file() else []
        parity_csv.write(arguments.csv, found, parity_csv.read_notes(sources) if sources else None)
    if arguments.json:
        summary = {
            "disagreement": found.disagreement,
            "cuda_total": found.cuda_total,
            "rocm_only": found.rocm_only,
        }
        console.say_json(
            summary
            | {"warnings": warnings, "gaps": found.gaps, "rocm_failures": found.rocm_failures}
        )
    else:
        _say(comparison.of_parity(found))
    return 0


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
        preview.show(request)
        return 0
    recording = pipeline.run(request)
    code = announce(recording)
    if recording.run.plan:
        unmatched = compare.differences(merged.run, recording.run)
        _say(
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
    _say(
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
    _say(bisect.conclusion(search.search(arguments.good, arguments.bad)))
    return 0
