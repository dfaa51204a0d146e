"""Checks that the libraries and the device wheels that a build names are there."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gfxgate.catalog import Expectations
from gfxgate.inspection import scope
from gfxgate.inspection.model import (
    TORCH,
    Build,
    Check,
    Finding,
    Library,
    Package,
    Status,
    component_of,
)
from gfxgate.text import count, some
from gfxgate.versions import is_version

_DEVICE = "device-"
_SDK = "rocm"
_MAGIC_BYTES = 4
_WINDOWS = {"sys_platform": "win32", "platform_system": "Windows", "os_name": "nt"}
_LINUX = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}


def check_libraries(
    build: Build, loaded: Sequence[Library], expected: Expectations
) -> Iterator[Finding]:
    """One finding for each package's own libraries, or one for each that they lack."""
    names = (
        *(build.sizes.keys() - build.not_libraries.keys()),
        *(one.soname for one in build.libraries),
    )
    given = set(map(scope.key_of, names))
    unloadable = {scope.key_of(path): path for path in sorted(build.not_libraries)}
    allowed = expected.system_libraries + expected.allowed_libraries

    @cache
    def is_absent(name: str) -> bool:
        return scope.key_of(name) not in given and not scope.matches(allowed, name)

    users: dict[Package, defaultdict[str, list[str]]] = {}
    for library in loaded:
        own = users.setdefault(library.package, defaultdict(list))
        for name in filter(is_absent, library.needed):
            own[name].append(library.path)
    for empty, package in _empty_libraries(build):
        if package in users:  # Python may import it, although no library needs it.
            users[package].setdefault(empty, [])
    for package, own in users.items():
        label = package.name or "build"
        finding = partial(Finding, Check.LIBRARIES, label, "")
        suppliers, unchecked = _suppliers_not_given(build, package, own, expected), []
        for name, paths in own.items():
            if path := unloadable.get(scope.key_of(name)):
                fault = f"{path} ({count(build.sizes[path], 'byte')}) is not a library"
            elif not suppliers:
                fault = f"{name} is neither in the build nor on every system"
            else:
                unchecked.append(name)
                continue
            needed_by = f", and is needed by {some(paths, 3)}" if paths else ""
            yield finding(Status.MISSING, fault + needed_by)
        if unchecked:
            where = f"which may be in what was not given: {some(suppliers)}"
            yield finding(Status.NOT_CHECKED, f"{label} needs {some(sorted(unchecked))}, {where}")
        if not own:
            yield finding(Status.PRESENT)


def _empty_libraries(build: Build) -> Iterator[tuple[str, Package]]:
    """Longer files may be linker scripts. The SDK's files count only if a library needs them."""
    for path, package in build.not_libraries.items():
        if build.sizes[path] < _MAGIC_BYTES and not package.name.startswith(_SDK):
            yield posixpath.basename(path), package


def _suppliers_not_given(
    build: Build, package: Package, absent: Iterable[str], expected: Expectations
) -> list[str]:
    if package.is_loose:
        return ["the files beside it"]
    required: set[str] = {canonicalize_name(one.name) for one in _closure(build, package, ())}
    # What an installed package requires and does not have is absent for its user too.
    names = [
        name
        for name in (() if package.installed else required - build.packages.keys())
        if not scope.matches(expected.packages_without_libraries, name)
    ]
    has_runtime = any(name.startswith("rocm-sdk-core") for name in build.packages)
    if has_runtime and any(name.startswith("rocm-sdk-libraries") for name in build.packages):
        names = [name for name in names if name != _SDK]  # It is an sdist that requires these.
    # Extensions and source builds rely on torch and on the system's ROCm without saying so.
    components = set(map(component_of, absent))
    lacks_its_sdk = package.installed and _SDK in required
    if scope.HIP_RUNTIME in components and not (has_runtime or lacks_its_sdk):
        names.append(_SDK)
    if components & scope.TORCH_LIBRARIES and TORCH not in {package.name, *build.packages}:
        names.append(TORCH)
    return sorted(set(names))


def _closure(build: Build, package: Package, extras: Iterable[str]) -> Iterator[Requirement]:
    """What a package requires with these extras, and what the given ones among those require."""
    is_windows = any(library.path.lower().endswith((".dll", ".pyd")) for library in build.libraries)
    system = _WINDOWS if is_windows else _LINUX
    pending = [(package, extra) for extra in extras or ("",)]
    seen = set(pending)
    while pending:
        owner, extra = pending.pop()
        for requirement in owner.requires:
            if not _applies(requirement, system | {"extra": extra}):
                continue
            yield requirement
            if other := build.packages.get(canonicalize_name(requirement.name)):
                new = {(other, one) for one in ("", *requirement.extras)} - seen
                pending += sorted(new, key=lambda pair: pair[1])
                seen |= new


def _applies(requirement: Requirement, environment: dict[str, str]) -> bool:
    with suppress(ValueError, KeyError):  # A marker that compares what cannot be compared.
        return not requirement.marker or requirement.marker.evaluate(environment)
    return False


def check_device_wheels(build: Build, chips: Sequence[str]) -> Iterator[Finding]:
    """Follow each `device-<target>` extra. An installer only warns of one that is unknown."""
    with_bundles = {one.package for one in build.libraries if one.bundles and one.archives is None}
    for package in build.packages.values():
        offered = package.device_extras
        # The SDK's device wheels are required by torch's, and not through the SDK's own extras.
        if not offered or package.name == _SDK:
            continue
        for chip in chips or offered:
            if chip in offered:
                status, message = _of_extra(build, package, chip, is_wanted=bool(chips))
            elif package in with_bundles:
                continue  # Its own code is in its libraries, where it is checked.
            else:
                status = Status.MISSING
                message = f"{package.name} has no extra {_DEVICE}{chip}; it has {some(offered, 12)}"
            yield Finding(Check.DEVICE_WHEELS, package.name, chip, status, message)


def _of_extra(build: Build, package: Package, chip: str, *, is_wanted: bool) -> tuple[Status, str]:
    extra = f"{package.name}[{_DEVICE}{chip}]"
    required = {
        canonicalize_name(one.name): one for one in _closure(build, package, [_DEVICE + chip])
    }
    wheels = {name: one for name, one in required.items() if f"-{_DEVICE}" in name}
    # An extra may hand on to another package's, as in rocm[device-gfx942].
    found = [
        (Status.NOT_CHECKED, f"the device extras of {name}, which was not given")
        for name, requirement in required.items()
        if _DEVICE + chip in requirement.extras and name not in build.packages
    ]
    if not (wheels or found):
        return Status.MISSING, f"{extra} names no device wheel"
    found.append((Status.PRESENT, ""))
    for name, requirement in wheels.items():
        needs = f"{extra} needs {name}{requirement.specifier}"
        if given := build.packages.get(name):
            version = given.version
            if is_version(version) and not requirement.specifier.contains(version, True):
                found.append((Status.MISSING, f"{needs}, but {version} was given"))
            continue
        prefix = name.partition(_DEVICE)[0] + _DEVICE
        has_others = any(other.startswith(prefix) for other in build.packages)
        if is_wanted and (package.installed or has_others):
            where = "installed" if package.installed else "among the wheels"
            found.append((Status.MISSING, f"{needs}, which is not {where}"))
        else:
            found.append((Status.NOT_CHECKED, f"not every {prefix}* wheel was given"))
    return min(found, key=lambda one: one[0].rank)
