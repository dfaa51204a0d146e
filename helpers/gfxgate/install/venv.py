"""A virtual environment that gfxgate manages: its stamp, its locks and what it holds."""

import importlib.metadata
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path

import filelock
import msgspec
from packaging.markers import default_environment
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gfxgate import console, files, paths
from gfxgate.errors import BadInput, MachineFault
from gfxgate.install.uv import Uv, UvFailed
from gfxgate.records import Record, Wheel

THIS_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


class Stamp(Record, frozen=True):
    """The inputs of a finished installation. It is absent while the venv is being changed."""

    wheel: Wheel
    python: str
    targets: tuple[str, ...]
    devel: bool
    packages: tuple[str, ...] = ()
    pins: str = ""
    relaxed: tuple[str, ...] = ()
    """The warnings of the installation, which each run that reuses it repeats."""
    unavailable: tuple[str, ...] = ()

    def without_packages(self) -> "Stamp":
        return Stamp(self.wheel, self.python, self.targets, self.devel)


def interpreter_in(folder: Path) -> Path:
    """The Python of a venv, a conda environment or a prefix such as /usr, or the one given."""
    if folder.is_file():
        if "python" in folder.name.lower() and os.access(folder, os.X_OK):
            return folder
        raise BadInput(f"{folder} is not a Python environment or interpreter. Check --venv.")
    windows = sys.platform == "win32"
    names = ("Scripts/python.exe", "python.exe") if windows else ("bin/python", "bin/python3")
    for name in names:
        if (folder / name).is_file():
            return folder / name
    raise BadInput(f"{folder} is not a Python environment: it has no {names[0]}. Check --venv.")


def environment_of(path: Path) -> Path:
    """The folder of the environment that an interpreter belongs to, or the folder given."""
    if not path.is_file():
        return path
    return path.parents[1] if path.parent.name in ("bin", "Scripts") else path.parent


def python_version_in(folder: Path) -> str:
    """The full version in a venv's pyvenv.cfg, or nothing."""
    config = environment_of(folder) / "pyvenv.cfg"
    text = files.read_text(config) if config.is_file() else ""
    found = re.search(r"(?m)^version(?:_info)? *= *(\d+\.\d+(\.\d+)?)", text)
    return found[1] if found else ""


def applies(requirement: Requirement, python: str, extra: str = "") -> bool:
    """Whether a requirement's marker holds on this system, for a full version of Python."""
    own = {"python_full_version": python, "python_version": ".".join(python.split(".")[:2])}
    host = {name: str(value) for name, value in default_environment().items()}
    return not requirement.marker or requirement.marker.evaluate(host | own | {"extra": extra})


class Venv:
    """Any number of runs may use a venv at once; changing it waits until none does."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._stamp = path / "gfxgate-stamp.json"

    @cached_property
    def uv(self) -> Uv:
        return Uv.beside(self.path)

    @cached_property
    def _use(self) -> filelock.ReadWriteLock:
        return filelock.ReadWriteLock(f"{self.path}.use.lock", is_singleton=False)

    @contextmanager
    def preparing(self, then_in_use: ExitStack) -> Iterator[None]:
        """Keep other runs from preparing the venv, and then from changing it."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(f"{self.path}.lock")
        try:
            lock.acquire(timeout=5)
        except filelock.Timeout:
            console.step("venv", f"waiting for another run to prepare {self.path}")
            lock.acquire()
        try:
            then_in_use.callback(self._use.close)
            yield
            self._use.acquire_read()
        finally:
            lock.release()

    @contextmanager
    def changing(self, then: Stamp) -> Iterator[None]:
        try:
            self._use.acquire_write(blocking=False)
        except filelock.Timeout:
            console.step("venv", f"waiting for another run to finish with {self.path}")
            self._use.acquire_write()
        try:
            self._stamp.unlink(missing_ok=True)
            yield
            self.restamp(then)
        finally:
            self._use.release()

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Keep `prune` and other runs from changing a venv of gfxgate's that the user named."""
        is_ours = self.path.parent == paths.venvs().resolve()
        if not (is_ours or os.access(f"{self.path}.use.lock", os.W_OK)):
            yield
            return
        with closing(self._use), self._use.read_lock():
            yield

    def remove_if_idle(self) -> bool:
        try:
            with filelock.FileLock(f"{self.path}.lock", timeout=0), self._use.write_lock(0):
                self._stamp.unlink(missing_ok=True)
                files.remove_tree(self.path)
        except filelock.Timeout:
            return False
        finally:
            self._use.close()
        return True

    def stamp(self) -> Stamp | None:
        try:
            interpreter_in(self.path)
            return msgspec.json.decode(self._stamp.read_bytes(), type=Stamp)
        except (OSError, msgspec.DecodeError, BadInput):
            return None

    def restamp(self, stamp: Stamp) -> None:
        files.write(self._stamp, msgspec.json.encode(stamp))

    def recreate(self, python: str) -> None:
        files.remove_tree(self.path)
        interpreter = sys.executable if python == THIS_PYTHON else python
        try:
            self.uv.call(["venv", "--no-project", f"--python={interpreter}", str(self.path)])
        except UvFailed as failure:
            raise MachineFault(
                f"cannot make a venv with Python {python}.\nuv said:\n{failure}\n"
                "Install that Python, or choose another with --python."
            ) from None

    def install_arguments(self) -> list[str]:
        """uv compiles only what a call installs, and workers may be forbidden to write bytecode."""
        return ["pip", "install", "--compile-bytecode", f"--python={interpreter_in(self.path)}"]

    def uninstall(self, name: str) -> None:
        self.uv.call(["pip", "uninstall", f"--python={interpreter_in(self.path)}", name])

    def installed(self) -> dict[str, importlib.metadata.Distribution]:
        patterns = ("lib/python*/site-packages/*.dist-info", "Lib/site-packages/*.dist-info")
        return {
            canonicalize_name(folder.name.partition("-")[0]): importlib.metadata.Distribution.at(
                folder
            )
            for pattern in patterns
            for folder in self.path.glob(pattern)
        }

    def satisfies(self, requirements: Iterable[Requirement]) -> bool:
        installed = self.installed()
        return all(
            (found := installed.get(canonicalize_name(one.name)))
            and one.specifier.contains(found.version, prereleases=True)
            for one in filter(self.applies, requirements)
        )

    def applies(self, requirement: Requirement, extra: str = "") -> bool:
        """Whether a requirement's marker holds in this venv."""
        return not requirement.marker or applies(requirement, python_version_in(self.path), extra)

    def requirements_of(self, name: str, extras: set[str]) -> list[Requirement]:
        """What an installed package needs here, without markers."""
        needed = []
        for requirement in map(Requirement, self.installed()[name].requires or []):
            if any(self.applies(requirement, extra) for extra in ("", *extras)):
                requirement.marker = None
                needed.append(requirement)
        return needed
