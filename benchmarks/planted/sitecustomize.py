"""Plants the faults that GFXGATE_PLANT names in every process that imports torch.

gfxgate run --suite smoke --family cpu --venv VENV \
    --env PYTHONPATH=$PWD/benchmarks/planted --env GFXGATE_PLANT=silu-16-bit,softmax-long-row

With GFXGATE_PLANT_ONCE=FILE, only the first call that meets a trigger is wrong. It creates FILE.
"""

import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


class AfterTorch:
    """An import hook that runs once, when torch has been imported."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name != "torch":
            return None
        sys.meta_path.remove(self)
        spec = importlib.util.find_spec(name)
        sys.meta_path.insert(0, self)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_plant(module: ModuleType) -> None:
                execute(module)
                marker = os.environ.get("GFXGATE_PLANT_ONCE", "")
                importlib.import_module("gfxgate_faults").plant_for_good(NAMES.split(","), marker)

            spec.loader.exec_module = execute_and_plant  # type: ignore[method-assign]
        return spec


if NAMES := os.environ.get("GFXGATE_PLANT", ""):
    sys.meta_path.insert(0, AfterTorch())
