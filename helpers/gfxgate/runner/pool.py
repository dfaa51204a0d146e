"""Who may use which GPU, and when."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from gfxgate.records import Gpu


class Exclusivity(Enum):
    """How much a worker must have to itself."""

    SHARED = auto()
    GPU = auto()
    MACHINE = auto()


@dataclass(eq=False)
class Slot:
    gpus: tuple[Gpu, ...]
    """What its worker sees; nothing on the CPU."""
    room: Exclusivity


class Pool:
    def __init__(self, gpus: Sequence[Gpu], seats: int, policy: str) -> None:
        self.gpus = list(gpus)
        self.on_cpu = not gpus
        self._policy = policy
        devices = 1 if self.on_cpu or policy == "all" else len(gpus)
        self.size = seats or devices
        self.seats_per_gpu = math.ceil(self.size / devices)
        self._taken: list[Slot] = []

    @property
    def has_room(self) -> bool:
        return len(self._taken) < self.size

    @property
    def exhausted(self) -> bool:
        return not self.gpus and not self.on_cpu

    def allows_company(self, room: Exclusivity) -> bool:
        """Whether neither a newcomer nor anyone seated must have the machine to itself."""
        return Exclusivity.MACHINE not in (room, *(seat.room for seat in self._taken))

    def take(self, room: Exclusivity, *, distributed: bool) -> Slot | None:
        if not self.has_room or self.exhausted:
            return None
        if self._taken and not self.allows_company(room):
            return None
        sees_all = self.on_cpu or self._policy == "all" or (distributed and self._policy == "auto")
        groups = [tuple(self.gpus)] if sees_all else [(gpu,) for gpu in self.gpus]
        for group in sorted(groups, key=lambda group: len(self._using(group))):
            others = self._using(group)
            all_share = all(
                one is Exclusivity.SHARED for one in (room, *(seat.room for seat in others))
            )
            if not others or (all_share and len(others) < self.seats_per_gpu):
                self._taken.append(Slot(group, room))
                return self._taken[-1]
        return None

    def give_back(self, seat: Slot) -> None:
        self._taken.remove(seat)

    def _using(self, group: tuple[Gpu, ...]) -> list[Slot]:
        return [seat for seat in self._taken if self.on_cpu or set(seat.gpus) & set(group)]
