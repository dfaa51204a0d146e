"""A run's options, checked against the catalog before anything is touched."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from gfxgate import console, files, paths, versions
from gfxgate.catalog import Catalog, Family, Suite
from gfxgate.errors import BadInput
from gfxgate.install import wheel
from gfxgate.install.environment import DryRunEnv, Environment, ExistingEnv, ManagedEnv
from gfxgate.install.venv import THIS_PYTHON, Venv, interpreter_in, python_version_in
from gfxgate.install.wheel import WheelQuery
from gfxgate.machine import detection, driver
from gfxgate.options import Options, flags_of
from gfxgate.records import THIS_OS, Cell, Rule, Run
from gfxgate.results.folder import RunFolder
from gfxgate.rules import disabled
from gfxgate.rules.load import load as load_rules
from gfxgate.text import REDACTED
from gfxgate.tree import TestTree
from gfxgate.values import FROM_CHECKOUT as FROM_CHECKOUT


@dataclass(frozen=True)
class Request:
    options: Options
    catalog: Catalog
    suite: Suite
    family: Family | None
    """None is for the machine to tell."""
    rules: tuple[Rule, ...]
    previous: Run | None
    """The run that is being resumed."""
    venv: Path | None = None
    """Where the caller wants the venv to be, as nox does."""
    build: str = ""
    """The build that an earlier suite of the same command tested."""

    @classmethod
    def of(cls, options: Options, catalog: Catalog, venv: Path | None = None) -> "Request":
        previous = previous_run(options)
        options = _completed(options)
        _check(options, catalog)
        family = catalog.family(options.family) if options.family else None
        if previous and previous.plan:
            rules = previous.rules
        else:
            shipped = options.default_skips and not catalog.suite(options.suite).is_users_folder
            loaded = load_rules(catalog, options.skips, shipped=shipped)
            rules = tuple(loaded.checked().rules)
        return cls(options, catalog, catalog.suite(options.suite), family, rules, previous, venv)

    def with_options(self, **changes: Any) -> "Request":
        return dataclasses.replace(self, options=replace(self.options, **changes))

    @property
    def cell(self) -> Cell:
        """As far as it is known before torch has been asked."""
        options, family = self.options, self.family.name if self.family else ""
        python = options.python
        if options.venv and (full := python_version_in(Path(options.venv))):
            python = versions.series(full)
        return Cell(options.torch, family, THIS_OS, python, options.suite)

    def detected_family(self) -> Family:
        if self.family:
            return self.family
        family = detection.family(self.catalog, self.options.device_timeout)
        console.step("family", f"{family.name}, detected")
        return family

    def wanted(self, family: Family) -> WheelQuery:
        options = self.options
        version = self.previous.version if self.previous else ""
        return WheelQuery.of(
            self.catalog,
            options.torch,
            family,
            options.python,
            options.index,
            version or self.build or options.torch_version,
        )

    def venv_path(self, family: Family) -> Path:
        name = f"{self.options.torch}-{family.name}-py{self.options.python}"
        return self.venv or paths.venvs() / name

    def environment(self) -> tuple[Environment, Family | None]:
        """The environment to test, and its family unless its torch is to tell that."""
        options = self.options
        if options.venv:
            return ExistingEnv(Path(options.venv)), self.family
        family = self.detected_family()
        path = self.venv_path(family)
        if options.no_install and (stamp := Venv(path).stamp()):
            return ExistingEnv(path, stamp.wheel), family
        if options.dry_run:
            return DryRunEnv(path, self.wanted(family), options), family
        if options.host_check and not options.install_only:
            driver.require(family)
        return ManagedEnv(path, self.wanted(family), options), family


def previous_run(options: Options) -> Run | None:
    if not options.resume:
        return None
    if not options.out:
        raise BadInput("--resume needs the run's folder. Give it with --out.")
    folder = RunFolder(Path(options.out))
    return folder.read_run() if folder.holds_a_run else None


def _completed(options: Options) -> Options:
    version = wheel.local_version(options.wheel) if options.wheel else options.torch_version
    if version and not options.torch:
        options = replace(options, torch=versions.channel_of(version))
    elif version and options.torch not in versions.channels_of(version):
        raise BadInput(
            f"torch {version} is not of channel {options.torch}. "
            f"Use the channel {versions.channel_of(version)}."
        )
    if not options.venv and not options.python:
        options = replace(options, python=THIS_PYTHON)
    return options


def _check(options: Options, catalog: Catalog) -> None:
    if options.torch:
        catalog.channel(options.torch)
    elif not options.venv:
        raise BadInput(f"say which torch to test: --torch {'|'.join(catalog.channels)}, or --venv.")
    if options.index:
        catalog.index(options.index)
    if options.venv:
        interpreter_in(Path(options.venv))
        if options.wheel or options.index or options.torch_version or options.pin:
            raise BadInput("--venv installs nothing. Drop it, or the options that choose a wheel.")
    if options.pytorch_dir:
        if not TestTree.checkout(options.pytorch_dir).exists:
            raise BadInput(
                f"--pytorch-dir {options.pytorch_dir} has no test/ folder. Check the path."
            )
        if options.ref or options.source_url:
            raise BadInput("--pytorch-dir fetches nothing. Drop it, or --ref and --source-url.")
    if options.shard > options.num_shards:
        raise BadInput(
            f"there is no shard {options.shard} of {options.num_shards}. Set --num-shards."
        )
    if options.debug and options.known_failures == "skip":
        raise BadInput(
            "--debug runs the known failures that --known-failures skip hides. Drop one."
        )
    if options.resume and options.repeat > 1:
        raise BadInput("--repeat makes new runs. Drop it, and resume one of their folders.")
    for name in ("env", "pytest_arg"):
        if hidden := [word for word in getattr(options, name) if REDACTED in word]:
            again = f"{flags_of(name)[0]} {hidden[0].replace(REDACTED, '...')}"
            raise BadInput(f"run.json keeps no secrets. Give {again} again.")
    if not options.resume:
        if options.disabled_tests:
            disabled.read(Path(options.disabled_tests))
        if options.slow_tests not in ("", FROM_CHECKOUT):
            files.read_bytes(Path(options.slow_tests), 64)
        if options.durations and not Path(options.durations).exists():
            raise BadInput(
                f"--durations {options.durations}: there is no such run. Check the path."
            )
