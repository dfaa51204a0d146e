"""Which GPUs a child process may see.

ROCR_VISIBLE_DEVICES filters first, and is left alone. HIP_VISIBLE_DEVICES and its alias
CUDA_VISIBLE_DEVICES count among what is left; HIP aborts when they disagree, so they are folded
into one. GPU_DEVICE_ORDINAL is for OpenCL, and is dropped.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from gfxgate import console

HIP, CUDA, ORDINAL = "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"
ROCR = "ROCR_VISIBLE_DEVICES"
VARIABLES = (HIP, CUDA, ORDINAL)
"""The visibility variables that no child inherits."""
NONE_VISIBLE = {HIP: "-1", CUDA: "-1"}


@dataclass(frozen=True)
class Visibility:
    variable: str
    allowed: tuple[str, ...] | None
    """The GPUs that the caller left us; None is all."""

    @classmethod
    def inherited(cls, kind: str, environ: Mapping[str, str]) -> "Visibility":
        names = (CUDA,) if kind == "cuda" else (HIP, CUDA)
        lists = {name: _entries(environ[name]) for name in names if name in environ}
        if kind != "cuda" and (rocr := _entries(environ.get(ROCR, ""))):
            # Slurm writes one list into all of them. Applied twice, `2` would leave no GPU.
            lists = {name: one for name, one in lists.items() if one != rocr}
        if not lists or kind == "cpu":
            return cls(names[0], None)
        first, *others = lists.values()
        allowed = tuple(gpu for gpu in first if all(gpu in other for other in others)) or first
        if any(other != first for other in others):
            console.warn(
                f"{' and '.join(f'{name}={environ[name]}' for name in lists)} disagree; "
                f"using {names[0]}={','.join(allowed)} alone"
            )
        elif ORDINAL in environ and _entries(environ[ORDINAL]) != allowed:
            console.warn(f"{names[0]} and {ORDINAL} disagree; dropping {ORDINAL}")
        return cls(names[0], allowed)

    def mask_of(self, index: int) -> str:
        """Masks do not nest: with 2,3 inherited, torch's device 0 must be written back as 2."""
        return self.allowed[index] if self.allowed else str(index)

    def showing(self, masks: Iterable[str]) -> dict[str, str]:
        return {self.variable: ",".join(masks) or "-1"}

    def as_inherited(self) -> dict[str, str]:
        return {} if self.allowed is None else self.showing(self.allowed)


def _entries(value: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, value.split(","))))
