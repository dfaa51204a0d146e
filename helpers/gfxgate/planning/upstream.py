"""What PyTorch's own CI would run, read from the checkout.

run_test.py is parsed, never imported: it needs torch, and its flags change. Whatever cannot be
read in the shape that we know gives way to our own copy, and is listed in `guessed`.
"""

import ast
import os
import sys
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from gfxgate import files, processes

PER_TEST = "run_test_with_subprocess"
PER_BACKEND = "test_distributed"
MEANT_TO_FAIL = "run_ci_sanity_check"
_OURS = files.parse_toml(files.read_text(Path(__file__).with_suffix(".toml")), "upstream.toml")
_OUR_HANDLERS: dict[str, str] = {
    name: handler for handler, names in _OURS["CUSTOM_HANDLERS"].items() for name in names
}


class _UnknownShape(Exception):
    pass


class Upstream:
    """Names here are as PyTorch writes them: relative to test/, without .py."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.guessed: list[str] = []

    @cached_property
    def tests(self) -> list[str]:
        script = self.root / "tools" / "testing" / "discover_tests.py"
        if script.is_file():
            done = processes.run(
                [sys.executable, "-I", "-B", str(script)], os.environ, self.root, 60
            )
            with suppress(ValueError, SyntaxError, RecursionError):
                names = ast.literal_eval(done.stdout.strip().rpartition("\n")[2])
                usable = isinstance(names, list) and all(isinstance(name, str) for name in names)
                if usable and any((self.root / "test" / f"{name}.py").is_file() for name in names):
                    return list(dict.fromkeys(names))
        self.guessed.append("the list of test files")
        found = (
            path.relative_to(self.root / "test") for path in self.root.glob("test/**/test_*.py")
        )
        names = sorted(path.with_suffix("").as_posix() for path in found)
        return [name for name in names if not name.startswith(tuple(_OURS["RUN_BY_OTHERS"]))]

    def listed(self, name: str) -> tuple[str, ...]:
        """The prefixes in one of run_test.py's lists."""
        try:
            return tuple(self._evaluate(ast.Name(name)))
        except (_UnknownShape, RecursionError):
            self.guessed += [name] if _OURS[name] else []
            return tuple(_OURS[name])

    @cached_property
    def handlers(self) -> dict[str, str]:
        """The function that run_test.py runs each special name with."""
        match self._assigned.get("CUSTOM_HANDLERS"):
            case ast.Dict(keys, values) if all(isinstance(key, ast.Constant) for key in keys):
                found = {
                    str(key.value): ast.unparse(value)
                    for key, value in zip(keys, values, strict=True)
                    if isinstance(key, ast.Constant)
                }
                # A handler that was merely renamed is still known by the files that it serves.
                return found | {
                    name: _OUR_HANDLERS[name] for name in found if name in _OUR_HANDLERS
                }
        self.guessed.append("CUSTOM_HANDLERS")
        return _OUR_HANDLERS

    def excluded_on(self, python: str) -> tuple[str, ...]:
        """What run_test.py drops under `if sys.version_info >= (3, N)`."""
        names: list[str] = []
        for node in ast.walk(self._tree):
            match node:
                case ast.If(
                    ast.Compare(
                        ast.Attribute(attr="version_info"),
                        [ast.GtE()],
                        [ast.Tuple([ast.Constant(3), ast.Constant(int(minor))])],
                    ),
                    [ast.Expr(ast.Call(call, [listed]))],
                ) if ast.unparse(call) == "options.exclude.extend":
                    with suppress(_UnknownShape):
                        names += (
                            self._evaluate(listed) if int(python.split(".")[1]) >= minor else []
                        )
        return tuple(names)

    @cached_property
    def _tree(self) -> ast.Module:
        try:
            return ast.parse((self.root / "test" / "run_test.py").read_bytes())
        except (OSError, SyntaxError, ValueError):
            return ast.Module([], [])

    @cached_property
    def _assigned(self) -> dict[str, ast.expr]:
        found = {}
        for node in self._tree.body:
            match node:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
                    ast.Name(name), _, ast.expr() as value
                ):
                    found[name] = value
                case ast.AugAssign(ast.Name(name), ast.Add(), value) if name in found:
                    found[name] = ast.BinOp(found[name], ast.Add(), value)
        return found

    def _evaluate(self, node: ast.expr) -> list[str]:
        match node:
            case ast.Constant(str(text)):
                return [text]
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return [name for item in items for name in self._evaluate(item)]
            case ast.Starred(value):
                return self._evaluate(value)
            case ast.BinOp(left, ast.Add(), right):
                return self._evaluate(left) + self._evaluate(right)
            case ast.Name(name) if name in self._assigned:
                return self._evaluate(self._assigned[name])
            # [test for test in TESTS if test.startswith(PREFIX)] says no more than its prefix.
            case ast.ListComp(
                _,
                [
                    ast.comprehension(
                        _, ast.Name("TESTS"), [ast.Call(ast.Attribute(_, "startswith"), [prefix])]
                    )
                ],
            ):
                return self._evaluate(prefix)
        raise _UnknownShape
