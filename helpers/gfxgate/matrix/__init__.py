"""The CI matrix: one job for each shard of the suites that can share a runner and a wheel."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from gfxgate import console
from gfxgate.catalog import OS, Catalog, Family, Suite
from gfxgate.errors import BadInput
from gfxgate.install import indexes
from gfxgate.matrix import builds
from gfxgate.matrix.dividing import GITHUB_LIMIT as GITHUB_LIMIT
from gfxgate.matrix.dividing import too_large
from gfxgate.matrix.jobs import Job as Job
from gfxgate.matrix.jobs import Matrix as Matrix
from gfxgate.matrix.jobs import expected_in as expected_in
from gfxgate.options import flags_of
from gfxgate.planning.together import options_not_for
from gfxgate.records import INSPECT
from gfxgate.text import count, shell_command, some

# Many of the tests that rules skip hang, and a trial is no reason to wait for each in full.
_TRIAL = ("--debug", "--retries", "0", "--timeout", "300")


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
    runner: str = ""
    """One label in place of the catalog's."""
    wheels: Sequence[str] = ()
    rocm_devel: bool = False
    narrowing: Mapping[str, Any] = field(default_factory=dict)
    """Options of `run` that choose a part of a suite, by name."""
    inspect_runnerless: bool = False
    trial: bool = False


def build(catalog: Catalog, filters: Filters) -> Matrix:
    wanted = list(_unsharded_jobs(catalog, filters))
    jobs = [job for job in wanted if job.kind == "run"]
    trials = [job for job in wanted if job.kind == "trial"]
    if not jobs:
        raise BadInput(
            "the matrix is empty: no cell with these filters exists and has a runner. Widen them, "
            "give --runner, or give the family a runner in gfxgate.toml."
        )
    room = filters.most_jobs - sum(job.num_shards for job in jobs)
    if room < 0:
        raise BadInput(too_large(jobs, filters.most_jobs))
    if left_out := len(trials[room:]):
        console.warn(f"the matrix is full, and leaves out {count(left_out, 'trial')}")
    jobs += trials[:room]
    if filters.pin and not filters.wheels:
        jobs = builds.pinned(catalog, jobs, filters.index)
    return Matrix([shard for job in jobs for shard in _shards(job, filters)])


def _unsharded_jobs(catalog: Catalog, filters: Filters) -> Iterator[Job]:
    suites = [catalog.suite(name) for name in dict.fromkeys(filters.suites)]
    runnerless = []
    for family, os, job in _wheels(catalog, filters):
        groups = _grouped(catalog, family, os, suites, filters)
        kept = {key: own for key, own in groups.items() if key.runner or filters.with_runnerless}
        if not kept and filters.inspect_runnerless:
            kept = _grouped(catalog, family, os, [catalog.suite(INSPECT)], filters)
        elif len(kept) < len(groups):
            runnerless.append(family.name)
        for needs, own in kept.items():
            on_runner = replace(job, runner=needs.runner)
            yield replace(
                on_runner,
                suite=",".join(suite.name for suite in own),
                num_shards=needs.shards,
                narrowed={one.name: part for one in own if (part := _part(one, suites, filters))},
            )
            ruled = [suite.name for suite in own if suite.kind not in ("bundled", "inspection")]
            if filters.trial and ruled:
                yield replace(on_runner, suite=",".join(ruled), kind="trial")
    if runnerless:
        console.note(f"left out cells with no runner: {some(dict.fromkeys(runnerless), 20)}")


def _wheels(catalog: Catalog, filters: Filters) -> Iterator[tuple[Family, OS, Job]]:
    """A job with no suite yet, for each wheel that can exist."""
    version, tags = builds.local_torch(filters.wheels) if filters.wheels else ("", None)
    named = builds.by_channel([version] if version else filters.torch_versions, filters.channels)
    channels = (named if version else filters.channels) or named or catalog.channels
    names = {catalog.family(name).name for name in filters.families}
    families = [
        one
        for one in catalog.families.values()
        if one.name in names or (not names and one.kind == "rocm")
    ]
    for channel, family, os, python in itertools.product(
        map(catalog.channel, dict.fromkeys(channels)),
        families,
        dict.fromkeys(filters.systems),
        dict.fromkeys(filters.pythons),
    ):
        is_built = indexes.fits(tags, python, os) if tags else family.name not in channel.without
        if is_built and os in family.os:
            job = Job(
                session=f"torch-{channel.name}({family.name})",
                channel=channel.name,
                family=family.name,
                os=os,
                python=python,
                suite="",
                torch_version=named.get(channel.name, ""),
            )
            yield family, os, job


@dataclass(frozen=True)
class _Needs:
    """Suites that need the same share a job."""

    runner: str
    gpus: int
    shards: int


def _grouped(
    catalog: Catalog, family: Family, os: OS, suites: Sequence[Suite], filters: Filters
) -> dict[_Needs, list[Suite]]:
    groups: dict[_Needs, list[Suite]] = {}
    for suite in suites:
        if suite.kind == "inspection":
            needs = _Needs(catalog.family("cpu").runners.get(os, ""), 0, 1)
        else:
            several = (suite.kind == "distributed" or suite.gpus > 1) and family.kind != "cpu"
            label = (family.multi_gpu_runners if several else family.runners).get(os, "")
            needs = _Needs(filters.runner or label, suite.gpus, filters.num_shards or suite.shards)
        groups.setdefault(needs, []).append(suite)
    return groups


def _part(suite: Suite, among: Sequence[Suite], filters: Filters) -> dict[str, Any]:
    """The options that narrow this suite."""
    if suite.kind == "inspection":
        return {}
    dropped = options_not_for(suite, [one for one in among if one.kind != "inspection"])
    return {name: value for name, value in filters.narrowing.items() if name not in dropped}


def _shards(job: Job, filters: Filters) -> Iterator[Job]:
    common = ["--index", filters.index] if filters.index else []
    common += ["--rocm-devel"] * filters.rocm_devel
    common += _TRIAL if job.kind == "trial" else ()
    narrowing = {name: value for own in job.narrowed.values() for name, value in own.items()}
    for name, value in narrowing.items():
        several = isinstance(value, tuple)
        common += (f"{flags_of(name)[0]}={one}" for one in (value if several else [value]))
    if filters.wheels:
        common += (word for path in filters.wheels for word in ("--wheel", path))
    elif job.torch_version:
        common += ["--torch-version", job.torch_version]
    stem = replace(job.cell, suite=job.suite).name
    for shard in range(1, job.num_shards + 1):
        options = ["--python", job.python, "--suite", job.suite]
        options += ["--shard", str(shard), "--num-shards", str(job.num_shards), *common]
        name = f"{stem}-trial" if job.kind == "trial" else f"{stem}-{shard}of{job.num_shards}"
        yield replace(job, name=name, shard=shard, options=shell_command(options, "linux"))
