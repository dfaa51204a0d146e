"""Optimizers' steps, and the operators that work on a list of tensors with one kernel."""

from typing import Any

import torch
from torch import Tensor, float32

from gfxgate_cases.sweeps.operands import Operands
from gfxgate_cases.sweeps.sweep import WITH_NAN, Sweep, wrong_on_the_cpu

# These kernels work in chunks of 65,536 elements, and take at most 110 tensors in a launch.
_SIZES = ((33, 77), (1, 4096), (67, 1), (2**14 + 1, 5), (5, 2**14 + 1))
_LARGE = (*_SIZES, (1025, 1031))
_DENSE = ("plain", "transposed", "unaligned")


def _list(new: Operands, values: str = "normal") -> list[Tensor]:
    return [new(values=values), new(5, values=values)]


def _foreach(name: str, lists: int, *args: Any, tag: str = "", **options: Any) -> Sweep:
    def call(new: Operands) -> Any:
        operands = [_list(new, "positive") for _ in range(lists)]
        return getattr(torch, f"_foreach_{name}")(*operands, *args, **options)

    return Sweep(f"foreach_{name}{tag}", call, _SIZES, layouts=_DENSE)


def _adam(new: Operands, name: str, amsgrad: bool, weight_decay: float) -> None:
    """The learning rate is large, so that a wrong step shows in a 16-bit parameter."""
    state = [_list(new) for _ in range(3)] + [_list(new, "positive")]
    steps = [torch.full((), 3.0, device=new.device) for _ in state[0]]
    getattr(torch, name)(
        *state,
        _list(new, "positive") if amsgrad else [],
        steps,
        lr=0.5,
        beta1=0.9,
        beta2=0.95,
        eps=1e-8,
        maximize=False,
        weight_decay=weight_decay,
        amsgrad=amsgrad,
    )


def _sgd(new: Operands, momentum: float, nesterov: bool) -> None:
    torch._fused_sgd_(
        *(_list(new), _list(new), _list(new) if momentum else []),
        lr=0.5,
        weight_decay=0.1,
        dampening=0,
        maximize=False,
        momentum=momentum,
        nesterov=nesterov and bool(momentum),
        is_first_step=False,
    )


def _unscale(new: Operands) -> None:
    found, scale = torch.zeros(1, device=new.device), torch.full((1,), 0.25, device=new.device)
    torch._amp_foreach_non_finite_check_and_unscale_(_list(new, new.values), found, scale)


_ADAM = {"amsgrad": (False, True), "weight_decay": (0.1, 0)}

SWEEPS = [
    Sweep("fused_adamw", _adam, _LARGE, {**_ADAM, "name": ["_fused_adamw_"]}, layouts=_DENSE),
    Sweep("fused_adam", _adam, _SIZES, {**_ADAM, "name": ["_fused_adam_"]}, layouts=_DENSE),
    Sweep(
        "fused_sgd",
        _sgd,
        _SIZES,
        {"momentum": (0.9, 0), "nesterov": (False, True)},
        layouts=_DENSE,
        needs=wrong_on_the_cpu("leaves most parameters as they were"),
    ),
    Sweep(
        "foreach_add_-many",
        lambda new: torch._foreach_add_(*(new().unbind() for _ in range(2))),
        [(120, 77)],
        dtypes=[float32],
        layouts=["plain"],
    ),
    Sweep(
        "unscale",
        _unscale,
        _SIZES,
        dtypes=(float32, torch.float16),
        layouts=_DENSE,
        values=WITH_NAN,
    ),
    _foreach("add_", 2, alpha=-0.5),
    _foreach("add", 2),
    _foreach("mul_", 2),
    *(_foreach(name, 1, 0.75, tag="-number") for name in ("add_", "mul_", "div_")),
    *(_foreach(name, 1, [0.75, 3], tag="-numbers") for name in ("mul_", "div_")),
    _foreach("addcdiv_", 3, [-0.5, 2], tag="-numbers"),
    _foreach("lerp_", 2, 0.25),
    _foreach("addcmul_", 3, 0.5),
    _foreach("addcdiv_", 3, -0.5),
    *(_foreach(name, 1) for name in ("sqrt", "norm", "zero_")),
    *(_foreach(name, 2) for name in ("copy_", "maximum_")),
]
