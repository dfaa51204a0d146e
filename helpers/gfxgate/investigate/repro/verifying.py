"""Runs a script in a new process, and collects the command lines that ROCm's libraries log."""

import re
from dataclasses import dataclass
from pathlib import Path

from gfxgate import processes
from gfxgate.investigate.repro.programs import START_SECONDS, Program
from gfxgate.results.reproducer import FailedCall
from gfxgate.text import first_line

_MOST_COMMANDS = 10
_FAILED = re.compile(r"(?m)^FAILED: (.*)")
_COMMAND = re.compile(r"\b(?:rocblas-bench|hipblaslt-bench|MIOpenDriver)(?:\.exe)? [^\r\n]+")
_LOGGING = {"ROCBLAS_LAYER": "2", "HIPBLASLT_LOG_MASK": "32", "MIOPEN_ENABLE_LOGGING_CMD": "1"}
# The first overrides hipBLASLt's mask, and the others would send the lines to files.
_AGAINST_LOGGING = (
    "HIPBLASLT_LOG_LEVEL",
    "HIPBLASLT_LOG_FILE",
    "ROCBLAS_LOG_PATH",
    "ROCBLAS_LOG_BENCH_PATH",
)


@dataclass(frozen=True)
class Verified:
    says: str
    """The script's own account of the failure."""
    commands: tuple[str, ...]


def run(program: Program, failed: FailedCall, script: Path, timeout: float) -> Verified | None:
    """None unless the script reports the fault. An error in the script exits with 1 too."""
    inherited = {**program.environ, **failed.variables}
    environ = {name: value for name, value in inherited.items() if name not in _AGAINST_LOGGING}
    command = [program.interpreter[0], str(script)]
    done = processes.run(command, environ | _LOGGING, script.parent, timeout + START_SECONDS)
    said = _FAILED.search(done.stderr)
    if done.code != 1 or not said or "Traceback (most recent call last)" in done.stderr:
        return None
    return Verified(first_line(said[1]), commands_in(f"{done.stdout}\n{done.stderr}"))


def commands_in(output: str) -> tuple[str, ...]:
    """The distinct lines for the libraries' own benchmark programs. The call's come last."""
    found = dict.fromkeys(first_line(line, 2000) for line in _COMMAND.findall(output))
    return tuple(found)[-_MOST_COMMANDS:]
