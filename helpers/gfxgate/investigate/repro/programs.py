"""What `repro` runs: a test of a recorded run, or a user's script."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gfxgate import files
from gfxgate.investigate import debug
from gfxgate.machine.gpus import choose
from gfxgate.pipeline import device
from gfxgate.request import Request
from gfxgate.runner import variables

START_SECONDS = 600
"""How long Python may take to import torch and reach its first call."""
_AS_ON_A_TERMINAL = {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"}


@dataclass(frozen=True)
class Program:
    interpreter: Sequence[str]
    words: Sequence[str]
    """A Python file, and its arguments."""
    environ: Mapping[str, str]
    cwd: Path
    device: str
    """`cuda` or `cpu`."""
    is_test: bool = False
    has_failed: bool = False
    """Whether a run has seen it fail."""

    @property
    def subject(self) -> str:
        return "the test" if self.is_test else "the program"


@contextmanager
def of_test(request: Request, *, has_failed: bool) -> Iterator[Program]:
    """The one test that `request` names, as `debug` would run it."""
    with debug.opened(request) as foreground:
        words = foreground.words
        file = next(index for index, word in enumerate(words) if word.endswith(".py"))
        yield Program(
            words[:file],
            words[file:],
            foreground.environ,
            foreground.working_directory,
            "cuda" if foreground.gpus else "cpu",
            is_test=True,
            has_failed=has_failed,
        )


def of_script(request: Request, script: Path, arguments: Sequence[str]) -> Program:
    """The script gets the user's folder and all of the user's variables, as it does without us."""
    files.read_bytes(script, 16)
    environment, family = request.environment()
    machine = device.describe(request, environment, family)
    if machine.family.kind != "cpu":
        choose(machine.torch, machine.family, machine.prober.visibility)
    return Program(
        [str(environment.python)],
        [str(script), *arguments],
        {**_AS_ON_A_TERMINAL, **os.environ, **variables.of_options(request.options)},
        Path.cwd(),
        "cpu" if machine.family.kind == "cpu" else "cuda",
    )
