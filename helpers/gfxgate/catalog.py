"""Channels, families, indexes and suites: the shipped catalog, with gfxgate.toml on top."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import Version

from gfxgate import files
from gfxgate.errors import BadInput
from gfxgate.text import redact, unknown
from gfxgate.tree import TestTree
from gfxgate.versions import NIGHTLY, SERIES

SETTINGS = "gfxgate.toml"
SMOKE = "smoke"
CHECK = "check"
"""The suite of `gfxgate check`: the files of smoke that run without pytest."""
ALL_LISTED = "*"
"""In packages.beyond-core, this stands for all that the checkout lists and is not denied."""
OS = Literal["linux", "windows"]
SYSTEMS: tuple[OS, ...] = ("linux", "windows")


class _Entry(msgspec.Struct, frozen=True, kw_only=True, rename="kebab"):
    name: str = ""


class Index(_Entry, frozen=True, kw_only=True):
    url: str
    device_extras: bool = False


class Channel(_Entry, frozen=True, kw_only=True):
    indexes: tuple[str, ...]
    repositories: tuple[str, ...]
    branch: str
    without: tuple[str, ...] = ()
    reference_indexes: dict[str, str] = {}
    frozen: bool = False
    """AMD no longer builds it, so its newest wheel only gets older."""


class Family(_Entry, frozen=True, kw_only=True):
    kind: Literal["rocm", "cuda", "cpu"] = "rocm"
    targets: tuple[str, ...] = ()
    integrated: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    os: tuple[OS, ...] = SYSTEMS
    runners: dict[OS, str] = {}
    multi_gpu_runners: dict[OS, str] = {}


class Suite(_Entry, frozen=True, kw_only=True):
    kind: Literal["files", "bundled", "default", "distributed", "inductor", "inspection"] = "files"
    files: tuple[str, ...] = ()
    files_may_be_absent: bool = False
    """Whether a file that the checkout lacks is left out with a reason, and is no error."""
    packages: tuple[str, ...] = ()
    shards: Annotated[int, msgspec.Meta(ge=1)] = 1
    gpus: Annotated[int, msgspec.Meta(ge=1)] = 1
    """How many working GPUs it needs. With fewer, a run on a GPU family is blocked."""

    folder: str = ""
    """A folder of pytest tests. That of a bundled suite is inside this package."""

    @property
    def tree(self) -> TestTree | None:
        """The suite's own tests. None means that they are in a PyTorch checkout."""
        if self.kind == "bundled":
            return TestTree.folder(
                Path(__file__).with_name(self.folder or SMOKE), plain=self.name == CHECK
            )
        return TestTree.folder(Path(self.folder).expanduser().resolve()) if self.folder else None

    @property
    def is_users_folder(self) -> bool:
        """Whether its tests are neither PyTorch's nor ours."""
        return bool(self.folder) and self.kind != "bundled"

    @property
    def is_smoke(self) -> bool:
        return self.kind == "bundled" and self.folder in ("", SMOKE)


class Packages(_Entry, frozen=True, kw_only=True):
    always: tuple[str, ...]
    if_listed: tuple[str, ...]
    beyond_core: tuple[str, ...]
    denied: tuple[str, ...] = ()
    implied: tuple[str, ...] = ()


class Expectations(_Entry, frozen=True, kw_only=True):
    """What `inspect` expects of a build. catalog.toml explains each key."""

    system_libraries: tuple[str, ...] = ()
    allowed_libraries: tuple[str, ...] = ()
    packages_without_libraries: tuple[str, ...] = ()
    not_built: dict[str, tuple[str, ...]] = {}
    special_kernels: dict[str, tuple[str, ...]] = {}


@dataclass(frozen=True)
class Catalog:
    indexes: Mapping[str, Index]
    releases: Channel
    channels: Mapping[str, Channel]
    """The channels of the default matrix."""
    families: Mapping[str, Family]
    suites: Mapping[str, Suite]
    packages: Packages
    weights: Mapping[str, float]
    defaults: Mapping[str, object]
    other_channels: Mapping[str, Channel] = field(default_factory=dict)
    """Releases that have nox sessions, but are not in the default matrix."""
    inspection: Expectations = field(default_factory=Expectations)

    @property
    def all_channels(self) -> dict[str, Channel]:
        """Every listed channel, from the oldest release to nightly."""
        listed = {**self.other_channels, **self.channels}
        releases = sorted(listed.keys() - {NIGHTLY}, key=Version)
        return {name: listed[name] for name in (*releases, NIGHTLY) if name in listed}

    def channel(self, name: str) -> Channel:
        """A listed channel, or any release from 2.2 on. `2.1` is what YAML makes of 2.10."""
        if listed := self.all_channels.get(name):
            return listed
        if SERIES.fullmatch(name) and tuple(map(int, name.split("."))) >= (2, 2):
            return msgspec.structs.replace(self.releases, name=name)
        raise BadInput(
            f"{unknown('channel', name, self.channels)} Any later X.Y release works too; "
            "a whole version goes in --torch-version."
        )

    def find_family(self, name: str) -> Family | None:
        """The family that a name, folder or target stands for. A target narrows it to itself."""
        key = bare_target(name.lower())
        for family in self.families.values():
            if key == family.name.lower():
                return family
        for family in self.families.values():
            if key in family.targets:
                return msgspec.structs.replace(family, targets=(key,))
        owners = [
            family
            for family in self.families.values()
            if key in map(str.lower, family.folders + family.aliases)
        ]
        return owners[0] if len(owners) == 1 else None

    def family(self, name: str) -> Family:
        if family := self.find_family(name):
            return family
        raise BadInput(unknown("family", name, self.families))

    def suite(self, name: str) -> Suite:
        if name not in self.suites:
            raise BadInput(unknown("suite", name, self.suites))
        return self.suites[name]

    def index(self, name: str) -> Index:
        """A listed index, a URL or a folder."""
        if name in self.indexes:
            return self.indexes[name]
        if re.match(r"(https?|file)://", name):
            return Index(url=name)
        if Path(name).is_dir():
            return Index(url=Path(name).absolute().as_uri())
        raise BadInput(f"{unknown('index', redact(name), self.indexes)} Or give a URL.")


