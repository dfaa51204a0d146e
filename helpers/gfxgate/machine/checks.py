"""Checks for faults of the machine that would make sound tests fail. Each raises MachineFault."""

import csv
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from gfxgate import console, rlimits
from gfxgate.errors import MachineFault
from gfxgate.machine import facts
from gfxgate.machine.driver import SKIP_ADVICE

MIB, GIB = 1 << 20, 1 << 30
LEAST_DISK, LOW_DISK = 256 * MIB, 2 * GIB
LEAST_SHARED_MEMORY = 512 * MIB
LONGEST_WINDOWS_PATH = 259


def size(count: int) -> str:
    return f"{count / GIB:.1f} GiB".replace(".0 ", " ") if count >= GIB else f"{count // MIB} MiB"


def free_disk(folders: Iterable[Path]) -> None:
    """Check the fullest of the disks that these folders are, or will be, on."""
    free, folder = min((_free_space(folder), folder) for folder in folders)
    found = f"the disk of {folder.absolute()} has only {size(free)} of free space"
    if free < LEAST_DISK:
        raise MachineFault(
            f"{found}. Free some; `gfxgate prune` removes the venvs and checkouts that gfxgate "
            f"keeps. {SKIP_ADVICE}"
        )
    if free < LOW_DISK:
        console.warn(f"{found}, which tests that compile or save may use up")


def resource_limits() -> None:
    """A low limit is only warned of, since many tests fit. A failure that shows it blocks."""
    for limit in rlimits.too_low().values():
        console.warn(
            f"this job's limit on {limit.subject} (ulimit {limit.flag}) is lower than some tests "
            "need, and gfxgate may not raise it"
        )


def shared_memory() -> None:
    """Ranks exchange data through /dev/shm, which Docker makes 64 MB unless told otherwise."""
    folder = next(filter(Path.is_dir, (facts.path("dev/shm"), Path("/dev/shm"))), None)
    if folder and (free := _free_space(folder)) < LEAST_SHARED_MEMORY:
        raise MachineFault(
            f"/dev/shm has only {size(free)} free, and distributed tests need "
            f"{size(LEAST_SHARED_MEMORY)}. Start the container with --ipc host or --shm-size 8g, "
            f"or clear /dev/shm. {SKIP_ADVICE}"
        )


def path_length(venv: Path) -> None:
    """Check that Windows can open every file of a venv. Elsewhere there is no such limit."""
    length = longest_path(venv) if sys.platform == "win32" else 0
    if length <= LONGEST_WINDOWS_PATH:
        return
    found = (
        f"the longest path in {venv} has {length} characters, and Windows allows "
        f"{LONGEST_WINDOWS_PATH}"
    )
    advice = (
        f"Put the venv in a folder that is {length - LONGEST_WINDOWS_PATH} characters shorter, "
        "with GFXGATE_HOME or nox's --envdir."
    )
    if not _long_paths_enabled():
        raise MachineFault(f"{found}. {advice} {SKIP_ADVICE}")
    console.warn(f"{found} to libraries that ignore its LongPathsEnabled setting. {advice}")


def longest_path(venv: Path) -> int:
    """The length of the longest path among a Windows venv's files, apart from package metadata."""
    site = venv.absolute() / "Lib" / "site-packages"
    names = [
        row[0]
        for record in site.glob("*.dist-info/RECORD")
        for row in csv.reader(record.read_text("utf-8", "replace").splitlines())
        if row and ".dist-info/" not in row[0]
    ]
    return len(str(site / max(names, key=len, default="")))


def _free_space(folder: Path) -> int:
    existing = next(one for one in (folder, *folder.absolute().parents) if one.exists())
    return shutil.disk_usage(existing).free


def _long_paths_enabled() -> bool:
    if sys.platform != "win32":
        return True
    import winreg

    name = r"SYSTEM\CurrentControlSet\Control\FileSystem"
    try:
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, name) as key:
            return bool(winreg.QueryValueEx(key, "LongPathsEnabled")[0])
    except OSError:
        return False
