"""Old import paths that programs may still use. Every alias of a moved module is here.

A name that moves to another module leaves `from new import Name as Name` in its old one.
"""

import importlib
import importlib.abc
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec
from types import ModuleType

SPLIT = ("gfxgate.provision",)
"""Packages whose modules have all moved."""
MOVED = {
    "gfxgate.cli.history_fetch": "gfxgate.cli.history.fetch",
    "gfxgate.cli.history_file": "gfxgate.cli.history.file",
    "gfxgate.cli.rule_files": "gfxgate.cli.skips.rule_files",
    "gfxgate.cli.skips_upkeep": "gfxgate.cli.skips.upkeep",
    "gfxgate.doctor": "gfxgate.pipeline.doctor",
    "gfxgate.history.adding": "gfxgate.history.storage.adding",
    "gfxgate.history.counts": "gfxgate.history.storage.normals",
    "gfxgate.history.flaky": "gfxgate.history.questions.flaky",
    "gfxgate.history.good": "gfxgate.history.questions.good",
    "gfxgate.history.grouping": "gfxgate.results.grouping",
    "gfxgate.history.install": "gfxgate.commands",
    "gfxgate.history.observations": "gfxgate.history.questions.observations",
    "gfxgate.history.pruning": "gfxgate.history.storage.pruning",
    "gfxgate.history.reading": "gfxgate.history.storage.reading",
    "gfxgate.history.runners": "gfxgate.history.questions.runners",
    "gfxgate.history.slots": "gfxgate.history.storage.columns",
    "gfxgate.history.slower": "gfxgate.history.questions.slower",
    "gfxgate.history.steps": "gfxgate.history.questions.change_points",
    "gfxgate.history.store": "gfxgate.history.storage.database",
    "gfxgate.history.summaries": "gfxgate.results.summaries",
    "gfxgate.history.timelines": "gfxgate.history.questions.timelines",
    "gfxgate.history.vectors": "gfxgate.history.storage.vectors",
    "gfxgate.nox_internals": "gfxgate.cli.nox_internals",
    "gfxgate.provision.adapters": "gfxgate.machine.adapters",
    "gfxgate.provision.artifacts": "gfxgate.history.fetch",
    "gfxgate.provision.checks": "gfxgate.machine.checks",
    "gfxgate.provision.companions": "gfxgate.install.companions",
    "gfxgate.provision.cpus": "gfxgate.machine.limits",
    "gfxgate.provision.detection": "gfxgate.machine.detection",
    "gfxgate.provision.device": "gfxgate.machine.gpus",
    "gfxgate.provision.environment": "gfxgate.install.environment",
    "gfxgate.provision.git": "gfxgate.checkout.git",
    "gfxgate.provision.host": "gfxgate.machine.driver",
    "gfxgate.provision.indexes": "gfxgate.install.indexes",
    "gfxgate.provision.install": "gfxgate.install.torch",
    "gfxgate.provision.libraries": "gfxgate.machine.libraries",
    "gfxgate.provision.missing": "gfxgate.install.missing",
    "gfxgate.provision.network": "gfxgate.network",
    "gfxgate.provision.package_step": "gfxgate.install.install_packages",
    "gfxgate.provision.packages": "gfxgate.install.packages",
    "gfxgate.provision.pages": "gfxgate.install.index_page",
    "gfxgate.provision.pins": "gfxgate.install.pins",
    "gfxgate.provision.probe": "gfxgate.machine.probe",
    "gfxgate.provision.sdk": "gfxgate.install.sdk",
    "gfxgate.provision.source": "gfxgate.checkout.fetch",
    "gfxgate.provision.system": "gfxgate.machine.facts",
    "gfxgate.provision.uv": "gfxgate.install.uv",
    "gfxgate.provision.venv": "gfxgate.install.venv",
    "gfxgate.provision.visibility": "gfxgate.machine.visibility",
    "gfxgate.provision.waits": "gfxgate.waits",
    "gfxgate.provision.wheel": "gfxgate.install.wheel",
    "gfxgate.reports.commands": "gfxgate.commands",
    "gfxgate.reports.charts": "gfxgate.reports.history.site",
    "gfxgate.reports.history_site": "gfxgate.reports.history.site",
    "gfxgate.reports.history_text": "gfxgate.reports.history.text",
    "gfxgate.rules.audit": "gfxgate.rules.upkeep.audit",
    "gfxgate.rules.error_text": "gfxgate.rules.upkeep.error_text",
    "gfxgate.rules.evidence": "gfxgate.rules.upkeep.evidence",
    "gfxgate.rules.folders": "gfxgate.rules.upkeep.folders",
    "gfxgate.rules.importer": "gfxgate.rules.upkeep.importer",
    "gfxgate.rules.renames": "gfxgate.rules.upkeep.renames",
    "gfxgate.rules.scope": "gfxgate.rules.upkeep.scope",
    "gfxgate.rules.suggest": "gfxgate.rules.upkeep.suggest",
    "gfxgate.rules.upstreaming": "gfxgate.rules.upkeep.upstreaming",
    "gfxgate.runner.plan": "gfxgate.planning.plan",
    "gfxgate.runner.shards": "gfxgate.planning.shards",
    "gfxgate.slurm": "gfxgate.matrix.slurm",
}


class _Aliases(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in MOVED or name in SPLIT:
            return ModuleSpec(name, self, is_package=name in SPLIT)
        return None

    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__
        if old in SPLIT:
            return
        # A released program must keep working even if it turns warnings into errors.
        with suppress(DeprecationWarning):
            warnings.warn(f"{old} has moved to {MOVED[old]}", DeprecationWarning, stacklevel=2)
        sys.modules[old] = importlib.import_module(MOVED[old])


def install() -> None:
    """Make each old path import the module at its new one.

    The finder comes first, so that no other finder loads a second copy under the old name.
    """
    sys.meta_path.insert(0, _Aliases())
