"""Checks the kernels that lie beside their libraries: Tensile's folders and AOTriton's images."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gfxgate.catalog import Expectations
from gfxgate.inspection import scope, targets
from gfxgate.inspection.model import TORCH_HIP, Build, Check, Finding, Library, Part, Status
from gfxgate.text import some

AOTRITON = "aotriton"
_KERNELS_OF = {
    "rocblas": "rocblas",
    "hipblaslt": "hipblaslt",
    "hipsparselt": "hipsparselt",
    TORCH_HIP: AOTRITON,
}
"""The component whose files each library loads."""
_TENSILE = re.compile(
    r"(?P<folder>(?P<parent>.*/|)(?P<component>rocblas|hipblaslt|hipsparselt)/(?:[\d.]+/)?library)"
    r"/(?:(?P<subfolder>.+)/)?(?P<name>[^/]+)"
)
_TENSILE_INDEX = re.compile(r"TensileLibrary(_lazy)?(_gfx[a-z\d+-]+)?\.(dat|yaml)(\.zlib)?")
_TENSILE_KERNELS = re.compile(r".*\.(co|hsaco)(\.zlib)?")
_IMAGES = re.compile(r"(?P<folder>(?P<parent>.*/|)aotriton\.images)/(?P<subfolder>[^/]+)/?.*")
_EVERY_TARGET = ""


@dataclass
class Folder:
    path: str
    component: str
    parent: str
    """The folder in which its library is expected."""
    kernels: set[tuple[str, str]] = field(default_factory=set)
    """Each subfolder that has kernels, with their target."""
    indexes: set[tuple[str, str]] = field(default_factory=set)
    unrecognized: list[str] = field(default_factory=list)

    @property
    def part(self) -> Part:
        usable = (target for place, target in self.kernels if self._is_indexed(place, target))
        return Part(self.path, self.component, targets.in_order(usable))

    def _is_indexed(self, subfolder: str, target: str) -> bool:
        wanted = {(subfolder, targets.chip_of(target)), (subfolder, _EVERY_TARGET)}
        return self.component == AOTRITON or (
            _is_searched(subfolder, target) and bool(wanted & self.indexes)
        )

    def fault(self, chip: str) -> str:
        """What is wrong with the kernels that it has for a chip, if it has any."""
        is_served = targets.serve(self.part.targets, chip)
        for subfolder, target in sorted(self.kernels):
            if is_served and not subfolder:
                continue  # Beside the targets' folders lie kernels that need no index.
            if targets.runs_on(target, chip) and not self._is_indexed(subfolder, target):
                where = posixpath.join(self.path, subfolder).rstrip("/")
                if not _is_searched(subfolder, target):
                    return f"{self.component} does not search {where}, where its {chip} files are"
                return f"{where} has kernels for {chip}, but no TensileLibrary_lazy_{chip}.dat"
        return ""


def _is_searched(subfolder: str, target: str) -> bool:
    """Tensile looks in library/ and in library/<target>/. A stepping's folder ends in v0."""
    named = targets.chip_of(targets.in_file_name(subfolder))
    is_own = "/" not in subfolder and subfolder.startswith("gfx")
    return not subfolder or (is_own and named.partition("-")[0] == re.split("[:-]", target)[0])


def folders_in(build: Build) -> list[Folder]:
    found: dict[str, Folder] = {}
    for path, size in build.sizes.items():
        if not size or not ("library/" in path or "aotriton.images/" in path):
            continue
        if match := _TENSILE.fullmatch(path):
            new = Folder(match["folder"], match["component"], match["parent"].rstrip("/"))
            _add_tensile(found.setdefault(new.path, new), match["subfolder"] or "", match["name"])
        elif match := _IMAGES.fullmatch(path):
            new = Folder(match["folder"], AOTRITON, match["parent"].rstrip("/"))
            _add_image(found.setdefault(new.path, new), match["subfolder"], path)
    return list(found.values())


def _add_tensile(folder: Folder, subfolder: str, name: str) -> None:
    target = targets.in_file_name(name)
    if _TENSILE_INDEX.fullmatch(name):
        folder.indexes.add((subfolder, targets.chip_of(target)))
    elif _TENSILE_KERNELS.fullmatch(name):
        if target := target or targets.in_file_name(subfolder):
            folder.kernels.add((subfolder, target))
    elif not re.search(r"\.(dat|yaml|txt)(\.zlib)?$", name):
        folder.unrecognized.append(posixpath.join(subfolder, name))


def _add_image(folder: Folder, subfolder: str, path: str) -> None:
    target = subfolder.removeprefix("amd-")
    if targets.is_known(target) and path.endswith((".aks2", ".zip")):
        folder.kernels.add((subfolder, target))
    elif not posixpath.basename(path).startswith("__signature__"):
        folder.unrecognized.append(path.removeprefix(f"{folder.path}/"))


def check(
    build: Build,
    loaded: Sequence[Library],
    folders: Sequence[Folder],
    chips: Sequence[str],
    expected: Expectations,
) -> Iterator[Finding]:
    users: defaultdict[str, list[Library]] = defaultdict(list)
    for library in loaded:
        if component := _KERNELS_OF.get(library.component):
            users[component].append(library)
    given = {_KERNELS_OF.get(library.component) for library in build.libraries}
    awaiting = build.awaits_device_wheels
    # A device wheel has folders without their library.
    for component in sorted({*users, *({folder.component for folder in folders} - given)}):
        own = [folder for folder in folders if folder.component == component]
        packages = {library.package for library in users[component]}
        for chip in chips:
            status, message = _of_component(component, own, users[component], chip)
            if status is not Status.PRESENT and scope.listed(expected.not_built, component, chip):
                status, message = Status.NOT_BUILT, f"{component} is not built for {chip}"
            elif status is Status.MISSING and packages & awaiting:
                status = Status.NOT_CHECKED
                message = f"the kernels of {component} are in device wheels that were not given"
            elif status is Status.MISSING and any(package.is_loose for package in packages):
                status = Status.NOT_CHECKED
                message = f"the kernels of {component} are in a folder that was not given"
            yield Finding(Check.KERNEL_FILES, component, chip, status, message)


def _of_component(
    component: str, folders: Sequence[Folder], users: Sequence[Library], chip: str
) -> tuple[Status, str]:
    near = [one for one in folders if not users or any(_is_beside(one, user) for user in users)]
    if fault := next(filter(None, (folder.fault(chip) for folder in near)), ""):
        return Status.MISSING, fault
    if any(targets.serve(folder.part.targets, chip) for folder in near):
        return Status.PRESENT, ""
    for folder in folders:
        if folder not in near and targets.serve(folder.part.targets, chip):
            message = f"{users[0].path} does not search {folder.path}, where its {chip} files are"
            return Status.MISSING, message
    for folder in near:
        # Files that name another target say nothing about this one.
        if strange := [name for name in folder.unrecognized if _may_serve(name, chip)]:
            return Status.UNKNOWN, f"{folder.path} has an unknown layout: it holds {strange[0]}"
    what = "AOTriton attention images" if component == AOTRITON else "Tensile kernels"
    others = targets.in_order(target for folder in near for target in folder.part.targets)
    has = f"; it has {some(others, 12)}" if others else ""
    return Status.MISSING, f"{(near or users)[0].path} has no {what} for {chip}{has}"


def _is_beside(folder: Folder, library: Library) -> bool:
    return folder.parent == posixpath.dirname(library.path)


def _may_serve(name: str, chip: str) -> bool:
    target = targets.in_file_name(name)
    return not target or targets.runs_on(target, chip)