_E = TypeVar("_E", bound=_Entry)
_T = TypeVar("_T")
_TABLES_OF_CHANNELS = ("channels", "other-channels")
_TABLES_OF_ENTRIES = ("indexes", *_TABLES_OF_CHANNELS, "families", "suites")


def load() -> Catalog:
    """The catalog as it stands for the working directory."""
    data = files.parse_toml(files.read_text(Path(__file__).with_name("catalog.toml")), "catalog")
    data["defaults"] = {}
    settings = Path(SETTINGS)
    if settings.exists():
        _overlay(data, _stripped(files.parse_toml(files.read_text(settings, 1), SETTINGS)))
    others = data["other-channels"]
    for table in _TABLES_OF_CHANNELS:
        data[table] = {
            name: data["releases"] | others.get(name, {}) | own for name, own in data[table].items()
        }

    def entries(table: str, kind: type[_E]) -> dict[str, _E]:
        return {
            name: _entry(own | {"name": name}, kind, f"{table}.{name}")
            for name, own in data[table].items()
        }

    catalog = Catalog(
        indexes=entries("indexes", Index),
        releases=_entry(data["releases"], Channel, "releases"),
        channels=entries("channels", Channel),
        families=entries("families", Family),
        suites=entries("suites", Suite),
        packages=_entry(data["packages"], Packages, "packages"),
        weights=_convert(data["weights"], dict[str, float], "weights"),
        defaults=data["defaults"],
        other_channels=entries("other-channels", Channel),
        inspection=_entry(data["inspection"], Expectations, "inspection"),
    )
    _check_references(catalog)
    return catalog


def _stripped(value: Any) -> Any:
    if isinstance(value, dict):
        return {key.strip(): _stripped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_stripped(item) for item in value]
    return value.strip() if isinstance(value, str) else value


def _overlay(data: dict[str, Any], settings: dict[str, Any]) -> None:
    for table, content in settings.items():
        if table not in data:
            raise BadInput(f"{SETTINGS}: {unknown('table', table, data)}")
        for key, value in _convert(content, dict[str, Any], table).items():
            if table not in _TABLES_OF_ENTRIES:
                data[table][key] = value
            elif table in _TABLES_OF_CHANNELS and key != NIGHTLY and not SERIES.fullmatch(key):
                raise BadInput(
                    f"{SETTINGS}: channel {key!r} is neither nightly nor a release. "
                    'Write a release in quotes, as in [channels."2.13"].'
                )
            elif not re.fullmatch(r"\w[\w.-]*", key):
                raise BadInput(f"{SETTINGS}: [{table}] {key!r}: use letters, digits, . and - only.")
            else:
                own = _convert(value, dict[str, Any], f"{table}.{key}")
                data[table][key] = data[table].get(key, {}) | own


def _entry(table: dict[str, Any], kind: type[_E], where: str) -> _E:
    keys = [one.encode_name for one in msgspec.structs.fields(kind) if one.name != "name"]
    for key in table.keys() - {"name", *keys}:
        raise BadInput(f"{SETTINGS}: [{where}]: {unknown('key', key, keys)}")
    return _convert(table, kind, where)


def _convert(value: object, kind: type[_T], where: str) -> _T:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        problem = str(error).replace("`$.", "`").replace("`object`", "a table")
        raise BadInput(f"{SETTINGS}: [{where}]: {problem}. See docs/configuration.md.") from None


def _check_references(catalog: Catalog) -> None:
    try:
        for channel in (catalog.releases, *catalog.all_channels.values()):
            for name in (*channel.indexes, *channel.reference_indexes.values()):
                catalog.index(name)
            for name in channel.without:
                catalog.family(name)
        for family in catalog.families.values():
            if family.kind == "rocm" and not family.targets:
                raise BadInput(f"family {family.name} has no targets. List its gfx targets.")
        for suite in catalog.suites.values():
            _check_suite(suite)
        lists = catalog.packages
        _check_requirements("packages", lists.always + lists.if_listed + lists.implied)
        _check_requirements("packages", (one for one in lists.beyond_core if one != ALL_LISTED))
    except BadInput as error:
        raise BadInput(f"{SETTINGS}: {error}") from None


def _check_suite(suite: Suite) -> None:
    where = f"suites.{suite.name}"
    _check_requirements(where, suite.packages)
    if suite.kind == "bundled" and (suite.folder or SMOKE) not in _bundled_folders():
        raise BadInput(f'[{where}]: a suite with a folder of your own needs kind = "files".')
    if suite.folder and suite.kind not in ("files", "bundled"):
        raise BadInput(f"[{where}]: a {suite.kind} suite runs a checkout. Drop its `folder`.")


def _bundled_folders() -> list[str]:
    return [ini.parent.name for ini in Path(__file__).parent.glob("*/pytest.ini")]


def _check_requirements(where: str, requirements: Iterable[str]) -> None:
    for text in requirements:
        try:
            Requirement(text)
        except InvalidRequirement:
            raise BadInput(f"[{where}]: {text!r} is not a package such as numpy>=2.") from None


def bare_target(name: str) -> str:
    """`gfx942` for `gfx942:sramecc+:xnack-`, and `gfx1250` for its variant `gfx1250-strict`."""
    return name.partition(":")[0].strip().removesuffix("-strict")
