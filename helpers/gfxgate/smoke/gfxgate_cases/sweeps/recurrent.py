"""Recurrent layers, forward and backward. A size is (steps, batch, inputs, hidden)."""

from typing import Any

import torch
from torch import float16, float32

from gfxgate_cases.sweeps.operands import Operands
from gfxgate_cases.sweeps.sweep import Sweep

_GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1}
_SIZES = ((2, 3, 5, 7), (1, 1, 72, 136), (17, 1, 8, 8), (2, 67, 9, 33))


def _layers(new: Operands, kind: str, form: str, layers: int, directions: int, bias: bool) -> Any:
    steps, batch, inputs, hidden = new.size
    # A packed batch has sequences of different lengths, so it shrinks with each step.
    batches = [max(1, batch - batch * step // (steps - 1 or 1)) for step in range(steps)]
    shapes: Any = {
        "steps first": (steps, batch),
        "batch first": (batch, steps),
        "packed": [sum(batches)],
    }
    x = new(*shapes[form], inputs)
    states = [new(layers * directions, batch, hidden) for _ in range(2 if kind == "lstm" else 1)]
    rows, weights = _GATES[kind] * hidden, []
    for width in [inputs] * directions + [directions * hidden] * directions * (layers - 1):
        for shape in [(rows, width), (rows, hidden), *[(rows,)] * 2 * bias]:
            weights.append(new(*shape, then=lambda x: x / max(inputs, 4 * hidden) ** 0.5))
    rest = states if kind == "lstm" else states[0], weights, bias, layers, 0.0, new.tracked
    if form == "packed":
        return getattr(torch, kind)(x, torch.tensor(batches), *rest, directions == 2)
    return getattr(torch, kind)(x, *rest, directions == 2, form == "batch first")


def _sweep(kind: str) -> Sweep:
    def call(new: Operands, form: str, stack: tuple[int, int, bool]) -> Any:
        return _layers(new, kind, form, *stack)

    options = {
        "form": ("steps first", "packed", "batch first"),
        "stack": ((1, 2, True), (2, 1, False)),  # (layers, directions, bias)
    }
    return Sweep(
        kind,
        call,
        _SIZES,
        options,
        dtypes=(float32, float16),
        layouts=["plain"],
        backward=True,
        composite=True,
    )


SWEEPS = [_sweep(kind) for kind in _GATES]
