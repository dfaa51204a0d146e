"""gfxgate skips suggest and audit: changing the rules by the evidence of runs."""

import argparse
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from gfxgate import console, ids, pipeline, typed_names, values
from gfxgate.catalog import Catalog
from gfxgate.catalog import load as load_catalog
from gfxgate.cli import run_flags, run_options
from gfxgate.cli.history import file
from gfxgate.cli.parsing import Commands, Parser, command
from gfxgate.cli.skips import rule_files
from gfxgate.errors import BadInput
from gfxgate.history.evidence import evidence_in
from gfxgate.history.storage import reading
from gfxgate.options import Options, Role
from gfxgate.records import Rule
from gfxgate.request import Request
from gfxgate.results import summaries
from gfxgate.results.folder import RunFolder
from gfxgate.rules import load, write
from gfxgate.rules.upkeep import audit, folders, renames, suggest
from gfxgate.rules.upkeep.evidence import Evidence
from gfxgate.text import nearest, some

_NEW_RUNS_ONLY = "an audit makes whole new runs. Use `gfxgate run --debug` with that option."
_AUDIT = run_flags.Accepts(
    refuses={Role.RESUME | Role.PREVIEW: _NEW_RUNS_ONLY},
    sets=("debug", "known_failures", "retries", "max_retried"),
)


def add_commands(commands: Commands) -> None:
    parser = command(commands, "suggest", suggest_rules)
    parser.add_argument("runs", nargs="*", metavar="RUN", help="run folders (none: the history)")
    parser.add_argument(
        "--write", type=Path, metavar="DIR", help="add the rules to the files in DIR"
    )
    parser.add_argument(
        "--excuse",
        action="append",
        default=[],
        metavar="TEST",
        help="write a rule for it even if it is a regression or shows a broken wheel; repeatable",
    )
    _add_history_flags(parser)
    rule_files.add_flags(parser)

    parser = command(commands, "audit", audit_rules)
    parser.add_argument(
        "--repeat",
        type=values.whole(0, 1000),
        metavar="N",
        help="runs to make (1, or 0 with --history); 0 needs no GPU",
    )
    parser.add_argument(
        "--runs",
        nargs="+",
        action="extend",
        default=[],
        metavar="RUN",
        help="more evidence: earlier runs, and those of other cells",
    )
    parser.add_argument(
        "--write", action="store_true", help="remove the stale names, and follow renames"
    )
    _add_history_flags(parser)
    run_flags.add_to(parser, _AUDIT)


def _add_history_flags(parser: Parser) -> None:
    file.add_flag(parser, "take evidence from this history file")
    parser.add_argument(
        "--days", type=file.days(1), metavar="N", help="only the history's last N days"
    )


def _history(arguments: argparse.Namespace, rules: Sequence[Rule], *, needed: bool) -> Evidence:
    """The evidence of the history file, if a flag asks for it or there is no other."""
    if not (arguments.history or arguments.days or needed):
        return Evidence()
    filters = reading.RunFilter(since=summaries.days_ago(arguments.days) if arguments.days else "")
    with reading.opened(file.named_or_default(arguments)) as history:
        return evidence_in(history, filters, rules)


def suggest_rules(arguments: argparse.Namespace) -> int:
    """Turn unexpected failures into rules."""
    evidence = _history(arguments, [], needed=not arguments.runs)
    for problem in folders.add_runs(evidence, arguments.runs) if arguments.runs else ():
        console.warn(problem)
    for cell, sources in evidence.sources.items():
        if any(source.blocked and not source.from_history for source in sources):
            console.warn(f"{cell.name} was blocked, so its failures prove nothing")

    folder = arguments.write or Path("skips")
    paths = [str(folder)] if folder.is_dir() else []
    paths += () if arguments.skips else _rule_files_of_the_runs(evidence)
    loaded = rule_files.loaded(arguments, load_catalog(), paths)
    renamed = _renames(loaded.rules, evidence)
    extended = [replace(rename.rule, tests=rename.new) for rename in renamed]
    found = suggest.suggest(evidence, [*loaded.rules, *extended], _asked_for(arguments, evidence))
    for why, tests in found.refused.items():
        advice = ". Name a test with --excuse to get one all the same." * why.can_be_overruled
        console.warn(f"no new rule for {some(tests)}: {why}{advice}")

    edits = rule_files.edits(loaded, ((one.rule, one.old, one.names) for one in renamed))
    changes = write.appending(folder, found.texts(), edits)
    # Only the folder that was named is written to. A rename elsewhere is shown.
    own = [one for one in changes if arguments.write and _is_in(one.path, folder)]
    rule_files.save(own)
    rule_files.show(change for change in changes if change not in own)
    if not changes:
        console.note("nothing to suggest")
    return 0


