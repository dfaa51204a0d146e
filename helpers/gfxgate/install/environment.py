"""The environment under test: one that we build and stamp, or one that the user gave."""

import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import Protocol

from gfxgate import console
from gfxgate.errors import NoWheel, Unreachable
from gfxgate.install import wheel
from gfxgate.install.install_packages import PackageInstaller, TestPackages
from gfxgate.install.missing import PackageCheck
from gfxgate.install.packages import Needs
from gfxgate.install.torch import Installer, device_targets
from gfxgate.install.venv import Stamp, Venv, environment_of, interpreter_in
from gfxgate.install.wheel import Choice, WheelQuery
from gfxgate.options import Options
from gfxgate.records import Gpu, Wheel
from gfxgate.text import first_line


class Environment(Protocol):
    """What the steps of a run ask of the environment, in the order in which they ask."""

    path: Path
    wheel: Wheel | None
    installs: bool
    """Whether a run may change the environment."""

    @property
    def python(self) -> Path: ...

    @property
    def has_wheel(self) -> bool:
        """Whether the chosen wheel is installed."""

    def preparing(self, then_in_use: ExitStack) -> AbstractContextManager[None]:
        """Keep other runs out meanwhile. `then_in_use` gets the lock that lasts for the run."""

    def choose_wheel(self) -> Wheel | None:
        """The wheel to test. None if only the installed torch can tell."""

    def install_wheel(self) -> None: ...

    def check_device_wheel(self, gpu: Gpu) -> None:
        """Refuse a GPU that the installed build is known to have no code for."""

    def install_test_packages(
        self, find_needs: Callable[[], Needs], environ: Mapping[str, str]
    ) -> TestPackages:
        """`environ` is that of the workers."""


class ExistingEnv:
    """An environment to use as it is: --venv, or nox's -R. `path` may be its interpreter."""

    installs = False
    has_wheel = True

    def __init__(self, path: Path, wheel: Wheel | None = None) -> None:
        self.path = environment_of(path)
        self.python = interpreter_in(path)
        self.wheel = wheel

    def preparing(self, then_in_use: ExitStack) -> AbstractContextManager[None]:
        then_in_use.enter_context(Venv(self.path.resolve()).borrowed())
        return nullcontext()

    def choose_wheel(self) -> Wheel | None:
        return self.wheel

    def install_wheel(self) -> None:
        console.step("venv", f"using {self.path} as it is")

    def check_device_wheel(self, gpu: Gpu) -> None:
        """Only the probe can tell, since the user may have installed device code in any way."""

    def install_test_packages(
        self, find_needs: Callable[[], Needs], environ: Mapping[str, str]
    ) -> TestPackages:
        """Install nothing, and say what is missing."""
        return TestPackages(unavailable=PackageCheck(self.python, environ).for_files(find_needs()))


class ManagedEnv:
    """A venv that is brought in line with the options, and left alone if it already is."""

    installs = True

    def __init__(self, path: Path, query: WheelQuery, options: Options) -> None:
        self.path = path
        self.wheel: Wheel | None = None
        self._venv = Venv(path)
        self._query = query
        self._options = options

    @property
    def python(self) -> Path:
        return interpreter_in(self.path)

    def preparing(self, then_in_use: ExitStack) -> AbstractContextManager[None]:
        return self._venv.preparing(then_in_use)

    def choose_wheel(self) -> Wheel:
        self._choice = self._choose()
        self.wheel = self._choice.wheel
        origin = "local files" if self.wheel.files else self.wheel.index or "the usual index"
        console.step("wheel", f"torch {self.wheel.version} from {origin}")
        return self.wheel

    def _choose(self) -> Choice:
        if self._options.wheel:
            return wheel.local(self._options.wheel, self._query)
        installed = self._installed_choice()
        if installed and installed.wheel.version == self._query.version:
            return installed
        try:
            return wheel.choose(self._query)
        except Unreachable as error:
            if not installed:
                raise
            console.warn(f"{first_line(str(error), 300)} Going on offline with what is installed.")
            return installed

    def _installed_choice(self) -> Choice | None:
        """What the venv holds, if the options would accept it."""
        stamp = self._venv.stamp()
        if not stamp or stamp.wheel.files or not self._holds(stamp.wheel):
            return None
        index_urls = tuple(
            index for index in self._query.index_urls if str(index) == stamp.wheel.index
        )
        same_index = bool(index_urls) or not (self._query.index_urls or stamp.wheel.index)
        if same_index and self._query.admits(stamp.wheel.version):
            return Choice(stamp.wheel, index_urls)
        return None

    def _stamp_for(self, wheel: Wheel) -> Stamp:
        query = self._query
        return Stamp(wheel, query.python, query.family.targets, self._options.rocm_devel)

    def _holds(self, wheel: Wheel) -> bool:
        stamp = self._venv.stamp()
        return stamp is not None and stamp.without_packages() == self._stamp_for(wheel)

    @property
    def has_wheel(self) -> bool:
        return self._holds(self._choice.wheel)

    def install_wheel(self) -> None:
        if self.has_wheel:
            console.step("venv", f"reusing {self.path}")
            return
        console.step("venv", f"installing into {self.path} (Python {self._query.python})")
        with self._venv.changing(self._stamp_for(self._choice.wheel)):
            self._venv.recreate(self._query.python)
            Installer(self._venv, self._query, self._choice).torch(self._options.rocm_devel)

    def check_device_wheel(self, gpu: Gpu) -> None:
        offered = device_targets(self._venv)
        if offered and gpu.target not in offered:
            raise NoWheel(
                f"torch {self._choice.wheel.version} has no device wheel for {gpu.target}. "
                "Choose another build with --torch-version."
            )

    def install_test_packages(
        self, find_needs: Callable[[], Needs], environ: Mapping[str, str]
    ) -> TestPackages:
        installer = Installer(self._venv, self._query, self._choice)
        return PackageInstaller(installer, find_needs()).install()


class DryRunEnv(ManagedEnv):
    """Chooses the wheel as a run would, and changes nothing."""

    @property
    def python(self) -> Path:
        return super().python if self.has_wheel else Path(sys.executable)

    def preparing(self, then_in_use: ExitStack) -> AbstractContextManager[None]:
        return nullcontext()

    def install_wheel(self) -> None:
        pass

    def install_test_packages(
        self, find_needs: Callable[[], Needs], environ: Mapping[str, str]
    ) -> TestPackages:
        return TestPackages()
