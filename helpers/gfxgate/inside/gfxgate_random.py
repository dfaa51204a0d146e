"""Gives a test the same random numbers in every process, whichever tests ran before it.

PyTorch's TestCase seeds in setUp. That misses what a file draws at import, classes with a setUp
of their own, and plain functions. A retry or another shard would give those other inputs.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import pytest

from gfxgate_import_hook import after_import

_SEED = 1234  # PyTorch's own.


class _Generator(NamedTuple):
    """Each function takes the module that holds the generator."""

    seed: Callable[[Any], object]
    get_state: Callable[[Any], object]
    set_state: Callable[[Any, object], object]


def _seed_torch(torch: Any) -> None:
    torch.default_generator.manual_seed(_SEED)
    torch.cuda.manual_seed_all(_SEED)  # torch defers this until a GPU is first used.


def _set_torch_state(torch: Any, state: object) -> None:
    """Reading a GPU's state would start its driver, so the GPUs are seeded instead."""
    torch.default_generator.set_state(state)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(_SEED)


_GENERATORS = {
    "random": _Generator(
        lambda module: module.seed(_SEED),
        lambda module: module.getstate(),
        lambda module, state: module.setstate(state),
    ),
    "numpy.random": _Generator(
        lambda module: module.seed(_SEED),
        lambda module: module.get_state(),
        lambda module, state: module.set_state(state),
    ),
    "torch": _Generator(
        _seed_torch, lambda torch: torch.default_generator.get_state(), _set_torch_state
    ),
}


def seed_at_import() -> None:
    """Seed the generators that are loaded, and each of the others when its module is imported."""
    for name in _GENERATORS:
        after_import(name, partial(_seed, name))


def _seed(name: str, module: ModuleType) -> None:
    with suppress(Exception):
        _GENERATORS[name].seed(module)


class AsIfAlone:
    """A plugin that starts each test from the state that it would meet as the file's only test."""

    def __init__(self) -> None:
        self._states: dict[object, dict[str, object]] = {}
        """By pytest node: after the file was imported, and after the fixtures of a wider scope."""

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._states[session] = _save()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, request: pytest.FixtureRequest) -> Iterator[None]:
        yield
        if not isinstance(request.node, pytest.Item):
            self._states[request.node] = _save()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        nearest = next(node for node in reversed(item.listchain()) if node in self._states)
        _restore(self._states[nearest])


def _save() -> dict[str, object]:
    states = {}
    for name, generator in _GENERATORS.items():
        with suppress(Exception):  # It is not imported, or a test has replaced it.
            states[name] = generator.get_state(sys.modules[name])
    return states


def _restore(states: dict[str, object]) -> None:
    for name, generator in _GENERATORS.items():
        with suppress(Exception):
            if name in states:
                generator.set_state(sys.modules[name], states[name])
            else:
                generator.seed(sys.modules[name])
