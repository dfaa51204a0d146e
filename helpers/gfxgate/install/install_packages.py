"""Brings a managed venv's test packages and companions up to what a run needs."""

from dataclasses import dataclass, field

from msgspec.structs import replace
from packaging.requirements import Requirement

from gfxgate import console
from gfxgate.errors import NoWheel, Unreachable
from gfxgate.install import companions
from gfxgate.install.companions import COMPANIONS
from gfxgate.install.packages import Needs
from gfxgate.install.pins import PinnedInstaller
from gfxgate.install.torch import Installer
from gfxgate.install.venv import Stamp
from gfxgate.records import digest
from gfxgate.text import first_line


@dataclass(frozen=True)
class TestPackages:
    __test__ = False  # Not a class for pytest to collect.

    versions: dict[str, str] = field(default_factory=dict)
    """The versions of all that the venv holds, or none if nothing can have changed."""
    unavailable: tuple[str, ...] = ()


class PackageInstaller:
    def __init__(self, installer: Installer, needs: Needs) -> None:
        self._installer, self._needs = installer, needs
        self._venv, self._query, self._choice = installer.venv, installer.query, installer.choice

    def install(self) -> TestPackages:
        if path := self._needs.empty_requirements:
            console.warn(f"the checkout pins nothing in {path}, so the newest packages are used")
        direct = (*self._needs.companions, *self._needs.optional_companions)
        lacking = [name for name in direct if not self._add_companion(name)]
        stamp = self._install_pinned()
        # An ordinary package, such as timm, may itself depend on a companion.
        indirect = [name for name in self._companions_in_demand() if name not in direct]
        lacking += [name for name in indirect if not self._add_companion(name)]
        for warning in stamp.relaxed:
            console.warn(warning)
        installed = {name: got.version for name, got in sorted(self._venv.installed().items())}
        unavailable = [name for name in (*stamp.unavailable, *lacking) if name not in installed]
        return TestPackages(installed, tuple(unavailable))

    def _current_stamp(self) -> Stamp:
        stamp = self._venv.stamp()
        assert stamp, "the wheel is installed before the test packages"
        return stamp

    def _install_pinned(self) -> Stamp:
        needs, stamp = self._needs, self._current_stamp()
        applicable = filter(self._venv.applies, needs.optional)
        optional = list(dict.fromkeys(str(one).partition(";")[0] for one in applicable))
        # An optional package is marked, since it is stamped even if it could not be installed.
        requested = {*needs.packages, *(f"{one}?" for one in optional)}
        pins = digest(sorted(map(str, needs.pins))) if needs.pins else ""
        # A suite that pins nothing accepts what another suite installed.
        was_installed = requested <= set(stamp.packages) and pins in ("", stamp.pins)
        if was_installed and self._venv.satisfies(map(Requirement, needs.packages)):
            return stamp
        more = f", and {len(optional)} more from the checkout's requirements" if optional else ""
        console.step("packages", f"installing {', '.join(sorted(needs.packages))}{more}")
        kept = stamp if pins == stamp.pins else stamp.without_packages()
        with self._venv.changing(stamp):
            done = PinnedInstaller(self._venv, stamp.python).install(
                needs.packages, optional, needs.pins
            )
        stamp = replace(
            stamp,
            packages=tuple(sorted({*requested, *kept.packages})),
            pins=pins,
            relaxed=tuple(dict.fromkeys([*kept.relaxed, *done.warnings])),
            unavailable=tuple(sorted({*kept.unavailable, *done.unavailable})),
        )
        self._venv.restamp(stamp)
        return stamp

    def _companions_in_demand(self) -> list[str]:
        installed = self._venv.installed()
        absent = [name for name in COMPANIONS if name not in installed]
        dependents = [
            package
            for package, found in installed.items()
            if any(line.startswith(tuple(absent)) for line in found.requires or ())
        ]
        required = {
            one.name for name in dependents for one in self._venv.requirements_of(name, set())
        }
        return [name for name in absent if name in required]

    def _add_companion(self, name: str) -> bool:
        """Whether the companion is installed. The index is asked each time: it may come later."""
        if name in self._venv.installed():
            return True
        try:
            version = companions.matching_version(name, self._choice, self._query, self._venv.uv)
            if version:
                console.step("packages", f"installing {name} {version}")
                self._install_companion(name, version)
                return True
            problem = (
                f"there is no {name} built with torch {self._choice.wheel.version} "
                f"for Python {self._query.python} on {self._query.os}."
            )
        except (NoWheel, Unreachable) as error:
            if name in self._needs.companions:
                raise
            problem = first_line(str(error), 300)
        console.warn(f"{problem} Tests that need {name} will skip, or fail and say so.")
        return False

    def _install_companion(self, name: str, version: str) -> None:
        stamp = self._current_stamp()
        try:
            with self._venv.changing(stamp):
                self._installer.companion(name, version)
        except (NoWheel, Unreachable):
            self._venv.restamp(stamp)  # The companion was taken out again.
            raise
