"""The step that records what the wheel can do on this device, and how fast."""

import dataclasses
import os
from collections.abc import Callable

from msgspec.structs import replace

from gfxgate import console
from gfxgate.machine import measurement
from gfxgate.masking import Mask
from gfxgate.pipeline.device import Machine
from gfxgate.pipeline.steps import Prepared
from gfxgate.records import Run
from gfxgate.request import Request
from gfxgate.results import measured
from gfxgate.text import count, some


def step(request: Request, prepared: Prepared, save: Callable[[Run], Run]) -> Prepared:
    """Only the first shard of a whole smoke or check run measures, and it does so once."""
    run, machine, options = prepared.run, prepared.machine, request.options
    if not request.suite.is_smoke or options.narrowed or options.shard > 1 or run.capabilities:
        return prepared
    console.step("measure", "timing kernels, and trying what the wheel can do")
    gpu = next(iter(machine.gpus), None)
    found = measurement.measure(machine.prober, gpu, rocm=machine.family.kind == "rocm")
    mask = Mask.of(os.environ, options.credentials())
    run = replace(
        run,
        capabilities=found.capabilities | _targets(machine),
        capability_notes={name: mask.text(note) for name, note in found.notes.items()},
        timings=found.timings,
    )
    for line in measured.missing(run):
        console.step("missing", line)
    if found.untimed:
        reasons = (f"{measured.kernel_label(name)} ({why})" for name, why in found.untimed.items())
        console.warn(
            f"{count(len(found.untimed), 'kernel')} could not be timed: {some(reasons, 2)}"
        )
    return dataclasses.replace(prepared, run=save(run))


def _targets(machine: Machine) -> dict[str, bool]:
    """The targets that torch was compiled for, and those of the family that it was not."""
    torch = machine.torch
    if machine.family.kind == "cpu":
        return {}
    lacking = [target for target in machine.family.targets if torch.lacks_code_for(target)]
    found = dict.fromkeys(torch.built_for, True) | dict.fromkeys(lacking, False)
    return {measured.TARGET + target: built for target, built in found.items()}
