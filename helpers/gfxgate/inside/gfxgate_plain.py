"""The smoke suite's tests without pytest, under the ids that pytest gives them.

Usage: gfxgate_plain.py TESTS ID
Runs the tests that ID stands for on the terminal, and exits as pytest would. TESTS is their folder.
"""

from __future__ import annotations

import importlib
import inspect
import os
import sys
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import SkipTest

sys.path.insert(0, os.path.dirname(__file__))  # A portable Python leaves this folder out.

from gfxgate_ids import file_of, is_under

_FAILED, _NO_SUCH_TEST = 1, 4

Test = Callable[[], object]


def collect(path: Path) -> dict[str, Test]:
    """A file's tests by id. As in smoke/conftest.py, a function gets the cases of its area."""
    sys.path.insert(0, str(path.parent))
    device = os.environ.get("PYTORCH_TESTING_DEVICE_ONLY_FOR", "cuda")
    tests: dict[str, Test] = {}
    for name, function in vars(importlib.import_module(path.stem)).items():
        if not name.startswith("test_"):
            continue
        if "case" not in inspect.signature(function).parameters:
            tests[f"{path.name}::{name}"] = partial(function, device)
            continue
        for case in importlib.import_module("gfxgate_cases").cases().values():
            if name == f"test_{case.area}":
                tests[case.id] = partial(function, device, case)
    return tests


def outcome_of(test: Test) -> dict[str, str]:
    """Run a test, and return its outcome with its message and detail if it has them."""
    try:
        test()
    except SkipTest as reason:
        return {"outcome": "skipped", "message": str(reason)}
    except Exception as error:
        frames = error.__traceback__ and error.__traceback__.tb_next  # The first is this function.
        return {
            "outcome": "failed",
            "message": "".join(traceback.format_exception_only(error)).strip(),
            "detail": "".join(traceback.format_exception(type(error), error, frames)),
        }
    return {"outcome": "passed"}


def main(arguments: list[str]) -> int:
    folder, wanted = arguments
    tests = collect(Path(folder, file_of(wanted)).absolute())
    chosen = [name for name in tests if name == wanted or is_under(name, wanted)]
    if not chosen:
        print(f"there is no test {wanted}", file=sys.stderr)
        return _NO_SUCH_TEST
    status = 0
    for name in chosen:
        result = outcome_of(tests[name])
        print(name, result["outcome"], flush=True)
        if text := result.get("detail") or result.get("message"):
            print(text, flush=True)
        status = _FAILED if result["outcome"] == "failed" else status
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
