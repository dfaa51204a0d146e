"""Reading rule files, strictly. Every problem is reported in one pass, with its file and line."""

import os
import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from gfxgate import console, files, ids
from gfxgate.catalog import SYSTEMS, Catalog
from gfxgate.errors import BadInput
from gfxgate.paths import PACKAGE
from gfxgate.records import Action, Rule
from gfxgate.rules import layout, therock
from gfxgate.rules.conditions import CONDITIONS, VERSIONED, clauses
from gfxgate.text import count, is_link, unknown, wildcard
from gfxgate.tree import TEST_FOLDER

FORMAT = 1
REQUIRED = ("file", "tests", "reason")
KEYS = (*REQUIRED, "exact", "dtypes", "issue", "action", "error", *CONDITIONS)
_LISTS = ("tests", "error", *CONDITIONS)
SHIPPED = PACKAGE / "_skips" if (PACKAGE / "_skips").is_dir() else PACKAGE.parents[1] / "skips"


@dataclass
class Loaded:
    rules: list[Rule] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    repeats: list[str] = field(default_factory=list)
    """Harmless to a run, so only `skips lint` objects to them."""
    paths: dict[str, Path] = field(default_factory=dict)
    """The TOML file of each rule, by source."""
    lines: dict[str, int] = field(default_factory=dict)
    """The line of that file on which each rule begins, by source."""

    def checked(self) -> "Loaded":
        if self.problems:
            listing = "".join(f"\n  {problem}" for problem in self.problems)
            raise BadInput(f"the rules have {count(len(self.problems), 'problem')}:{listing}")
        return self


def load(catalog: Catalog, paths: Iterable[str], *, shipped: bool) -> Loaded:
    """The rules in `paths`, ahead of the shipped ones."""
    loaded = Loaded()
    seen: set[str] = set()
    for root in [*map(Path, paths), *([SHIPPED] if shipped else [])]:
        tomls = _tomls_in(root) if root.is_dir() else [root]
        lists = therock.lists_in(root)
        if not root.exists():
            loaded.problems.append(f"{root}: there is no such file or folder. Check the path.")
            continue
        if lists:
            _add_therock(loaded, root, lists)
        elif not tomls and any(root.iterdir()):
            console.warn(f"{root} holds no .toml rule files")
        for path in tomls:
            if path not in lists and (real := os.path.realpath(path)) not in seen:
                seen.add(real)
                _add_file(loaded, catalog, path)
    loaded.repeats = list(_repeats(loaded.rules))
    return loaded


def _tomls_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*.*") if path.suffix.lower() == ".toml")


def _add_therock(loaded: Loaded, root: Path, lists: list[Path]) -> None:
    try:
        listing = therock.read(lists)
    except BadInput as error:
        loaded.problems.append(str(error))
        return
    loaded.rules += therock.as_they_act(listing.entries)
    for remark in listing.remarks:
        console.warn(remark)
    console.warn(
        f"{root} is in TheRock's format, so its rules are broad: each name hides every test that "
        "contains it, in any file. `gfxgate skips import` converts and narrows them."
    )


def _add_file(loaded: Loaded, catalog: Catalog, path: Path) -> None:
    name = f"skips/{path.name}" if path.parent == SHIPPED else path.as_posix()
    try:
        text = files.read_text(path)
        document = files.parse_toml(text, name)
    except BadInput as error:
        loaded.problems.append(str(error))
        return
    top, *blocks = layout.blocks(text)
    tables = document.pop("rule", [])
    if document.pop("format", FORMAT) != FORMAT:
        where = f"{name}:{top.keys.get('format', 1)}"
        loaded.problems.append(f"{where}: this gfxgate reads only format = {FORMAT}. Upgrade it.")
        return
    for key in document:
        line = top.keys.get(key) or text.count("\n", 0, max(0, text.find(f"[{key}"))) + 1
        loaded.problems.append(f"{name}:{line}: {unknown('table', key, ['rule'])}")
    if not isinstance(tables, list) or len(tables) != len(blocks):
        loaded.problems.append(f"{name}:{top.keys.get('rule', 1)}: begin each rule with [[rule]].")
        return
    for table, block in zip(tables, blocks, strict=True):
        problems = list(_problems(table, catalog))
        loaded.problems += (f"{name}:{block.keys.get(key, block.line)}: {p}" for key, p in problems)
        if not problems:
            source = f"{name}:{block.line}"
            loaded.rules.append(_rule(table, catalog, source))
            loaded.paths[source], loaded.lines[source] = path, block.line


def _values(value: Any) -> list[Any]:
    listed = value if isinstance(value, list) else [value]
    return [item.strip() if isinstance(item, str) else item for item in listed]


