"""Finding the torchvision, torchaudio or apex that was built with a given torch.

triton is not looked for: a torch that was built with one requires that exact version.
"""

from contextlib import suppress
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from gfxgate import versions
from gfxgate.install import indexes
from gfxgate.install.uv import Uv, UvFailed
from gfxgate.install.wheel import Choice, WheelQuery


@dataclass(frozen=True)
class _Numbering:
    major: int
    offset: int
    """The distance of its minor number from torch's: torchvision 0.25 goes with torch 2.10."""
    stable_abi: str = ""
    """The release that works with its own torch and with every later one."""

    def series(self, torch: Version) -> str:
        return f"=={self.major}.{torch.minor + self.offset}.*"

    def specifiers(self, torch: Version) -> list[str]:
        """The releases that can go with this torch, the best first."""
        found = [self.series(torch).replace("*", str(torch.micro)), self.series(torch)]
        if self.stable_abi and Version(self.stable_abi).minor < torch.minor + self.offset:
            found.append(f"~={self.stable_abi}")
        return found


_NUMBERINGS = {
    "torchvision": _Numbering(0, 15, "0.29.2"),
    "torchaudio": _Numbering(2, 0, "2.11.0"),
    "apex": _Numbering(1, 0),
}
COMPANIONS = tuple(_NUMBERINGS)


def matching_version(name: str, choice: Choice, query: WheelQuery, uv: Uv) -> str:
    """The version of a companion that goes with the chosen torch. Empty if none was built."""
    for project, version, _, _ in (parse_wheel_filename(file.name) for file in choice.files):
        if project == name:
            return str(version)
    torch = Version(choice.wheel.version)
    specifiers = _NUMBERINGS[name].specifiers(torch)
    if not choice.index_urls:
        # PyPI's apex is an unrelated project.
        return "" if name == "apex" else _on_usual_index(name, specifiers, query, uv)
    newest_first = [
        build.version
        for index in choice.index_urls
        for build in indexes.builds(index, name)
        if _same_build(Version(build.version), torch) and build.fits(query.python, query.os)
    ]
    # A ROCm build has one nightly of each companion, whose number may have stopped following torch.
    wanted = [(one, torch.is_prerelease) for one in specifiers + [""] * torch.is_prerelease]
    # A released torch may come with a pre-release of its own series, as 2.14.0 with 0.29.0a0.
    wanted.append((_NUMBERINGS[name].series(torch), True))
    for specifier, prerelease in wanted:
        for candidate in newest_first:
            version = Version(candidate)
            if version.is_prerelease == prerelease and version.base_version in SpecifierSet(
                specifier
            ):
                return candidate
    return ""


def _same_build(companion: Version, torch: Version) -> bool:
    ours, theirs = str(torch), str(companion)
    return all(part(theirs) == part(ours) for part in (versions.rocm_of, versions.date_of))


def _on_usual_index(name: str, specifiers: list[str], query: WheelQuery, uv: Uv) -> str:
    for specifier in specifiers:
        with suppress(UvFailed):
            return uv.pick(name + specifier, query.python, query.os)
    return ""
