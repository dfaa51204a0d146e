"""The usual mistakes in an installation of torch, each with the commands that correct it."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from packaging.version import Version

from gfxgate import commands, versions
from gfxgate.catalog import Catalog, Family
from gfxgate.install.companions import COMPANIONS
from gfxgate.install.missing import pip_of
from gfxgate.install.venv import environment_of
from gfxgate.machine import driver, visibility
from gfxgate.machine.probe import Torch
from gfxgate.records import THIS_OS, Record, Run
from gfxgate.results import measured
from gfxgate.text import shell_command

_NEARBY_ENVIRONMENTS = (".venv", "venv", "python_embeded")
"""The last is that of ComfyUI's portable package."""
_ONLY_IN_NIGHTLIES = ("gfx900", "gfx906", "gfx90c")
_NIGHTLIES_MOVED = date(2026, 8, 22)
_DEVICE_PACKAGES = ("amd-torch-device-", "rocm-sdk-device-")
_LIBRARIES = "rocm-sdk-libraries"
_PART_OF_A_BUILD = re.compile(r"torch(vision|audio)?|rocm(-sdk-.*)?|amd-torch.*")


class Mistake(Record, frozen=True):
    name: str
    """For programs, such as `cuda-wheel`."""
    message: str
    fix: tuple[str, ...] = ()
    """Shell commands."""

    def lines(self) -> list[str]:
        return [f"Problem: {self.message}", *(f"  {command}" for command in self.fix)]


@dataclass(frozen=True)
class Installation:
    catalog: Catalog
    python: Path
    torch: Torch
    family: Family | None
    """The one that the user named."""
    sees_gpu: bool

    def mistakes(self) -> list[Mistake]:
        for_amd = self.family.kind == "rocm" if self.family else not self._uses_nvidia
        cards = self._cards() if for_amd else ()
        found = list(self._in_packages(cards))
        if for_amd and (cards or self.torch.kind == "rocm"):
            found += [] if self.sees_gpu else _in_access()
            found += _in_override(cards, after_installing=bool(found))
        return found

    @property
    def _uses_nvidia(self) -> bool:
        return self.torch.kind == "cuda" and self.sees_gpu

    def _cards(self) -> tuple[str, ...]:
        """The targets to install for. The driver gives the true ones, whatever the override is."""
        listed = driver.listing().targets
        family = self.family
        if not family or set(family.targets).isdisjoint(listed):
            family = driver.family_of(self.catalog, listed) or family
        if not family:
            return ()
        own = [target for target in listed if target in family.targets]
        return tuple(sorted(own, key=family.integrated.__contains__)[:1]) or family.targets

    def _in_packages(self, cards: tuple[str, ...]) -> Iterator[Mistake]:
        torch, card = self.torch, " or ".join(cards)
        if torch.stage == "import" and not torch.site:
            message = f"{self.python} has no torch.{self._nearby_environment()}"
            advice = f" To install it here for {card}:" if cards else " Install it, or give --venv."
            yield Mistake("no-torch", message + advice, self._new_wheel(cards))
        elif not cards:
            return
        elif torch.kind in ("cuda", "cpu"):
            message = (
                f"torch {torch.version} is a {torch.kind.upper()} build, which cannot use this "
                f"{card}. Replace it with a ROCm build:"
            )
            yield Mistake(f"{torch.kind}-wheel", message, self._new_wheel(cards))
        elif others := self._built_only_for_others(cards):
            message = f"this torch was built for {others}, not for {card}. Replace it:"
            yield Mistake("other-family", message, self._new_wheel(cards))
        elif absent := self._absent_device_packages(cards):
            message = f"the code for {card} comes in {' and '.join(absent)}. Install that too:"
            yield Mistake("no-device-package", message, self._device_packages(cards))

    def _nearby_environment(self) -> str:
        for folder in map(Path, _NEARBY_ENVIRONMENTS):
            if folder.is_dir() and folder.absolute() != environment_of(self.python):
                return f" If it is in {folder}, give --venv {folder}."
        return ""

    def _built_only_for_others(self, cards: Sequence[str]) -> str:
        """What the wheel was built for, if that includes none of the cards."""
        if all(map(self.torch.lacks_code_for, cards)):
            return ", ".join(self.torch.built_for)
        for package in self.torch.packages:
            if package.startswith(f"{_LIBRARIES}-"):  # A per-family SDK ends in its index folder.
                family = self.catalog.find_family(package.removeprefix(f"{_LIBRARIES}-"))
                if family and set(family.targets).isdisjoint(cards):
                    return family.name
        return ""

    def _absent_device_packages(self, cards: Sequence[str]) -> list[str]:
        packages = self.torch.packages
        if not any(name == _LIBRARIES or name.startswith(_DEVICE_PACKAGES) for name in packages):
            return []  # Its device code is in the wheel itself.
        absent = [
            [kind + card for kind in _DEVICE_PACKAGES if kind + card not in packages]
            for card in cards
        ]
        return min(absent, key=len)

    def _new_wheel(self, cards: Sequence[str]) -> tuple[str, ...]:
        """pip would keep the torch that is there, so that is removed first."""
        if not cards:
            return ()
        packages = self.torch.packages
        old = {
            *filter(_PART_OF_A_BUILD.fullmatch, packages),
            *(["torch"] if self.torch.site else []),
        }
        wanted = [
            _with_device_code(name, cards) for name in ("torch", *sorted(old & {*COMPANIONS}))
        ]
        index = "next" if set(cards) & set(_ONLY_IN_NIGHTLIES) else "next-stable"
        removal = [*self._pip("uninstall"), *(["-y"] if "pip" in packages else []), *sorted(old)]
        lines = (shell_command(removal, THIS_OS),) if old else ()
        return tuple(map(_callable, (*lines, self._install(wanted, index))))

    def _device_packages(self, cards: Sequence[str]) -> tuple[str, ...]:
        installed = {"torch": self.torch.version} | self.torch.packages
        wanted = [
            f"{_with_device_code(name, cards)}=={installed[name]}"
            for name in ("torch", "torchvision")
            if name in installed
        ]
        return (_callable(self._install(wanted, _index_of(installed["torch"]))),)

    def _install(self, wanted: Sequence[str], index: str) -> str:
        url = self.catalog.index(index).url
        return commands.pip_install(wanted, url, THIS_OS, self._pip("install"))

    def _pip(self, verb: str) -> list[str]:
        return pip_of(self.python, verb, has_pip="pip" in self.torch.packages)


