"""A worker: one pytest process for one test file. Usage: gfxgate_worker.py [--fast] [--preload]

It starts before it knows its file, so that a spare can have torch imported when its turn comes.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, os.path.dirname(__file__))  # A portable Python leaves this folder out.
import gfxgate_speedups
from gfxgate_channel import Channel, Stacks


def main(flags: list[str]) -> int:
    channel = Channel()
    stacks = Stacks(channel)
    if "--fast" in flags:
        gfxgate_speedups.pause_collector()
    import pytest

    import gfxgate_script
    import gfxgate_session
    from gfxgate_plugin import Plugin

    if "--preload" in flags:
        with suppress(Exception):  # The test file will meet the same error, and report it.
            importlib.import_module("torch")

    order = channel.receive()
    stacks.dump_after(order["startup_timeout"])
    plugin = Plugin(channel, stacks, order)
    path, root = Path(order["path"]), Path(order["root"])

    def session(executed: gfxgate_script.Executed) -> int:
        arguments = order["arguments"]
        if order["lean"]:
            os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
            # OpInfo tests need subtests, which pytest has had built in since 9.
            if pytest.version_tuple < (9,) and importlib.util.find_spec("pytest_subtests"):
                arguments += ["-p", "subtests"]
        status = gfxgate_session.run(path, root, executed, arguments, plugin)
        if plugin.early_end and status != pytest.ExitCode.USAGE_ERROR:
            channel.send("unusable", **plugin.early_end)
            return 0
        # The supervisor knows of failures already. A status of 0 lets it tell a crash at exit.
        expected = (pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)
        return 0 if status in expected else status

    return gfxgate_script.run(
        path, session, in_checkout=order["in_checkout"], discovered=order["discovered"]
    )


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
