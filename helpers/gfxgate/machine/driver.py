"""What the GPU driver knows, before any wheel is installed."""

import errno
import os
import platform
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from gfxgate import catalog
from gfxgate.catalog import Catalog, Family
from gfxgate.errors import MachineFault
from gfxgate.machine import adapters, facts

OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
SKIP_ADVICE = "If the machine is known to be fine, --no-host-check skips this check."
_CONTAINER = "--device /dev/kfd --device /dev/dri --group-add video --group-add render"


@dataclass(frozen=True)
class Listing:
    """The GPUs that the driver or the system lists."""

    targets: tuple[str, ...] = ()
    unidentified: tuple[str, ...] = ()
    """The names of those whose target cannot be told."""


def target_name(version: int) -> str:
    """`gfx90a` for KFD's 90010: the last two parts are written as hex digits."""
    return f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"


def listing() -> Listing:
    if not adapters.applies():
        return _kfd_listing()
    if targets := adapters.targets_from_tools():
        return Listing(targets)
    found = [(name, adapters.target_of(name)) for name in adapters.names()]
    return Listing(
        tuple(target for _, target in found if target),
        tuple(name for name, target in found if not target),
    )


def _kfd_listing() -> Listing:
    targets, unidentified = [], []
    nodes = facts.path("sys/class/kfd/kfd/topology/nodes").glob("[0-9]*")
    for node in sorted(nodes, key=lambda node: int(node.name)):
        try:
            properties = dict(re.findall(r"(\w+) (\d+)", (node / "properties").read_text()))
        except OSError:  # A container lists the GPUs that it was not given, too.
            properties = {"simd_count": "1"}
        if not int(properties.get("simd_count", 0)):
            continue  # A CPU.
        if version := int(properties.get("gfx_target_version", 0)):
            targets.append(target_name(version))
        else:
            unidentified.append(f"KFD node {node.name}")
    return Listing(tuple(targets), tuple(unidentified))


def gpus_like(target: str) -> int:
    """How many GPUs of this target the whole host has, counting those that other jobs hold."""
    listed = _kfd_listing()
    return listed.targets.count(target) + len(listed.unidentified)


def problem() -> str:
    """Why the driver cannot be used and what to do about it, or nothing."""
    if adapters.applies():
        return ""
    kfd, renderers = facts.path("dev/kfd"), sorted(facts.path("dev/dri").glob("renderD*"))
    try:
        os.close(os.open(kfd, os.O_RDWR))
    except OSError as error:
        return explain_open_error(kfd, error)
    # Slurm and containers list every render node, and let a job open only those of its own GPUs.
    if renderers and not any(os.access(node, os.R_OK | os.W_OK) for node in renderers):
        return explain_open_error(renderers[0], PermissionError(errno.EACCES, "denied"))
    return ""


def explain_open_error(node: Path, error: OSError) -> str:
    if error.errno == errno.ENOENT:
        return (
            "/dev/kfd is missing. Load the amdgpu driver (sudo modprobe amdgpu), or start the "
            f"container with {_CONTAINER}. With no AMD GPU, use the cpu family."
        )
    if error.errno in (errno.EACCES, errno.EPERM):
        return (
            f"this user may not open {node}, which belongs to group {node.stat().st_gid}. Run "
            "`sudo usermod -aG render,video $USER` and log in again; give a container "
            f"--group-add {node.stat().st_gid}. Under Slurm, ask for a GPU with --gpus."
        )
    return (
        f"{node} will not open ({error.strerror}). The amdgpu driver failed to start or is "
        "wedged: read `sudo dmesg | grep -i amdgpu`, then reload the driver or reboot."
    )


def require(family: Family) -> None:
    """Stop before a large download if the machine plainly cannot run the family."""
    if family.kind == "cuda" and sys.platform != "win32":
        if not any(facts.path(node).exists() for node in ("dev/nvidiactl", "dev/dxg")):
            raise MachineFault(f"/dev/nvidiactl is missing. Load NVIDIA's driver. {SKIP_ADVICE}")
    elif family.kind == "rocm":
        if reason := problem():
            raise MachineFault(f"{reason} {SKIP_ADVICE}")
        listed = _kfd_listing()
        may_fit = set(listed.targets) & set(family.targets) or listed.unidentified
        if listed.targets and not may_fit and OVERRIDE not in os.environ:
            raise wrong_family(family, listed.targets)


def wrong_family(family: Family, seen: tuple[str, ...]) -> MachineFault:
    if other := family_of(catalog.load(), seen):
        target = next((one for one in seen if one in other.targets), other.name)
        advice = f"Use --family {target}, or {other.name} in nox."
    else:
        advice = "No family has such a GPU; add one in gfxgate.toml."
    return MachineFault(
        f"this machine has no GPU of {family.name} ({', '.join(family.targets)}); it has "
        f"{', '.join(seen)}. {advice}"
    )


def family_of(catalog: Catalog, targets: tuple[str, ...]) -> Family | None:
    """The family of the first discrete GPU among `targets`, or else of the first integrated."""
    families = [family for family in map(catalog.find_family, targets) if family]
    best = min(families, key=lambda family: family.targets[0] in family.integrated, default=None)
    return catalog.families[best.name] if best else None


def driver() -> str:
    """The system's version, and the GPU driver's where it has one of its own."""
    found = [f"{platform.system()} {facts.kernel()}"]
    for module in ("amdgpu", "nvidia"):
        if version := facts.read(f"sys/module/{module}/version").strip():
            found.append(f"{module} {version}")
    return ", ".join(found)