def _asked_for(arguments: argparse.Namespace, evidence: Evidence) -> set[str]:
    """The failed tests that --excuse names."""
    if not arguments.excuse:
        return set()
    failed = [
        test
        for tests in evidence.files.values()
        for test, seen in tests.items()
        if any(one.failure for one in seen)
    ]
    asked_for: set[str] = set()
    for word in arguments.excuse:
        named = typed_names.in_results([word], failed)
        own = [test for test in failed if any(test == n or ids.is_under(test, n) for n in named)]
        if not own:
            raise BadInput(f"--excuse {word}: no such test failed.{nearest(word, failed)}")
        asked_for.update(own)
    return asked_for


def _rule_files_of_the_runs(evidence: Evidence) -> list[str]:
    """Those that each cell's latest run was given, as far as they exist here."""
    latest = (sources[-1].run for sources in evidence.sources.values())
    paths = dict.fromkeys(path for run in latest for path in run.options.skips)
    return list(filter(os.path.exists, paths))


def _renames(rules: Sequence[Rule], evidence: Evidence) -> list[renames.Rename]:
    found = renames.find(rules, evidence)
    for rename in found:
        console.note(f"rename: {rename.rule.source} {rename}")
    return found


def _is_in(path: Path, folder: Path) -> bool:
    return path.parent.resolve().is_relative_to(folder.resolve())


def audit_rules(arguments: argparse.Namespace) -> int:
    """Run only the tests that rules cover, and say which rules are stale."""
    catalog = load_catalog()
    options = run_options.resolve(run_flags.given_in(arguments), catalog)
    if options.dry_run or options.install_only:
        raise BadInput(f"gfxgate.toml asks for a preview, but {_NEW_RUNS_ONLY}")
    loaded = load.load(catalog, options.skips, shipped=options.default_skips).checked()
    repeat = arguments.repeat
    if repeat is None:
        repeat = 0 if arguments.history else 1
    evidence = _history(arguments, loaded.rules, needed=not (repeat or arguments.runs))
    if problems := folders.add_runs(evidence, arguments.runs) if arguments.runs else []:
        raise BadInput(
            f"no rule is judged, since a run that is lost may have failed. {problems[0]}"
        )
    for recording in _new_runs(options, catalog, repeat):
        if stop := recording.run.stop:
            console.note(f"error: the audit did not finish, so no rule is judged: {stop.message}")
            return recording.run.exit_code
        evidence.add(recording.run, recording.results)

    findings = audit.examine(loaded.rules, evidence, catalog)
    for finding in sorted(findings, key=lambda finding: finding.state):
        advice = f": {finding.advice()}" if finding.advice() else ""
        console.say(f"{finding.state:<16} {finding.rule.source} {finding.name}{advice}")
    states = Counter(finding.state for finding in findings)
    totals = ", ".join(f"{number:,} {state}" for state, number in sorted(states.items()))
    console.say(totals or "No rule applies.")

    replaced: list[tuple[Rule, str, Sequence[str]]] = [
        (one.rule, one.name, ()) for one in findings if one.removable
    ]
    replaced += ((one.rule, one.old, one.names) for one in _renames(loaded.rules, evidence))
    families = [(one.rule, one.name, own) for one in findings if (own := one.untestable_families)]
    changes = rule_files.edits(loaded, replaced, families)
    (rule_files.save if arguments.write else rule_files.show)(changes)
    return 0


def _new_runs(options: Options, catalog: Catalog, repeat: int) -> Iterator[pipeline.Recording]:
    if not repeat:
        return
    options = replace(options, debug=True, known_failures="run", retries=0)
    Request.of(options, catalog)  # Refuse bad options before making a folder.
    out = Path(options.out or RunFolder.dated("audit").path)
    for number in range(1, repeat + 1):
        own = out / str(number) if repeat > 1 else out
        yield pipeline.run(Request.of(replace(options, out=str(own)), catalog))
