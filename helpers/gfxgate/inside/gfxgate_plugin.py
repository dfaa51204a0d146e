"""The pytest plugin in a worker: it reports what it collects and runs what it is handed."""

from __future__ import annotations

import logging
import os
import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

import gfxgate_speedups
from gfxgate_channel import Channel, InFlight, Stacks
from gfxgate_ids import identify
from gfxgate_script import ScriptModule

_clock = time.perf_counter  # Taken now, since a test may mock the clock.
_MOST_CAPTURED_LOG = 1 << 20


class Plugin:
    def __init__(self, channel: Channel, stacks: Stacks, order: dict[str, Any]) -> None:
        self._channel = channel
        self._stacks = stacks
        self._order = order
        self._in_flight = InFlight(order["in_flight"], order["variant"], order["durable"])
        self._in_flight.set(order["file"])
        self._visible = _visibility()
        self._all: dict[str, pytest.Item] = {}
        self._trouble: dict[str, str] = {}
        self._reports: list[pytest.TestReport] = []

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        os.environ.pop("PYTEST_DISABLE_PLUGIN_AUTOLOAD", None)  # Not meant for tests' children.
        logs = config.pluginmanager.get_plugin("logging-plugin")
        for handler in (logs.caplog_handler, logs.report_handler) if logs else ():
            _bound(handler)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makemodule(self, module_path: Path, parent: Any) -> ScriptModule | None:
        if module_path != Path(self._order["path"]) or "." in module_path.stem:
            return None
        module: ScriptModule = ScriptModule.from_parent(parent, path=module_path)
        module.discovered = self._order["discovered"]
        return module

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed or (report.skipped and "::" not in report.nodeid):
            self._trouble = self._trouble or _explain(report)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Iterator[None]:
        self._all = identify(items, self._order["file"])
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self._in_flight.set("")
        if self._order["gpu"] and not self._order["isolated"] and self._gpu_vanished():
            # Its device tests would not fail: they would never be generated.
            self._trouble = {"outcome": "failed", "message": "the worker sees no GPU"}
        if self._trouble:
            self._channel.send("unusable", **self._trouble)
        else:
            self._report_collection(session.items)
            self._run_what_is_handed_out()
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
        name_of = {item: test for test, item in self._all.items()}
        chosen = {name_of[item]: item for item in selected if item in name_of}
        worthwhile = self._order["speedups"] and chosen
        self._channel.send(
            "collected",
            ids=list(chosen),
            others=[test for test in self._all if test not in chosen],
            serial=[test for test, item in chosen.items() if item.get_closest_marker("serial")],
            speedups=gfxgate_speedups.after_collection() if worthwhile else [],
        )

    def _run_what_is_handed_out(self) -> None:
        self._stacks.disarm()  # The wait for a first turn may be long.
        queue = deque(self._ask())
        while queue:
            test = queue.popleft()
            # pytest needs the next test now, to know which classes and fixtures to tear down.
            queue.extend([] if queue else self._ask())
            if not self._run(test, self._all.get(queue[0]) if queue else None):
                self._channel.receive()  # Nothing more is safe here; wait to be killed.

    def _ask(self) -> list[str]:
        self._channel.send("need")
        handed: list[str] = self._channel.receive()
        return handed

    def _run(self, test: str, following: pytest.Item | None) -> bool:
        """Run one test, and say whether the process is fit for another."""
        self._in_flight.set(test)
        self._channel.mark(f"{self._order['start_mark']} {test}")
        self._channel.send("start", id=test)
        self._stacks.dump_after(self._order["timeout"])
        self._reports.clear()
        began = _clock()
        if item := self._all.get(test):
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        seconds = round(_clock() - began, 5)
        result = self._conclude()
        poisoned = result["outcome"] in ("failed", "xfailed") and self._device_is_dead()
        if result["outcome"] == "failed":
            self._channel.mark(self._order["failure_mark"])
        self._channel.send("result", seconds=seconds, poisoned=poisoned, **result)
        return not poisoned

    def _conclude(self) -> dict[str, str]:
        if not self._reports:
            return {"outcome": "not-run", "message": "a new process did not collect it again"}
        for outcome in ("failed", "skipped"):
            for report in self._reports:
                if report.outcome == outcome:
                    return _explain(report)
        return {"outcome": "passed"}

    def _gpu_vanished(self) -> bool:
        torch = sys.modules.get("torch")
        return bool(torch and _visibility() == self._visible and not torch.cuda.is_available())

    def _device_is_dead(self) -> bool:
        """Some GPU errors are sticky: every later call in the process would fail too."""
        torch: Any = sys.modules.get("torch")
        try:
            if not (self._order["gpu"] and torch):
                return False
            if not torch.cuda.is_initialized():
                return self._gpu_vanished()
            torch.cuda.synchronize()
            return bool(torch.ones(2, device="cuda").sum().item() != 2)
        except Exception:
            return True


def _visibility() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.endswith("VISIBLE_DEVICES")}


def _bound(handler: logging.StreamHandler[Any]) -> None:
    """pytest keeps every record that a test logs, however many."""
    handler.addFilter(lambda record: handler.stream.tell() < _MOST_CAPTURED_LOG)


def _explain(report: pytest.TestReport | pytest.CollectReport) -> dict[str, str]:
    if report.skipped and hasattr(report, "wasxfail"):
        return {"outcome": "xfailed", "message": _cut(report.wasxfail, 500)}
    if report.skipped:
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else ""
        return {"outcome": "skipped", "message": _cut(reason.removeprefix("Skipped: "), 500)}
    crash = getattr(report.longrepr, "reprcrash", None)
    detail = str(report.longrepr)
    message = crash.message if crash else detail.strip().rpartition("\n")[2].removeprefix("E   ")
    return {"outcome": "failed", "message": _cut(message, 2000), "detail": _cut(detail, 8000)}


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit // 2]}\n[...]\n{text[-limit // 2 :]}"
