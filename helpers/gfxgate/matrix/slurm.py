"""A matrix as a script that submits it to Slurm."""

import itertools
import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
import msgspec

from gfxgate.catalog import Catalog
from gfxgate.matrix import Job, Matrix

ARRAY_LIMIT = 1000
"""Slurm's default MaxArraySize allows no higher index."""


@dataclass(frozen=True)
class JobArray:
    """The jobs that need the same kind of node."""

    family: str
    gpus: int
    first: int
    last: int

    @property
    def variable(self) -> str:
        return "GFXGATE_SBATCH_" + re.sub(r"\W", "_", self.family, flags=re.ASCII)


def script(catalog: Catalog, matrix: Matrix, history: str = "") -> str:
    def needs(job: Job) -> tuple[str, int]:
        if job.cell.is_inspection:
            return job.suite, 0
        on_cpu = catalog.family(job.family).kind == "cpu"
        return job.family, 0 if on_cpu else catalog.suite(job.cell.suite).gpus

    jobs = sorted(matrix.include, key=needs)
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["quote"] = shlex.quote
    template = Path(__file__).with_name("slurm.sh.jinja").read_text("utf-8")
    return environment.from_string(template).render(
        gfxgate=shlex.join([sys.executable, "-m", "gfxgate"]),
        matrix=msgspec.json.encode(matrix).decode(),
        jobs=jobs,
        arrays=_arrays([needs(job) for job in jobs]),
        history=history,
    )


def _arrays(needs: Sequence[tuple[str, int]]) -> list[JobArray]:
    arrays = []
    for (family, gpus), group in itertools.groupby(range(len(needs)), key=needs.__getitem__):
        indexes = list(group)
        arrays.append(JobArray(family, gpus, indexes[0], indexes[-1]))
    return arrays
