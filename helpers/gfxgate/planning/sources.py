"""The files of a tree that decide what some of its tests do, and a digest of them."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from gfxgate.records import Task, digest
from gfxgate.tree import TestTree

_IMPORT = re.compile(rb"\n[ \t]*(?:from|import) \.*(?!torch\b)([\w.]+)")


def tree_digest(tree: TestTree, tasks: Iterable[Task]) -> str:
    """Covers the tasks' files, their conftests, the tree's modules that those import, and
    pytest.ini. Line endings do not change it; a missing file does."""
    hashes: dict[str, str] = {}
    files = {tree.path_of(task.file) for task in tasks}
    seen = {tree.pytest_ini, *files, *(one for path in files for one in _conftests(path, tree))}
    pending = set(seen)
    while pending:
        if (path := pending.pop()).is_file():
            source = path.read_bytes().replace(b"\r\n", b"\n")
            hashes[path.relative_to(tree.root).as_posix()] = hashlib.sha256(source).hexdigest()
            imported = set(_imported(source, path.parent, tree)) - seen
            seen |= imported
            pending |= imported
    return digest(hashes)


def _conftests(path: Path, tree: TestTree) -> Iterator[Path]:
    return (folder / "conftest.py" for folder in path.parents if folder.is_relative_to(tree.root))


def _imported(source: bytes, folder: Path, tree: TestTree) -> Iterator[Path]:
    """Where each module that `source` imports would be, if it is beside it or among the tests."""
    for module in set(_IMPORT.findall(b"\n" + source)):
        name = module.decode().strip(".").replace(".", "/")
        yield from (base / f"{name}.py" for base in (folder, tree.tests))
