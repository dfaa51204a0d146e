"""Choosing the wheel to test."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from gfxgate import console, versions
from gfxgate.catalog import Catalog, Channel, Family
from gfxgate.errors import BadInput, NoWheel
from gfxgate.install import indexes
from gfxgate.install.indexes import Build, IndexUrl
from gfxgate.install.uv import Uv, UvFailed, usual_index
from gfxgate.records import THIS_OS, Wheel
from gfxgate.text import count, nearest

STALE_AFTER_DAYS = 7


@dataclass(frozen=True)
class WheelQuery:
    """Which wheel is asked for, and the indexes to look in."""

    channel: Channel
    family: Family
    python: str
    index_urls: tuple[IndexUrl, ...]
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
        index_urls = tuple(indexes.urls_for(catalog, found, family, index))
        return cls(found, family, python, index_urls, version, os)

    @property
    def places(self) -> tuple[IndexUrl, ...]:
        """Another name for `index_urls`, which is kept for old callers."""
        return self.index_urls

    def admits(self, version: str) -> bool:
        if self.family.kind == "rocm" and not versions.rocm_of(version):
            return False
        if self.version:
            return versions.is_named_by(version, self.version)
        return versions.channel_of(version) == self.channel.name

    def is_met_by(self, build: Build) -> bool:
        """Whether a build has wheels for this Python, system and family."""
        return build.fits(self.python, self.os) and not build.missing_targets

    def is_per_family(self, index: IndexUrl) -> bool:
        """Whether an index is one of the family's own, whose torch holds the device code."""
        return index.url.rstrip("/").rpartition("/")[2] in self.family.folders

    def passed_over(self, builds: Iterable[Build]) -> list[str]:
        """A sentence for each reason why some of these builds, newest first, do not meet it."""
        by_reason: dict[str, list[str]] = {}
        for build in builds:
            if not build.fits(self.python, self.os):
                reason = f"no wheel for Python {self.python} on {self.os}"
            elif build.missing_targets:
                reason = f"no device wheel for {', '.join(build.missing_targets)}"
            else:
                continue
            by_reason.setdefault(reason, []).append(build.version)
        return [
            f"passed over {count(len(names), 'build')} with {reason}, the newest being {names[0]}"
            for reason, names in by_reason.items()
        ]

    def __str__(self) -> str:
        what = f"torch {self.version or self.channel.name}"
        return f"{what} for {self.family.name}, Python {self.python}, {self.os}"


@dataclass(frozen=True)
class Choice:
    wheel: Wheel
    index_urls: tuple[IndexUrl, ...] = ()
    """The indexes for torch and its companions. If it is empty, the user's usual index serves."""
    files: tuple[Path, ...] = ()


def listed(query: WheelQuery) -> list[Build]:
    """Every build of the channel on its indexes, newest first."""
    by_version: dict[str, Build] = {}
    for index in query.index_urls or [IndexUrl(usual_index())]:
        for build in _admitted(query, indexes.builds(index)):
            earlier = by_version.get(build.version)
            if not (earlier and query.is_met_by(earlier)):
                by_version[build.version] = build
    return sorted(by_version.values(), key=lambda b: versions.build_order(b.version), reverse=True)


def choose(query: WheelQuery) -> Choice:
    """The newest build that has all the wheels needed, on the first index that has one."""
    if not query.index_urls:
        return Choice(Wheel(_picked_by_uv(query)))
    seen: list[str] = []
    candidates: list[Build] = []
    for index in query.index_urls:
        builds = indexes.builds(index)
        seen += [build.version for build in builds]
        candidates += _admitted(query, builds)
        if any(map(query.is_met_by, candidates)):
            break
    fitting = [build for build in candidates if build.fits(query.python, query.os)]
    if not fitting:
        raise _no_wheel(query, candidates, seen)
    # If every build lacks a device wheel, the installation will say whether this GPU needs it.
    chosen = min(fitting, key=lambda build: len(build.missing_targets))
    _explain(query, chosen, candidates)
    wheel = Wheel(chosen.version, str(chosen.index), sha256=chosen.sha256(query.python, query.os))
    return Choice(wheel, (chosen.index,))


