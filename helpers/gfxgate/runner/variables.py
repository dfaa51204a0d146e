"""The environment that tests run in. Each child gets a copy; ours is never changed."""

import os
import re
import site
import socket
import sys
from collections.abc import Collection, Mapping
from pathlib import Path

from gfxgate import console, masking, selection
from gfxgate.machine import libraries, limits, visibility
from gfxgate.options import Options
from gfxgate.planning.suites import INDUCTOR
from gfxgate.records import Task

_LISTS = ("SLOW_TESTS_FILE", "DISABLED_TESTS_FILE")
# These would change how Python or pytest works, or which device the tests use.
_DROPPED = re.compile(
    r"CI|PYTEST_(ADDOPTS|PLUGINS|CURRENT_TEST|DISABLE_PLUGIN_AUTOLOAD|XDIST_\w+)"
    r"|PYTORCH_TEST_WITH_(ROCM|INDUCTOR)|PYTORCH_TESTING_DEVICE_ONLY_FOR"
    r"|PYTHON(?!UTF8|UNBUFFERED|DONTWRITE|PYCACHE|NOUSERSITE|USERBASE|PLATLIBDIR|TZPATH)[A-Z]+"
)
# These describe the job around gfxgate, and PyTorch's tests would take them to describe their own.
_OF_THE_CALLER = re.compile(
    r"""
    CIRCLECI | TRAVIS | BUILD_ENVIRONMENT | NUM_PARALLEL_PROCS | HIP_PLATFORM
    # Tests compare help texts and messages, which would be wrapped or coloured.
    | COLUMNS | LINES | FORCE_COLOR | CLICOLOR_FORCE | PYTHON_COLORS | PY_COLORS
    # A launcher of distributed jobs sets these.
    | (LOCAL_|GROUP_|ROLE_|NODE_)?(RANK|WORLD_SIZE) | MASTER_(ADDR|PORT) | (PET|TORCHELASTIC)_\w+
    | BACKEND | INIT_METHOD | TEMP_DIR
    """,
    re.VERBOSE,
)
# Settings for a user's own programs. Tests assert torch's default behaviour, and fail under them.
_BREAKS_TESTS = re.compile(
    r"""
    TORCH_(LOGS\w*|D?TRACE|SHOW_CPP_STACKTRACES|FORCE_(NO_)?WEIGHTS_ONLY_LOAD) | ERROR_ON_SLOW
    # The compiler's settings, apart from its folders and those of its pool.
    | (TORCH_?DYNAMO|TORCH_COMPILER?|AOT_?INDUCTOR|TORCHINDUCTOR)_
      (?!(\w+_DIR|COMPILE_THREADS|COMPILE_WORKER_WAIT_TIMEOUT)$)\w+
    # The choice of a library, a precision or an allocator.
    | TORCH_(BLAS|LINALG|ROCM_FA)_PREFER_\w+ | TORCH_ALLOW_TF32_CUBLAS_OVERRIDE
    | PYTORCH_TUNABLEOP_\w+ | PYTORCH_NO_(CUDA|HIP)_MEMORY_CACHING
    # These shrink torch's pool below the size that `of_threads` chose.
    | OMP_(THREAD_LIMIT|DYNAMIC)
    """,
    re.VERBOSE,
)
# A test gets the same inputs and the same id in every process: hypothesis draws the fixed
# examples of PyTorch's CI, and sets of strings keep one order.
_REPEATABLE = {"PYTORCH_HYPOTHESIS_PROFILE": "pytorch_ci", "PYTHONHASHSEED": "0"}
STEERING = re.compile(r"(PYTORCH|TORCH[A-Z]*|HSA|HIP[A-Z]*|ROC[A-Z]*|MIOPEN|AMD|[NR]CCL|OMP)_\w+")
"""Variables that steer torch or ROCm, and so belong in the record of a run."""
_OPENMP, _MKL, _COMPILE = "OMP_NUM_THREADS", "MKL_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS"
_POOLS = (_OPENMP, _MKL, _COMPILE, "MAX_JOBS")
_ALSO_RECORDED = (*_POOLS, "OPENBLAS_NUM_THREADS", "LD_LIBRARY_PATH", "LD_PRELOAD")
PER_MACHINE = frozenset([*_POOLS, *libraries.STATE_VARIABLES])
"""Variables whose values gfxgate works out anew on each machine."""


