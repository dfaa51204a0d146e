"""gfxgate skips: commands that look after the rules."""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from gfxgate import catalog, console, files, pipeline, values, versions
from gfxgate.catalog import SYSTEMS, Catalog
from gfxgate.cli import run_flags, run_options
from gfxgate.cli.parsing import Commands, Parser, command
from gfxgate.errors import BadInput
from gfxgate.options import Options
from gfxgate.records import Rule, Run
from gfxgate.request import Request
from gfxgate.results import merge
from gfxgate.results.folder import RunFolder
from gfxgate.results.outcomes import Result
from gfxgate.rules import audit, importer, load, lookup, suggest, upstreaming, write
from gfxgate.rules.conditions import Setup, describe
from gfxgate.rules.match import Matcher
from gfxgate.rules.write import Change
from gfxgate.text import count
from gfxgate.tree import TestTree

_NEWER_THAN_ANY_RELEASE = "2.999"


def add_commands(commands: Commands) -> None:
    skips = commands.add_parser("skips", help="Look after the rules for known failures.")
    commands = skips.add_subparsers(title="commands", metavar="COMMAND", required=True)

    parser = command(commands, "list", list_rules)
    parser.add_argument("test", nargs="?", metavar="TEST", help="an id, a file or a bare name")
    parser.add_argument("--torch", metavar="CHANNEL")
    parser.add_argument("--family")
    parser.add_argument("--os", choices=SYSTEMS)
    parser.add_argument("--python", type=values.python, metavar="X.Y")
    parser.add_argument("--rocm", type=values.version, metavar="V")
    parser.add_argument("--suite")
    parser.add_argument("--json", action="store_true")
    _add_rule_sources(parser)

    parser = command(commands, "lint", lint)
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="files or folders (the shipped rules and those in gfxgate.toml)",
    )
    command(commands, "schema", schema)

    parser = command(commands, "suggest", suggest_rules)
    parser.add_argument("runs", nargs="+", metavar="RUN")
    parser.add_argument(
        "--write", type=Path, metavar="DIR", help="add the rules to the files in DIR"
    )

    parser = command(commands, "audit", audit_rules)
    parser.add_argument(
        "--repeat",
        type=values.whole(0, 1000),
        default=1,
        metavar="N",
        help="runs to make; 0 judges by --runs alone",
    )
    parser.add_argument(
        "--runs",
        nargs="+",
        action="extend",
        default=[],
        metavar="RUN",
        help="evidence from other cells",
    )
    parser.add_argument(
        "--write", action="store_true", help="remove the names that are proved stale"
    )
    run_flags.add_to(parser)

    parser = command(commands, "import", import_rules)
    parser.add_argument(
        "path",
        type=Path,
        metavar="PATH",
        help="TheRock's skip_tests, or PyTorch's disabled-tests JSON",
    )
    parser.add_argument("--out", required=True, type=Path, metavar="DIR")
    parser.add_argument(
        "--against", metavar="RUN", help="narrow substrings to this run's whole names"
    )

    parser = command(commands, "upstream", upstream)
    parser.add_argument("test", metavar="TEST")
    parser.add_argument(
        "--pytorch-dir", type=Path, metavar="DIR", help="(the checkout fetched last)"
    )
    _add_rule_sources(parser)


def _add_rule_sources(parser: Parser) -> None:
    parser.add_argument("--skips", action="append", metavar="PATH")
    parser.add_argument("--default-skips", action=argparse.BooleanOptionalAction)


def _rules(arguments: argparse.Namespace, known: Catalog) -> list[Rule]:
    options = Options(**(run_options.defaults(known) | run_flags.given_in(arguments)))
    return load.load(known, options.skips, shipped=options.default_skips).checked().rules


def list_rules(arguments: argparse.Namespace) -> int:
    """Show the rules that apply, or why a test is hidden. What is not given may be anything."""
    known = catalog.load()
    family = known.family(arguments.family) if arguments.family else None
    channel = known.channel(arguments.torch).name if arguments.torch else None
    setup = Setup(
        family=family.name if family else None,
        targets=family.targets if family else (),
        os=arguments.os,
        torch=_NEWER_THAN_ANY_RELEASE if channel == versions.NIGHTLY else channel,
        rocm="" if family and family.kind != "rocm" else arguments.rocm,
        python=arguments.python,
        suite=known.suite(arguments.suite).name if arguments.suite else None,
    )
    rules = _rules(arguments, known)
    rules = lookup.naming(rules, arguments.test) if arguments.test else rules
    applying = list(filter(setup.admits, rules))
    if arguments.json:
        console.say_json(applying)
        return 0
    for rule in applying:
        console.say(f"{rule.source}  {rule.action}  {rule.file}  ({describe(rule)})")
        names = "".join(f"    {name}\n" for name in rule.tests)
        errors = "".join(f"  error: {text}\n" for text in rule.error)
        console.say(f"{names}{errors}  {rule.reason} {rule.issue}\n")
    if not arguments.test:
        console.say(f"{len(applying):,} of {count(len(rules), 'rule')} apply.")
        return 0
    for rule in (rule for rule in rules if rule not in applying):
        unmet = " and ".join(setup.unmet(rule))
        console.say(f"{rule.source} names it, but not for this {unmet} ({describe(rule)}).")
    winner = applying[Matcher(applying).winner(range(len(applying)))] if applying else None
    console.say(
        f"{winner.source} decides: {winner.action}."
        if winner
        else f"No rule applies to {arguments.test}."
    )
    return 0


