"""The layout of a tree of tests: a PyTorch checkout, or a plain folder of pytest files."""

from dataclasses import dataclass
from pathlib import Path

TEST_FOLDER = "test"
"""The folder of a checkout that holds its tests."""


@dataclass(frozen=True)
class TestTree:
    __test__ = False  # Not a class for pytest to collect.

    root: Path
    """pytest's root folder."""
    tests: Path
    """The folder that ids are relative to."""
    plain: bool = False
    """A plain tree's tests run without pytest, and need no package but torch."""

    @classmethod
    def checkout(cls, root: str | Path) -> "TestTree":
        return cls(Path(root), Path(root, TEST_FOLDER))

    @classmethod
    def folder(cls, path: str | Path, *, plain: bool = False) -> "TestTree":
        return cls(Path(path), Path(path), plain)

    @property
    def is_checkout(self) -> bool:
        return self.root != self.tests

    @property
    def exists(self) -> bool:
        return self.tests.is_dir()

    def path_of(self, file: str) -> Path:
        return self.tests / file

    def files(self, pattern: str = "*.py") -> list[str]:
        """The matching files at any depth, named as ids name them."""
        return sorted(path.relative_to(self.tests).as_posix() for path in self.tests.rglob(pattern))

    @property
    def pytest_ini(self) -> Path:
        return self.root / "pytest.ini"

    @property
    def version_file(self) -> Path:
        return self.root / "version.txt"

    @property
    def requirements(self) -> Path:
        return self.root / ".ci" / "docker" / "requirements-ci.txt"

    @property
    def run_test(self) -> Path:
        return self.tests / "run_test.py"

    @property
    def discovery_script(self) -> Path:
        return self.root / "tools" / "testing" / "discover_tests.py"

    @property
    def slow_tests(self) -> Path:
        return self.tests / "slow_tests.json"