def _rule(table: dict[str, Any], catalog: Catalog, source: str) -> Rule:
    fields: dict[str, Any] = {
        key: tuple(_values(value)) if key in _LISTS else _values(value)[0]
        for key, value in table.items()
    }
    fields["file"] = fields["file"].replace("\\", "/").removeprefix(f"{TEST_FOLDER}/")
    fields["family"] = tuple(_family_name(name, catalog) for name in fields.get("family", ()))
    return Rule(**fields, source=source)


def _family_name(name: str, catalog: Catalog) -> str:
    """An index folder stands for its family. Targets and patterns stay as they are."""
    family = None if "*" in name else catalog.find_family(name)
    return family.name if family and name.lower() not in family.targets else name


def problems_of(rule: Rule, catalog: Catalog) -> list[str]:
    """What `lint` would say of this rule, once it was written."""
    given = {key: value for key in KEYS if (value := getattr(rule, key))}
    table = {key: list(value) if key in _LISTS else value for key, value in given.items()}
    return [problem for _, problem in _problems(table, catalog)]


def _problems(table: dict[str, Any], catalog: Catalog) -> Iterator[tuple[str, str]]:
    """Each problem of a rule, with the key that it is about."""
    for key in REQUIRED:
        if key not in table:
            yield key, f"the rule has no `{key}`. Add one."
    for key, value in table.items():
        values = _values(value)
        if key not in KEYS:
            yield key, unknown("key", key, KEYS)
        elif key in ("exact", "dtypes"):
            if not isinstance(value, bool):
                yield key, f"`{key}` must be true or false, with no quotes."
        elif not all(isinstance(item, str) for item in values):
            yield key, f"`{key}` must be text. Put it in quotes (to TOML, a bare 2.10 is 2.1)."
        elif isinstance(value, list) and key not in _LISTS:
            yield key, f"`{key}` takes one string, not a list."
        elif key != "issue" and not (values and all(values)):
            yield key, f"`{key}` is empty. Fill it in."
        elif key == "tests":
            exact = table.get("exact") is True
            yield from (
                (key, _not_a_name(item)) for item in values if not is_name(item, exact=exact)
            )
        else:
            yield from ((key, p) for item in values if (p := _problem_of(key, item, catalog)))
    if "error" in table and _values(table.get("action", "skip")) == ["skip"]:
        yield "error", 'a skipped test raises no `error`. Add action = "xfail" or "flaky".'


def is_name(text: str, *, exact: bool = False) -> bool:
    """Whether `tests` may hold this. A file in it is a mistake, and so is a list in one string."""
    plain = text.partition("[")[0].partition("<")[0]
    return f".py{ids.SEPARATOR}" not in plain and (exact or not re.search(r"[\s,]", plain))


def _not_a_name(text: str) -> str:
    return f"{text!r} is not one test's name. Write NAME or CLASS::NAME, one to a string."


def _problem_of(key: str, value: str, catalog: Catalog) -> str:
    choices = {"action": get_args(Action), "os": SYSTEMS, "suite": tuple(catalog.suites)}
    if key in choices and value not in choices[key]:
        return unknown(key, value, choices[key])
    if key in VERSIONED and clauses(value) is None:
        return f'bad version {value!r}. Write it like "2.10", ">=2.9" or ">=2.9,<2.12".'
    if key == "family":
        names = (name for one in catalog.families.values() for name in (one.name, *one.targets))
        named = any(wildcard(value.lower(), name.lower()) for name in names)
        if not named and not catalog.find_family(value):
            return unknown("family", value, catalog.families)
    if key == "file" and (not value.endswith((".py", "*")) or re.match(r"[/.]|\w:", value)):
        return f"`file` must be a path under test/ that ends in .py or *, not {value!r}."
    if key == "error" and not value.strip("* "):
        return f"`error` = {value!r} matches every message. Give some text, or leave the key out."
    if key == "issue" and value and not is_link(value):
        return f"`issue` must be a link, not {value!r}."
    return ""


def scope_of(rule: Rule) -> Hashable:
    """Two rules with the same scope may not have a name in common."""
    limits = (frozenset(getattr(rule, name)) for name in ("error", *CONDITIONS))
    return rule.file, rule.exact, rule.dtypes, *limits


def _repeats(rules: list[Rule]) -> Iterator[str]:
    first: dict[object, str] = {}
    for rule in rules:
        scope = scope_of(rule)
        for name in rule.tests:
            if (scope, name) in first:
                earlier = first[scope, name]
                yield f"{rule.source}: duplicate: {name} is already in {earlier}. Keep one."
            first.setdefault((scope, name), rule.source)