def lint(arguments: argparse.Namespace) -> int:
    """Report every problem in rule files."""
    known = catalog.load()
    paths = arguments.paths or run_options.defaults(known).get("skips", ())
    loaded = load.load(known, paths, shipped=not arguments.paths)
    problems = loaded.problems + loaded.repeats
    for problem in problems:
        console.say(problem)
    console.say(f"{count(len(loaded.rules), 'sound rule')}, {count(len(problems), 'problem')}")
    return BadInput.exit_code if problems else 0


def schema(arguments: argparse.Namespace) -> int:
    """Print the JSON Schema of rule files, for editors."""
    console.say(files.read_text(Path(load.__file__).with_name("schema.json")).rstrip())
    return 0


def suggest_rules(arguments: argparse.Namespace) -> int:
    """Turn unexpected failures into rules."""
    survey = merge.found_in(arguments.runs)
    for problem in survey.problems:
        console.warn(problem)
    changes = write.appending(arguments.write or Path("skips"), suggest.suggest(survey))
    _apply(changes, really=bool(arguments.write))
    if not changes:
        console.note("nothing to suggest")
    return 0


def _apply(changes: Sequence[Change], *, really: bool) -> None:
    for change in changes:
        if really:
            change.save()
        console.say(f"wrote {change.path}" if really else change.diff())


def audit_rules(arguments: argparse.Namespace) -> int:
    """Run only the tests that rules cover, and say which rules are stale."""
    known = catalog.load()
    options = run_options.resolve(run_flags.given_in(arguments), known)
    if options.resume or options.dry_run or options.install_only:
        raise BadInput("an audit makes whole new runs. Use `gfxgate run --debug` with that option.")
    loaded = load.load(known, options.skips, shipped=options.default_skips).checked()
    evidence: list[tuple[Run, Sequence[Result]]] = []
    if arguments.runs:
        evidence += ((merged.run, merged.results) for merged in merge.found_in(arguments.runs))
    for run, results in _audit_runs(options, known, arguments.repeat):
        if run.stop:
            console.note(
                f"error: the audit did not finish, so no rule is judged: {run.stop.message}"
            )
            return run.exit_code
        evidence.append((run, results))

    findings = audit.examine(loaded.rules, evidence, known)
    for finding in sorted(findings, key=lambda finding: finding.state):
        advice = f": {finding.advice()}" if finding.advice() else ""
        console.say(f"{finding.state:<16} {finding.rule.source} {finding.name}{advice}")
    states = Counter(finding.state for finding in findings)
    console.say(
        ", ".join(f"{number:,} {state}" for state, number in sorted(states.items()))
        or "No rule applies."
    )
    _apply(audit.removals(findings, loaded), really=arguments.write)
    return 0


def _audit_runs(
    options: Options, known: Catalog, repeat: int
) -> Iterator[tuple[Run, list[Result]]]:
    options = replace(options, debug=True, known_failures="run", retries=0)
    for number in range(1, repeat + 1):
        if number == 1:
            Request.of(options, known)  # Refuse bad options before making a folder.
            options = replace(options, out=options.out or str(RunFolder.dated("audit").path))
        out = str(Path(options.out, str(number))) if repeat > 1 else options.out
        recording = pipeline.run(Request.of(replace(options, out=out), known))
        yield recording.run, recording.results


def import_rules(arguments: argparse.Namespace) -> int:
    """Convert TheRock's skip lists, or PyTorch's disabled tests, into rule files."""
    ids = None
    if arguments.against:
        results = (
            result for merged in merge.found_in([arguments.against]) for result in merged.results
        )
        ids = list(dict.fromkeys(result.id for result in results if not result.is_file))
    imported = importer.convert(arguments.path, ids)
    for remark in imported.remarks:
        console.say(remark)
    texts = [(rule.file, write.render(rule)) for rule in imported.rules]
    _apply(write.appending(arguments.out, texts), really=True)
    console.say(f"{count(imported.names, 'name')} in {count(len(imported.rules), 'rule')}")
    return 0


def upstream(arguments: argparse.Namespace) -> int:
    """Print what it takes to move a test's rule into PyTorch. Sends nothing."""
    known = catalog.load()
    rules = lookup.naming(_rules(arguments, known), arguments.test)
    file, owner, name = lookup.parts(arguments.test)
    if not rules or not name:
        raise BadInput(
            f"no rule names a test {arguments.test}. `gfxgate skips list` shows what they name."
        )
    root = arguments.pytorch_dir or run_options.defaults(known).get("pytorch_dir")
    if root and not Path(root, "test").is_dir():
        raise BadInput(f"--pytorch-dir {root} has no test/ folder. Check the path.")
    fetched = (path.parent for path in files.home().glob("sources/[0-9a-f]*/test"))
    root = root or max(fetched, key=lambda path: path.stat().st_mtime, default=None)
    for rule in rules:
        test = "::".join(filter(None, [file or rule.file, owner, name]))
        console.say(
            "\n".join(
                upstreaming.advice(test, rule, known, TestTree.checkout(root) if root else None)
            )
            + "\n"
        )
    return 0
