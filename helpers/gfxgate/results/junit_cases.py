"""Streaming the cases out of a JUnit file, whose captured output may not fit in memory."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

from gfxgate import files
from gfxgate.errors import BadInput

LIMIT_MB = 1024
MOST_MESSAGE_CHARACTERS = 2000
_CAPTURED = ("system-out", "system-err", "properties")
_NO_ELEMENTS = expat.errors.codes[expat.errors.XML_ERROR_NO_ELEMENTS]
_NO_MEMORY = expat.errors.codes[expat.errors.XML_ERROR_NO_MEMORY]


@dataclass
class Child:
    """A <failure>, a <skipped> or the like."""

    tag: str
    type: str
    message: str
    """Its `message` attribute, or else the start of its text."""


@dataclass
class Case:
    attributes: dict[str, str]
    children: list[Child] = field(default_factory=list)
    suite: int = 0
    """The number of its <testsuite> in the file."""
    started: str = ""
    """That element's timestamp."""


class EmptyFile(BadInput):
    """The file has no element: it is blank, or holds only a declaration or comments."""


def is_empty(path: Path) -> bool:
    """Whether the file has no element, as when a process died before it wrote its report."""
    try:
        next(read(path), None)
    except EmptyFile:
        return True
    return False


def read(path: Path) -> Iterator[Case]:
    collector, started = _Collector(path), False
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartDoctypeDeclHandler = collector.doctype
    parser.StartElementHandler, parser.EndElementHandler = collector.start, collector.end
    parser.CharacterDataHandler = collector.text
    try:
        for chunk in files.decoded(files.chunks(path, LIMIT_MB)):
            if text := chunk if started else chunk.lstrip():
                started = True
                parser.Parse(text, False)
                yield from collector.take()
        parser.Parse("", True)
    except expat.ExpatError as error:
        if error.code == _NO_MEMORY:
            raise MemoryError from None
        if error.code == _NO_ELEMENTS and not collector.has_root:
            raise EmptyFile(f"{path} is empty. Fetch it again, or leave it out.") from None
        raise BadInput(
            f"{path} is not valid XML ({error}). Fetch it again, or leave it out."
        ) from None
    yield from collector.take()


class _Collector:
    """expat's handlers. They keep each case's attributes and messages, and nothing else."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._open: list[Case | Child | None] = []
        self._finished: list[Case] = []
        self._suites, self._numbers = [(0, "")], itertools.count(1)  # Suites may be nested.
        self.has_root = False

    def take(self) -> list[Case]:
        cases, self._finished = self._finished, []
        return cases

    def doctype(self, *_: object) -> None:
        raise BadInput(
            f"{self._path} has a DOCTYPE, which JUnit files do not. Is it the right file?"
        )

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if not self._open and tag not in ("testsuites", "testsuite"):
            raise BadInput(f"{self._path} is not JUnit XML: its root is <{tag}>. Leave it out.")
        self.has_root = True
        if tag == "testsuite":
            self._suites.append((next(self._numbers), attributes.get("timestamp", "").strip()))
        if tag == "testcase":
            self._open.append(Case(attributes, [], *self._suites[-1]))
        elif self._open and isinstance(case := self._open[-1], Case) and tag not in _CAPTURED:
            message = attributes.get("message", "")[:MOST_MESSAGE_CHARACTERS]
            case.children.append(child := Child(tag, attributes.get("type", ""), message))
            self._open.append(None if message else child)
        else:
            self._open.append(None)

    def text(self, text: str) -> None:
        child = self._open[-1]
        if isinstance(child, Child) and len(child.message) < MOST_MESSAGE_CHARACTERS:
            child.message = (child.message + text).lstrip()[:MOST_MESSAGE_CHARACTERS]

    def end(self, tag: str) -> None:
        if tag == "testsuite":
            self._suites.pop()
        if isinstance(closed := self._open.pop(), Case):
            self._finished.append(closed)
