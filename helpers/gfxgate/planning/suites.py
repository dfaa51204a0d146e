"""From a suite, names and ids to the files to run, and how each must be run."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gfxgate import ids
from gfxgate.catalog import SETTINGS, Suite
from gfxgate.errors import BadInput
from gfxgate.options import Options
from gfxgate.planning import names
from gfxgate.planning.run_test_lists import Platform
from gfxgate.planning.upstream import MEANT_TO_FAIL, PER_BACKEND, PER_TEST, Upstream, discover
from gfxgate.records import THIS_OS, Task
from gfxgate.tree import TestTree

INDUCTOR = "inductor"
_DISCOVERED_KINDS = ("default", "distributed")
_CI_KINDS = (*_DISCOVERED_KINDS, INDUCTOR)
_OTHER_PLATFORMS = ("onnx", "cpp/", "test_mps", "test_metal", "test_xpu")
_CPYTHON_FOLDER = re.compile(r"(?:^|/)cpython/v?(\d+)_(\d+)/")
_VERIFY_DYNAMO = "tools/dynamo/verify_dynamo.py"
_EXCLUDED = "named by --exclude"

Selected = tuple[list[Task], dict[str, str]]
"""The tasks, and the reason for each file that is left out."""


@dataclass(frozen=True)
class FileSelector:
    suite: Suite
    options: Options
    tree: TestTree
    rocm: bool
    python: str
    backends: tuple[str, ...]
    targets: tuple[str, ...] = ()
    """The targets of the GPUs that the tests will run on."""

    def select(self) -> Selected:
        if not self.tree.exists:
            raise BadInput(
                f"suite {self.suite.name} has no folder {self.tree.tests}. "
                f"Correct its `folder` in {SETTINGS}; it is relative to that file."
            )
        named = self._named()
        files = list(named) or self._files_of_suite()
        if self.tree.is_checkout:
            return self._from_checkout(files, named)
        excluded = self._excluded(files)
        tasks = [
            Task(file, ids=named.get(file, ()), isolated=self.options.isolate)
            for file in files
            if not file.startswith(excluded)
        ]
        return tasks, {file: _EXCLUDED for file in files if file.startswith(excluded)}

    def _from_checkout(self, files: Sequence[str], named: dict[str, tuple[str, ...]]) -> Selected:
        platform = Platform(self.python, THIS_OS == "windows", self.rocm, self.targets)
        upstream = Upstream(self.tree, [file.removesuffix(".py") for file in files], platform)
        discovered = self.suite.kind in _DISCOVERED_KINDS and not named
        exclusions = list(self._blocklist(upstream)) if self.suite.kind in _CI_KINDS else []
        exclusions += self._groups(upstream) if discovered else []
        excluded = self._excluded(files)
        alone = upstream.listed("RUN_PARALLEL_BLOCKLIST")

        tasks: list[Task] = []
        left_out: dict[str, str] = {}
        if self.suite.kind == INDUCTOR and not named:
            left_out[_VERIFY_DYNAMO] = "a script, with no tests to report"
        for file in files:
            name = file.removesuffix(".py")
            handler = upstream.handlers.get(name, "")
            listed = next((why for prefixes, why in exclusions if name.startswith(prefixes)), "")
            if file.startswith(excluded):
                left_out[file] = _EXCLUDED
            elif reason := listed or self._obstacle(file, handler):
                left_out[file] = reason
            elif discovered and upstream.drops(name):
                left_out[file] = f"PyTorch's CI drops it on this system, with Python {self.python}"
            else:
                tasks += (
                    Task(
                        file,
                        variant,
                        ids=named.get(file, ()),
                        isolated=self.options.isolate or handler in (PER_TEST, PER_BACKEND),
                        alone=name in alone,
                        discovered=discovered,
                    )
                    for variant in self._variants(file, handler)
                    if self.options.variant in (None, variant)
                )
        if self.suite.kind in _DISCOVERED_KINDS or (
            self.suite.kind == INDUCTOR and self.tree.run_test.is_file()
        ):
            upstream.warn_of_unread()
        return tasks, left_out

    def _named(self) -> dict[str, tuple[str, ...]]:
        """The files that were asked for, each with its ids unless it was asked for whole."""
        by_file: dict[str, list[str]] = {}
        for words in (self.options.include, self.options.ids):
            for test in names.in_tree(words, self.tree):
                by_file.setdefault(ids.file_of(test), []).append(test)
        return {
            file: () if file in tests else tuple(dict.fromkeys(tests))
            for file, tests in by_file.items()
        }

    def _files_of_suite(self) -> list[str]:
        if self.tree.is_checkout and self.suite.kind in _DISCOVERED_KINDS:
            prefix = "distributed" if self.suite.kind == "distributed" else ""
            return [f"{name}.py" for name in discover(self.tree) if name.startswith(prefix)]
        if self.suite.files or self.tree.is_checkout:
            found = map(self._files_for, self.suite.files)
            return list(dict.fromkeys(file for files in found for file in files))
        return names.collectable(self.tree)

    def _files_for(self, name: str) -> list[str]:
        if self.suite.files_may_be_absent and self.tree.is_checkout and name.endswith(".py"):
            return [name]
        return names.files_named(name, self.tree)

    def _excluded(self, files: Sequence[str]) -> tuple[str, ...]:
        """The files and folders in --exclude. Its ids take effect after collection."""
        found: list[str] = []
        for name in self.options.exclude:
            file = ids.normalize(ids.file_of(name))
            folder = file.removesuffix(".py")
            if not ids.is_file(name):
                if names.existing_file(ids.file_of(name), self.tree) != file:
                    raise BadInput(
                        f"--exclude {name}: write its file relative to {self.tree.tests}."
                    )
            elif file in files or self.tree.path_of(file).is_file():
                found.append(file)
            elif self.tree.path_of(folder).is_dir():
                found.append(f"{folder}/")
            elif not self._is_listed_without_a_file(folder):
                found += names.files_named(name, self.tree)
        return tuple(found)

    def _is_listed_without_a_file(self, name: str) -> bool:
        """Such as `doctests`."""
        return self.tree.discovery_script.is_file() and name in discover(self.tree)

    def _blocklist(self, upstream: Upstream) -> Iterator[tuple[tuple[str, ...], str]]:
        """As in PyTorch's CI, Windows ignores ROCm's blocklist. Both hold for named files too."""
        if THIS_OS == "windows":
            yield upstream.listed("WINDOWS_BLOCKLIST"), "on PyTorch's blocklist for Windows"
        elif self.rocm:
            yield upstream.listed("ROCM_BLOCKLIST"), "on PyTorch's blocklist for ROCm"

    def _groups(self, upstream: Upstream) -> Iterator[tuple[tuple[str, ...], str]]:
        """The prefixes of files that run only when they are named or asked for."""
        options = self.options
        yield _OTHER_PLATFORMS, "PyTorch's CI runs it in a job for another platform"
        yield ("spincli/",), "tests PyTorch's developer commands, which need the whole repository"
        yield ("lazy/test_meta_kernel",), "PyTorch's CI runs none of its tests, which are stale"
        yield ("test_hub",), "its tests download from GitHub, and use no GPU"
        if options.exclude_jit_executor:
            yield upstream.listed("JIT_EXECUTOR_TESTS"), "--no-exclude-jit-executor brings it in"
        if options.exclude_quantization:
            yield ("test_quantization",), "--no-exclude-quantization brings it in"
        if options.exclude_distributed and self.suite.kind != "distributed":
            yield ("distributed",), "part of the distributed suite"

    def _obstacle(self, file: str, handler: str) -> str:
        """Why a file cannot run even when it is named, or nothing."""
        if handler == MEANT_TO_FAIL:
            return "meant to fail, as a check of PyTorch's own CI"
        if handler not in ("", PER_TEST, PER_BACKEND):
            return "needs a build or a runner of its own first"
        if not self.tree.path_of(file).is_file():
            if self.suite.files_may_be_absent:
                return "this release of PyTorch has no such file"
            return "PyTorch lists it, but the checkout has no such file"
        if file.startswith("distributed/") and not self.backends:
            return "this torch was built without torch.distributed"
        if (found := _CPYTHON_FOLDER.search(file)) and ".".join(found.groups()) != self.python:
            return f"CPython's own tests for Python {found[1]}.{found[2]}, not {self.python}"
        return ""

    def _variants(self, file: str, handler: str) -> tuple[str, ...]:
        if handler == PER_BACKEND:
            return self.backends
        # Inductor's own tests drive the compiler themselves, and must not be wrapped in it.
        if self.suite.kind == INDUCTOR and not file.startswith("inductor/"):
            return (INDUCTOR,)
        return ("",)
