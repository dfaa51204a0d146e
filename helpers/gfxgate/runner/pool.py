"""Which worker may use which GPU, and when."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from gfxgate.records import Gpu


class Exclusivity(Enum):
    """What a worker must have to itself."""

    SHARED = auto()
    GPU = auto()
    MACHINE = auto()


@dataclass(eq=False)
class Slot:
    """The right to run tests."""

    gpus: tuple[Gpu, ...]
    """What its worker sees; nothing on the CPU."""
    exclusivity: Exclusivity


class Pool:
    def __init__(self, gpus: Sequence[Gpu], size: int, policy: str, gpus_needed: int = 1) -> None:
        """A `size` of 0 means one slot for each GPU. `gpus_needed` is what the suite needs."""
        self.gpus = list(gpus)
        self.on_cpu = not gpus
        self.gpus_needed = max(1, gpus_needed)
        self._policy = "all" if policy == "auto" and gpus_needed > 1 else policy
        devices = 1 if self.on_cpu or self._policy == "all" else len(gpus)
        self.size = size or devices
        self.slots_per_gpu = math.ceil(self.size / devices)
        self._taken: list[Slot] = []

    @property
    def has_free_slot(self) -> bool:
        return len(self._taken) < self.size

    @property
    def exhausted(self) -> bool:
        """Whether too many GPUs have been retired."""
        return len(self.gpus) < self.gpus_needed and not self.on_cpu

    def can_run_beside_others(self, exclusivity: Exclusivity) -> bool:
        """Whether neither a new worker nor a running one must have the machine to itself."""
        return Exclusivity.MACHINE not in _needs(exclusivity, self._taken)

    def groups(self, distributed: bool) -> list[tuple[Gpu, ...]]:
        """The sets of GPUs that one worker may see."""
        sees_all = self.on_cpu or self._policy == "all" or (distributed and self._policy == "auto")
        return [tuple(self.gpus)] if sees_all else [(gpu,) for gpu in self.gpus]

    def take(self, exclusivity: Exclusivity, *, distributed: bool) -> Slot | None:
        if not self.has_free_slot or self.exhausted:
            return None
        if self._taken and not self.can_run_beside_others(exclusivity):
            return None
        for group in sorted(self.groups(distributed), key=lambda group: len(self._using(group))):
            others = self._using(group)
            all_share = _needs(exclusivity, others) == {Exclusivity.SHARED}
            if not others or (all_share and len(others) < self.slots_per_gpu):
                self._taken.append(Slot(group, exclusivity))
                return self._taken[-1]
        return None

    def release(self, slot: Slot) -> None:
        self._taken.remove(slot)

    def _using(self, group: tuple[Gpu, ...]) -> list[Slot]:
        return [slot for slot in self._taken if self.on_cpu or set(slot.gpus) & set(group)]


def _needs(new: Exclusivity, slots: Sequence[Slot]) -> set[Exclusivity]:
    return {new, *(slot.exclusivity for slot in slots)}
