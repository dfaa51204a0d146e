"""What PyTorch's own CI would run, read from the checkout.

Names here are as PyTorch writes them: relative to test/, without .py. A list that cannot be read
gives way to our own copy in upstream.toml, with a warning.
"""

import ast
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from gfxgate import console, files, processes
from gfxgate.planning.run_test_lists import EXCLUDED, SELECTED, Platform, RunTest, changes
from gfxgate.text import some
from gfxgate.tree import TestTree

PER_TEST = "run_test_with_subprocess"
PER_BACKEND = "test_distributed"
MEANT_TO_FAIL = "run_ci_sanity_check"
_HANDLERS = "CUSTOM_HANDLERS"
_LISTS = ("ROCM_BLOCKLIST", "WINDOWS_BLOCKLIST", "JIT_EXECUTOR_TESTS", "RUN_PARALLEL_BLOCKLIST")
_OURS = files.parse_toml(files.read_text(Path(__file__).with_suffix(".toml")), "upstream.toml")
_OUR_HANDLERS: dict[str, str] = {
    name: handler for handler, names in _OURS[_HANDLERS].items() for name in names
}
RUN_BY_OTHERS: tuple[str, ...] = tuple(_OURS["RUN_BY_OTHERS"])


def discover(tree: TestTree) -> list[str]:
    """The names that the checkout's discovery script prints."""
    if tree.discovery_script.is_file():
        command = [sys.executable, "-I", "-B", str(tree.discovery_script)]
        done = processes.run(command, os.environ, tree.root, 60)
        with suppress(ValueError, SyntaxError, RecursionError):
            names = ast.literal_eval(done.stdout.strip().rpartition("\n")[2])
            usable = isinstance(names, list) and all(isinstance(name, str) for name in names)
            if usable and any(tree.path_of(f"{name}.py").is_file() for name in names):
                return list(dict.fromkeys(names))
    console.warn(
        "could not read the list of test files from the checkout's discovery script; "
        "using our own, which may differ"
    )
    found = (file.removesuffix(".py") for file in tree.files("test_*.py"))
    return [name for name in sorted(found) if not name.startswith(RUN_BY_OTHERS)]


class Upstream:
    """What run_test.py says about `names`."""

    def __init__(self, tree: TestTree, names: Sequence[str], platform: Platform) -> None:
        self._script = RunTest(tree.run_test, names, platform)
        self._replaced: list[str] = []

    def listed(self, name: str) -> tuple[str, ...]:
        """The prefixes in one of run_test.py's lists."""
        if (found := self._script.strings(name)) is not None:
            return found
        self._replaced += [name] if _OURS[name] else []
        return tuple(_OURS[name])

    def drops(self, name: str) -> bool:
        return self._script.drops(name)

    @cached_property
    def handlers(self) -> dict[str, str]:
        """The function that run_test.py runs each special name with."""
        if self._handler_table is None:
            self._replaced.append(_HANDLERS)
            return _OUR_HANDLERS
        found = {
            str(key.value): ast.unparse(value)
            for key, value in zip(self._handler_table.keys, self._handler_table.values, strict=True)
            if isinstance(key, ast.Constant)
        }
        # A handler that was merely renamed is still known by the files that it serves.
        return found | {name: _OUR_HANDLERS[name] for name in found if name in _OUR_HANDLERS}

    @cached_property
    def _handler_table(self) -> ast.Dict | None:
        for node in self._script.module.body:
            match node:
                case ast.Assign([ast.Name(name)], ast.Dict() as table) | ast.AnnAssign(
                    ast.Name(name), _, ast.Dict() as table
                ) if name == _HANDLERS and all(isinstance(key, ast.Constant) for key in table.keys):
                    return table
        return None

    def warn_of_unread(self) -> None:
        """Call it after the lists have been asked for."""
        if self._replaced:
            console.warn(
                f"could not read {some(dict.fromkeys(self._replaced))} from the checkout's "
                "run_test.py; using our own, which may differ"
            )
        unread = {*self._script.unread_changes((*_LISTS, EXCLUDED, SELECTED))}
        of_handlers = sorted(one for one in changes(self._script.module) if one[0] == _HANDLERS)
        unread |= {*of_handlers[1:]}  # The first is the table itself.
        where = [
            f"{name} (line {line})" for name, line in sorted(unread) if name not in self._replaced
        ]
        if where:
            console.warn(
                f"could not read how the checkout's run_test.py changes {some(where)}, "
                "so the files may differ from those that PyTorch's CI runs"
            )
