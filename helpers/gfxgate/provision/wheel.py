"""Choosing the wheel to test."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from gfxgate import console, versions
from gfxgate.catalog import Catalog, Channel, Family
from gfxgate.errors import BadInput, NoWheel
from gfxgate.provision import indexes
from gfxgate.provision.indexes import Build, IndexUrl
from gfxgate.provision.uv import Uv, UvFailed, usual_index
from gfxgate.records import THIS_OS, Wheel
from gfxgate.text import count, nearest

STALE_AFTER_DAYS = 7


@dataclass(frozen=True)
class WheelQuery:
    """A description of the wheel that would do."""

    channel: Channel
    family: Family
    python: str
    places: tuple[IndexUrl, ...]
    version: str = ""
    os: str = THIS_OS

    @classmethod
    def of(
        cls,
        catalog: Catalog,
        channel: str,
        family: Family,
        python: str,
        index: str = "",
        version: str = "",
        os: str = THIS_OS,
    ) -> "WheelQuery":
        found = catalog.channel(channel)
        places = tuple(indexes.places(catalog, found, family, index))
        return cls(found, family, python, places, version, os)

    def admits(self, version: str) -> bool:
        if self.family.kind == "rocm" and not versions.rocm_of(version):
            return False
        if self.version:
            return versions.is_named_by(version, self.version)
        return versions.channel_of(version) == self.channel.name

    def __str__(self) -> str:
        what = f"torch {self.version or self.channel.name}"
        return f"{what} for {self.family.name}, Python {self.python}, {self.os}"


@dataclass(frozen=True)
class Choice:
    wheel: Wheel
    places: tuple[IndexUrl, ...] = ()
    """Where torch and its companions come from. None at all means the user's usual index."""
    files: tuple[Path, ...] = ()


def listed(wanted: WheelQuery) -> list[Build]:
    """Every build of the channel on its indexes, newest first."""
    by_version: dict[str, Build] = {}
    for place in wanted.places or [IndexUrl(usual_index())]:
        for build in indexes.builds(place):
            known = by_version.get(build.version)
            if wanted.admits(build.version) and not (
                known and known.fits(wanted.python, wanted.os)
            ):
                by_version[build.version] = build
    return sorted(by_version.values(), key=lambda b: versions.build_order(b.version), reverse=True)


def choose(wanted: WheelQuery) -> Choice:
    """The newest fitting build on the first index that has one."""
    if not wanted.places:
        return Choice(Wheel(_picked_by_uv(wanted)))
    seen: list[str] = []
    passed_over: list[str] = []
    for build in _builds_in_turn(wanted.places):
        seen.append(build.version)
        if not wanted.admits(build.version):
            continue
        if not build.fits(wanted.python, wanted.os):
            passed_over.append(build.version)
            continue
        if passed_over:
            console.warn(
                f"passed over {count(len(passed_over), 'build')} with no wheel for Python "
                f"{wanted.python} on {wanted.os}, the newest being {passed_over[0]}"
            )
        _warn_if_stale(wanted, build.version)
        return Choice(Wheel(build.version, str(build.place)), (build.place,))
    if passed_over:
        advice = f"{passed_over[0]} is there for another Python or system; try --python."
    else:
        close = nearest(wanted.version, seen).lstrip() if wanted.version else ""
        advice = close or "`gfxgate wheels` lists builds, and --index names another index."
    tried = "".join(f"\n  {place}" for place in wanted.places)
    raise NoWheel(f"there is no wheel of {wanted}. Looked in:{tried}\n{advice}")


def local(paths: Sequence[str], wanted: WheelQuery) -> Choice:
    """Wheel files as the choice."""
    files = tuple(Path(path) for path in paths)
    wheel = Wheel(local_version(paths), files={file.name: _sha256(file) for file in files})
    for file in files:
        tags = parse_wheel_filename(file.name)[3]
        if not indexes.fits(tags, wanted.python, wanted.os):
            raise BadInput(
                f"{file} is not for Python {wanted.python} on {wanted.os}. Set --python."
            )
    return Choice(wheel, wanted.places, files)


def local_version(paths: Iterable[str]) -> str:
    """The version of the one torch among wheel files."""
    found = []
    for path in map(Path, paths):
        if not path.is_file():
            raise BadInput(f"--wheel {path}: there is no such file. Check the path.")
        try:
            name, version, _, _ = parse_wheel_filename(path.name)
        except InvalidWheelFilename:
            raise BadInput(f"--wheel {path}: not a wheel's name. Keep the built name.") from None
        if name == "torch":
            found.append(str(version))
    if len(found) != 1:
        raise BadInput(f"--wheel names {len(found)} torch wheels. Give exactly one.")
    return found[0]


def _builds_in_turn(places: Iterable[IndexUrl]) -> Iterator[Build]:
    for place in places:
        yield from indexes.builds(place)


def _picked_by_uv(wanted: WheelQuery) -> str:
    series = wanted.channel.name
    requirement = f"torch=={wanted.version}" if wanted.version else f"torch~={series}.0"
    try:
        return Uv().pick(requirement, wanted.python, wanted.os)
    except UvFailed as failure:
        raise failure.as_error(f"find {wanted}", "Try another --python or --torch.") from None


def _warn_if_stale(wanted: WheelQuery, version: str) -> None:
    built = versions.date_of(version)
    if built and wanted.channel.name == versions.NIGHTLY and not wanted.version:
        age = (date.today() - built).days
        if age > STALE_AFTER_DAYS:
            console.warn(f"the newest nightly, {version}, is {age} days old")


def _sha256(path: Path) -> str:
    total = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            total.update(block)
    return total.hexdigest()
