"""What `gfxgate repro` found, and where that is kept."""

import os
import re
from pathlib import Path

import msgspec

from gfxgate import console, files
from gfxgate.errors import BadInput
from gfxgate.records import Key, Record, Run, digest

SCRIPT, DATA, RECORD = "repro.py", "repro.pt", "repro.json"


class FailedCall(Record, frozen=True):
    """The call that failed in the program, as inside/gfxgate_repro/watching.py reports it."""

    kind: str
    """`wrong`, `raises`, `crashes` or `hangs`."""
    operator: str
    call: str
    message: str
    backend: str = ""
    backward: bool = False
    at: str = ""
    """The file and line that made the call."""
    obstacle: str = ""
    """Why no script can make the call."""
    variables: dict[str, str] = {}
    """The variables that steer torch or ROCm."""
    torch: str = ""
    device: str = ""
    system: str = ""

    @property
    def title(self) -> str:
        return f"{self.operator} {'gives a wrong result' if self.kind == 'wrong' else self.kind}"


class Reproducer(Record, frozen=True):
    """A script that has been seen to fail."""

    failed: FailedCall
    call: str
    """The call that the script makes."""
    script: str
    says: str
    """What the script printed when it was verified."""
    facts: tuple[str, ...] = ()
    """What the fault needs, such as "fails from 128 rows of input; 127 is fine"."""
    workarounds: dict[str, bool] = {}
    """For each statement that chooses another backend, whether it avoids the fault."""
    commands: tuple[str, ...] = ()
    """The command lines that rocBLAS, hipBLASLt and MIOpen logged."""
    has_data: bool = False

    def save(self, folder: Path) -> None:
        files.write(folder / RECORD, msgspec.json.format(msgspec.json.encode(self)))


def folder_for(path: Path, run: Run, test: Key) -> Path:
    """A test's folder within that of its run. Another cell or wheel has another."""
    name = "-".join(re.findall(r"[A-Za-z0-9_]+", test[0].rpartition("::")[2]))[:40]
    return path / "repro" / f"{name}-{digest([run.cell.name, run.version, *test])[:6]}"


def load(folder: Path) -> Reproducer | None:
    if not (path := folder / RECORD).is_file():
        return None
    try:
        return msgspec.json.decode(files.read_text(path, 1), type=Reproducer)
    except (BadInput, msgspec.DecodeError) as error:
        console.warn(f"{path} is damaged ({error}). Run `gfxgate repro` again.")
        return None


def claim(folder: Path) -> None:
    """Refuse a folder that cannot be written, or in which another's file would be replaced."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise BadInput(f"{nearest} is a file. Give a folder with --out.")
    if not os.access(nearest, os.W_OK):
        raise BadInput(f"{nearest} cannot be written. Give another folder with --out.")
    for path in (folder / SCRIPT, folder / DATA):
        if path.exists() and not (folder / RECORD).exists():
            raise BadInput(f"{path} was not written by gfxgate. Move it, or give another --out.")
