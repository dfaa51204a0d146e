"""Checks that each library has code for each target."""

from collections.abc import Iterator, Sequence

from gfxgate.catalog import Expectations
from gfxgate.inspection import scope, targets
from gfxgate.inspection.model import TORCH, Build, Check, Finding, Library, Status, component_of
from gfxgate.text import count, some

ALL = "libraries"
"""The component of a finding about all libraries together."""


def check(
    build: Build,
    loaded: Sequence[Library],
    chips: Sequence[str],
    expected: Expectations,
    *,
    has_kernel_files: bool,
) -> Iterator[Finding]:
    awaiting = build.awaits_device_wheels
    for library in loaded:
        # MIOpen has a library for each target, such as MIOpenCKGroupedConv_gfx942.
        if not library.has_device_code or targets.in_file_name(library.component):
            continue
        for chip in chips or ([""] if library.unknown else []):
            status, message = _of_library(library, chip, library.package in awaiting, expected)
            yield Finding(Check.DEVICE_CODE, library.label, chip, status, message)
    for archive in build.archives:
        if archive.unknown:
            message = f"the layout is unknown: {archive.unknown}"
            yield Finding(Check.DEVICE_CODE, archive.label, "", Status.UNKNOWN, message)
    if not any(library.has_device_code for library in loaded):
        yield from (_of_build(build, loaded, chip, has_kernel_files) for chip in chips)


def _of_library(
    library: Library, chip: str, awaiting: bool, expected: Expectations
) -> tuple[Status, str]:
    path, own = library.path, library.targets
    is_optional = scope.listed(expected.not_built, library.component, chip)
    if targets.serve(own, chip):
        lacking = 0 if is_optional else _bundles_without(library, chip, expected)
        if not lacking:
            return Status.PRESENT, ""
        share = f"{lacking:,} of its {count(sum(library.bundles.values()), 'bundle')}"
        return Status.MISSING, f"{path} has no code for {chip} in {share}"
    if library.unknown:
        return Status.UNKNOWN, f"{path} has an unknown layout: {library.unknown}"
    if is_optional:
        return Status.NOT_BUILT, f"{library.component} is not built for {chip}"
    if awaiting:
        return Status.NOT_CHECKED, f"the code of {path} is in device wheels that were not given"
    if strange := [target for target in own if not targets.is_known(target)]:
        return Status.UNKNOWN, f"{path} has code for {some(strange)}, whose chips are unknown"
    has = f"it has {some(own, 12)}" if own else "its bundles hold no device code"
    if not own and library.archives is not None:
        has = "no kpack archive has any of its code"
    return Status.MISSING, f"{path} has no code for {chip}; {has}"


def _bundles_without(library: Library, chip: str, expected: Expectations) -> int:
    """Each source file gives one bundle. Some files are compiled for a few targets on purpose."""

    def is_special(target: str) -> bool:
        return scope.listed(expected.special_kernels, library.component, targets.chip_of(target))

    return sum(
        number
        for bundle, number in library.bundles.items()
        if not targets.serve(bundle, chip) and not all(map(is_special, bundle))
    )


def _of_build(
    build: Build, loaded: Sequence[Library], chip: str, has_kernel_files: bool
) -> Finding:
    """The finding for inputs in which no library has or refers to device code."""
    needed = {component_of(name) for library in loaded for name in library.needed}
    archives = build.archives
    has_runtime = any(library.component == scope.HIP_RUNTIME for library in loaded)
    if any(targets.serve(archive.targets, chip) for archive in archives):
        status, message = Status.NOT_CHECKED, "the kpack archives' libraries were not given"
    elif (has_runtime or has_kernel_files) and not (archives or TORCH in build.packages):
        status, message = Status.NOT_CHECKED, "the libraries that have device code were not given"
    elif any(one.unknown for one in archives) or (scope.HIP_RUNTIME in needed and not archives):
        status, message = Status.UNKNOWN, "HIP is used, but no device code is in a known layout"
    else:
        status, message = Status.MISSING, f"no library has code for {chip}"
    return Finding(Check.DEVICE_CODE, ALL, chip, status, message)
