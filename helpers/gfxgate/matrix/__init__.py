"""The CI matrix: one job for each shard of each cell that can exist."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gfxgate import console, files
from gfxgate.catalog import OS, Catalog, Family, Suite
from gfxgate.errors import BadInput, Blocked, NoWheel
from gfxgate.install import wheel
from gfxgate.install.wheel import WheelQuery
from gfxgate.records import Cell, Record
from gfxgate.results.review import Expected
from gfxgate.results.wheels import wheel_of
from gfxgate.text import count, first_line, shell_command, some
from gfxgate.versions import channel_of, series
from gfxgate.waits import map_in_threads

GITHUB_LIMIT = 256
# Each filter and its field of Job. --suite comes last: one gate should see all suites of a wheel.
_AXES = {
    "--torch": "channel",
    "--os": "os",
    "--python": "python",
    "--family": "family",
    "--suite": "suite",
}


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

    def with_options(self, *words: str) -> "Matrix":
        more = shell_command(words, "linux")
        return Matrix([replace(job, options=f"{job.options} {more}") for job in self.include])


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
    torch_versions: Sequence[str] = ()
    """A build for each channel that has one. Without `channels`, they name the channels too."""
    most_jobs: int = GITHUB_LIMIT


def build(catalog: Catalog, filters: Filters) -> Matrix:
    builds = _builds_by_channel(filters)
    cells = list(_cells(catalog, filters, builds))
    if not cells:
        raise BadInput(
            "the matrix is empty: no cell with these filters exists and has a runner. Widen them, "
            "or give the family a runner in gfxgate.toml."
        )
    if sum(cell.num_shards for cell in cells) > filters.most_jobs:
        raise BadInput(_too_large(cells, filters.most_jobs))
    if filters.pin:
        cells = _pinned(catalog, cells, filters.index)
    return Matrix([job for cell in cells for job in _shards(cell, filters.index)])


def _builds_by_channel(filters: Filters) -> dict[str, str]:
    """As for `run`, a pre-release may be tested as a nightly or as its own series."""
    builds: dict[str, str] = {}
    for version in filters.torch_versions:
        own = channel_of(version)
        names = [name for name in (own, series(version)) if name in (filters.channels or [own])]
        if not names:
            raise BadInput(f"torch {version} is of channel {own}. Add that to --torch.")
        if builds.setdefault(names[0], version) != version:
            raise BadInput(
                f"--torch-version names two builds of channel {names[0]}. Make a matrix for each."
            )
    return builds


def _cells(catalog: Catalog, filters: Filters, builds: Mapping[str, str]) -> Iterator[Job]:
    """A job for each cell, still to be divided into its shards."""
    channels = map(catalog.channel, dict.fromkeys(filters.channels or builds or catalog.channels))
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
        yield Job(
            session=f"torch-{channel.name}({family.name})",
            runner=runner,
            channel=channel.name,
            family=family.name,
            os=os,
            python=python,
            suite=suite.name,
            num_shards=filters.num_shards or suite.shards,
            torch_version=builds.get(channel.name, ""),
        )
    if runnerless:
        console.note(f"left out cells with no runner: {some(dict.fromkeys(runnerless), 20)}")


def _runner(family: Family, os: OS, suite: Suite) -> str:
    needs_several = (suite.kind == "distributed" or suite.gpus > 1) and family.kind != "cpu"
    return (family.multi_gpu_runners if needs_several else family.runners).get(os, "")


def _shards(cell: Job, index: str) -> Iterator[Job]:
    for shard in range(1, cell.num_shards + 1):
        options = ["--python", cell.python, "--suite", cell.suite]
        options += ["--shard", str(shard), "--num-shards", str(cell.num_shards)]
        options += ["--index", index] if index else []
        options += ["--torch-version", cell.torch_version] if cell.torch_version else []
        name = f"{cell.cell.name}-{shard}of{cell.num_shards}"
        yield replace(cell, name=name, shard=shard, options=shell_command(options, "linux"))


def _too_large(cells: Sequence[Job], most: int) -> str:
    """The error, with the fewest matrices that fit and that differ in one filter."""
    total = sum(cell.num_shards for cell in cells)
    engine = "GitHub's" if most == GITHUB_LIMIT else "the"
    problem = f"the matrix has {total:,} jobs, over {engine} limit of {most:,}."
    divisions = [parts for flag in _AXES if (parts := _divided(cells, flag, most))]
    if not divisions:
        return (
            f"{problem} No one filter can divide it. Make a matrix for each --torch and --family, "
            "or lower --num-shards."
        )
    lines = "".join(f"\n  {part}" for part in min(divisions, key=len))
    return f"{problem} Divide it into one matrix for each of these:{lines}"


def _divided(cells: Sequence[Job], flag: str, most: int) -> list[str]:
    """The values of a filter in groups of at most `most` jobs, or none if one has more."""
    sizes: Counter[str] = Counter()
    for cell in cells:
        sizes[getattr(cell, _AXES[flag])] += cell.num_shards
    if max(sizes.values()) > most:
        return []
    groups: list[dict[str, int]] = [{}]
    for value, size in sizes.items():
        if sum(groups[-1].values()) + size > most:
            groups.append({})
        groups[-1][value] = size
    return [f"{flag} {' '.join(group)} ({count(sum(group.values()), 'job')})" for group in groups]


def _pinned(catalog: Catalog, cells: Sequence[Job], index: str) -> list[Job]:
    """A cell whose wheel cannot be found stays: its job will say `blocked`, for the gate to see."""

    def newest(cell: Job) -> str | Blocked:
        family = catalog.family(cell.family)
        query = WheelQuery.of(
            catalog, cell.channel, family, cell.python, index, cell.torch_version, cell.os
        )
        try:
            return wheel.choose(query).wheel.version
        except NoWheel:
            return NoWheel(f"there is no wheel of {query} to pin")
        except Blocked as error:
            return Blocked(f"cannot pin {query}: {first_line(str(error), 400)}")

    wheels = {wheel_of(cell.cell): cell for cell in cells}
    builds = {}
    # All at once, or a dead index would cost its timeouts once for each wheel.
    for key, found in zip(wheels, map_in_threads(newest, wheels.values()), strict=True):
        if isinstance(found, Blocked):
            console.warn(str(found))
        builds[key] = found if isinstance(found, str) else wheels[key].torch_version
    return [replace(cell, torch_version=builds[wheel_of(cell.cell)]) for cell in cells]


def expected_in(path: Path) -> list[Expected]:
    try:
        jobs = msgspec.json.decode(files.read_text(path), type=Matrix).include
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(
            f"{path} is not a matrix ({error}). Give what `gfxgate matrix` printed."
        ) from None
    if not jobs:
        raise BadInput(f"{path} expects nothing. Give what `gfxgate matrix` printed.")
    return [Expected(job.cell, job.torch_version) for job in jobs]
