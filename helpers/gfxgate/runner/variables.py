"""The environment that tests run in. Each child gets a copy; ours is never changed."""

import os
import re
import site
import socket
import sys
from collections.abc import Collection, Mapping
from pathlib import Path

from gfxgate import console, masking
from gfxgate.machine import libraries, visibility
from gfxgate.options import Options
from gfxgate.planning.suites import INDUCTOR
from gfxgate.records import Task

_LISTS = ("SLOW_TESTS_FILE", "DISABLED_TESTS_FILE")
# Each of these would change which tests run, or what they check, without the run saying so.
_DROPPED = frozenset(
    """
    CI PYTEST_ADDOPTS PYTEST_PLUGINS PYTEST_CURRENT_TEST PYTEST_DISABLE_PLUGIN_AUTOLOAD
    PYTHONHOME PYTHONPATH PYTHONOPTIMIZE PYTHONSAFEPATH PYTHONINSPECT EXPECTTEST_ACCEPT
    PYTORCH_TEST_WITH_ROCM PYTORCH_TEST_WITH_INDUCTOR PYTORCH_TEST_RERUN_DISABLED_TESTS
    PYTORCH_TESTING_DEVICE_ONLY_FOR PYTORCH_TESTING_DEVICE_EXCEPT_FOR
""".split()
).union(_LISTS, visibility.VARIABLES)
# A test gets the same inputs and the same id in every process: hypothesis draws the fixed
# examples of PyTorch's CI, and sets of strings keep one order.
_REPEATABLE = {"PYTORCH_HYPOTHESIS_PROFILE": "pytorch_ci", "PYTHONHASHSEED": "0"}
STEERING = re.compile(r"(PYTORCH|TORCH[A-Z]*|HSA|HIP[A-Z]*|ROC[A-Z]*|MIOPEN|AMD|[NR]CCL|OMP)_\w+")
"""Variables that steer torch or ROCm, and so belong in the record of a run."""
_POOLS = ("OMP_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS", "MAX_JOBS")
_ALSO_RECORDED = (*_POOLS, "OPENBLAS_NUM_THREADS", "LD_LIBRARY_PATH", "LD_PRELOAD")
PER_MACHINE = frozenset([*_POOLS, *libraries.STATE_VARIABLES])
"""Variables whose values gfxgate works out anew on each machine."""


def inherited(python: Path, *, keep_path: bool) -> dict[str, str]:
    """Our environment as it may be passed on to `python`."""
    environ = masking.for_tests({k: v for k, v in os.environ.items() if k not in _DROPPED})
    for name in filter(os.environ.get, _LISTS):
        flag = name.removesuffix("_FILE").replace("_", "-").lower()
        console.warn(f"{name} is ignored; ask for that list with --{flag}")
    environ["PATH"] = os.pathsep.join([str(python.parent), environ.get("PATH", "")])
    environ["VIRTUAL_ENV"] = str(python.parents[1])
    if keep_path:
        ours = {Path(folder) for folder in site.getsitepackages()}
        entries = [
            Path(entry).absolute()
            for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep)
            if entry
        ]
        environ["PYTHONPATH"] = os.pathsep.join(
            str(entry) for entry in entries if entry not in ours
        )
    return environ


def of_family(kind: str) -> dict[str, str]:
    chosen = _REPEATABLE | {"PYTORCH_TESTING_DEVICE_ONLY_FOR": "cpu" if kind == "cpu" else "cuda"}
    return chosen | ({"PYTORCH_TEST_WITH_ROCM": "1"} if kind == "rocm" else {})


def of_threads(threads: int) -> dict[str, str]:
    """Sizes for the OpenMP and compile pools of one worker. A size that the user set is kept."""
    chosen = dict.fromkeys(_POOLS, str(threads)) | {"OPENBLAS_NUM_THREADS": "1"}
    if sys.platform == "win32":  # Inductor has no compile pool there unless it is given a size.
        del chosen["TORCHINDUCTOR_COMPILE_THREADS"]
    return {name: os.environ.get(name) or value for name, value in chosen.items()}


def of_options(options: Options) -> dict[str, str]:
    return {name: value for name, _, value in (pair.partition("=") for pair in options.env)}


def of_scratch(scratch: Path) -> dict[str, str]:
    """Private folders. A killed worker leaves locks in its compile caches, so none is shared."""
    return dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(scratch / "tmp")) | {
        "TORCHINDUCTOR_CACHE_DIR": str(scratch / "inductor"),
        "TRITON_CACHE_DIR": str(scratch / "triton"),
        "TORCH_EXTENSIONS_DIR": str(scratch / "extensions"),
    }


def of_task(task: Task, scratch: Path, gpus: int) -> dict[str, str]:
    if task.variant == INDUCTOR:
        return {"PYTORCH_TEST_WITH_INDUCTOR": "1"}
    chosen = {"MASTER_PORT": str(_free_port())} if task.distributed else {}
    if task.variant:
        for name in ("barrier", "test_dir"):
            (scratch / "dist" / name).mkdir(parents=True)
        chosen["BACKEND"] = task.variant
        chosen["WORLD_SIZE"] = "1" if task.variant == "test" else str(gpus or 3)
        chosen["TEMP_DIR"] = str(scratch / "dist")
    return chosen


def for_the_record(environ: Mapping[str, str], ours: Collection[str]) -> dict[str, str]:
    """The variables that gfxgate set, which `ours` names, and those that steer torch or ROCm."""
    return dict(
        masking.redact_variable(name, value)
        for name, value in sorted(environ.items())
        if name in ours or name in _ALSO_RECORDED or STEERING.fullmatch(name)
    )


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
