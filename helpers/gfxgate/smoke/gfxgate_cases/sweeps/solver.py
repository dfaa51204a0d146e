"""Factorisations and solvers, on well-conditioned matrices. A size is (*batch, order)."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, float32, float64, linalg

from gfxgate_cases.sweeps.operands import Operands
from gfxgate_cases.sweeps.sweep import Sweep

# torch chooses among the libraries by the order and by the batch.
_SIZES = ((2, 13), (1,), (1, 32), (65,), (17, 33), (1031, 3), (264,))
_MANY = (*_SIZES, (2**16 + 1, 2))


def _general(new: Operands) -> Tensor:
    """A large antidiagonal keeps it far from singular, and makes elimination swap rows."""
    order = new.size[-1]
    large = 4 * torch.eye(order).flip(0)
    return new(*new.size, order, then=lambda x: x.clamp(-2, 2) / order**0.5 + large)


def _definite(new: Operands) -> Tensor:
    order = new.size[-1]
    return new(*new.size, order, then=lambda x: x @ x.mT / order + torch.eye(order))


def _factor(new: Operands, upper: bool = False) -> Tensor:
    order = new.size[-1]
    lower = new(*new.size, order, then=lambda x: x.tril(-1) / order + 2 * torch.eye(order))
    return lower.mT if upper else lower


def _substitute(new: Operands, upper: bool, left: bool, unit: bool = False) -> Tensor:
    factor, known = _factor(new, upper), new(*new.size, 9)
    return linalg.solve_triangular(
        factor, known if left else known.mT, upper=upper, left=left, unitriangular=unit
    )


def _sweep(name: str, call: Callable[..., Any], sizes: Any = _SIZES, **options: Any) -> Sweep:
    return Sweep(name, call, sizes, crossed=options, dtypes=(float32, float64))


SWEEPS = [
    _sweep("solve", lambda new: linalg.solve(_general(new), new(*new.size, 3)), _MANY),
    _sweep("inv", lambda new: linalg.inv(_general(new)), _MANY),
    _sweep(
        "lu_solve",
        lambda new: linalg.lu_solve(*linalg.lu_factor(_general(new)), new(*new.size, 2)),
        _MANY,
    ),
    _sweep("slogdet", lambda new: linalg.slogdet(_general(new))),
    _sweep("det", lambda new: linalg.det(_general(new)), (_SIZES[0], (1031, 3))),
    _sweep(
        "cholesky",
        lambda new, upper: linalg.cholesky(_definite(new), upper=upper),
        upper=(False, True),
    ),
    _sweep(
        "cholesky_solve",
        lambda new, upper: torch.cholesky_solve(new(*new.size, 3), _factor(new, upper), upper),
        upper=(False, True),
    ),
    _sweep("cholesky_inverse", lambda new: torch.cholesky_inverse(_factor(new))),
    _sweep("solve_triangular", _substitute, upper=(False, True), left=(True, False)),
    _sweep("solve_triangular-unit", lambda new: _substitute(new, False, True, True), _SIZES[:4]),
    _sweep("qr", lambda new: linalg.qr(_general(new))),
    _sweep("qr-tall", lambda new: linalg.qr(new()), ((33, 9), (4099, 17), (3, 130, 8))),
    _sweep("svd", lambda new: linalg.svd(_general(new)), (*_SIZES[:-1], (136,))),
    _sweep("svd-tall", lambda new: linalg.svd(new(), False), ((33, 9), (1031, 17), (3, 8, 130))),
    _sweep("eigh", lambda new: linalg.eigh(_definite(new)), (*_SIZES[:-1], (136,))),
    _sweep("svdvals", lambda new: linalg.svdvals(_general(new)), _SIZES[:5]),
    _sweep("eigvalsh", lambda new: linalg.eigvalsh(_general(new), "U"), _SIZES[:5]),
    _sweep(
        "lstsq",
        lambda new: linalg.lstsq(new(), new(*new.size[:-1], 2), driver="gels"),
        ((33, 9), (3, 130, 8)),
    ),
]
