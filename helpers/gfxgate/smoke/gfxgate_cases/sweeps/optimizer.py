"""Optimizers' steps, and the operators that work on a list of tensors with one kernel."""

from typing import Any

import torch
from torch import Tensor, float32

from gfxgate_cases.sweeps.operands import Operands
from gfxgate_cases.sweeps.sweep import WITH_NAN, Sweep, wrong_on_the_cpu

# These kernels work in chunks of 65,536 elements, and take at most 110 tensors in a launch.
_MANY = (113, 1, 9)
_SIZES = ((33, 77), (1, 4096), (67, 1), (2**14 + 1, 5), (5, 2**14 + 1), _MANY)
_LARGE = (*_SIZES, (1025, 1031))
_DENSE = ("plain", "transposed", "unaligned")


def _list(new: Operands, values: str = "normal") -> list[Tensor]:
    if new.size == _MANY:
        return list(new(values=values).unbind())
    return [new(values=values), new(5, values=values)]


def _foreach(name: str, lists: int, *args: Any, tag: str = "", **options: Any) -> Sweep:
    def call(new: Operands) -> Any:
        operands = [_list(new, "positive") for _ in range(lists)]
        # A list of numbers is repeated until each tensor has one.
        numbers = [(one * 99)[: len(operands[0])] if isinstance(one, list) else one for one in args]
        return getattr(torch, f"_foreach_{name}")(*operands, *numbers, **options)

    return Sweep(f"foreach_{name}{tag}", call, _SIZES, layouts=_DENSE)


def _scaling(new: Operands, scaler: str) -> dict[str, Tensor]:
    """What GradScaler gives a fused optimizer. After an overflow, the step must change nothing."""
    if not scaler:
        return {}
    return {"grad_scale": new.given(4.0), "found_inf": new.given(float(scaler == "overflow"))}


def _adam(
    new: Operands, name: str, amsgrad: bool = False, scaler: str = "", **options: Any
) -> None:
    """The learning rate is large, so that a wrong step shows in a 16-bit parameter."""
    state = [_list(new) for _ in range(3)] + [_list(new, "positive")]
    steps = [new.given((3.0, 1000.0)[index % 2]) for index in range(len(state[0]))]
    usual = {"eps": 1e-8, "maximize": False, "weight_decay": 0.1}
    getattr(torch, name)(
        *state,
        _list(new, "positive") if amsgrad else [],
        steps,
        lr=0.5,
        beta1=0.9,
        beta2=0.95,
        amsgrad=amsgrad,
        **usual | options | _scaling(new, scaler),
    )


def _sgd(
    new: Operands, momentum: float = 0.9, nesterov: bool = False, scaler: str = "", **options: Any
) -> None:
    usual = {"dampening": 0, "maximize": False, "is_first_step": False}
    torch._fused_sgd_(
        *(_list(new), _list(new), _list(new) if momentum else []),
        lr=0.5,
        weight_decay=0.1,
        momentum=momentum,
        nesterov=nesterov and bool(momentum),
        **usual | options | _scaling(new, scaler),
    )


def _unscale(new: Operands, infinite: int | None) -> None:
    """One infinite element, at that end of the first tensor, must be enough."""
    gradients = _list(new, new.values)
    if infinite is not None:
        gradients[0][infinite, infinite] = torch.inf
    torch._amp_foreach_non_finite_check_and_unscale_(gradients, new.given([0.0]), new.given([0.25]))


_ADAM = {"amsgrad": (False, True), "weight_decay": (0.1, 0)}
_RARE = {"scaler": ("", "scaled", "overflow"), "maximize": (False, True)}
_ONCE: Any = {"sizes": _SIZES[:1], "dtypes": [float32], "layouts": ["plain"]}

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
    *(
        Sweep(
            f"fused_{name}-options",
            _adam,
            options={**_RARE, "name": [f"_fused_{name}_"], "eps": (1e-8, 0.5)},
            **_ONCE,
        )
        for name in ("adamw", "adam")
    ),
    Sweep(
        "fused_sgd-options",
        _sgd,
        options={**_RARE, "dampening": (0, 0.5), "is_first_step": (False, True)},
        **_ONCE,
    ),
    Sweep(
        "unscale",
        _unscale,
        _SIZES,
        crossed={"infinite": (None, 0, -1)},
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
    _foreach("div_", 2),
    Sweep(
        "foreach_mul_-tensor",
        lambda new: torch._foreach_mul_(_list(new), new(1)[0]),
        _SIZES,
        layouts=_DENSE,
    ),
    _foreach("norm", 1, torch.inf, tag="-largest"),
    _foreach("lerp_", 2, 0.25),
    _foreach("addcmul_", 3, 0.5),
    _foreach("addcdiv_", 3, -0.5),
    *(_foreach(name, 1) for name in ("sqrt", "norm", "zero_")),
    *(_foreach(name, 2) for name in ("copy_", "maximum_")),
]
