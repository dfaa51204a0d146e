"""Checks from inside a worker that its GPU still works."""

from __future__ import annotations

import os
import sys
from typing import Any


class GpuCheck:
    """Make it before the test file runs, since a file may hide the GPUs on purpose."""

    def __init__(self, has_gpu: bool) -> None:
        self._has_gpu = has_gpu
        self._visibility = _visibility()

    def vanished(self) -> bool:
        torch = self._torch()
        return bool(torch and _visibility() == self._visibility and not torch.cuda.is_available())

    def is_dead(self, *, compute: bool) -> bool:
        """Some GPU errors are sticky: every later call in the process would fail too.

        Without `compute` it starts no kernel, and is cheap enough to follow every skipped test.
        """
        torch = self._torch()
        try:
            if self.vanished():
                return True
            if not (torch and torch.cuda.is_initialized()):
                return False
            torch.cuda.synchronize()
            return compute and bool(torch.ones(2, device="cuda").sum().item() != 2)
        except Exception:
            return True

    def _torch(self) -> Any:
        return sys.modules.get("torch") if self._has_gpu else None


def _visibility() -> dict[str, str | None]:
    names = ("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
    return {name: os.environ.get(name) for name in names}
