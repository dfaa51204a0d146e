"""Random numbers. They have no reference, so their moments are compared with the distribution's."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, float32, int64
from torch.nn import functional as F

from gfxgate_aten import WrongResult
from gfxgate_aten.bounds import roundoff
from gfxgate_aten.mismatches import type_name
from gfxgate_aten.references import widened
from gfxgate_cases.sweeps.operands import Operands
from gfxgate_cases.sweeps.sweep import FLOATS, Sweep

_SIZES = ((65, 77), (1, 4096), (2**15 + 1, 9), (9, 2**15 + 1))
# A normal variable is this many deviations from its mean less than once in 10^14 draws.
_DEVIATIONS = 8


def _require(holds: object, name: str, drawn: Tensor, fault: str) -> None:
    if not holds:
        raise WrongResult(
            f"{name} drew wrong numbers\n{type_name(drawn.dtype)}{list(drawn.shape)} "
            f"strides {list(drawn.stride())}: {fault}"
        )


def _require_moments(name: str, drawn: Tensor, mean: float, variance: float) -> None:
    """The draws may have been rounded twice, and no distribution here has a kurtosis over 9."""
    values = widened(drawn).double()
    rounding = 4 * roundoff(drawn.dtype) if drawn.is_floating_point() else 0
    spread = _DEVIATIONS / math.sqrt(values.numel())
    for moment, got, expected, allowed in (
        ("mean", values.mean(), mean, spread * math.sqrt(variance)),
        ("variance", (values - mean).square().mean(), variance, spread * 3 * variance),
    ):
        close = abs(got - expected) <= allowed + rounding * expected
        _require(close, name, drawn, f"the {moment} is {got:.5g}, not {expected:.5g}")


def _distribution(
    name: str, draw: Callable[[Tensor], Tensor], mean: float, variance: float, *dtypes: object
) -> Sweep:
    def call(new: Operands) -> None:
        drawn = draw(new())
        _require_moments(name, drawn, mean, variance)
        if drawn.dtype == float32 and drawn.frac().any():
            # Threads that share a generator's state repeat one another. By chance, under 1% do.
            share = len(set(drawn.flatten().tolist())) / drawn.numel()
            _require(share > 0.95, name, drawn, f"only {share:.0%} of them are distinct")

    return Sweep(name, call, _SIZES, dtypes=dtypes or FLOATS)


def _dropout(new: Operands) -> None:
    """With a probability of three quarters, the factor of 4 is exact in every type."""
    x = new(values="positive")
    result = F.dropout(x, 0.75)
    (gradient,) = torch.autograd.grad(result, x, x.detach()) if x.requires_grad else (result,)
    factors = widened(result) / widened(x)
    _require(((factors == 0) | (factors == 4)).all(), "dropout", result, "a factor is not 0 or 4")
    _require(widened(gradient).equal(widened(result)), "dropout", result, "its gradient is wrong")
    _require_moments("dropout", factors, 1, 3)


def _permutation(new: Operands) -> None:
    (length,) = new.size
    drawn = torch.randperm(length, device=new.device)
    values, ordered = widened(drawn).double(), torch.arange(length, dtype=torch.float64)
    _require(values.sort().values.equal(ordered), "randperm", drawn, "it is no permutation")
    _require(not values.equal(ordered), "randperm", drawn, "it is in order")


def _choice(new: Operands, draws: int) -> None:
    """Every third class has no weight, and the others have the same."""
    weights = new(then=lambda x: (torch.arange(x.shape[-1]) % 3).clamp(max=1).expand_as(x))
    drawn = torch.multinomial(weights, draws, replacement=True)
    _require((drawn.cpu() % 3).all(), "multinomial", drawn, "it chose a class without weight")
    _require_moments("multinomial", drawn, new.size[-1] / 2, new.size[-1] ** 2 / 12)


def _weighted_choice(new: Operands) -> None:
    """The weights rise in a straight line, which gives a triangular distribution."""
    classes = new.size[-1]
    weights = new(then=lambda x: (torch.arange(classes) + 0.5).expand_as(x) / classes)
    several = torch.multinomial(weights, 9)
    distinct = several.cpu().sort().values.diff().all()
    _require(distinct, "multinomial", several, "it chose a class twice without replacement")
    for drawn in (several, torch.multinomial(weights, 50, replacement=True)):
        _require_moments("multinomial", drawn, 2 * classes / 3, classes**2 / 18)


SWEEPS = [
    _distribution("uniform_", Tensor.uniform_, 1 / 2, 1 / 12),
    _distribution("normal_", lambda x: x.normal_(1, 2), 1, 4),
    _distribution("randn_like", torch.randn_like, 0, 1),
    _distribution("exponential_", Tensor.exponential_, 1, 1),
    _distribution("bernoulli_", lambda x: x.bernoulli_(0.25), 1 / 4, 3 / 16),
    _distribution("random_", lambda x: x.random_(100), 49.5, (100**2 - 1) / 12, int64),
    Sweep("dropout", _dropout, _SIZES, backward=True),
    Sweep("randperm", _permutation, ((77,), (2**17 + 1,)), dtypes=[int64], layouts=["plain"]),
    Sweep(
        "multinomial",
        _choice,
        ((520, 300), (64, 3000)),
        {"draws": (1, 50)},
        dtypes=[float32],
        layouts=["plain"],
    ),
    Sweep(
        "multinomial-weighted", _weighted_choice, [(130, 2056)], dtypes=[float32], layouts=["plain"]
    ),
]
