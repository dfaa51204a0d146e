"""Importing a test file the way PyTorch's CI does, which runs it as a script.

A script has its own folder first on the path and no dots in its name (PyTorch seeds its sample
inputs from that name). Its main block switches checks on and decides whether tests run at all.
"""

from __future__ import annotations

import ast
import importlib
import re
import sys
import tokenize
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn
from unittest import mock

import pytest

_MAIN_BLOCK = re.compile(r"(?m)^if __name__ == ['\"]__main__['\"]")
# These wrap common_utils.run_tests in conditions of their own, so they are really called.
_WRAPPERS = ("torch._dynamo.test_case", "torch._inductor.test_case")


class ScriptModule(pytest.Module):
    discovered = False
    """Nobody named this file, so believe it if it says that it is only part of another."""

    def _getobj(self) -> ModuleType:
        sys.path.insert(0, str(self.path.parent))
        try:
            module = importlib.import_module(self.path.stem)
            self._run_main_block(module)
        except SystemExit as leaving:
            if leaving.code:
                raise RuntimeError(f"the file exits at import, with {leaving.code!r}") from None
            _skip("the file exits with status 0 at import")
        self.config.pluginmanager.consider_module(module)
        return module

    def _run_main_block(self, module: ModuleType) -> None:
        with tokenize.open(self.path) as stream:
            block = _find_main_block(stream.read())
        if block is None:
            return
        rewriter = _Rewriter()
        tree = ast.fix_missing_locations(ast.Module([rewriter.visit(block)], []))
        if rewriter.runs_tests:
            vars(module)["_gfxgate_gate"] = _gate
            try:
                exec(compile(tree, str(self.path), "exec", dont_inherit=True), vars(module))
            except _TestsWouldRun:
                return
            _skip("its main block runs no tests on this machine")
        if self.discovered and re.search(r"run directly|run through", ast.unparse(block)):
            _skip("it says that its tests run through another file")


class _TestsWouldRun(BaseException):
    pass


class _Rewriter(ast.NodeTransformer):
    """Makes a main block true, and sends its calls of run_tests through `_gate`."""

    runs_tests = False

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant("__main__") if node.id == "__name__" else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        name = ast.unparse(node.func).rpartition(".")[2]
        if name == "get_disabled_tests":  # It downloads a list that nobody asked for.
            return ast.Constant(None)
        if name != "run_tests":
            return node
        self.runs_tests = True
        gate = ast.Name("_gfxgate_gate", ast.Load())
        return ast.Call(gate, [node.func, *node.args], node.keywords)


def _gate(run_tests: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    if run_tests.__module__ not in _WRAPPERS:
        raise _TestsWouldRun
    with mock.patch("torch.testing._internal.common_utils.run_tests", side_effect=_TestsWouldRun):
        run_tests(*args, **kwargs)


def _find_main_block(source: str) -> ast.If | None:
    starts = [found.start() for found in _MAIN_BLOCK.finditer(source)]
    if not starts:
        return None
    try:  # Parsing only the end of a 10,000-line file saves a third of a second.
        tree = ast.parse("\n" * source.count("\n", 0, starts[-1]) + source[starts[-1] :])
    except SyntaxError:  # That was the inside of a string.
        tree = ast.parse(source)
    blocks = [
        node
        for node in tree.body
        if isinstance(node, ast.If) and "__name__ == '__main__'" in ast.unparse(node.test)
    ]
    return blocks[-1] if blocks else None


def _skip(reason: str) -> NoReturn:
    pytest.skip(reason, allow_module_level=True)
