"""A pytest plugin that applies a deselect.txt, matching whole ids. pytest's own matches prefixes.

PYTHONPATH=<this folder> pytest -p gfxgate_deselect --deselect-file=deselect.txt test/...
"""

from __future__ import annotations

from itertools import groupby
from pathlib import Path

import pytest

from gfxgate_ids import identify

_IDS = pytest.StashKey[frozenset[str]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--deselect-file", type=Path, help="leave out the whole ids in this file")


def pytest_configure(config: pytest.Config) -> None:
    path = config.getoption("deselect_file")
    try:
        data = path.read_bytes() if path else b""
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise pytest.UsageError(f"--deselect-file: {error}") from None
    lines = (line.strip().removeprefix("test/") for line in text.splitlines())
    config.stash[_IDS] = frozenset(line for line in lines if line and not line.startswith("#"))


def _name_of(path: Path, config: pytest.Config) -> str:
    """The file as ids spell it: relative to the checkout's test folder."""
    roots = [config.rootpath / "test", *(p for p in path.parents if p.name == "test")]
    root = next((root for root in (*roots, config.rootpath) if root in path.parents), path.parent)
    return path.relative_to(root).as_posix()


class _Unimported(pytest.File):
    def collect(self) -> list[pytest.Item]:
        return []


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makemodule(module_path: Path, parent: pytest.Collector) -> pytest.File | None:
    if _name_of(module_path, parent.config) in parent.config.stash[_IDS]:
        return _Unimported.from_parent(parent, path=module_path)
    return None


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    hidden = {
        item
        for path, of_file in groupby(items, key=lambda item: item.path)
        for test, item in identify(of_file, _name_of(path, config)).items()
        if test in config.stash[_IDS]
    }
    if hidden:
        config.hook.pytest_deselected(items=list(hidden))
        items[:] = [item for item in items if item not in hidden]
