"""A pytest plugin that tries a suite against many faults, one at a time, in one process.

Each test first runs with sound kernels, which shows the triggers that it meets. It then runs once
under each of those faults that no earlier test has caught. A test that never meets a trigger is
not changed by that fault, so a fault is caught here if the whole suite would fail under it.
"""

import dataclasses
import importlib
import json
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest import mock

import pytest
import torch
from _pytest.runner import runtestprotocol

from gfxgate_faults import PUBLISHED, VARIATIONS, Fault, named, planted
from gfxgate_faults.planting import Given, Kernel, tensors

_TABLES = {"published": PUBLISHED, "variations": VARIATIONS}
_SOUND = pytest.StashKey[bool]()


@dataclasses.dataclass
class Trial:
    fault: Fault
    met: int = 0
    """How many tests have run under the fault."""

    def report(self, test: str = "", message: str = "") -> None:
        fault = self.fault
        table = next((name for name, known in _TABLES.items() if fault in known), "random")
        fields = {name: getattr(fault, name) for name in ("name", "description", "operators")}
        fields |= {"table": table, "met": self.met, "test": test, "message": message}
        print("\n" + json.dumps(fields), flush=True)


class Kernels(ExitStack):
    """One wrapper for each kernel that has faults. It stays, since torch confuses stacked ones."""

    def __init__(self, faults: list[Fault]) -> None:
        super().__init__()
        self._unmet: set[str] = set()
        self._striking: Fault | None = None
        by_kernel: dict[tuple[str, str], list[Fault]] = defaultdict(list)
        for fault in faults:
            for name in fault.operators:
                by_kernel[name, fault.key].append(fault)
        for (name, key), among in by_kernel.items():
            wrapper = Fault(
                name, (name,), partial(self._trigger, among), self._kernel, list, key=key
            )
            self.enter_context(planted(wrapper))

    def triggers_met(self, item: pytest.Item, names: set[str]) -> list[str]:
        """Run the test on sound kernels."""
        self._unmet = set(names)
        # References take most of a test's time, and a device's fault cannot strike them.
        with mock.patch("gfxgate_aten.Checker.wants", _never):
            _require_pass(item)  # A failure would hide the triggers of its later calls.
        met, self._unmet = names - self._unmet, set()
        return sorted(met)

    def failure_under(self, fault: Fault, item: pytest.Item) -> str:
        with mock.patch.object(self, "_striking", fault):
            return _failure(item)

    def _trigger(self, among: list[Fault], given: Given) -> object:
        self._unmet -= {one.name for one in among if one.name in self._unmet and one.trigger(given)}
        return any(one is self._striking and one.trigger(given) for one in among)

    def _kernel(self, sound: Kernel, given: Given) -> Any:
        assert self._striking
        return self._striking.kernel(sound, given)


def _never(*arguments: object) -> bool:
    return False


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--plant", help=f"faults, with commas between; also {' and '.join(_TABLES)}")


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> bool:
    if session.testsfailed:
        raise session.Interrupted("the suite could not be collected")
    importlib.import_module("gfxgate_speedups").after_collection()  # As in a run.
    names = session.config.getoption("plant").split(",")
    faults = [fault for name in names for fault in _TABLES.get(name) or [named(name)]]
    if idle := [fault.name for fault in faults if not _changes_its_example(fault)]:
        raise pytest.UsageError(f"these do not change an ordinary call: {', '.join(idle)}")

    uncaught = {fault.name: Trial(fault) for fault in faults}
    with Kernels(faults) as kernels:
        for item in session.items:
            for name in kernels.triggers_met(item, set(uncaught)) if uncaught else ():
                uncaught[name].met += 1
                if message := kernels.failure_under(uncaught[name].fault, item):
                    _require_sound(item)
                    uncaught.pop(name).report(item.nodeid, message)
    for trial in uncaught.values():
        trial.report()
    return True


def _changes_its_example(fault: Fault) -> bool:
    def example() -> list[torch.Tensor]:
        torch.manual_seed(0)
        return tensors(fault.example())

    sound = example()
    with planted(fault):
        try:
            return not all(map(torch.equal, sound, example()))
        except RuntimeError as error:
            return "miopenStatus" in str(error)


def _failure(item: pytest.Item) -> str:
    """The test's error, or nothing if it passes or skips."""
    for report in runtestprotocol(item, log=False):
        if report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            return crash.message if crash else report.longreprtext
    return ""


def _require_sound(item: pytest.Item) -> None:
    """A test that fails anyway would seem to catch every fault that it meets."""
    if _SOUND not in item.stash:
        _require_pass(item)
    item.stash[_SOUND] = True


def _require_pass(item: pytest.Item) -> None:
    if message := _failure(item):
        raise pytest.UsageError(f"{item.nodeid} fails without a fault: {message}")
