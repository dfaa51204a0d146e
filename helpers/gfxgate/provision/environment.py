"""The environment under test: one that we build and stamp, or one that the user gave."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from gfxgate import console
from gfxgate.errors import NoWheel, Unreachable
from gfxgate.options import Options
from gfxgate.provision import packages, wheel
from gfxgate.provision.install import Installer, device_targets
from gfxgate.provision.packages import Needs
from gfxgate.provision.venv import Stamp, Venv, interpreter_in
from gfxgate.provision.wheel import Choice, WheelQuery
from gfxgate.records import Gpu, Wheel, digest
from gfxgate.text import first_line


@dataclass(frozen=True)
class TestPackages:
    versions: dict[str, str] = field(default_factory=dict)
    """Of all that the venv holds; empty if nothing can have changed."""
    unavailable: tuple[str, ...] = ()


class ExistingEnv:
    """An environment to use as it is: --venv, or nox's -R."""

    installs = False

    def __init__(self, path: Path, wheel: Wheel | None = None) -> None:
        self.path = path
        self.wheel = wheel

    @property
    def python(self) -> Path:
        return interpreter_in(self.path)

    @contextmanager
    def preparing(self, then_in_use: ExitStack) -> Iterator[None]:
        yield

    @property
    def has_wheel(self) -> bool:
        """Whether the chosen wheel is installed."""
        return True

    def choose_wheel(self) -> Wheel | None:
        """The wheel to test. None if only the installed torch can tell."""
        return self.wheel

    def install_wheel(self) -> None:
        console.step("venv", f"using {self.path} as it is")

    def check_device_wheel(self, gpu: Gpu) -> None:
        """Refuse a GPU that the installed build is known to have no code for."""

    def install_test_packages(self, find_needs: Callable[[], Needs]) -> TestPackages:
        return TestPackages()


class ManagedEnv(ExistingEnv):
    """A venv that is brought in line with the options, and left alone if it already is."""

    installs = True

    def __init__(self, path: Path, wanted: WheelQuery, options: Options) -> None:
        super().__init__(path)
        self._venv = Venv(path)
        self._wanted = wanted
        self._options = options

    @contextmanager
    def preparing(self, then_in_use: ExitStack) -> Iterator[None]:
        with self._venv.preparing(then_in_use):
            yield

    def choose_wheel(self) -> Wheel:
        self._choice = self._choose()
        self.wheel = self._choice.wheel
        origin = "local files" if self.wheel.files else self.wheel.index or "the usual index"
        console.step("wheel", f"torch {self.wheel.version} from {origin}")
        return self.wheel

    def _choose(self) -> Choice:
        if self._options.wheel:
            return wheel.local(self._options.wheel, self._wanted)
        installed = self._installed_choice()
        if installed and installed.wheel.version == self._wanted.version:
            return installed
        try:
            return wheel.choose(self._wanted)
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
        places = tuple(place for place in self._wanted.places if str(place) == stamp.wheel.index)
        same_index = bool(places) or not (self._wanted.places or stamp.wheel.index)
        if same_index and self._wanted.admits(stamp.wheel.version):
            return Choice(stamp.wheel, places)
        return None

    def _stamp_for(self, wheel: Wheel) -> Stamp:
        wanted = self._wanted
        return Stamp(wheel, wanted.python, wanted.family.targets, self._options.rocm_devel)

    def _holds(self, wheel: Wheel) -> bool:
        stamp = self._venv.stamp()
        bare = stamp and replace(stamp, packages=(), pins="", relaxed=())
        return bare == self._stamp_for(wheel)

    @property
    def has_wheel(self) -> bool:
        return self._holds(self._choice.wheel)

    def install_wheel(self) -> None:
        if self.has_wheel:
            console.step("venv", f"reusing {self.path}")
            return
        console.step("venv", f"installing into {self.path} (Python {self._wanted.python})")
        with self._venv.changing(self._stamp_for(self._choice.wheel)):
            self._venv.recreate(self._wanted.python)
            Installer(self._venv, self._wanted, self._choice).torch(self._options.rocm_devel)

    def check_device_wheel(self, gpu: Gpu) -> None:
        offered = device_targets(self._venv)
        if offered and gpu.target not in offered:
            raise NoWheel(
                f"torch {self._choice.wheel.version} has no device wheel for {gpu.target}. "
                "Choose another build with --torch-version."
            )

    def install_test_packages(self, find_needs: Callable[[], Needs]) -> TestPackages:
        needs, stamp = find_needs(), self._venv.stamp()
        assert stamp
        wanted = {*needs.packages, *(["torchvision"] if needs.torchvision else [])}
        pins = digest(sorted(map(str, needs.pins))) if needs.pins else ""
        # The smoke suite pins nothing, so it is content with what another suite installed.
        if not (wanted <= set(stamp.packages) and pins in ("", stamp.pins)):
            console.step("packages", f"installing {', '.join(sorted(wanted))}")
            kept = stamp.packages if pins == stamp.pins else ()
            stamp = replace(stamp, packages=tuple(sorted({*wanted, *kept})), pins=pins)
            with self._venv.changing(stamp):
                if needs.torchvision:
                    self._add_torchvision()
                relaxed = packages.install(self._venv, needs.packages, needs.pins, stamp.python)
            self._venv.restamp(stamp := replace(stamp, relaxed=tuple(relaxed)))
        for remark in stamp.relaxed:
            console.warn(remark)
        return TestPackages(
            {name: got.version for name, got in sorted(self._venv.installed().items())}
        )

    def _add_torchvision(self) -> None:
        try:
            Installer(self._venv, self._wanted, self._choice).torchvision()
        except NoWheel as error:
            console.warn(f"{first_line(str(error))} Tests that need torchvision will skip or fail.")


class DryRunEnv(ManagedEnv):
    """Chooses the wheel as a run would, and changes nothing."""

    @property
    def python(self) -> Path:
        return super().python if self.has_wheel else Path(sys.executable)

    @contextmanager
    def preparing(self, then_in_use: ExitStack) -> Iterator[None]:
        yield

    def install_wheel(self) -> None:
        pass

    def install_test_packages(self, find_needs: Callable[[], Needs]) -> TestPackages:
        return TestPackages()
