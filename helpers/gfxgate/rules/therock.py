"""Reading TheRock's Python skip lists as data. They are parsed, never executed."""

import ast
import io
import re
import tokenize
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gfxgate import files
from gfxgate.errors import BadInput
from gfxgate.records import Rule
from gfxgate.rules import keywords

NO_REASON = "TheRock lists it and gives no reason."
_LIST_NAME = re.compile(r"generic\.py|pytorch_(\d+\.\d+)\.py", re.IGNORECASE)


@dataclass(frozen=True)
class Entry:
    name: str
    version: str
    """Empty for the list that applies to every version."""
    section: str
    module: str
    comment: str
    source: str

    @property
    def family(self) -> tuple[str, ...]:
        """A section that is not a system is a piece of a GPU's name."""
        if self.section in ("common", "windows", "linux"):
            return ("gfx*",)
        return (f"{'' if self.section.startswith('gfx') else 'gfx*'}{self.section}*",)

    @property
    def os(self) -> tuple[str, ...]:
        return (self.section,) if self.section in ("windows", "linux") else ()

    @property
    def reason(self) -> str:
        return self.comment or NO_REASON


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def lists_in(path: Path) -> list[Path]:
    if path.is_dir():
        return sorted(one for one in path.iterdir() if _LIST_NAME.fullmatch(one.name))
    return [path] if path.suffix.lower() == ".py" else []


def read(paths: Iterable[Path]) -> Listing:
    listing = Listing()
    for path in paths:
        _Reader(path, listing).read()
    return listing


def as_they_act(entries: Iterable[Entry]) -> list[Rule]:
    """Rules that hide what TheRock's runner hides: the name, anywhere in any file's test."""
    rules: dict[str, Rule] = {}
    for entry in entries:
        for file, name in keywords.patterns_of(entry.name):
            source = entry.source if entry.source not in rules else f"{entry.source}#{len(rules)}"
            rules[source] = Rule(
                file=file,
                tests=(name,),
                reason=entry.reason,
                family=entry.family,
                os=entry.os,
                torch=(entry.version,) if entry.version else (),
                source=source,
            )
    return list(rules.values())


class _Reader:
    def __init__(self, path: Path, listing: Listing) -> None:
        self._path = path.as_posix()
        self._listing = listing
        self._text = files.read_text(path, 4)
        named = _LIST_NAME.fullmatch(path.name)
        self._version = (named and named[1]) or ""
        try:
            self._tree = ast.parse(self._text)
            self._tokens = list(tokenize.generate_tokens(io.StringIO(self._text).readline))
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            line, problem = getattr(error, "lineno", 1), getattr(error, "msg", error)
            raise BadInput(
                f"{self._path}:{line}: not valid Python: {problem}. Correct it."
            ) from None
        self._comments = {
            token.start[0]: token for token in self._tokens if token.type == tokenize.COMMENT
        }
        self._strings: dict[int, list[tokenize.TokenInfo]] = {}
        for token in self._tokens:
            if token.type == tokenize.STRING:
                self._strings.setdefault(token.start[0], []).append(token)

    def read(self) -> None:
        uses = [
            node
            for node in self._tree.body
            if any(isinstance(n, ast.Name) and n.id == "skip_tests" for n in ast.walk(node))
        ]
        if not uses:
            raise BadInput(f"{self._path}:1: has no `skip_tests = {{...}}`. Is it a skip list?")
        for node in uses:
            if not isinstance(node, ast.Assign | ast.AnnAssign) or node.value is None:
                raise self._not_data(node)
            for section, modules in self._items(node.value):
                for module, names in self._items(modules):
                    self._add_names(section, module, names)

    def _items(self, node: ast.expr) -> Iterator[tuple[str, ast.expr]]:
        if not isinstance(node, ast.Dict):
            raise self._not_data(node)
        seen = set()
        for key, value in zip(node.keys, node.values, strict=True):
            name = self._string(key or value).strip()
            if name in seen:
                self._remark(
                    (key or value).lineno,
                    f"repeated key {name!r}: Python drops the earlier block; both are kept here",
                )
            seen.add(name)
            yield name, value

    def _add_names(self, section: str, module: str, names: ast.expr) -> None:
        if isinstance(names, ast.Dict) and not names.keys:
            return
        if not isinstance(names, ast.List | ast.Set | ast.Tuple):
            raise self._not_data(names)
        comment, previous = "", names.lineno
        for node in names.elts:
            for line, written in self._parts(node):
                # A comment speaks for the names under it, until a blank line or another comment.
                if line > previous + 1:
                    comment = self._comment_above(line)
                previous, name = line, written.strip()
                if name != written:
                    self._remark(line, f"stray space in {written!r}, so it matched nothing")
                own = self._comment_above(line + 1, trailing=True) or comment
                source = f"{self._path}:{line}"
                if name and not keywords.patterns_of(name):
                    self._remark(line, f"left out {name!r}, which no rule can express")
                elif name:
                    self._listing.entries.append(
                        Entry(name, self._version, section, module, own, source)
                    )

    def _parts(self, node: ast.expr) -> list[tuple[int, str]]:
        """A list item's line and name; or several, where a comma is missing between them."""
        whole = self._string(node)
        last = node.end_lineno or node.lineno
        parts = [
            (line, ast.literal_eval(token.string))
            for line in range(node.lineno, last + 1)
            for token in self._strings.get(line, [])
            if (node.lineno, node.col_offset) <= token.start
            and token.end <= (last, node.end_col_offset or 0)
        ]
        if len(parts) < 2 or not all(name.strip().lower().startswith("test") for _, name in parts):
            return [(node.lineno, whole)]
        names = " and ".join(name for _, name in parts)
        self._remark(node.lineno, f"fused names: a missing comma joins {names}; each is kept here")
        return parts

    def _comment_above(self, line: int, *, trailing: bool = False) -> str:
        words: list[str] = []
        while (token := self._comments.get(line := line - 1)) and (
            trailing or token.line.lstrip().startswith("#")
        ):
            text = token.string.lstrip("# ").strip()
            if re.search(r"\w", text) and not re.fullmatch(r"[\"']\w+[\"'],?", text):
                words[:0] = text.split()
            if trailing:
                break
        return " ".join(words)

    def _string(self, node: ast.expr) -> str:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return node.value
        raise self._not_data(node)

    def _remark(self, line: int, text: str) -> None:
        self._listing.remarks.append(f"{self._path}:{line}: {text}")

    def _not_data(self, node: ast.expr | ast.stmt) -> BadInput:
        return BadInput(
            f"{self._path}:{node.lineno}: skip lists are read, never run, so this must be plain "
            "data: {section: {module: [names]}}."
        )