def _admitted(query: WheelQuery, builds: list[Build]) -> list[Build]:
    """The builds of one index that the query admits, each with the targets that it lacks."""
    admitted = [build for build in builds if query.admits(build.version)]
    if not admitted or query.family.kind != "rocm" or query.is_per_family(admitted[0].index):
        return admitted
    index = admitted[0].index
    built = {
        target: {one.version for one in of_target if one.fits(query.python, query.os)}
        for target, of_target in indexes.device_builds(index, query.family.targets).items()
    }
    # A target that none of these builds has is one that the channel does not support.
    names = {build.version for build in admitted}
    expected = [target for target in built if built[target] & names]
    if not expected and (index.device_extras or any(built.values())):
        expected = list(built)
    return [
        replace(build, missing_targets=tuple(t for t in expected if build.version not in built[t]))
        for build in admitted
    ]


def _no_wheel(query: WheelQuery, candidates: list[Build], seen: list[str]) -> NoWheel:
    if candidates:
        advice = f"{candidates[0].version} is there for another Python or system; try --python."
    else:
        close = nearest(query.version, seen).lstrip() if query.version else ""
        advice = close or "`gfxgate wheels` lists builds, and --index names another index."
    tried = "".join(f"\n  {index}" for index in query.index_urls)
    return NoWheel(f"there is no wheel of {query}. Looked in:{tried}\n{advice}")


def _explain(query: WheelQuery, chosen: Build, candidates: list[Build]) -> None:
    """Warn of each way in which the chosen build may not be the newest one."""
    for remark in query.passed_over(candidates[: candidates.index(chosen)]):
        console.warn(remark)
    if chosen.missing_targets:
        targets = ", ".join(chosen.missing_targets)
        console.warn(f"{chosen.index} lists no device wheel of {chosen.version} for {targets}")
    remark = age_remark(query.channel, chosen.version)
    if query.version:
        if remark and query.channel.frozen:
            console.step("wheel", remark)
    elif remark:
        console.warn(remark)
    if versions.is_dev_build(chosen.version) and "+" not in query.version:
        console.warn(
            f"dev builds have no order, so {chosen.version} may not be the newest. Name the one "
            "to test with --torch-version."
        )


def age_remark(channel: Channel, version: str) -> str:
    """How old a build is, if its channel is frozen or it is a stale nightly."""
    built = versions.date_of(version)
    days = (date.today() - built).days if built else 0
    age = f"{version} is {count(days, 'day')} old" if built else f"{version} has no date"
    if channel.frozen:
        return f"torch {channel.name} is frozen and gets no new builds; {age}"
    stale = channel.name == versions.NIGHTLY and days > STALE_AFTER_DAYS
    return f"the nightly {age}" if stale else ""


def local(paths: Sequence[str], query: WheelQuery) -> Choice:
    """The wheel files that --wheel names."""
    files = tuple(Path(path) for path in paths)
    wheel = Wheel(local_version(paths), files={file.name: _sha256(file) for file in files})
    for file in files:
        tags = parse_wheel_filename(file.name)[3]
        if not indexes.fits(tags, query.python, query.os):
            raise BadInput(f"{file} is not for Python {query.python} on {query.os}. Set --python.")
    return Choice(wheel, query.index_urls, files)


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


def _picked_by_uv(query: WheelQuery) -> str:
    series = query.channel.name
    requirement = f"torch=={query.version}" if query.version else f"torch~={series}.0"
    try:
        return Uv().pick(requirement, query.python, query.os)
    except UvFailed as failure:
        raise failure.as_error(f"find {query}", "Try another --python or --torch.") from None


def _sha256(path: Path) -> str:
    total = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            total.update(block)
    return total.hexdigest()
