"""Writing and changing rule files, leaving what people wrote in them as it is."""

import dataclasses
import difflib
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from gfxgate import files
from gfxgate.errors import BadInput
from gfxgate.records import Rule
from gfxgate.rules import layout
from gfxgate.rules.conditions import CONDITIONS
from gfxgate.text import printable
from gfxgate.tree import TEST_FOLDER

_TESTS = f"{TEST_FOLDER}/"


@dataclasses.dataclass(frozen=True)
class Change:
    path: Path
    before: str
    after: str

    def diff(self) -> str:
        here = self.path.is_relative_to(Path.cwd())
        name = (self.path.relative_to(Path.cwd()) if here else self.path).as_posix()
        old, new = self.before.splitlines(), self.after.splitlines()
        return "\n".join(
            difflib.unified_diff(old, new, name if old else "/dev/null", name, lineterm="")
        )

    def save(self) -> None:
        """Keeps the file's BOM and line endings."""
        old = files.read_bytes(self.path, 16) if self.path.exists() else b""
        files.write(self.path.resolve(), files.encoded_like(old, self.after))


def render(rule: Rule) -> str:
    table = tomlkit.table()
    # Loading takes one leading test/ off, so a file in a folder of that name needs two.
    table["file"] = f"{_TESTS}{rule.file}" if rule.file.startswith(_TESTS) else rule.file
    table["tests"] = tomlkit.item(list(rule.tests)).multiline(len(rule.tests) > 1)
    table.update({key: True for key in ("exact", "dtypes") if getattr(rule, key)})
    table["reason"] = printable(rule.reason)
    if rule.issue:
        table["issue"] = rule.issue
    table["action"] = rule.action
    for name in ("error", *CONDITIONS):
        if values := getattr(rule, name):
            table[name] = values[0] if len(values) == 1 else list(values)
    return "[[rule]]\n" + table.as_string()


def commented_out(rule: Rule, why: str) -> str:
    return "".join(f"# {line}\n" for line in f"{why}\n{render(rule)}".splitlines())


def appending(
    folder: Path, texts: Iterable[tuple[str, str]], earlier: Iterable[Change] = ()
) -> list[Change]:
    """Add each (test file, text) to that test file's rule file, unless it is there already.

    The result includes the `earlier` changes, and builds on those of the same files.
    """
    if folder.is_file():
        raise BadInput(f"{folder} is a file. Give the folder that holds the rule files.")
    changes = {change.path.resolve(): change for change in earlier}
    for file, text in texts:
        path = folder / _name_for(file)
        if (real := path.resolve()) not in changes:
            before = files.read_text(path) if path.exists() else ""
            changes[real] = Change(path, before, before)
        so_far = changes[real].after
        if not any(f"\n{text}{end}" in f"\n{so_far}\0" for end in "\n\0"):
            after = f"{so_far.rstrip()}\n\n{text}" if so_far.strip() else text
            changes[real] = dataclasses.replace(changes[real], after=after)
    return [change for change in changes.values() if change.after != change.before]


def _name_for(file: str) -> str:
    stem = file.removesuffix(".py").replace("*", "any_file")
    return "".join(c if c.isalnum() or c in "_-" else "." for c in stem).strip(".") + ".toml"


def removing(path: Path, names: Mapping[int, Collection[str]]) -> Change:
    """Take names out of the rules that begin on the given lines. Kept for old callers."""
    return replacing(path, {line: dict.fromkeys(own, ()) for line, own in names.items()})


def replacing(
    path: Path,
    names: Mapping[int, Mapping[str, Sequence[str]]],
    families: Mapping[int, Mapping[str, tuple[str, ...]]] | None = None,
) -> Change:
    """In the rules that begin on the given lines, put any number of names in the place of one.

    An emptied rule goes too. A name in `families` moves to a copy of its rule for those families.
    """
    families = families or {}
    before = files.read_text(path)
    lines = before.split("\n")
    for block in reversed(layout.blocks(before)[1:]):
        if block.line not in names and block.line not in families:
            continue
        start, end = block.line - 1, block.last_line
        old = "\n".join(lines[start:end])
        if text := _split(old, names.get(block.line, {}), families.get(block.line, {})):
            lines[start:end] = text.split("\n")
            continue
        if (
            end + 1 < len(lines)
            and not lines[end].strip()
            and (not start or not lines[start - 1].strip())
        ):
            end += 1
        elif start and not lines[start - 1].strip() and not "".join(lines[end:]).strip():
            start -= 1
        del lines[start:end]
    return Change(path, before, "\n".join(lines))


def _split(
    text: str, names: Mapping[str, Sequence[str]], families: Mapping[str, tuple[str, ...]]
) -> str:
    """One rule's text, as a rule for each set of families that some of its names are left with."""
    rules = (_edited(text, names, families, own) for own in dict.fromkeys([(), *families.values()]))
    return "\n\n".join(filter(None, rules))


def _edited(
    text: str,
    names: Mapping[str, Sequence[str]],
    families: Mapping[str, tuple[str, ...]],
    kept: tuple[str, ...],
) -> str:
    """The rule with only the names whose families are `kept`. Empty if there is no such name."""
    document: Any = tomlkit.parse(text.replace("\u00a0", " "))
    rule = document["rule"][0]
    if isinstance(rule["tests"], str):
        rule["tests"] = [str(rule["tests"])]
    if kept:
        rule["family"] = list(kept)
    tests = rule["tests"]
    present = {name.strip() for name in tests}
    for index, old in reversed(list(enumerate(name.strip() for name in tests))):
        wanted = names.get(old, [old]) if families.get(old, ()) == kept else ()
        new = [name for name in wanted if name == old or name not in present]
        present.update(new)
        if not new:
            del tests[index]
        elif new[0] != old:
            tests[index] = new[0]
        for name in reversed(new[1:]):
            tests.insert(index + 1, name)
    return str(document.as_string()) if tests else ""
