"""Runs one test as a worker would, but on the terminal and with pytest's own report.

Usage: gfxgate_foreground.py ROOT TESTS ID [PYTEST-ARG...]
ROOT is pytest's root folder, and ids are relative to TESTS. The exit status is pytest's.
"""

from __future__ import annotations

import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent))  # A portable Python leaves this folder out.
import gfxgate_script
import gfxgate_session
from gfxgate_ids import file_of, identify, is_under


class _Select:
    """Keeps the tests that an id stands for. pytest's own syntax cannot spell all of our ids."""

    def __init__(self, test: str) -> None:
        self._test = test

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        by_id = identify(items, file_of(self._test))
        if self._test in by_id:
            items[:] = [by_id[self._test]]
        else:
            items[:] = [item for test, item in by_id.items() if is_under(test, self._test)]
        if by_id and not items:
            raise pytest.UsageError(f"there is no test {self._test}")


def main(root: str, tests: str, test: str, *arguments: str) -> int:
    path = Path(tests, file_of(test))

    def session(executed: gfxgate_script.Executed) -> int:
        return gfxgate_session.run(path, Path(root), executed, arguments, _Select(test))

    return gfxgate_script.run(path, session, in_checkout=root != tests)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
