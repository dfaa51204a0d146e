"""How a worker's Python and pytest are started for a test file."""

import re
from pathlib import Path

from gfxgate.options import Options
from gfxgate.provision.device import INSIDE
from gfxgate.records import Task
from gfxgate.runner.messages import Order
from gfxgate.tree import TestTree


def worker_command(python: Path, options: Options, *, preload: bool) -> list[str]:
    """With `preload`, the worker imports torch while it waits for its file."""
    flags = ["--fast"] * options.speedups + ["--preload"] * preload
    return [str(python), str(INSIDE / "gfxgate_worker.py"), *flags]


def may_preload(tree: TestTree, task: Task) -> bool:
    """Whether importing torch early is safe: some files set variables for it first."""
    source = tree.path_of(task.file).read_bytes()
    preamble = re.split(rb"(?m)^(?:import|from) torch\b", source, maxsplit=1)
    plain = not task.variant and not task.distributed
    sets_variables = re.search(rb"environ|putenv|sys\.modules", preamble[0])
    return plain and len(preamble) == 2 and not sets_variables


def order_for(
    task: Task,
    tree: TestTree,
    options: Options,
    scratch: Path,
    *,
    gpu: bool,
    unavailable: tuple[str, ...],
    in_flight: Path,
    durable: bool,
    marks: tuple[str, str],
) -> Order:
    """`unavailable` names the packages that could not be installed."""
    return Order(
        file=task.file,
        variant=task.variant,
        path=str(tree.path_of(task.file)),
        arguments=_pytest_arguments(tree, options, scratch),
        discovered=task.discovered,
        isolated=task.isolated,
        gpu=gpu,
        speedups=options.speedups,
        lean=options.speedups and not options.pytest_arg,
        timeout=options.timeout,
        startup_timeout=options.startup_timeout,
        exit_grace=options.exit_grace,
        in_flight=str(in_flight),
        durable=durable,
        start_mark=marks[0],
        failure_mark=marks[1],
    )


def _pytest_arguments(tree: TestTree, options: Options, scratch: Path) -> list[str]:
    ini = tree.pytest_ini
    if not ini.is_file():  # Or pytest would take the settings of whatever project lies above.
        (ini := scratch / "pytest.ini").write_text("[pytest]\n")
    cache = (
        ["-o", f"cache_dir={scratch / 'cache'}"] if options.cache else ["-p", "no:cacheprovider"]
    )
    return [
        *("-c", str(ini), f"--rootdir={tree.root}", f"--confcutdir={tree.root}"),
        *("--capture=no", "-qq", "--no-header", "--no-summary", "--color=no"),
        *("-p", "no:faulthandler", "-p", "no:xdist"),
        *cache,
        *(["-k", options.keyword] if options.keyword else []),
        *options.pytest_arg,
    ]
