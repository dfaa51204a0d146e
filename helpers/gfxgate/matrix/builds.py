"""Which build each job tests: the one that was named, a local wheel, or the index's newest."""

from collections.abc import Sequence
from pathlib import PureWindowsPath

from msgspec.structs import replace
from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from gfxgate import console
from gfxgate.catalog import Catalog
from gfxgate.errors import BadInput, Blocked, NoWheel
from gfxgate.install import wheel
from gfxgate.install.wheel import WheelQuery
from gfxgate.matrix.jobs import Job
from gfxgate.records import Wheel
from gfxgate.results.wheels import wheel_of
from gfxgate.text import first_line
from gfxgate.versions import channels_of
from gfxgate.waits import map_in_threads


def by_channel(versions: Sequence[str], channels: Sequence[str]) -> dict[str, str]:
    """As for `run`, a pre-release may be tested as a nightly or as its own series."""
    builds: dict[str, str] = {}
    for version in versions:
        own = channels_of(version)
        channel = next((name for name in own if name in (channels or own)), None)
        if not channel:
            raise BadInput(f"torch {version} is of channel {own[0]}. Add that to --torch.")
        if builds.setdefault(channel, version) != version:
            raise BadInput(
                f"--torch-version names two builds of channel {channel}. Make a matrix for each."
            )
    return builds


def local_torch(paths: Sequence[str]) -> tuple[str, frozenset[Tag]]:
    """The version and the tags of the one torch among wheels that only the runners need to have."""
    try:
        parsed = [parse_wheel_filename(PureWindowsPath(path).name) for path in paths]
    except InvalidWheelFilename as error:
        raise BadInput(f"--wheel: {error}. Give each wheel's whole name, as built.") from None
    found = [(str(version), tags) for name, version, _, tags in parsed if name == "torch"]
    if len(found) != 1:
        raise BadInput(f"--wheel names {len(found)} torch wheels. Give exactly one.")
    return found[0]


def pinned(catalog: Catalog, jobs: Sequence[Job], index: str) -> list[Job]:
    """A cell whose wheel cannot be found stays: its job will say `blocked`, for the gate to see."""

    def newest(job: Job) -> Wheel | Blocked:
        family = catalog.family(job.family)
        query = WheelQuery.of(
            catalog, job.channel, family, job.python, index, job.torch_version, job.os
        )
        try:
            return wheel.choose(query).wheel
        except NoWheel:
            return NoWheel(f"there is no wheel of {query} to pin")
        except Blocked as error:
            return Blocked(f"cannot pin {query}: {first_line(str(error), 400)}")

    wheels = {wheel_of(job.cell): job for job in jobs}
    pins: dict[tuple[str, ...], dict[str, str]] = {}
    # All at once, or a dead index would cost its timeouts once for each wheel.
    for key, found in zip(wheels, map_in_threads(newest, wheels.values()), strict=True):
        if isinstance(found, Blocked):
            console.warn(str(found))
        else:
            pins[key] = {"torch_version": found.version, "sha256": found.sha256}
    return [replace(job, **pins.get(wheel_of(job.cell), {})) for job in jobs]
