"""Installing torch so that no general index can supply any part of ROCm.

A resolver that sees two indexes will sooner or later take torch, or a placeholder named `rocm`,
from the wrong one. So we walk the dependencies ourselves: reserved names are installed one level
at a time from the wheel's own index, and are hidden from the resolver for everything else.
"""

import re
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from gfxgate import console
from gfxgate.catalog import Family
from gfxgate.errors import Blocked, NoWheel
from gfxgate.install.companions import COMPANIONS
from gfxgate.install.indexes import IndexUrl
from gfxgate.install.uv import UvFailed
from gfxgate.install.venv import Venv
from gfxgate.install.wheel import Choice, WheelQuery

_RESERVED = re.compile(r"torch(vision|audio)?|apex|rocm.*|amd-.*|(pytorch-)?triton(-.*)?")


def is_reserved(name: str) -> bool:
    return bool(_RESERVED.fullmatch(canonicalize_name(name)))


def device_targets(venv: Venv, package: str = "torch") -> list[str]:
    """The targets that a multi-arch package has extras for; none for a per-family one."""
    extras = venv.installed()[package].metadata.get_all("Provides-Extra") or []
    return [extra.removeprefix("device-") for extra in extras if extra.startswith("device-gfx")]


def install_ordinary(
    venv: Venv, requirements: Iterable[str], *arguments: str, only: IndexUrl | None = None
) -> None:
    """Install packages with their dependencies, leaving torch and its companions as they are."""

    def reserved() -> dict[str, str]:
        return {name: got.version for name, got in venv.installed().items() if is_reserved(name)}

    before = reserved()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "excludes.txt").write_text("\n".join({*before, *COMPANIONS}))
        command = [*venv.install_arguments(), f"--excludes={Path(folder, 'excludes.txt').as_uri()}"]
        venv.uv.call([*command, *arguments, *requirements], only=only)
    if intruders := [name for name, version in reserved().items() if before.get(name) != version]:
        raise NoWheel(
            f"an ordinary package pulled in {', '.join(intruders)}, which only the wheel's own "
            "index may supply. The venv will not be used. Drop that package, or pin it with --pin."
        )


@dataclass(frozen=True)
class Installer:
    venv: Venv
    query: WheelQuery
    choice: Choice

    @property
    def _family(self) -> Family:
        return self.query.family

    def torch(self, devel: bool) -> None:
        self._with_dependencies("torch", self.choice.wheel.version)
        if devel:
            if "rocm" not in self.venv.installed():
                raise NoWheel("this wheel does not use the rocm package. Drop --rocm-devel.")
            self._walk(self.venv.requirements_of("rocm", {"devel"}))

    def companion(self, name: str, version: str) -> None:
        """Add a companion of torch, or leave the venv without it if that fails."""
        try:
            self._with_dependencies(name, version)
        except Blocked:
            self.venv.uninstall(name)
            raise

    def _with_dependencies(self, name: str, version: str) -> None:
        self._install_reserved([Requirement(f"{name}=={version}")])
        extras = {f"device-{target}" for target in self._targets(name)}
        local = [Requirement(parse_wheel_filename(file.name)[0]) for file in self.choice.files]
        self._walk(self.venv.requirements_of(name, extras) + local)

    def _targets(self, name: str) -> list[str]:
        """The family's targets that have a device extra. uv only warns of one that is unknown."""
        if self._family.kind != "rocm":
            return []
        offered = device_targets(self.venv, name)
        chosen = [target for target in self._family.targets if target in offered]
        expected = not self.choice.files and self.choice.index_urls[0].device_extras
        if name == "torch" and not chosen and (offered or expected):
            raise NoWheel(
                f"torch {self.choice.wheel.version} has no device wheel for "
                f"{', '.join(self._family.targets)}; it offers {', '.join(offered) or 'none'}. "
                "Choose another build with --torch-version."
            )
        return chosen

    def _walk(self, level: list[Requirement]) -> None:
        seen: set[Requirement] = set()
        ordinary: list[Requirement] = []
        while level := [one for one in dict.fromkeys(level) if one not in seen]:
            seen.update(level)
            ours = [one for one in level if is_reserved(one.name) or self._file_of(one)]
            ordinary += [one for one in level if one not in ours]
            self._install_reserved(ours)
            level = [
                need
                for one in ours
                for need in self.venv.requirements_of(canonicalize_name(one.name), one.extras)
            ]
        if ordinary:
            self._install_dependencies([str(one) for one in ordinary])

    def _file_of(self, requirement: Requirement) -> Path | None:
        name = canonicalize_name(requirement.name)
        return next((f for f in self.choice.files if parse_wheel_filename(f.name)[0] == name), None)

    def _install_reserved(self, requirements: Sequence[Requirement]) -> None:
        installed = self.venv.installed()
        missing = [one for one in requirements if canonicalize_name(one.name) not in installed]
        files = [str(file) for file in map(self._file_of, missing) if file]
        names = [f"{one.name}{one.specifier}" for one in missing if not self._file_of(one)]
        command = [*self.venv.install_arguments(), "--no-deps"]
        try:
            if files:
                self.venv.uv.call([*command, "--no-index", *files])
            if names:
                self._from_own_index([*command, *names])
        except UvFailed as failure:
            raise failure.as_error(
                f"install {', '.join(names or files)}",
                "The build is incomplete. Choose another with --torch-version, or, if a device "
                "wheel is missing, name your own target alone with --family.",
            ) from None
        installed = self.venv.installed()
        for one in requirements:
            version = installed[canonicalize_name(one.name)].version
            if not one.specifier.contains(version, prereleases=True):
                raise NoWheel(f"the build needs {one}, but has {version}. Choose matching wheels.")

    def _from_own_index(self, command: list[str]) -> None:
        *earlier, last = self.choice.index_urls or [None]
        for index in earlier:
            try:
                return self._from_index(command, index)
            except UvFailed as failure:
                if not failure.unsolvable and "403" not in str(failure):
                    raise
        return self._from_index(command, last)

    def _from_index(self, command: list[str], index: IndexUrl | None) -> None:
        # The rocm sdist would otherwise guess its family from the machine that builds it.
        folder = index.url.rstrip("/").rpartition("/")[2] if index else ""
        variables = {"ROCM_SDK_TARGET_FAMILY": folder} if folder in self._family.folders else {}
        try:
            self.venv.uv.call(command, only=index, variables=variables)
        except UvFailed as failure:
            if not index or "build-system.requires" not in str(failure):
                raise
            # This index does not mirror the setuptools that the sdist is built with.
            install_ordinary(self.venv, ["setuptools>=70.2"])
            self.venv.uv.call([*command, "--no-build-isolation"], only=index, variables=variables)

    def _install_dependencies(self, requirements: list[str]) -> None:
        """Take ordinary dependencies from the wheel's index, and what it lacks from the usual."""
        own = (
            self.choice.index_urls[0] if self.choice.index_urls and not self.choice.files else None
        )
        if own and self._offers(own, requirements):
            return
        lacking = [one for one in requirements if not (own and self._offers(own, [one]))]
        if own and lacking:
            console.step("venv", f"{own} lacks {', '.join(lacking)}; trying the usual index")
        try:
            install_ordinary(self.venv, lacking or requirements)
        except UvFailed as failure:
            raise failure.as_error(
                f"install what torch needs ({', '.join(lacking)})",
                "Point UV_DEFAULT_INDEX at an index that has it.",
            ) from None

    def _offers(self, index: IndexUrl, requirements: list[str]) -> bool:
        try:
            install_ordinary(self.venv, requirements, only=index)
        except UvFailed:
            return False
        return True
