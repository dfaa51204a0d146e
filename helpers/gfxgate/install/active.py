"""The Python that a user means when they name none."""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

from gfxgate import processes, values
from gfxgate.errors import BadInput
from gfxgate.install.venv import interpreter_in
from gfxgate.text import last_lines

_NAMES = ("python", "python3", "py")
_START_SECONDS = 60


def named_python(name: str) -> str:
    """The path of a folder or a file, or of a command such as `python3.12` that is on PATH."""
    found = None if Path(name).exists() else shutil.which(name)
    if found and (name in _NAMES or name.startswith("python")):
        return str(_behind_launcher(Path(found).absolute()))
    return values.path(name)


def users_python() -> Path:
    """That of the active venv or conda environment, or else the one on PATH."""
    return activated_python() or _python_on_path()


def activated_python() -> Path | None:
    """A venv comes first, since it is often activated on top of conda's base environment."""
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if folder := os.environ.get(variable):
            try:
                return interpreter_in(Path(folder).absolute())
            except BadInput:
                raise BadInput(
                    f"{variable} names {folder}, which has no Python. Activate another "
                    "environment, or give --venv."
                ) from None
    return None


def _python_on_path() -> Path:
    folders = os.get_exec_path()
    if sys.prefix != sys.base_prefix and not importlib.util.find_spec("torch"):
        # uvx puts gfxgate's own environment first on PATH.
        folders.sort(key=lambda folder: Path(folder) == Path(sys.executable).parent)
    path = os.pathsep.join(folders)
    found = [Path(one) for name in _NAMES if (one := shutil.which(name, path=path))]
    if not found:
        raise BadInput("no environment is active, and PATH has no Python. Give one with --venv.")
    return _behind_launcher(min(found, key=lambda one: _rank(one.parent, folders)).absolute())


def _rank(folder: Path, folders: list[str]) -> int:
    """Windows searches the working directory before PATH."""
    return next((rank for rank, one in enumerate(folders) if Path(one) == folder), -1)


def _behind_launcher(python: Path) -> Path:
    """pyenv's shims and Windows' `py` choose by the working directory, which a probe changes."""
    program = "import sys; sys.stdout.buffer.write(sys.executable.encode())"
    done = processes.run([str(python), "-c", program], os.environ, Path.cwd(), _START_SECONDS)
    if done.code != 0:
        raise BadInput(
            f"{python}, the Python on PATH, does not start: {last_lines(done.stderr, 3)}\n"
            "Activate the environment that has torch, or give it with --venv."
        )
    return Path(last_lines(done.stdout, 1))
