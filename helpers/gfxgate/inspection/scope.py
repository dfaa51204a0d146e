"""Which libraries can fail a build, and what the catalog expects of them."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from gfxgate.inspection.model import TORCH, Build, Library, component_of
from gfxgate.text import wildcard

HIP_RUNTIME = "amdhip64"
TORCH_LIBRARIES = frozenset({"c10", "torch", "torch_cpu", "torch_hip", "torch_python"})
_SDK_CORE = re.compile(rf"(roc|hip)(blas|blaslt|fft|rand|solver|sparse)|miopen|rccl|{HIP_RUNTIME}")


def matches(patterns: Iterable[str], name: str) -> bool:
    return any(wildcard(pattern.lower(), name.lower()) for pattern in patterns)


def listed(table: Mapping[str, tuple[str, ...]], component: str, chip: str) -> bool:
    """Whether a table of the catalog names this chip for this component."""
    return any(matches([key], component) and matches(own, chip) for key, own in table.items())


def key_of(name: str) -> str:
    """The name by which a loader finds a library. Windows ignores case."""
    name = posixpath.basename(name)
    return name if ".so" in name else name.lower()


def loaded(build: Build) -> list[Library]:
    """The libraries of torch and of GPU extensions, ROCm's main ones, and all that these need.

    The SDK also ships profilers and video decoders, and an environment holds unrelated packages.
    Their gaps do not reach a user of torch. If there is nothing else, every library counts.
    """
    pending = [
        one
        for one in build.libraries
        if _SDK_CORE.fullmatch(one.component)
        or one.package.name == TORCH
        or (_uses_torch_or_hip(one) and not one.package.name.startswith("rocm"))
    ] or list(build.libraries)
    by_name: defaultdict[str, list[Library]] = defaultdict(list)
    for library in build.libraries:
        for name in {library.path, library.soname}:
            by_name[key_of(name)].append(library)
    found = set(pending)
    while pending:
        for name in pending.pop().needed:
            pending += set(by_name[key_of(name)]) - found
            found.update(by_name[key_of(name)])
    return [library for library in build.libraries if library in found]


def _uses_torch_or_hip(library: Library) -> bool:
    names = {library.component, *map(component_of, library.needed)}
    has_code = library.has_device_code and not library.is_opaque
    return has_code or not names.isdisjoint({HIP_RUNTIME, *TORCH_LIBRARIES})
