"""The table of kernels. Each area is a module with a list of sweeps, and a test function."""

from collections.abc import Iterator

from gfxgate_cases.case import Case
from gfxgate_cases.sweeps import (
    attention,
    convolution,
    copying,
    elementwise,
    fft,
    indexing,
    loss,
    norm,
    optimizer,
    product,
    recurrent,
    reduction,
    resampling,
    sampling,
    solver,
    sorting,
)

AREAS = (
    *(product, convolution, attention, norm, elementwise, copying, reduction, sorting, indexing),
    *(resampling, recurrent, loss, optimizer, fft, solver, sampling),
)


def cases() -> Iterator[Case]:
    for module in AREAS:
        for sweep in module.SWEEPS:
            yield from sweep.cases(module.__name__.rpartition(".")[2])
