"""Finds a broken build by reading its files. Nothing that is read is loaded or executed."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from gfxgate import catalog
from gfxgate.catalog import Expectations, Family
from gfxgate.errors import GfxgateError
from gfxgate.inspection import dependencies, device_code, inputs, kernel_files, scope, targets
from gfxgate.inspection.model import TORCH, Build, DamagedFile, Inspection, Loss, Part, Status
from gfxgate.records import Verdict

_MOST_EXPLANATIONS = 5


def read(paths: Sequence[Path]) -> Build:
    """Read wheels, environments and folders as the parts of one build."""
    from gfxgate.inspection import reading  # The ELF and PE libraries are slow to import.

    return reading.read(paths)


def examine(build: Build, family: Family | None, expected: Expectations) -> Inspection:
    """Without a family, only the faults that no target escapes are looked for."""
    chips = family.targets if family else ()
    loaded, folders = scope.loaded(build), kernel_files.folders_in(build)
    findings = (
        *device_code.check(build, loaded, chips, expected, has_kernel_files=bool(folders)),
        *kernel_files.check(build, loaded, folders, chips, expected),
        *dependencies.check_device_wheels(build, chips),
        *dependencies.check_libraries(build, loaded, expected),
    )
    statuses = {finding.status for finding in findings}
    if Status.MISSING in statuses:
        verdict = Verdict.FAILED
    else:
        verdict = Verdict.INCOMPLETE if Status.UNKNOWN in statuses else Verdict.PASSED
    return Inspection(
        verdict=verdict,
        family=family.name if family else "",
        targets=chips,
        packages={name: package.version for name, package in build.packages.items()},
        libraries=tuple(
            Part(one.path, one.label, one.targets, one.package.name)
            for one in (*build.libraries, *build.archives)
        ),
        kernel_files=tuple(folder.part for folder in folders),
        device_extras=tuple(
            Part("", name, package.device_extras, name)
            for name, package in build.packages.items()
            if package.device_extras
        ),
        findings=findings,
    )


def compared(new: Inspection, old: Inspection) -> Inspection:
    """The new inspection, with the targets that each component had and no longer has."""
    now = new.targets_by_component
    unread = {(one.component, one.check) for one in new.findings if one.status is Status.UNKNOWN}
    lost = []
    for key, had in old.targets_by_component.items():
        gone = [target for target in had if not targets.cover(now.get(key, ()), target)]
        if gone and key not in unread:
            lost.append(Loss(*key, targets.in_order(gone)))
    return replace(new, lost=tuple(lost))


def explain(environment: Path, target: str = "") -> str:
    """A line for each gap in an environment that could be why a target, or an import, failed."""
    # A prefix such as /usr holds much else, and its torch may be in the user's own folder.
    if not ((inputs.site_packages_of(environment) or environment) / TORCH).is_dir():
        return ""
    family = Family(targets=(targets.chip_of(target),)) if target.startswith("gfx") else None
    try:
        found = examine(read([environment]), family, catalog.load().inspection)
    except DamagedFile as error:
        return str(error)
    except (GfxgateError, OSError):
        return ""
    gaps = (
        f"{one.message}."
        for one in found.findings
        if one.status is Status.MISSING and one.component != device_code.ALL
    )
    return "\n".join(list(gaps)[:_MOST_EXPLANATIONS])
