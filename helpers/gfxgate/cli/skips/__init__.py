"""gfxgate skips: commands that look after the rules."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from gfxgate import console, files, ids, paths, typed_names, values, versions
from gfxgate.catalog import SYSTEMS
from gfxgate.catalog import load as load_catalog
from gfxgate.cli import run_options
from gfxgate.cli.parsing import Commands, command
from gfxgate.cli.skips import rule_files, upkeep
from gfxgate.errors import BadInput
from gfxgate.records import Rule
from gfxgate.results import merge
from gfxgate.rules import load, lookup, write
from gfxgate.rules.conditions import Setup, describe
from gfxgate.rules.match import Matcher
from gfxgate.rules.upkeep import importer, upstreaming
from gfxgate.text import count
from gfxgate.tree import TestTree


def add_commands(commands: Commands) -> None:
    skips = commands.add_parser("skips", help="Look after the rules for known failures.")
    commands = skips.add_subparsers(title="commands", metavar="COMMAND", required=True)

    parser = command(commands, "list", list_rules)
    parser.add_argument("test", nargs="*", metavar="TEST", help="an id, a file or a bare name")
    parser.add_argument("--torch", metavar="CHANNEL")
    parser.add_argument("--family")
    parser.add_argument("--os", choices=SYSTEMS)
    parser.add_argument("--python", type=values.python, metavar="X.Y")
    parser.add_argument("--rocm", type=values.version, metavar="V")
    parser.add_argument("--suite")
    parser.add_argument("--json", action="store_true")
    rule_files.add_flags(parser)

    parser = command(commands, "lint", lint)
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="files or folders (the shipped rules and those in gfxgate.toml)",
    )
    command(commands, "schema", schema)

    upkeep.add_commands(commands)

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
    parser.add_argument("test", nargs="+", metavar="TEST")
    parser.add_argument(
        "--pytorch-dir", type=Path, metavar="DIR", help="(the checkout fetched last)"
    )
    rule_files.add_flags(parser)


def list_rules(arguments: argparse.Namespace) -> int:
    """Show the rules that apply, or why a test is hidden. What is not given may be anything."""
    catalog = load_catalog()
    family = catalog.family(arguments.family) if arguments.family else None
    channel = catalog.channel(arguments.torch).name if arguments.torch else None
    setup = Setup(
        family=family.name if family else None,
        targets=family.targets if family else (),
        os=arguments.os,
        torch=versions.AFTER_EVERY_RELEASE if channel == versions.NIGHTLY else channel,
        rocm="" if family and family.kind != "rocm" else arguments.rocm,
        python=arguments.python,
        suite=catalog.suite(arguments.suite).name if arguments.suite else None,
    )
    rules = rule_files.loaded(arguments, catalog).rules
    test = _one_name(arguments.test, rules) if arguments.test else ""
    rules = lookup.naming(rules, test) if test else rules
    applying = list(filter(setup.admits, rules))
    if arguments.json:
        console.say_json(applying)
        return 0
    for rule in applying:
        console.say(f"{rule.source}  {rule.action}  {rule.file}  ({describe(rule)})")
        exact = "  (exact)" if rule.exact else ""
        listed = "".join(f"    {name}{exact}\n" for name in rule.tests)
        errors = "".join(f"  error: {text}\n" for text in rule.error)
        console.say(f"{listed}{errors}  {rule.reason} {rule.issue}\n")
    if not test:
        console.say(f"{len(applying):,} of {count(len(rules), 'rule')} apply.")
        return 0
    for rule in (rule for rule in rules if rule not in applying):
        unmet = " and ".join(setup.unmet(rule))
        console.say(f"{rule.source} names it, but not for this {unmet} ({describe(rule)}).")
    winner = applying[Matcher(applying).winner(range(len(applying)))] if applying else None
    if not winner:
        console.say(f"No rule applies to {test}.")
    else:
        proviso = ", if it raises that error" if winner.error else ""
        console.say(f"{winner.source} decides: {winner.action}{proviso}.")
    return 0


def _one_name(words: Sequence[str], rules: Sequence[Rule]) -> str:
    """A test as `run` takes it, spelled as an id whose file or class may be missing."""
    joined = typed_names.joined(words)
    if len(joined) != 1:
        raise BadInput(f"give one test, not {count(len(joined), 'test')}.")
    if ids.file_of(joined[0]).endswith(".py"):
        return typed_names.in_results(joined, (rule.file for rule in rules))[0]
    return joined[0].removeprefix(ids.SEPARATOR)


def lint(arguments: argparse.Namespace) -> int:
    """Report every problem in rule files."""
    catalog = load_catalog()
    paths = arguments.paths or run_options.defaults(catalog).get("skips", ())
    loaded = load.load(catalog, paths, shipped=not arguments.paths)
    problems = loaded.problems + loaded.repeats
    for problem in problems:
        console.say(problem)
    console.say(f"{count(len(loaded.rules), 'sound rule')}, {count(len(problems), 'problem')}")
    return BadInput.exit_code if problems else 0


def schema(arguments: argparse.Namespace) -> int:
    """Print the JSON Schema of rule files, for editors."""
    console.say_verbatim(files.read_text(Path(load.__file__).with_name("schema.json")).rstrip())
    return 0


def import_rules(arguments: argparse.Namespace) -> int:
    """Convert TheRock's skip lists, or PyTorch's disabled tests, into rule files."""
    tests = None
    if arguments.against:
        results = (
            result for merged in merge.found_in([arguments.against]) for result in merged.results
        )
        tests = list(dict.fromkeys(result.id for result in results if not result.is_file))
    catalog, out = load_catalog(), arguments.out
    existing = load.load(catalog, [out] if out.is_dir() else [], shipped=False).rules
    imported = importer.accepted(importer.convert(arguments.path, tests), catalog, existing)
    for remark in imported.remarks:
        console.say(remark)
    texts = [(rule.file, write.render(rule)) for rule in imported.rules]
    rule_files.save(write.appending(arguments.out, texts))
    console.say(f"{count(imported.names, 'name')} in {count(len(imported.rules), 'rule')}")
    return 0


def upstream(arguments: argparse.Namespace) -> int:
    """Print what it takes to move a test's rule into PyTorch. Sends nothing."""
    catalog = load_catalog()
    rules = rule_files.loaded(arguments, catalog).rules
    typed = _one_name(arguments.test, rules)
    rules = lookup.naming(rules, typed)
    file, owner, name = lookup.parts(typed)
    if not rules or not name:
        raise BadInput(f"no rule names a test {typed}. `gfxgate skips list` shows what they name.")
    root = arguments.pytorch_dir or run_options.defaults(catalog).get("pytorch_dir")
    if root and not TestTree.checkout(root).exists:
        raise BadInput(f"--pytorch-dir {root} has no test/ folder. Check the path.")
    fetched = (path for path in paths.checkouts() if TestTree.checkout(path).exists)
    root = root or max(fetched, key=lambda path: path.stat().st_mtime, default=None)
    for rule in rules:
        test = ids.join(file or rule.file, owner, name)
        console.say(
            "\n".join(
                upstreaming.advice(test, rule, catalog, TestTree.checkout(root) if root else None)
            )
            + "\n"
        )
    return 0
