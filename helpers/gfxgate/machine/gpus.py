"""Chooses the GPUs to test on: those of the family that compute and have memory to spare."""

from collections import Counter
from collections.abc import Sequence

from gfxgate import console, waits
from gfxgate.catalog import Family
from gfxgate.errors import BrokenWheel, GfxgateError, MachineFault
from gfxgate.machine import driver
from gfxgate.machine.checks import GIB, size
from gfxgate.machine.probe import Health, Prober, Torch, driver_advice
from gfxgate.machine.visibility import Visibility
from gfxgate.records import Gpu
from gfxgate.text import first_line

LEAST_FREE_PART, LOW_FREE_PART = 1 / 4, 1 / 2
# An integrated GPU may report only its small reserved part of system memory, which a desktop fills.
_LEAST_MEANINGFUL_MEMORY = 2 * GIB


def visible_gpus(torch: Torch, visibility: Visibility) -> list[Gpu]:
    return [
        Gpu(visibility.mask_of(index), gpu.name, target, gpu.memory, gpu.integrated, gpu.identity)
        for index, (gpu, target) in enumerate(zip(torch.gpus, torch.targets, strict=True))
    ]


def choose(torch: Torch, family: Family, visibility: Visibility) -> list[Gpu]:
    """The family's GPUs of one target: discrete before integrated, then the most numerous."""
    if torch.kind != family.kind:
        raise BrokenWheel(
            f"torch {torch.version} is a {torch.kind} build, which has no code for {family.name}. "
            f"Give a {family.kind} build, or another --family."
        )
    gpus = visible_gpus(torch, visibility)
    if not gpus:
        masked = "".join(
            f" with {name}={value}" for name, value in visibility.as_inherited().items()
        )
        advice = driver_advice() if family.kind == "rocm" else "Check the driver with nvidia-smi."
        raise MachineFault(f"torch sees no GPU{masked}. {advice}")
    fitting = [gpu for gpu in gpus if family.kind == "cuda" or gpu.target in family.targets]
    if not fitting:
        raise driver.wrong_family(family, torch.targets)
    how_many = Counter(gpu.target for gpu in fitting)
    best = min(
        fitting,
        key=lambda gpu: (gpu.integrated or gpu.target in family.integrated, -how_many[gpu.target]),
    )
    return [gpu for gpu in fitting if gpu.target == best.target]


def working(prober: Prober, gpus: Sequence[Gpu], *, basics: bool, memory: bool) -> list[Gpu]:
    """The GPUs that pass the probe. If one passes, the others' faults are not the wheel's."""
    probed = waits.map_in_threads(lambda gpu: prober.health(gpu, basics=basics), gpus)
    errors: dict[Gpu, GfxgateError] = {}
    for health in probed:
        if error := (_memory_fault(health) if memory else None) or health.error:
            errors[health.gpu] = error
    if len(errors) == len(gpus):
        if all(health.error for health in probed):
            raise min(errors.values(), key=lambda error: not isinstance(error, BrokenWheel))
        raise next(errors[health.gpu] for health in probed if not health.error)
    for gpu, error in errors.items():
        console.warn(f"leaving out {gpu}: {first_line(str(error))}")
    return [gpu for gpu in gpus if gpu not in errors]


def _memory_fault(health: Health) -> MachineFault | None:
    if health.memory < _LEAST_MEANINGFUL_MEMORY:
        return None
    found = (
        f"another process holds the memory of GPU {health.gpu.mask}: only "
        f"{size(health.free_memory)} of {size(health.memory)} is free"
    )
    if health.free_memory < health.memory * LEAST_FREE_PART:
        return MachineFault(
            f"{found}.\nEnd that process, which `amd-smi process` shows, or use another GPU. "
            f"{driver.SKIP_ADVICE}"
        )
    if health.free_memory < health.memory * LOW_FREE_PART:
        console.warn(f"{found}, so large tests may run out of it")
    return None
