"""What is read from a build, and what an inspection finds in it."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from packaging.requirements import Requirement

from gfxgate.errors import BadInput
from gfxgate.inspection import targets
from gfxgate.records import Record, Verdict
from gfxgate.text import StrEnum

TORCH = "torch"
TORCH_HIP = "torch_hip"


class DamagedFile(BadInput):
    """A library or an archive of the build is cut short, or contradicts its format."""


class TwoBuilds(BadInput):
    """The inputs hold one package twice."""


def component_of(path: str) -> str:
    """A library's name on any system: `rocblas` for librocblas.so.5 and for rocblas.dll."""
    stem = posixpath.basename(path).lower().removeprefix("lib").partition(".")[0]
    return re.sub(r"-[0-9a-f]{8}$|_\d+$", "", stem)  # auditwheel's hash, or a DLL's version.


@dataclass(frozen=True, eq=False)
class Package:
    name: str
    version: str = ""
    requires: tuple[Requirement, ...] = ()
    extras: frozenset[str] = frozenset()
    installed: bool = False
    """An installer put it there, so a device wheel that is absent is absent for its user too."""
    is_loose: bool = False
    """It stands for a file that was given by itself, without the files beside it."""

    def is_device_wheel_of(self, host: "Package") -> bool:
        """amd-torch-device-* belong to torch, and rocm-sdk-device-* to rocm-sdk-libraries."""
        stem, marker, _ = self.name.removeprefix("amd-").partition("-device-")
        return bool(marker) and host.name in (stem, f"{stem}-libraries")

    @property
    def device_extras(self) -> tuple[str, ...]:
        """The targets for which it has an extra such as `device-gfx1100`."""
        named = (extra for extra in self.extras if extra.startswith("device-gfx"))
        return targets.in_order(extra.removeprefix("device-") for extra in named)


@dataclass(frozen=True, eq=False)
class Library:
    path: str
    package: Package
    needed: tuple[str, ...] = ()
    soname: str = ""
    bundles: Mapping[frozenset[str], int] = field(default_factory=dict)
    """How many bundles have each set of targets. All its code in archives counts as one."""
    archives: tuple[str, ...] | None = None
    """If its code was split off: those of the given archives that it would open."""
    unknown: str = ""
    """Why its device code cannot be listed."""
    is_opaque: bool = False
    """Its sections cannot be listed either, so it may have nothing to do with a GPU."""

    @property
    def component(self) -> str:
        return component_of(self.path)

    @property
    def label(self) -> str:
        """The component, with its top folder for an extension module such as torchvision/_C."""
        name = posixpath.basename(self.path)
        if name.startswith("_") and "/" in self.path:
            return f"{self.path.partition('/')[0]}/{name.partition('.')[0]}"
        return self.component

    @property
    def targets(self) -> tuple[str, ...]:
        return targets.in_order(target for bundle in self.bundles for target in bundle)

    @property
    def has_device_code(self) -> bool:
        return bool(self.bundles or self.unknown) or self.archives is not None


@dataclass(frozen=True)
class Build:
    packages: Mapping[str, Package]
    libraries: tuple[Library, ...]
    archives: tuple[Library, ...]
    """The kpack archives that no given library refers to."""
    sizes: Mapping[str, int]
    """Of every file, by path."""
    not_libraries: Mapping[str, Package]
    """The files that have only a library's name, such as an empty one or a linker script."""

    @property
    def awaits_device_wheels(self) -> set[Package]:
        """The split packages that were given without any of their device wheels."""
        split = [library for library in self.libraries if library.archives is not None]
        served = {library.package for library in split if library.archives}
        return {
            host
            for host in {library.package for library in split} - served
            if not host.installed
            and not any(other.is_device_wheel_of(host) for other in self.packages.values())
        }


class Check(StrEnum):
    DEVICE_CODE = "device-code"
    KERNEL_FILES = "kernel-files"
    LIBRARIES = "libraries"
    DEVICE_WHEELS = "device-wheels"


class Status(StrEnum):
    """Listed from worst to best."""

    MISSING = "missing"
    UNKNOWN = "unknown"
    NOT_CHECKED = "not-checked"
    NOT_BUILT = "not-built"
    """It is absent, and the catalog says that it is not built for this target."""
    PRESENT = "present"

    @property
    def rank(self) -> int:
        return list(Status).index(self)


class Finding(Record, frozen=True):
    check: Check
    component: str
    target: str
    """Empty if it holds for every target."""
    status: Status
    message: str = ""


class Part(Record, frozen=True):
    """A library, a folder of kernel files or a package's extras, and the targets that it serves."""

    path: str
    component: str
    targets: tuple[str, ...]
    package: str = ""


class Loss(Record, frozen=True):
    component: str
    check: Check
    targets: tuple[str, ...]


class Inspection(Record, frozen=True, kw_only=True):
    """What `gfxgate inspect --json` prints."""

    verdict: Verdict
    """Of the files alone: `passed` does not show that the build works."""
    family: str
    targets: tuple[str, ...]
    packages: dict[str, str]
    libraries: tuple[Part, ...]
    kernel_files: tuple[Part, ...]
    device_extras: tuple[Part, ...]
    findings: tuple[Finding, ...]
    lost: tuple[Loss, ...] | None = None
    """None if there was no earlier build to compare with."""

    @property
    def targets_by_component(self) -> dict[tuple[str, Check], set[str]]:
        found: dict[tuple[str, Check], set[str]] = {}
        for check, parts in (
            (Check.DEVICE_CODE, self.libraries),
            (Check.KERNEL_FILES, self.kernel_files),
            (Check.DEVICE_WHEELS, self.device_extras),
        ):
            for part in (part for part in parts if part.targets):
                found.setdefault((part.component, check), set()).update(part.targets)
        return found
