"""The CI matrix: one job for each shard of each cell that can exist."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from gfxgate import console, files
from gfxgate.catalog import OS, Catalog, Family, Suite
from gfxgate.errors import BadInput, NoWheel
from gfxgate.provision import wheel
from gfxgate.provision.wheel import WheelQuery
from gfxgate.records import Cell, Record
from gfxgate.results.gate import Expected
from gfxgate.text import shell_command, some

GITHUB_LIMIT = 256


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
    shard: int = 1
    num_shards: int = 1
    torch_version: str = ""

    @property
    def cell(self) -> Cell:
        return Cell(self.channel, self.family, self.os, self.python, self.suite)


class Matrix(Record, frozen=True):
    include: list[Job]


@dataclass(frozen=True)
class Filters:
    """Nothing given for channels or families means every channel and every ROCm family."""

    channels: Sequence[str]
    families: Sequence[str]
    systems: Sequence[OS]
    pythons: Sequence[str]
    suites: Sequence[str]
    num_shards: int = 0
    index: str = ""
    pin: bool = False
    with_runnerless: bool = False


def build(catalog: Catalog, filters: Filters) -> Matrix:
    jobs = list(_jobs(catalog, filters))
    if not jobs:
        raise BadInput(
            "the matrix is empty: no cell with these filters exists and has a runner. Widen them, "
            "or give the family a runner in gfxgate.toml."
        )
    _check_size(jobs)
    return Matrix(_pinned(catalog, jobs, filters.index) if filters.pin else jobs)


def _jobs(catalog: Catalog, filters: Filters) -> Iterator[Job]:
    for name in filters.channels:
        if catalog.channel(name).name not in catalog.channels:
            raise BadInput(
                f'channel {name} has no nox session. Add [channels."{name}"] to gfxgate.toml.'
            )
    channels = [
        catalog.channel(name) for name in dict.fromkeys(filters.channels or catalog.channels)
    ]
    names = dict.fromkeys(catalog.family(name).name for name in filters.families)
    families = [
        one
        for one in catalog.families.values()
        if one.name in names or (not names and one.kind == "rocm")
    ]
    suites = [catalog.suite(name) for name in dict.fromkeys(filters.suites)]
    runnerless = []
    for channel, family, os, python, suite in itertools.product(
        channels, families, dict.fromkeys(filters.systems), dict.fromkeys(filters.pythons), suites
    ):
        if os not in family.os or family.name in channel.without:
            continue
        runner = _runner(family, os, suite)
        if not runner and not filters.with_runnerless:
            runnerless.append(family.name)
            continue
        cell = Cell(channel.name, family.name, os, python, suite.name)
        num_shards = filters.num_shards or suite.shards
        for shard in range(1, min(num_shards, GITHUB_LIMIT + 1) + 1):
            options = ["--python", python, "--suite", suite.name]
            options += ["--shard", str(shard), "--num-shards", str(num_shards)]
            options += ["--index", filters.index] if filters.index else []
            yield Job(
                name=f"{cell.name}-{shard}of{num_shards}",
                session=f"torch-{channel.name}({family.name})",
                options=shell_command(options, "linux"),
                runner=runner,
                shard=shard,
                num_shards=num_shards,
                **msgspec.structs.asdict(cell),
            )
    if runnerless:
        console.note(f"left out cells with no runner: {some(dict.fromkeys(runnerless), 20)}")


def _runner(family: Family, os: OS, suite: Suite) -> str:
    needs_several = suite.kind == "distributed" and family.kind != "cpu"
    return (family.multi_gpu_runners if needs_several else family.runners).get(os, "")


def _check_size(jobs: list[Job]) -> None:
    if len(jobs) > GITHUB_LIMIT:
        raise BadInput(
            f"the matrix has more jobs than GitHub's limit of {GITHUB_LIMIT}. "
            "Narrow the filters, or use fewer shards."
        )


def _pinned(catalog: Catalog, jobs: list[Job], index: str) -> list[Job]:
    """A cell with no wheel stays, unpinned: its job will say `blocked`, for the gate to see."""
    builds: dict[tuple[str, ...], str] = {}
    pinned = []
    for job in jobs:
        key = job.channel, job.family, job.python, job.os
        if key not in builds:
            wanted = WheelQuery.of(
                catalog, job.channel, catalog.family(job.family), job.python, index, os=job.os
            )
            try:
                builds[key] = wheel.choose(wanted).wheel.version
            except NoWheel:
                builds[key] = ""
                console.warn(f"there is no wheel of {wanted} to pin")
        options = f"{job.options} --torch-version {builds[key]}" if builds[key] else job.options
        pinned.append(msgspec.structs.replace(job, options=options, torch_version=builds[key]))
    return pinned


def expected_in(path: Path) -> list[Expected]:
    try:
        jobs = msgspec.json.decode(files.read_text(path), type=Matrix).include
    except msgspec.DecodeError as error:
        raise BadInput(
            f"{path} is not a matrix ({error}). Give what `gfxgate matrix` printed."
        ) from None
    if not jobs:
        raise BadInput(f"{path} expects nothing. Give what `gfxgate matrix` printed.")
    return [Expected(job.cell, job.torch_version) for job in jobs]
