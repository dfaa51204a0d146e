"""What the operating system knows about its GPUs, before any wheel is installed."""

import errno
import os
import platform
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from gfxgate import files, processes
from gfxgate.catalog import Catalog, Family
from gfxgate.errors import MachineFault

OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
_ESCAPE = "If the machine is known to be fine, --no-host-check skips this look."
_CONTAINER = "--device /dev/kfd --device /dev/dri --group-add video --group-add render"


@dataclass(frozen=True)
class Host:
    targets: tuple[str, ...] = ()
    complete: bool = False
    """Whether `targets` is known to cover every GPU."""
    problem: str = ""
    """Why the driver cannot be used, and what to do about it."""


def _system(path: str) -> Path:
    return Path(os.environ.get("GFXGATE_SYSROOT") or "/", path)


def target_name(version: int) -> str:
    """`gfx90a` for KFD's 90010: the last two places are written as hex digits."""
    return f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"


def bare_target(name: str) -> str:
    """`gfx942` for `gfx942:sramecc+:xnack-`."""
    return name.partition(":")[0].strip()


def inspect() -> Host:
    # Windows and WSL have no KFD.
    if sys.platform == "win32" or _system("dev/dxg").exists():
        return Host(_ask_installed_tools())
    targets, complete = [], True
    nodes = _system("sys/class/kfd/kfd/topology/nodes").glob("[0-9]*")
    for node in sorted(nodes, key=lambda node: int(node.name)):
        try:
            properties = dict(re.findall(r"(\w+) (\d+)", (node / "properties").read_text()))
        except OSError:  # A container lists the GPUs that it was not given, too.
            complete = False
            continue
        if int(properties.get("simd_count", 0)):
            version = int(properties.get("gfx_target_version", 0))
            targets += [target_name(version)] if version else []
            complete &= bool(version)
    return Host(tuple(targets), complete and bool(targets), _driver_problem())


def _ask_installed_tools() -> tuple[str, ...]:
    for tool in filter(None, map(shutil.which, ("offload-arch", "hipInfo"))):
        listing = processes.run([tool], os.environ, Path.cwd(), timeout=30).stdout
        if found := re.findall(r"(?m)^(?:gcnArchName:)?\s*(gfx[0-9a-f]+)", listing):
            return tuple(found)
    return ()


def _driver_problem() -> str:
    for node in (_system("dev/kfd"), *sorted(_system("dev/dri").glob("renderD*"))[:1]):
        try:
            # A container may list render nodes that it denies; only the file's mode tells here.
            if node.name == "kfd":
                os.close(os.open(node, os.O_RDWR))
            elif not os.access(node, os.R_OK | os.W_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        except OSError as error:
            return explain_open_error(node, error)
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
            f"--group-add {node.stat().st_gid}."
        )
    return (
        f"{node} will not open ({error.strerror}). The amdgpu driver failed to start or is "
        "wedged: read `sudo dmesg | grep -i amdgpu`, then reload the driver or reboot."
    )


def require(family: Family) -> None:
    """Stop before a large download if the machine plainly cannot run the family."""
    if family.kind == "cuda" and sys.platform != "win32":
        if not any(_system(node).exists() for node in ("dev/nvidiactl", "dev/dxg")):
            raise MachineFault(f"/dev/nvidiactl is missing. Load NVIDIA's driver. {_ESCAPE}")
    elif family.kind == "rocm":
        host = inspect()
        if host.problem:
            raise MachineFault(f"{host.problem} {_ESCAPE}")
        fits = set(host.targets) & set(family.targets) or OVERRIDE in os.environ
        if host.complete and not fits:
            raise wrong_family(family, host.targets)


def wrong_family(family: Family, seen: tuple[str, ...]) -> MachineFault:
    return MachineFault(
        f"this machine has no GPU of {family.name} ({', '.join(family.targets)}); it has "
        f"{', '.join(seen)}. Use --family {seen[0]}, or that target's family in nox."
    )


def detect_family(catalog: Catalog, targets: tuple[str, ...]) -> Family | None:
    """The family of the first discrete GPU among `targets`, or else of the first integrated."""
    known = [family for family in map(catalog.find_family, targets) if family]
    best = min(known, key=lambda family: family.targets[0] in family.integrated, default=None)
    return catalog.families[best.name] if best else None


def driver() -> str:
    """The system's version, and the GPU driver's where it has one of its own."""
    release = platform.version() if sys.platform == "win32" else platform.release()
    found = [f"{platform.system()} {release}"]
    for module in ("amdgpu", "nvidia"):
        if (version := _system(f"sys/module/{module}/version")).is_file():
            found.append(f"{module} {files.read_text(version).strip()}")
    return ", ".join(found)
