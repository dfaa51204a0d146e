"""Turning other tools' skip lists into rule files."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from gfxgate.catalog import Catalog
from gfxgate.errors import BadInput
from gfxgate.ids import file_of, name_of, split_class
from gfxgate.records import Rule
from gfxgate.rules import disabled, keywords, load, therock
from gfxgate.rules.conditions import ranges, release
from gfxgate.rules.therock import Entry
from gfxgate.text import clip, some, wildcard

# What PyTorch appends to a test's name when it generates variants for devices and dtypes.
_GENERATED = r"(_.+)?_(cuda|cpu)(_[a-z]+\d*)*|\[.*\]"


@dataclass(frozen=True)
class Imported:
    rules: list[Rule]
    names: int
    remarks: list[str]


def convert(path: Path, ids: Sequence[str] | None) -> Imported:
    """`ids` are those of a run; with them, substrings are narrowed to whole names."""
    if not path.exists():
        raise BadInput(f"{path}: there is no such file or folder. Check the path.")
    if path.suffix.lower() == ".json":
        rules, remarks = disabled.as_rules(path)
        return Imported(rules, len({rule.tests[0] for rule in rules}), remarks)
    if not (lists := therock.lists_in(path)):
        raise BadInput(f"{path} is neither TheRock's skip_tests folder nor PyTorch's .json list.")
    listing = therock.read(lists)
    remarks = listing.remarks
    rules = []
    for entries in _by_name_and_section(listing.entries):
        for file, name in keywords.patterns_of(entries[0].name):
            rule = replace(_broad_rule(entries, newest=_newest(lists)), file=file, tests=(name,))
            rules += [rule] if ids is None else _narrowed(rule, entries, ids, remarks)
    return Imported(_joined(rules), len({entry.name for entry in listing.entries}), remarks)


def _newest(lists: Iterable[Path]) -> str:
    """The newest list stands for nightly too, so its range is left open."""
    numbered = [path.stem.lower().removeprefix("pytorch_") for path in lists]
    return max(filter(release, numbered), key=release, default="")


def _by_name_and_section(entries: Iterable[Entry]) -> Iterable[list[Entry]]:
    groups: defaultdict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in entries:
        groups[entry.name, entry.section].append(entry)
    return groups.values()


def _broad_rule(entries: list[Entry], newest: str) -> Rule:
    entry = next((one for one in reversed(entries) if one.comment), entries[0])
    versions = {one.version for one in entries}
    link = re.search(r"https://github\.com/[\w./-]+/(issues|pull)/\d+", entry.comment)
    return Rule(
        file="*",
        tests=(),
        reason=" ".join(clip(entry.reason, 500).split()),
        issue=link[0] if link else "",
        family=entry.family,
        os=entry.os,
        torch=() if "" in versions else ranges(versions, newest),
    )


def _narrowed(
    rule: Rule, entries: list[Entry], ids: Sequence[str], remarks: list[str]
) -> list[Rule]:
    """Keep the tests that were meant: those of that very name, or else generated from it."""
    source = entries[0].source
    owner, name = (part.strip("*") for part in split_class(rule.tests[0]))
    # pytest's -k ignores case, and looks at the file and the class too.
    words = [word.lower() for word in f"{rule.file}*{owner}*{name}".split("*")]
    hidden = [test for test in ids if all(word in test.lower() for word in words)]
    names = {test: split_class(name_of(test))[1] for test in hidden}
    meant = (
        [test for test in hidden if names[test] == name]
        or [
            test for test in hidden if re.fullmatch(f"{re.escape(name)}({_GENERATED})", names[test])
        ]
        or [test for test in hidden if wildcard(f"{name}*", names[test])]
    )
    if not meant:
        remarks.append(f"{source}: {entries[0].name} names no test of that run, so it stays broad")
        return [rule]
    modules = {f"test_{entry.module}.py" for entry in entries}
    meant = [test for test in meant if file_of(test) in modules] or meant
    if accidents := sorted(set(hidden) - set(meant)):
        remarks.append(
            f"{source}: {name} hid {len(accidents):,} by accident: {some(accidents, 10)}"
        )
    return [
        replace(rule, file=file_of(test), tests=(name_of(test) if owner else names[test],))
        for test in meant
    ]


def accepted(imported: Imported, catalog: Catalog, existing: Iterable[Rule]) -> Imported:
    """Leave out what `lint` would refuse, and the names that the `existing` rules already have."""
    seen = {(load.scope_of(rule), name) for rule in existing for name in rule.tests}
    rules, remarks = [], list(imported.remarks)
    for rule in imported.rules:
        scope = load.scope_of(rule)
        names = [name for name in dict.fromkeys(rule.tests) if (scope, name) not in seen]
        seen.update((scope, name) for name in names)
        problems = {name: load.problems_of(replace(rule, tests=(name,)), catalog) for name in names}
        remarks += (f"left out {name}: {own[0]}" for name, own in problems.items() if own)
        if sound := tuple(name for name in names if not problems[name]):
            rules.append(replace(rule, tests=sound))
    return Imported(rules, imported.names, remarks)


def _joined(rules: Iterable[Rule]) -> list[Rule]:
    """Rules that differ only in their names become one."""
    names: defaultdict[Rule, list[str]] = defaultdict(list)
    seen = set()
    for rule in rules:
        if (scope := replace(rule, reason="", issue="")) not in seen:
            seen.add(scope)
            names[replace(rule, tests=())] += rule.tests
    return [replace(rule, tests=tuple(own)) for rule, own in names.items()]
