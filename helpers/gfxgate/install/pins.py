"""Installing test packages within a checkout's pins, and relaxing a pin only when it must be."""

import re
import tempfile
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gfxgate.errors import NoWheel
from gfxgate.install.packages import name_of
from gfxgate.install.torch import install_ordinary, is_reserved
from gfxgate.install.uv import UvFailed
from gfxgate.install.venv import Venv
from gfxgate.text import first_line

_ADVICE = "Set the version of the one at fault with --pin."


@dataclass(frozen=True)
class Installed:
    """What is in the venv so far, and under which constraints."""

    requirements: tuple[str, ...]
    specifiers: dict[str, str]
    relaxed: dict[str, str] = field(default_factory=dict)
    """The warning for each pin that was relaxed."""
    unavailable: dict[str, str] = field(default_factory=dict)
    """The reason for each optional package that was left out."""

    @property
    def warnings(self) -> list[str]:
        return [
            *self.relaxed.values(),
            *(
                f"{name} cannot be installed; tests that need it will skip or fail. uv said: {why}"
                for name, why in self.unavailable.items()
            ),
        ]


@dataclass(frozen=True)
class PinnedInstaller:
    venv: Venv
    python: str

    def install(
        self, required: Sequence[str], optional: Sequence[str], pins: Iterable[Requirement]
    ) -> Installed:
        """Install all of `required`, and as many of `optional` as can be had beside them."""
        # Naming torch's own dependencies again lets the pins reach them, within what torch allows.
        of_torch = self.venv.requirements_of("torch", set())
        required = [*required, *(str(one) for one in of_torch if not is_reserved(one.name))]
        specifiers = {name_of(pin): str(pin.specifier) for pin in pins if self.venv.applies(pin)}
        try:
            installed = self._add(Installed((), specifiers), required, fixed=())
        except UvFailed as failure:
            raise failure.as_error("install the test packages", _ADVICE) from None
        if not optional:
            return installed
        return self._add_optional(installed, optional, fixed=set(map(name_of, required)))

    def _add_optional(
        self, before: Installed, group: Sequence[str], fixed: Collection[str]
    ) -> Installed:
        """Halve a group that does not install until the packages at fault are found."""
        try:
            return self._add(before, group, fixed)
        except UvFailed as failure:
            error = failure.as_error("install the test packages", _ADVICE)
            if not isinstance(error, NoWheel):  # A full disk is no fault of a package.
                raise error from None
            reason = first_line(" ".join(str(failure).split()), 300)
        if len(group) == 1:
            unavailable = before.unavailable | {name_of(group[0]): reason}
            return Installed(before.requirements, before.specifiers, before.relaxed, unavailable)
        half = len(group) // 2
        return self._add_optional(
            self._add_optional(before, group[:half], fixed), group[half:], fixed
        )

    def _add(self, before: Installed, more: Sequence[str], fixed: Collection[str]) -> Installed:
        """Install `more`, relaxing any pin in the way but those of the packages in `fixed`."""
        requirements = (*before.requirements, *more)
        specifiers, relaxed = dict(before.specifiers), dict(before.relaxed)
        while True:
            try:
                self._call_uv(requirements, specifiers)
                return Installed(requirements, specifiers, relaxed, before.unavailable)
            except UvFailed as failure:
                loose = {name: one for name, one in specifiers.items() if name not in fixed}
                if not (failure.unsolvable and (at_fault := self._pins_at_fault(failure, loose))):
                    raise
            for name, why in at_fault.items():
                pinned = specifiers[name]
                relaxed.setdefault(name, f"the pin {name}{pinned} {why}, so it was relaxed")
                # First allow newer versions only; if that fails too, any.
                newer = pinned.replace("==", ">=").replace(".*", "")
                specifiers[name] = newer if "==" in pinned else ""

    def _call_uv(self, requirements: Sequence[str], specifiers: dict[str, str]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            constraints = Path(folder, "constraints.txt")
            constraints.write_text("\n".join(name + one for name, one in specifiers.items()))
            arguments = ["--only-binary=:all:", f"--constraints={constraints.as_uri()}"]
            install_ordinary(self.venv, requirements, *arguments)

    def _pins_at_fault(self, failure: UvFailed, specifiers: dict[str, str]) -> dict[str, str]:
        """The pins that the resolver names, each with what is wrong with it."""
        words = {canonicalize_name(word) for word in re.findall(r"[\w-]+", str(failure))}
        named = [name for name, specifier in specifiers.items() if specifier and name in words]
        without_wheel = {}
        for name in named:
            try:
                self.venv.uv.pick(name + specifiers[name], self.python)
            except UvFailed:
                without_wheel[name] = f"has no wheel for Python {self.python}"
        return without_wheel or dict.fromkeys(named[:1], "conflicts with another requirement")
