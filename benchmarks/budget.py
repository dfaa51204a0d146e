"""How many of the kernel faults that all of `core` catches are caught in a tenth of its time.

`run --budget` chooses its samples on sound kernels, and planted/catching.py then finds which of
them catch each fault. The ranking was tuned on the faults of seeds 1 to 3, so these are of seed 4.
"""

import json
import os
import random
import subprocess
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import gfxgate
from gfxgate.install.venv import interpreter_in
from gfxgate.machine.visibility import NONE_VISIBLE
from gfxgate.records import Run
from gfxgate.results.folder import RunFolder
from gfxgate.results.outcomes import Outcome, Result
from gfxgate.runner import variables
from gfxgate.tree import TestTree

FAULTS = [f"random-4-{number}" for number in range(150)]
RANDOM_TENTHS = 5
_WHOLE = "the whole suite"


def budget(arguments: Namespace, scratch: Path) -> Iterator[str]:
    """--durations is a whole run of `core`. --out keeps the samples and the trials."""
    out = (arguments.out or scratch).absolute()
    whole, results = RunFolder(arguments.durations).load()
    seconds = {one.id: one.seconds for one in results if one.attempts and not one.is_file}
    sets = {_WHOLE: list(seconds)}
    samples = {"with-durations": [f"--durations={arguments.durations}"], "without-durations": []}
    for name, flags in samples.items():
        run, sample = _sample(arguments, whole, RunFolder(out / name), flags)
        finished = (one for one in sample if one.attempts and one.outcome is not Outcome.NOT_RUN)
        sets[name] = [one.id for one in finished if one.id in seconds]
        part = sum(map(seconds.__getitem__, sets[name])) / sum(seconds.values())
        yield (
            f"{name}: {run.verdict} after {run.seconds:.0f} of {run.options.budget:.0f} s, with "
            f"{len(sets[name]):,} tests that take {part:.1%} of the whole suite's time"
        )
    sets |= {f"random tenth {seed}": _random_tenth(seconds, seed) for seed in range(RANDOM_TENTHS)}

    sound = {one.id: one.seconds for one in results if one.outcome is Outcome.PASSED}
    (out / "question.json").write_text(
        json.dumps({"faults": FAULTS, "seconds": sound, "sets": sets})
    )
    _plant_faults(arguments, out, scratch)
    answer = json.loads((out / "answer.json").read_text())
    caught = Counter(name for names in answer.values() for name in names)
    yield f"{_WHOLE} catches {caught[_WHOLE]} of {len(FAULTS)} faults"
    for name in list(sets)[1:]:
        yield f"{name} catches {caught[name]} of those ({caught[name] / caught[_WHOLE]:.0%})"


def _sample(
    arguments: Namespace, whole: Run, folder: RunFolder, flags: list[str]
) -> tuple[Run, list[Result]]:
    """One worker gets a tenth of the time that the whole run's workers had together.

    It has one thread, as each of them had when they filled the machine.
    """
    if not _holds_a_sample(folder):
        folder.clear()
        tenth = whole.seconds * max(1, whole.options.workers) / 10
        command = [sys.executable, "-m", "gfxgate", "run", "--family=cpu", "--workers=1"]
        command += [f"--venv={arguments.venv}", f"--pytorch-dir={arguments.pytorch_dir}"]
        command += [f"--skips={path}" for path in whole.options.skips]
        command += [f"--budget={tenth:.0f}", f"--out={folder.path}", *flags]
        command += ["--env=OMP_NUM_THREADS=1"]
        subprocess.run(command, stdout=sys.stderr, check=False)
    if not _holds_a_sample(folder):
        sys.exit(f"budget: {folder.path} has no finished sample. The run's output above says why.")
    return folder.load()


def _holds_a_sample(folder: RunFolder) -> bool:
    """A run that was stopped has used only a part of its budget."""
    return folder.holds_a_run and bool((run := folder.read_run()).finished) and not run.stop


def _random_tenth(seconds: Mapping[str, float], seed: int) -> list[str]:
    """Random tests that fill a tenth of the time. Unlike a sample, they pay for no imports."""
    left, chosen = sum(seconds.values()) / 10, []
    for test in random.Random(seed).sample(sorted(seconds), len(seconds)):
        if seconds[test] <= left:
            left -= seconds[test]
            chosen.append(test)
    return chosen


def _plant_faults(arguments: Namespace, out: Path, scratch: Path) -> None:
    script = Path(__file__).with_name("planted") / "catching.py"
    tests = TestTree.checkout(arguments.pytorch_dir.absolute()).tests
    command = [interpreter_in(arguments.venv.absolute()), "-B", script, tests, out]
    environ = os.environ | NONE_VISIBLE | variables.of_family("cpu")
    environ |= {
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": str(Path(gfxgate.__file__).with_name("inside")),
    }
    subprocess.run(list(map(str, command)), cwd=scratch, env=environ, stdout=sys.stderr, check=True)
