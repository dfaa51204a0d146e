"""References for the fused attentions.

The log-sum-exp that the forward pass saves is not compared, since each backend pads and scales it
in its own way. The backward reference computes its own, so a wrong one shows in the gradients.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from gfxgate_aten.calls import Named, Unchecked

_KINDS = ("flash_attention", "flash_attention_for_cpu", "efficient_attention", "cudnn_attention")


def _per_query_head(given: Named, name: str) -> Tensor:
    query, shared = given["query"], given[name]
    return shared.repeat_interleave(query.shape[-3] // shared.shape[-3], -3)


def _scale(given: Named) -> float:
    return float(given["query"].shape[-1] ** -0.5 if given["scale"] is None else given["scale"])


def _probabilities(given: Named) -> Tensor:
    if given["dropout_p"]:
        raise Unchecked("it has dropout")
    scores = (given["query"] * _scale(given)) @ _per_query_head(given, "key").mT
    if (mask := given.get("attn_mask", given.get("attn_bias"))) is not None:
        scores += mask
    if given["is_causal"]:
        rows, columns = (torch.arange(size, dtype=torch.float64) for size in scores.shape[-2:])
        scores.masked_fill_(columns > rows[:, None], -math.inf)
    return scores.softmax(-1).nan_to_num_(0)  # A row that is masked throughout gives zeros.


def _forward(given: Named) -> list[Any]:
    return [_probabilities(given) @ _per_query_head(given, "value")]


def _backward(given: Named) -> list[Any]:
    grad, weights = given.get("grad_out", given.get("grad_out_")), _probabilities(given)
    by_scores = grad @ _per_query_head(given, "value").mT
    by_scores.sub_((grad * given["out"]).sum(-1, keepdim=True)).mul_(weights)

    def per_shared_head(gradient: Tensor) -> Tensor:
        return gradient.unflatten(-3, (given["key"].shape[-3], -1)).sum(-3)

    return [
        by_scores @ _per_query_head(given, "key") * _scale(given),
        per_shared_head(by_scores.mT @ given["query"] * _scale(given)),
        per_shared_head(weights.mT @ grad),
        by_scores,
    ]


FORMULAS = {
    f"_scaled_dot_product_{kind}{suffix}": formula
    for kind in _KINDS
    for suffix, formula in (("", _forward), ("_backward", _backward))
}
