"""Turns pytest's reports on a test or a file into the outcome that a worker sends."""

from __future__ import annotations

import re
import sys
import unittest
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytest

from gfxgate_imports import import_name

Fields = dict[str, Any]
"""An outcome, with its message and detail if it has them."""
Report = pytest.TestReport | pytest.CollectReport
NOT_FAILURES = (pytest.skip.Exception, pytest.xfail.Exception, unittest.SkipTest)

_MAX_OTHER_MESSAGES = 50
# With --tb=native, which PyTorch sets, these would fill a traceback before the test's own frames.
_RUNNER_FRAME = re.compile(
    r'(?m)^  File ".*[/\\](?:(?:_pytest|pluggy)[/\\]\w+|gfxgate_\w+)\.py", line .*\n(?:    .*\n)*'
)
_POISON_PILL = "Previous test failed"
# PyTorch builds these with BUILD_TEST=1, which is off for wheels.
_TEST_LIBRARY = re.compile(
    r"\b(?:lib)?(?:torchbind_test|jitbackend_test|backend_with_compiler|nnapi_backend"
    r"|aoti_custom_ops|aoti_custom_class)\.(?:so|dll)\b"
)
_NO_GPU = re.compile(
    "No (?:CUDA|HIP) GPUs are available|Found no NVIDIA driver|CUDA driver version is insufficient"
    "|no (?:CUDA|ROCm)-capable device is detected"
)
_MISSING_MODULE = re.compile(r"No module named \\?'(\w+)")


def of_test(reports: Sequence[pytest.TestReport], unavailable: Sequence[str]) -> Fields:
    """`unavailable` names the packages that the tests need and the venv lacks."""
    found = [
        _of_report(report, unavailable) for report in reports if report.failed or report.skipped
    ]
    if failures := [one for one in found if one["outcome"] == "failed"]:
        others = list(dict.fromkeys(one["message"] for one in failures))[1:]
        if (surplus := len(others) - _MAX_OTHER_MESSAGES) > 0:
            others[-surplus:] = [f"and {surplus} more failures"]
        return failures[0] | {"other_messages": others}
    if found:
        return min(found, key=_rank)
    if any(report.when == "call" and report.passed for report in reports):
        return {"outcome": "passed"}
    return not_run("pytest did not call the test; check --pytest-arg and pytest.ini")


def of_file(
    reports: Sequence[pytest.CollectReport], unavailable: Sequence[str], *, has_gpu: bool
) -> Fields:
    """The worst of the reports that kept a file from being collected. Empty if there are none."""
    found = (_of_report(report, unavailable) for report in reports)
    return min(found if has_gpu else map(_excuse_missing_gpu, found), key=_rank, default={})


def of_teardown(name: str, raised: pytest.ExceptionInfo[BaseException]) -> Fields:
    """The fields for an error in the teardown of the class or file `name`."""
    message = f"in the teardown of {name}: {raised.exconly()}"
    detail = _RUNNER_FRAME.sub("", str(raised.getrepr(style="native")))
    return {"message": message, "detail": detail}


def of_internal_error(raised: pytest.ExceptionInfo[BaseException]) -> Fields:
    """The outcome of an error before any test, which is a failure only if torch raised it."""
    modules = (entry.frame.f_globals.get("__name__", "") for entry in raised.traceback)
    return {
        "outcome": "failed"
        if any(name.split(".")[0] == "torch" for name in modules)
        else "not-run",
        "message": f"pytest could not start: {raised.exconly()}",
        "detail": str(raised.getrepr(style="native")),
    }


def left_poison_pill(item: pytest.Item | None, result: Fields) -> bool:
    """After a failure, torch's MultiProcContinuousTest skips the rest of its class."""
    is_set = getattr(getattr(item, "cls", None), "poison_pill", None) is True
    return is_set or (result["outcome"] == "not-run" and _POISON_PILL in result["message"])


def not_run(message: str) -> Fields:
    return {"outcome": "not-run", "message": message}


def _of_report(report: Report, unavailable: Sequence[str]) -> Fields:
    """The outcome of a report that failed or skipped."""
    if report.skipped and hasattr(report, "wasxfail"):
        return {"outcome": "xfailed", "message": report.wasxfail}
    if report.skipped:
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else ""
        outcome = "not-run" if _POISON_PILL in reason else "skipped"
        return {"outcome": outcome, "message": reason.removeprefix("Skipped: ")}
    crash = getattr(report.longrepr, "reprcrash", None)
    detail = _RUNNER_FRAME.sub("", str(report.longrepr))
    message = crash.message if crash else detail.strip().rpartition("\n")[2].removeprefix("E   ")
    if library := _missing_test_library(message):
        reason = f"it needs {library}, which only a source build of PyTorch has"
        return {"outcome": "skipped", "message": reason}
    if package := _missing_package(message, unavailable):
        reason = f"it needs the package {package}, which is not installed"
        return not_run(reason) | {"detail": detail}
    return {"outcome": "failed", "message": message, "detail": detail}


def _excuse_missing_gpu(result: Fields) -> Fields:
    """On the cpu family the GPUs are hidden, and a few files open one as they are imported."""
    if result["outcome"] == "failed" and (sign := _NO_GPU.search(result["message"])):
        return {"outcome": "skipped", "message": f"it needs a GPU at import ({sign[0]})"}
    return result


def _rank(result: Fields) -> int:
    """The worst sorts first."""
    return {"failed": 0, "not-run": 1}.get(result["outcome"], 2)


def _missing_test_library(message: str) -> str:
    """A library that the wheel has and cannot load is the wheel's fault, and is not returned."""
    named = _TEST_LIBRARY.search(message)
    torch = getattr(sys.modules.get("torch"), "__file__", None)
    if not named or not message.startswith(("OSError", "FileNotFoundError")):
        return ""
    shipped = torch and Path(torch).with_name("lib").joinpath(named[0]).exists()
    return "" if shipped else named[0]


def _missing_package(message: str, unavailable: Sequence[str]) -> str:
    modules = _MISSING_MODULE.findall(message)
    return next((package for package in unavailable if import_name(package) in modules), "")
