"""`gfxgate inspect` on a set of wheels as large as a build for every target."""

import random
import shutil
import zipfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from tests.standins import binaries

from benchmarks.scale import metered
from gfxgate.files import MEGABYTE

WHEELS = 10
TARGETS = ("gfx1100", "gfx1101", "gfx1102", "gfx1103")


def inspection(arguments: Namespace, scratch: Path) -> Iterator[str]:
    """Each wheel has one library of compressed bundles, one of plain ones, and Tensile files."""
    chance, first = random.Random(0), scratch / "first.zip"

    def code() -> bytes:
        """Bytes that deflate to about half their size."""
        return chance.randbytes(MEGABYTE // 8).hex().encode()

    packed = binaries.fatbin(
        *(binaries.compressed(binaries.bundle(TARGETS, code())) for _ in range(8))
    )
    plain = binaries.fatbin(binaries.bundle(TARGETS, code()))
    with zipfile.ZipFile(first, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, row in (("rocsolver", packed), ("rocblas", plain)):
            library = binaries.elf(["libc.so.6"], row * (200 * MEGABYTE // len(row)))
            archive.writestr(f"lib/lib{name}.so.1", library)
        for target in TARGETS:
            archive.writestr(f"lib/rocblas/library/TensileLibrary_lazy_{target}.dat", "x")
            for number in range(500):
                archive.writestr(f"lib/rocblas/library/Kernels_{number}_{target}.co", "x")
        unpacked = WHEELS * sum(member.file_size for member in archive.infolist())
    (scratch / "wheels").mkdir()
    for number in range(WHEELS):
        shutil.copyfile(first, scratch / "wheels" / f"part{number}-1.0-py3-none-any.whl")
    seconds, cpu, megabytes = metered(scratch, "inspect", "wheels", "--family", "gfx110X")
    yield (
        f"{WHEELS * first.stat().st_size / 1e9:.1f} GB of wheels ({unpacked / 1e9:.1f} GB "
        f"unpacked): {seconds:.0f} s, {cpu:.0f} s of CPU, {megabytes:.0f} MB"
    )
