"""Finds which sets of PyTorch's tests catch each of some faults. It runs in the tested venv.

    python catching.py TEST-FOLDER DATA-FOLDER

DATA-FOLDER/question.json has the names of the `faults`, the `seconds` of every test that passes on
sound kernels, and `sets` of those tests by name. DATA-FOLDER/answer.json gets the names of the sets
that catch each fault.

One pass over all tests notes which faults' triggers each meets. A fault is then planted alone under
the tests that met its trigger, until one of each set fails. Every result is kept in DATA-FOLDER, so
a question about other sets needs no second pass.
"""

import dataclasses
import importlib
import json
import multiprocessing
import signal
import sys
import unittest
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import gfxgate_speedups
from gfxgate_faults import Fault, named, planted
from gfxgate_faults.planting import Given

_SECONDS_OF_A_HANG = 900


class Results:
    """Results by key, in a file. A call that ends its process has the result None."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("a", buffering=1)
        self._known = dict(map(json.loads, path.read_text().splitlines()))

    def of(self, key: str, call: Callable[[], Any]) -> Any:
        if key not in self._known:
            print(json.dumps([key, None]), file=self._file)
            self._known[key] = call()
            print(json.dumps([key, self._known[key]]), file=self._file)
        return self._known[key]


def module_of(test: str) -> Any:
    return importlib.import_module(test.partition(".py::")[0])


def passes(test: str) -> bool:
    _, owner, name = test.split("::")
    suite = unittest.TestSuite([getattr(module_of(test), owner)(name)])
    signal.alarm(_SECONDS_OF_A_HANG)
    return suite.run(unittest.TestResult()).wasSuccessful()


def meeting(faults: list[Fault], tests: Iterable[str], results: Results) -> dict[str, list[str]]:
    """For each fault, the tests that meet its trigger and pass while its kernel is only watched."""
    met: set[str] = set()

    def watch(among: list[Fault], given: Given) -> None:
        met.update([one.name for one in among if one.name not in met and one.trigger(given)])

    def met_by(test: str) -> list[str] | None:
        met.clear()
        return sorted(met) if passes(test) else None

    found = defaultdict(list)
    with ExitStack() as watching:
        for operators in {fault.operators for fault in faults}:
            among = [fault for fault in faults if fault.operators == operators]
            watcher = dataclasses.replace(among[0], trigger=partial(watch, among))
            watching.enter_context(planted(watcher))
        for test in tests:
            for name in results.of(test, partial(met_by, test)) or ():
                found[name].append(test)
    return found


def catches(test: str, fault: Fault) -> bool:
    """The test must pass again afterwards, or it is flaky or an earlier test left state behind."""
    with planted(fault):
        passed = passes(test)
    return not passed and passes(test)


def answer(faults: list[Fault], question: dict[str, Any], folder: Path) -> None:
    seconds, trials = question["seconds"], Results(folder / "trials.jsonl")
    sets = {name: set(tests) for name, tests in question["sets"].items()}
    candidates = meeting(faults, seconds, Results(folder / "triggers.jsonl"))

    def is_caught(fault: Fault, tests: set[str]) -> bool:
        return any(
            trials.of(f"{fault.name} {test}", partial(catches, test, fault)) is not False
            for test in sorted(tests.intersection(candidates[fault.name]), key=seconds.get)
        )

    caught = {one.name: [name for name in sets if is_caught(one, sets[name])] for one in faults}
    (folder / "answer.json").write_text(json.dumps(caught))


def until_done(work: Callable[[], None]) -> None:
    """A test may end its process. The next is forked from this one, and so imports nothing."""
    while True:
        process = multiprocessing.get_context("fork").Process(target=work)
        process.start()
        process.join()
        if (process.exitcode or 0) >= 0:
            sys.exit(process.exitcode)


def main(tests: Path, folder: Path) -> None:
    question = json.loads((folder / "question.json").read_text())
    faults = [named(name) for name in question["faults"]]
    sys.path.insert(0, str(tests))
    gfxgate_speedups.pause_collector()
    for test in question["seconds"]:
        module_of(test)
    gfxgate_speedups.after_collection()
    until_done(partial(answer, faults, question, folder))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
