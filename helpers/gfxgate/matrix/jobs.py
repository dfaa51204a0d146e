"""The jobs of a matrix, as `gfxgate matrix` prints them and the gate reads them back."""

from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from gfxgate import files
from gfxgate.errors import BadInput
from gfxgate.options import Options
from gfxgate.records import Cell, Record
from gfxgate.results.review import Expected
from gfxgate.text import shell_command


class Job(Record, frozen=True, kw_only=True):
    name: str = ""
    """Unique, and fit for an artifact."""
    session: str = ""
    options: str = ""
    """What follows `--`, quoted for bash."""
    runner: str = ""
    channel: str
    family: str
    os: str
    python: str
    suite: str
    """One suite, or several with commas between them."""
    shard: int = 1
    num_shards: int = 1
    torch_version: str = ""
    sha256: str = ""
    """Of the pinned torch file, if its index gives one."""
    kind: Literal["run", "trial"] = "run"
    """A trial runs the tests that rules cover, for `skips audit`. The gate does not expect it."""
    narrowed: dict[str, dict[str, Any]] = {}
    """For each suite that the matrix asks for a part of, the options that choose the part."""

    @property
    def suites(self) -> list[str]:
        return self.suite.split(",")

    @property
    def cells(self) -> list[Cell]:
        return [Cell(self.channel, self.family, self.os, self.python, one) for one in self.suites]

    @property
    def cell(self) -> Cell:
        """That of its first suite."""
        return self.cells[0]


class Matrix(Record, frozen=True):
    include: list[Job]

    def with_options(self, *words: str) -> "Matrix":
        more = shell_command(words, "linux")
        return Matrix([replace(job, options=f"{job.options} {more}") for job in self.include])


def expected_in(path: Path) -> list[Expected]:
    try:
        jobs = msgspec.json.decode(files.read_text(path), type=Matrix).include
        expected = [
            Expected(
                cell,
                job.torch_version,
                msgspec.convert(job.narrowed.get(cell.suite, {}), Options).selection,
                job.sha256,
            )
            for job in jobs
            if job.kind == "run"
            for cell in job.cells
        ]
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(
            f"{path} is not a matrix ({error}). Give what `gfxgate matrix` printed."
        ) from None
    if not expected:
        raise BadInput(f"{path} expects nothing. Give what `gfxgate matrix` printed.")
    return expected
