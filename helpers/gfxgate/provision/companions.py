"""Finding the torchvision and torchaudio that were built with a given torch.

triton is not looked for: a torch that was built with one requires that exact version.
"""

from contextlib import suppress

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from gfxgate import versions
from gfxgate.provision import indexes
from gfxgate.provision.uv import Uv, UvFailed
from gfxgate.provision.wheel import Choice, WheelQuery

COMPANIONS = ("torchvision", "torchaudio")
_VISION_OFFSET = 15
"""torch 2.10 goes with torchvision 0.25."""
_STABLE_ABI_SINCE = {"torchvision": 14, "torchaudio": 11}
"""The companion of this minor release of torch also works with every later one."""


def matching_version(name: str, choice: Choice, query: WheelQuery, uv: Uv) -> str:
    """The version of a companion that goes with the chosen torch. Empty if none was built."""
    for project, version, _, _ in (parse_wheel_filename(file.name) for file in choice.files):
        if project == name:
            return str(version)
    torch = Version(choice.wheel.version)
    if not choice.index_urls:
        return _on_usual_index(name, torch, query, uv)
    fitting = [
        build.version
        for index in choice.index_urls
        for build in indexes.builds(index, name)
        if _same_build(Version(build.version), torch) and build.fits(query.python, query.os)
    ]
    for series in _series(name, torch):
        newest_first = [version for version in fitting if versions.series(version) == series]
        if newest_first:
            return min(newest_first, key=lambda version: not _same_patch(name, version, torch))
    return ""


def _series(name: str, torch: Version) -> list[str]:
    """The companion's release that was made for this torch, and then any older one that works."""
    minors = dict.fromkeys([torch.minor, min(torch.minor, _STABLE_ABI_SINCE[name])])
    return [f"0.{one + _VISION_OFFSET}" if name == "torchvision" else f"2.{one}" for one in minors]


def _same_patch(name: str, version: str, torch: Version) -> bool:
    own = _series(name, torch)[0]
    return Version(version).release == Version(f"{own}.{torch.micro}").release


def _same_build(companion: Version, torch: Version) -> bool:
    ours, theirs = str(torch), str(companion)
    return (
        companion.is_prerelease == torch.is_prerelease
        and versions.rocm_of(theirs) == versions.rocm_of(ours)
        and versions.date_of(theirs) == versions.date_of(ours)
    )


def _on_usual_index(name: str, torch: Version, query: WheelQuery, uv: Uv) -> str:
    series = _series(name, torch)
    specifiers = [f"=={series[0]}.{torch.micro}"]
    specifiers += [f"~={series[-1]}.0"] if torch.minor >= _STABLE_ABI_SINCE[name] else []
    for specifier in specifiers:
        with suppress(UvFailed):
            return uv.pick(name + specifier, query.python, query.os)
    return ""