def inherited(python: Path, *, keep_path: bool) -> dict[str, str]:
    """Our environment as it may be passed on to `python`."""
    environ = masking.for_tests({k: v for k, v in os.environ.items() if _is_passed_on(k, v)})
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


def _is_passed_on(name: str, value: str) -> bool:
    if name in visibility.VARIABLES or _DROPPED.fullmatch(name):
        return False
    if not selection.changes_the_tests(name):
        return True
    if value:
        _warn_of_dropping(name)
    return False


def _warn_of_dropping(name: str) -> None:
    if name in _LISTS:
        flag = name.removesuffix("_FILE").replace("_", "-").lower()
        console.warn(f"{name} is ignored; ask for that list with --{flag}")
    else:
        console.warn(f"{name} is not inherited, since it changes the tests; --env {name} passes it")


def as_in_pytorch_ci(environ: Mapping[str, str], kind: str, options: Options) -> dict[str, str]:
    """The environment for a checkout's tests. The user's settings for ROCm's libraries are kept."""
    breaking = set(filter(_BREAKS_TESTS.fullmatch, environ)) - set(of_options(options))
    for name in sorted(breaking):
        _warn_of_dropping(name)
    chosen = {
        name: value
        for name, value in environ.items()
        if not (name in breaking or _OF_THE_CALLER.fullmatch(name))
    }
    chosen["TORCH_SERIALIZATION_DEBUG"] = "1"
    if sys.platform != "win32":
        chosen |= {"LANG": "C.UTF-8", "LC_ALL": "C.UTF-8", "TERM": "vt100"}
    if kind == "rocm":
        chosen.setdefault("TORCHINDUCTOR_COMPILE_WORKER_WAIT_TIMEOUT", "300")
        # Before ROCm 10.2, loading a code object that is larger than this can fault or hang.
        chosen.setdefault("HSA_CO_DMACOPY_SIZE", str(1 << 30))
    return chosen


def of_family(kind: str) -> dict[str, str]:
    chosen = _REPEATABLE | {"PYTORCH_TESTING_DEVICE_ONLY_FOR": "cpu" if kind == "cpu" else "cuda"}
    return chosen | ({"PYTORCH_TEST_WITH_ROCM": "1"} if kind == "rocm" else {})


def of_threads(threads: int, options: Options) -> dict[str, str]:
    """Sizes for the pools of a worker that is due `threads` cores.

    A size that the user set is kept, unless PyTorch's tests fail under it. One from --env stands.
    """
    ours = {
        _OPENMP: threads if threads > 2 else 1,
        _COMPILE: threads,
        "MAX_JOBS": threads,
        "OPENBLAS_NUM_THREADS": 1,
    }
    if sys.platform == "win32":  # Inductor has no compile pool there unless it is given a size.
        del ours[_COMPILE]
    chosen = {name: os.environ.get(name) or str(size) for name, size in ours.items()}
    if chosen.get(_COMPILE) == "1":
        chosen[_COMPILE] = "2"  # With one, inductor has no pool, which test_dynamo_timed notices.
    # test_batchnorm_nhwc_cpu fails with two or three threads in torch's pool. Every build of torch
    # prefers MKL's variable for that pool's size, and MKL caps it at the physical cores. In a list
    # such as 2,1 the later numbers are for nested pools.
    size = (os.environ.get(_MKL) or chosen[_OPENMP]).partition(",")[0].strip()
    too_few = size.isdecimal() and int(size) > 1 and min(int(size), limits.physical()) < 4
    asked = of_options(options).get(_OPENMP)
    if asked and _MKL in os.environ:
        chosen[_MKL] = asked
    elif too_few and not asked:
        chosen[_MKL] = "1"
    return chosen


def of_options(options: Options) -> dict[str, str]:
    return {name: value for name, _, value in (pair.partition("=") for pair in options.env)}


def of_scratch(scratch: Path) -> dict[str, str]:
    """Each worker has its own folders, since a killed one leaves locks in its compile caches."""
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
