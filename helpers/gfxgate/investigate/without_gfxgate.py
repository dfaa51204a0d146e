"""The shell commands that reproduce a recorded result on a machine that has no gfxgate."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from gfxgate import commands
from gfxgate.catalog import Catalog
from gfxgate.records import Run, Task
from gfxgate.results.outcomes import Result
from gfxgate.runner import command, variables
from gfxgate.text import REDACTED, shell_command
from gfxgate.tree import TEST_FOLDER, TestTree

_CHECKOUT = "pytorch"
_TEST_PACKAGES = ("pytest", "expecttest", "hypothesis", "numpy")
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_MATRIX_PRODUCT = "import torch; x = torch.ones(8, 8, device='{device}'); print(x @ x)"


def of_test(run: Run, result: Result, catalog: Catalog) -> str:
    lines = list(_install(run, catalog))
    if pins := [f"{name}=={run.packages[name]}" for name in _TEST_PACKAGES if name in run.packages]:
        lines.append(commands.pip_install(pins, "", run.cell.os))
    tree = _tree(run, catalog)
    folder = tree.tests.as_posix()
    if run.source and run.source.fetched:
        lines += _clone(run.source.repository, run.source.commit, run.cell.os)
        folder = str(PurePosixPath(_CHECKOUT, TEST_FOLDER))
    with tempfile.TemporaryDirectory() as scratch:
        own = variables.of_task(Task(result.file, result.variant), Path(scratch), len(run.gpus))
        made = [path.relative_to(scratch).as_posix() for path in sorted(Path(scratch).glob("*/*"))]
        own = {name: value.replace(scratch, ".") for name, value in own.items()}
    own.pop("MASTER_PORT", None)
    lines += (shell_command(["mkdir", "-p", f"{folder}/{name}"], run.cell.os) for name in made)
    words = command.plain_command("python", tree, result.id, run.options.redacted().pytest_arg)
    return "\n".join(
        [*lines, commands.in_folder(folder, _variables(run) | own, words, run.cell.os)]
    )


def of_device_check(run: Run, catalog: Catalog) -> str:
    program = _MATRIX_PRODUCT.format(device="cpu" if run.cell.family == "cpu" else "cuda")
    return "\n".join(
        [*_install(run, catalog), shell_command(["python", "-c", program], run.cell.os)]
    )


def _install(run: Run, catalog: Catalog) -> Iterator[str]:
    if run.wheel and not run.options.venv:
        yield commands.install_command([run], run.wheel.index, catalog)
    else:
        yield "# In an environment that has this build of torch:"


def _clone(repository: str, commit: str, os: str) -> Iterator[str]:
    yield shell_command(["git", "init", _CHECKOUT], os)
    yield shell_command(["git", "-C", _CHECKOUT, "fetch", "--depth", "1", repository, commit], os)
    yield shell_command(["git", "-C", _CHECKOUT, "checkout", "FETCH_HEAD"], os)


def _tree(run: Run, catalog: Catalog) -> TestTree:
    if run.source:
        return run.source.tree
    suite = catalog.suites.get(run.cell.suite)
    return (suite and suite.tree) or TestTree.checkout(_CHECKOUT)


def _variables(run: Run) -> dict[str, str]:
    """The run's variables that hold on any machine, and those that the user asked for."""
    asked = variables.of_options(run.options.redacted())
    return {
        name: value
        for name, value in (run.variables | asked).items()
        if _NAME.fullmatch(name) and value != REDACTED
        if name in asked or holds_anywhere(name, value)
    }


def holds_anywhere(name: str, value: str) -> bool:
    """Whether a variable would mean the same on another machine."""
    is_path = "/" in value or "\\" in value
    return not (is_path or name in variables.PER_MACHINE or name.endswith("_VISIBLE_DEVICES"))
