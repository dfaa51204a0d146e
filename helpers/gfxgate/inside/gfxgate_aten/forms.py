"""Puts outputs in a form that all sound kernels agree on.

An index among equal values becomes the value that it points to, factors are multiplied out, and
workspaces are dropped. Each function takes the arguments and the list of returned values.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gfxgate_aten.calls import Named

Form = Callable[[Named, list[Any]], list[Any]]


def unique(name: str, given: Named, returned: list[Any]) -> list[Any]:
    if mask := given.get("output_mask") or given.get("grad_input_mask"):
        returned = [one if wanted else None for one, wanted in zip(returned, mask, strict=False)]
    if "batch_norm" in name and not name.endswith("backward") and not given.get("training"):
        return returned[:1]
    return _FORMS[name](given, returned) if name in _FORMS else returned


def _pointed_to(source: Tensor, dim: int, indices: Tensor) -> Tensor:
    """The values at the indices, and NaN for an index that is out of range."""
    source = torch.atleast_1d(source).double()
    shaped = indices if indices.dim() == source.dim() else indices.unsqueeze(dim)
    valid = shaped.clamp(0, source.shape[dim] - 1)
    return source.gather(dim, valid).masked_fill(valid != shaped, math.nan).view(indices.shape)


def _selected(given: Named, returned: list[Any]) -> list[Any]:
    if len(returned) == 1 or not given["self"].numel():
        return returned
    return [returned[0], _pointed_to(given["self"], given["dim"], returned[1])]


def _commonest(given: Named, returned: list[Any]) -> list[Any]:
    """For mode. Among values that are equally common, the CPU and a GPU choose differently."""
    values, pointed = _selected(given, returned)
    source, dim = torch.atleast_1d(given["self"]), given["dim"]
    shaped = values if values.dim() == source.dim() else values.unsqueeze(dim)
    return [(source == shaped).sum(dim), pointed == values]


def _position(given: Named, returned: list[Any]) -> list[Any]:
    if given["dim"] is None:
        return [_pointed_to(given["self"].flatten(), 0, returned[0].flatten())]
    return [_pointed_to(given["self"], given["dim"], returned[0])]


def _ordered(given: Named, returned: list[Any]) -> list[Any]:
    """For sort and topk. No index may come twice, and a stable sort has only one answer."""
    (values, indices), dim = returned, given["dim"]
    if given.get("stable") or not indices.dim() or not indices.numel():
        return returned
    pointed = _pointed_to(given["self"], dim, indices)
    repeats = (indices.double().sort(dim).values.diff(dim=dim) == 0).any(dim, keepdim=True)
    pointed = pointed.masked_fill(repeats, math.nan)
    if not given.get("sorted", True):
        return [values.sort(dim).values, pointed.sort(dim).values]
    return [values, pointed]


def _pooled(dimensions: int) -> Form:
    def form(given: Named, returned: list[Any]) -> list[Any]:
        source, indices = (one.flatten(-dimensions) for one in (given["self"], returned[1]))
        return [returned[0], _pointed_to(source, -1, indices).view(returned[1].shape)]

    return form


def _distinct(given: Named, returned: list[Any]) -> list[Any]:
    wanted = [True, given.get("return_inverse"), given.get("return_counts")]
    return [one if keep else None for one, keep in zip(returned, wanted, strict=False)]


def _orthogonality(columns: Tensor) -> Tensor:
    """The 1 gives the zeros off the diagonal the allowance of the unit vectors that make them."""
    return columns.mH @ columns + 1


def _qr(given: Named, returned: list[Any]) -> list[Any]:
    q, r = returned
    return [None, r.mH @ r] if given["mode"] == "r" else [_orthogonality(q), q @ r]


def _svd(given: Named, returned: list[Any]) -> list[Any]:
    u, s, vh = returned
    if not given["compute_uv"]:
        return [None, s]
    u, vh = u[..., : s.shape[-1]], vh[..., : s.shape[-1], :]
    return [u * s.unsqueeze(-2) @ vh, s, _orthogonality(vh.mH)]


def _eigh(given: Named, returned: list[Any]) -> list[Any]:
    values, vectors = returned
    return [values, vectors * values.unsqueeze(-2) @ vectors.mH if given["compute_v"] else None]


def _eig(given: Named, returned: list[Any]) -> list[Any]:
    """Eigenvalues come in any order."""
    return [torch.view_as_real(returned[0]).sort(-2).values]


def _lu_factor(given: Named, returned: list[Any]) -> list[Any]:
    return _lu(given, list(torch.lu_unpack(*returned[:2])))


def _lu(given: Named, returned: list[Any]) -> list[Any]:
    permutation, lower, upper = returned
    return [permutation @ lower @ upper if permutation.numel() else lower @ upper]


def _first(count: int) -> Form:
    return lambda given, returned: returned[:count]


_FORMS: dict[str, Form] = {
    **dict.fromkeys("max min median nanmedian kthvalue cummax cummin".split(), _selected),
    **dict.fromkeys(["argmax", "argmin"], _position),
    **dict.fromkeys(["sort", "topk"], _ordered),
    **dict.fromkeys(["max_pool2d_with_indices", "adaptive_max_pool2d"], _pooled(2)),
    **dict.fromkeys(["max_pool3d_with_indices", "adaptive_max_pool3d"], _pooled(3)),
    **dict.fromkeys(["_unique", "_unique2", "unique_dim", "unique_consecutive"], _distinct),
    **dict.fromkeys(["linalg_eig", "_linalg_eigvals", "linalg_eigvals"], _eig),
    **dict.fromkeys(
        """
        _linalg_solve_ex _linalg_det linalg_lstsq triangular_solve log_sigmoid_forward _ctc_loss
        _embedding_bag _embedding_bag_forward_only nll_loss_forward nll_loss2d_forward
        multilabel_margin_loss_forward _native_multi_head_attention _batch_norm_with_update
        fractional_max_pool2d fractional_max_pool3d
        """.split(),
        _first(1),
    ),
    "mode": _commonest,
    "_linalg_slogdet": _first(2),
    "linalg_qr": _qr,
    "_linalg_svd": _svd,
    "_linalg_eigh": _eigh,
    "linalg_lu": _lu,
    "linalg_lu_factor_ex": _lu_factor,
}
