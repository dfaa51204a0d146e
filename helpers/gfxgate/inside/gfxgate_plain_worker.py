"""A worker that needs no pytest. Usage: gfxgate_plain_worker.py [--fast] [--preload]

It exchanges the same messages with the supervisor as gfxgate_worker.py does.
"""

from __future__ import annotations

import importlib
import os
import sys
import time
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

sys.path.insert(0, os.path.dirname(__file__))  # A portable Python leaves this folder out.

import gfxgate_speedups
from gfxgate_channel import Channel, InFlight, Stacks
from gfxgate_gpu import GpuCheck
from gfxgate_plain import Test, collect, outcome_of


class Worker:
    """`order` has the fields of Order in runner/messages.py."""

    def __init__(self, channel: Channel, stacks: Stacks, order: dict[str, Any]) -> None:
        self._channel = channel
        self._stacks = stacks
        self._order = order
        self._in_flight = InFlight(order["in_flight"], order["variant"], order["durable"])
        self._gpu = GpuCheck(order["gpu"])
        self._tests: dict[str, Test] = {}

    def work(self) -> None:
        if unusable := self._collect():
            self._channel.send("unusable", **unusable)
        else:
            speedups = gfxgate_speedups.after_collection() if self._order["speedups"] else []
            ids = list(self._tests)
            self._channel.send("collected", ids=ids, others=[], serial=[], speedups=speedups)
            while assigned := self._ask_for_tests():
                for test in assigned:
                    self._run(test)
            self._channel.send("done")
        self._in_flight.set("")
        self._stacks.dump_after(self._order["exit_grace"])

    def _collect(self) -> dict[str, str]:
        """Return the file's outcome if it cannot be used."""
        if "-k" in self._order["arguments"]:
            return {"outcome": "not-run", "message": "-k needs pytest; give ids, or --suite smoke"}
        self._in_flight.set(self._order["file"])
        self._stacks.dump_after(self._order["startup_timeout"])
        result = outcome_of(lambda: self._tests.update(collect(Path(self._order["path"]))))
        self._in_flight.set("")
        if self._gpu.vanished():
            return {"outcome": "failed", "message": "the worker sees no GPU"}
        return {} if result["outcome"] == "passed" else result

    def _ask_for_tests(self) -> list[str]:
        self._stacks.disarm()  # The wait may be long.
        self._channel.send("need")
        tests: list[str] = self._channel.receive()
        return tests

    def _run(self, test: str) -> None:
        self._in_flight.set(test)
        self._channel.mark(f"{self._order['start_mark']} {test}")
        self._channel.send("start", id=test)
        self._stacks.dump_after(self._order["timeout"])
        began = time.perf_counter()
        result = {"outcome": "not-run", "message": "a new process did not collect it again"}
        if test in self._tests:
            result = outcome_of(self._tests[test])
        seconds, outcome = round(time.perf_counter() - began, 5), result["outcome"]
        poisoned = outcome != "passed" and self._gpu.is_dead(compute=outcome != "skipped")
        if outcome == "failed":
            self._channel.mark(self._order["failure_mark"])
        self._channel.send("result", seconds=seconds, poisoned=poisoned, **result)
        if poisoned:
            self._channel.receive()  # Wait to be killed.


def main(flags: list[str]) -> None:
    channel = Channel()
    stacks = Stacks(channel)
    warnings.filterwarnings("ignore", "Failed to initialize NumPy")
    if "--fast" in flags:
        gfxgate_speedups.pause_collector()
    if "--preload" in flags:
        with suppress(Exception):  # The test file will meet the same error, and report it.
            importlib.import_module("torch")
    Worker(channel, stacks, channel.receive()).work()


if __name__ == "__main__":
    main(sys.argv[1:])
