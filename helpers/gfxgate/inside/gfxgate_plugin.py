"""The pytest plugin in a worker: it reports what it collects, and runs what it is assigned."""

from __future__ import annotations

import gc
import logging
import os
import time
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pytest

import gfxgate_outcome
import gfxgate_speedups
from gfxgate_channel import Channel, InFlight, Stacks
from gfxgate_gpu import GpuCheck
from gfxgate_ids import identify, is_file

_clock = time.perf_counter  # Taken now, since a test may mock the clock.
_MAX_CAPTURED_LOG = 1 << 20
_NO_TESTS = gfxgate_outcome.not_run("pytest ran no tests; check --pytest-arg")


class Plugin:
    """`order` has the fields of Order in runner/messages.py."""

    def __init__(self, channel: Channel, stacks: Stacks, order: dict[str, Any]) -> None:
        self._channel = channel
        self._stacks = stacks
        self._order = order
        self._in_flight = InFlight(order["in_flight"], order["variant"], order["durable"])
        self._in_flight.set(order["file"])
        self._gpu = GpuCheck(order["gpu"])
        self._items: dict[str, pytest.Item] = {}
        self._collect_reports: list[pytest.CollectReport] = []
        self._reports: list[pytest.TestReport] = []
        self.early_end: gfxgate_outcome.Fields = _NO_TESTS
        """The file's outcome if pytest ends before its test loop, as it does with --fixtures."""

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        os.environ.pop("PYTEST_DISABLE_PLUGIN_AUTOLOAD", None)  # Not meant for tests' children.
        logs = config.pluginmanager.get_plugin("logging-plugin")
        for handler in (logs.caplog_handler, logs.report_handler) if logs else ():
            _limit(handler)

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if self.early_end:
            self.early_end = gfxgate_outcome.of_internal_error(excinfo)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed or (report.skipped and is_file(report.nodeid)):
            self._collect_reports.append(report)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Iterator[None]:
        self._items = identify(items, self._order["file"])
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self.early_end = {}
        self._in_flight.set("")
        unusable = gfxgate_outcome.of_file(
            self._collect_reports, self._order["unavailable"], has_gpu=self._order["gpu"]
        )
        # Asking for the GPU starts its driver, which the tests of an isolated file must do first.
        if (unusable or not self._order["isolated"]) and self._gpu.vanished():
            # Its device tests would not fail: they would never be generated.
            unusable = {"outcome": "failed", "message": "the worker sees no GPU"}
        if unusable:
            self._channel.send("unusable", **unusable)
            if self._order["speedups"]:
                gc.freeze()  # Or the exit spends seconds on collecting what was imported.
        else:
            self._report_collection(session.items)
            self._run_assigned_tests(session)
            self._channel.send("done")
        self._in_flight.set("")
        self._stacks.dump_after(self._order["exit_grace"])
        return True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed or not hasattr(report, "context"):  # Of subtests, only failures count.
            self._reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self) -> tuple[str, str, str]:
        """Keep pytest's dots out of the log."""
        return "", "", ""

    def _report_collection(self, selected: Sequence[pytest.Item]) -> None:
        id_of = {item: test for test, item in self._items.items()}
        chosen = {id_of[item]: item for item in selected if item in id_of}
        worthwhile = self._order["speedups"] and chosen
        self._channel.send(
            "collected",
            ids=list(chosen),
            others=[test for test in self._items if test not in chosen],
            serial=[test for test, item in chosen.items() if item.get_closest_marker("serial")],
            speedups=gfxgate_speedups.after_collection() if worthwhile else [],
        )

    def _run_assigned_tests(self, session: pytest.Session) -> None:
        self._stacks.disarm()  # The wait for the first tests may be long.
        queue = deque(self._ask_for_tests())
        while queue:
            test = queue.popleft()
            # The next test decides which classes and fixtures to tear down after this one.
            queue.extend([] if queue else self._ask_for_tests())
            if not self._run(test):
                self._channel.receive()  # Wait to be killed.
            self._tear_down(session, self._items.get(queue[0]) if queue else None)

    def _ask_for_tests(self) -> list[str]:
        self._channel.send("need")
        tests: list[str] = self._channel.receive()
        return tests

    def _run(self, test: str) -> bool:
        """Run one test, and say whether the process is fit for another."""
        self._in_flight.set(test)
        self._channel.mark(f"{self._order['start_mark']} {test}")
        self._channel.send("start", id=test)
        self._stacks.dump_after(self._order["timeout"])
        began = _clock()
        result = gfxgate_outcome.not_run("a new process did not collect it again")
        if item := self._items.get(test):
            self._reports.clear()
            # With its parent as the next item, pytest tears down the test and nothing above it.
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=item.parent)
            result = gfxgate_outcome.of_test(self._reports, self._order["unavailable"])
        seconds = round(_clock() - began, 5)
        outcome = result["outcome"]
        poisoned = outcome != "passed" and self._gpu.is_dead(compute=outcome != "skipped")
        restart = gfxgate_outcome.left_poison_pill(item, result)
        if outcome == "failed":
            self._channel.mark(self._order["failure_mark"])
        self._channel.send("result", seconds=seconds, poisoned=poisoned, restart=restart, **result)
        return not (poisoned or restart)

    def _tear_down(self, session: pytest.Session, following: pytest.Item | None) -> None:
        """End the classes and fixtures that `following` does not share. Errors are the file's."""
        state = session._setupstate
        shared = following.listchain() if following else []
        for node in reversed([node for node in state.stack if node not in shared]):
            parent: Any = node.parent
            call = pytest.CallInfo.from_call(partial(state.teardown_exact, parent), "teardown")
            if call.excinfo and not call.excinfo.errisinstance(gfxgate_outcome.NOT_FAILURES):
                name = node.name if isinstance(node, pytest.Class) else self._order["file"]
                self._channel.send("filefailed", **gfxgate_outcome.of_teardown(name, call.excinfo))


def _limit(handler: logging.StreamHandler[Any]) -> None:
    """pytest keeps every record that a test logs, however many."""
    handler.addFilter(lambda record: handler.stream.tell() < _MAX_CAPTURED_LOG)
