"""Works out the lists in a checkout's run_test.py, for this system, Python and GPU.

The file cannot be imported: it needs torch and much of the repository. So its statements are
evaluated one at a time, without its imports and with no access to files, among the few facts that
they ask about. A statement that needs more fails, and the lists that it changes count as unread.
"""

import __future__

import ast
import builtins
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

SELECTED = "selected_tests"
EXCLUDED = "options.exclude"
_SELECTING = "get_selected_tests"
_BUILTINS = "all any bool dict filter frozenset int len list map set sorted str tuple".split()
_EVALUATED = ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Expr | ast.For | ast.Delete
_MUTATORS = "append extend insert remove pop clear add discard update setdefault".split()


@dataclass(frozen=True)
class Platform:
    python: str
    windows: bool
    rocm: bool
    targets: tuple[str, ...]


class _VersionInfo(NamedTuple):
    major: int
    minor: int
    micro: int = 0


class _DefaultOptions(SimpleNamespace):
    def __getattr__(self, flag: str) -> bool:
        return False


class RunTest:
    """`names` stand in for TESTS, so a list that filters TESTS holds only some of `names`."""

    def __init__(self, path: Path, names: Sequence[str], platform: Platform) -> None:
        try:
            self.module = ast.parse(path.read_bytes())
        except (OSError, SyntaxError, ValueError, RecursionError):
            self.module = ast.Module([], [])
        self._exact_exclusion = False
        self._failed: list[ast.stmt] = []
        self._facts = _facts(list(names), platform) | {"exclude_tests": self._exclude_tests}
        self._values: dict[str, Any] = self._facts | {SELECTED: list(names)}
        self._evaluate(self.module.body)
        for node in self._functions():
            if node.name == _SELECTING:
                self._evaluate(node.body)

    def strings(self, name: str) -> tuple[str, ...] | None:
        """The content of a list. None if there is no such list, or it could not be evaluated."""
        value = self._values["options"].exclude if name == EXCLUDED else self._values.get(name)
        if isinstance(value, list | tuple | set) and all(isinstance(one, str) for one in value):
            return tuple(value)
        return None

    def drops(self, name: str) -> bool:
        """Whether get_selected_tests leaves a name out when it is given no flags."""
        selected, excluded = self.strings(SELECTED), self.strings(EXCLUDED) or ()
        return (selected is not None and name not in selected) or _matches(
            name, excluded, self._exact_exclusion
        )

    def unread_changes(self, lists: Sequence[str]) -> Iterator[tuple[str, int]]:
        """The name and line of each change to one of `lists` that was not evaluated."""
        others = [node for node in self._functions() if node.name != _SELECTING]
        for node in (*self._failed, *others):
            for name, line in changes(node):
                # Other functions have local variables of this name.
                if name in lists and not (name == SELECTED and node in others):
                    yield name, line

    def _functions(self) -> list[ast.FunctionDef]:
        return [node for node in self.module.body if isinstance(node, ast.FunctionDef)]

    def _evaluate(self, statements: Sequence[ast.stmt]) -> None:
        for node in statements:
            try:
                self._evaluate_one(node)
            except Exception:
                self._failed.append(node)
                self._forget(node)

    def _evaluate_one(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign([ast.Name(name)]) | ast.FunctionDef(name) if name in self._facts:
                pass
            case ast.If(test, body, orelse):
                condition = eval(compile(ast.Expression(test), "run_test.py", "eval"), self._values)
                self._evaluate(body if condition else orelse)
            case _ if isinstance(node, _EVALUATED | ast.FunctionDef):
                flags = __future__.annotations.compiler_flag
                exec(compile(ast.Module([node], []), "run_test.py", "exec", flags), self._values)
            case _:
                raise NotImplementedError

    def _forget(self, node: ast.stmt) -> None:
        """Drop what a failed statement changes, so that whatever is made from it fails in turn.

        A blocklist and the selection are kept as far as they are known.
        """
        for name, _ in changes(node):
            if not (name in self._facts or name == SELECTED or name.endswith("_BLOCKLIST")):
                self._values.pop(name, None)

    def _exclude_tests(
        self,
        exclude_list: Sequence[str],
        selected_tests: Sequence[str],
        exclude_message: str = "",
        exact_match: bool = False,
    ) -> list[str]:
        if exclude_list is self._values["options"].exclude:
            self._exact_exclusion = exact_match
        return [name for name in selected_tests if not _matches(name, exclude_list, exact_match)]


def changes(statement: ast.AST) -> Iterator[tuple[str, int]]:
    """The name and line of each variable that a statement assigns to or changes in place."""
    for node in ast.walk(statement):
        match node:
            case ast.Name(ctx=ast.Store() | ast.Del()) | ast.Attribute(ctx=ast.Store() | ast.Del()):
                yield ast.unparse(node), node.lineno
            case ast.Subscript(target, ctx=ast.Store() | ast.Del()):
                yield ast.unparse(target), node.lineno
            case ast.Call(ast.Attribute(target, method)) if method in _MUTATORS:
                yield ast.unparse(target), node.lineno
            case ast.Expr(ast.Call(ast.Name(function), arguments)) if "print" not in function:
                # A call whose result is not used may change its arguments.
                yield from ((one.id, one.lineno) for one in arguments if isinstance(one, ast.Name))


def _matches(name: str, entries: Sequence[str], exact: bool) -> bool:
    return name in entries if exact else name.startswith(tuple(entries))


def _facts(names: list[str], platform: Platform) -> dict[str, Any]:
    """What run_test.py imports, or asks of the machine, on the way to its lists."""
    major, minor = map(int, platform.python.split(".")[:2])
    # Among these are conditions about NVIDIA's GPUs, which an AMD one can meet by accident.
    never = "IS_MACOS IS_S390X SM89OrLater SM120OrLater TEST_WITH_ASAN TEST_WITH_SLOW_GRADCHECK"
    return dict.fromkeys(never.split(), False) | {
        "__builtins__": {name: getattr(builtins, name) for name in _BUILTINS},
        "__name__": "run_test",
        "TESTS": names,
        "CPP_TEST_PREFIX": "cpp",
        "IS_WINDOWS": platform.windows,
        "TEST_WITH_ROCM": platform.rocm,
        "target_arch": "x64",
        "options": _DefaultOptions(include=list(names), exclude=[]),
        "parse_test_module": lambda name: name,
        "print_to_stderr": lambda *_: None,
        "isRocmArchAnyOf": lambda archs: any(a in own for a in archs for own in platform.targets),
        "sys": SimpleNamespace(
            version_info=_VersionInfo(major, minor),
            platform="win32" if platform.windows else "linux",
        ),
        "dist": SimpleNamespace(is_available=lambda: True),
        "torch": SimpleNamespace(
            version=SimpleNamespace(cuda=None, hip="rocm" if platform.rocm else None),
            _C=SimpleNamespace(has_lapack=True),
        ),
    }