def opt_in(run: Run) -> list[Mistake]:
    if not measured.needs_opt_in(run):
        return []
    name = measured.OPT_IN_VARIABLE
    message = (
        "fused attention is experimental on this GPU, so torch uses plain math, which is slower "
        "and needs more memory. It works if you set this before Python starts:"
    )
    fix = f"$env:{name} = '1'" if THIS_OS == "windows" else f"export {name}=1"
    return [Mistake("attention-opt-in", message, (fix,))]


def _in_access() -> list[Mistake]:
    """Why torch may see no GPU."""
    if problem := driver.problem():
        return [Mistake("no-driver-access", problem)]
    masks = (visibility.ROCR, visibility.HIP, visibility.CUDA)
    if not (names := [name for name in masks if name in os.environ]):
        return []
    settings = " and ".join(f"{name}={os.environ[name]}" for name in names)
    message = f"{settings} may hide the GPU. Unless a scheduler set that, remove it:"
    return [Mistake("hidden-gpu", message, tuple(map(_unset, names)))]


def _in_override(cards: Sequence[str], *, after_installing: bool) -> list[Mistake]:
    if not (value := os.environ.get(driver.OVERRIDE)):
        return []
    message = (
        f"{driver.OVERRIDE}={value} decides which chip's code {' or '.join(cards) or 'the GPU'} "
        "runs, and a wheel for this card does not need it. "
        f"{'Afterwards, remove' if after_installing else 'Remove'} it here and in your profile:"
    )
    return [Mistake("override", message, (_unset(driver.OVERRIDE),))]


def _index_of(version: str) -> str:
    """The multi-arch index that published a build, going by its ROCm's version."""
    rocm = Version((versions.is_version(version) and versions.rocm_of(version)) or "10")
    if day := versions.date_of(version):
        return "next" if day >= _NIGHTLIES_MOVED else "multi-arch"
    stream = "dev" if rocm.is_devrelease else "rc" if rocm.is_prerelease else "stable"
    return f"{'next' if rocm.major >= 10 else 'multi-arch'}-{stream}"


def _with_device_code(package: str, cards: Sequence[str]) -> str:
    return commands.with_devices(package, [] if package == "torchaudio" else cards)


def _unset(name: str) -> str:
    return f"Remove-Item Env:{name}" if THIS_OS == "windows" else f"unset {name}"


def _callable(command: str) -> str:
    """PowerShell takes a quoted path for a string unless `&` comes first."""
    return f"& {command}" if THIS_OS == "windows" and command.startswith("'") else command
