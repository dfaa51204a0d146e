"""Ways in which sound GPUs differ from the CPU. Smoke must pass under each."""

import functools
from typing import Any

import torch
from torch import Tensor, bfloat16, float16
from torch.nn import functional as F

from gfxgate_faults.planting import Fault, Given, Kernel, factors, tensors

_ATTENTION = "_scaled_dot_product_flash_attention_for_cpu"
# The matrices of Winograd's F(2x2, 3x3) and F(4x4, 3x3): for the tile, the filter and the result.
_WINOGRAD_2 = (
    [[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]],
    [[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]],
    [[1, 1, 1, 0], [0, 1, -1, -1]],
)
_WINOGRAD_4 = (
    [[4, 0, -5, 0, 1, 0], [0, -4, -4, 1, 1, 0], [0, 4, -4, -1, 1, 0],
     [0, -2, -1, 2, 1, 0], [0, 2, -1, -2, 1, 0], [0, 4, 0, -5, 0, 1]],
    [[1 / 4, 0, 0], [-1 / 6, -1 / 6, -1 / 6], [-1 / 6, 1 / 6, -1 / 6],
     [1 / 24, 1 / 12, 1 / 6], [1 / 24, -1 / 12, 1 / 6], [0, 0, 1]],
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]],
)  # fmt: skip


def _narrow(given: Given) -> bool:
    return tensors(list(given.values()))[0].dtype in (float16, bfloat16)


def _split_product(parts: int, narrow: bool, sound: Kernel, given: Given) -> Tensor:
    """The sum in parts, last first. With `narrow`, each partial sum has the operands' type."""
    left, right = factors(given)
    kept = left.dtype if narrow else torch.float32
    total = torch.zeros((), dtype=kept)
    for a, b in reversed(list(zip(left.chunk(parts, -1), right.chunk(parts, -2), strict=True))):
        total = total + (a.double() @ b.double() * given.get("alpha", 1)).to(kept)
    added = given["self"].float() * given["beta"] if given.get("beta") else 0
    return (total.float() + added).to(left.dtype).contiguous()


def _split_sum(sound: Kernel, given: Given) -> Tensor:
    x, dim = given["self"], given["dim"][0]
    parts = [sound(given | {"self": part.float()}) for part in x.chunk(13, dim)]
    return functools.reduce(torch.add, reversed(parts)).to(x.dtype)


def _atomics(sound: Kernel, given: Given) -> Tensor:
    """Each term is added by itself, in a random order, and rounded to the output's type."""
    if "indices" in given:
        source, index = given["grad_output"].flatten(0, -2), given["indices"].flatten()
        source = source.masked_fill((index == given["padding_idx"])[:, None], 0)
        result, dim = source.new_zeros(given["num_weights"], source.shape[-1]), 0
    else:
        result, dim = given["self"].clone(), given["dim"]
        source = (given["source"].movedim(dim, 0) * given["alpha"]).to(result.dtype)
        index = given["index"].flatten()
    order = torch.randperm(len(index), generator=torch.Generator().manual_seed(0))
    # On the CPU, this adds term after term in the output's type.
    result.movedim(dim, 0).index_put_((index[order].long(),), source[order], accumulate=True)
    return result


def _flushed(value: Any) -> Any:
    if not (isinstance(value, Tensor) and value.is_floating_point()):
        return value
    return value.masked_fill(value.abs() < torch.finfo(value.dtype).tiny, 0)


def _flushing(sound: Kernel, given: Given) -> Tensor:
    result = sound({name: _flushed(value) for name, value in given.items()})
    return result.copy_(_flushed(result))


def _suits_winograd(given: Given) -> bool:
    plain = {*given["stride"], *given["dilation"], given["groups"]} == {1}
    return plain and given["weight"].shape[2:] == (3, 3) and not given["transposed"]


def _winograd(sound: Kernel, given: Given) -> Tensor:
    """The transformed tiles and filters are rounded to the operands' type."""
    x, result = given["input"], sound(given)
    tile, kernel, back = (
        torch.tensor(one).float() for one in (_WINOGRAD_2 if _narrow(given) else _WINOGRAD_4)
    )
    step, (height, width) = len(back), result.shape[2:]
    above, left = given["padding"][0], given["padding"][-1]
    padded = F.pad(x.float(), (left, left + -width % step, above, above + -height % step))
    tiles = padded.unfold(2, step + 2, step).unfold(3, step + 2, step)
    tiles = (tile @ tiles @ tile.T).to(x.dtype).float()
    filters = (kernel @ given["weight"].float() @ kernel.T).to(x.dtype).float()
    blocks = back @ torch.einsum("ncyxij,kcij->nkyxij", tiles, filters) @ back.T
    image = blocks.transpose(3, 4).flatten(4).flatten(2, 3)[..., :height, :width]
    return result.copy_(image if given["bias"] is None else image + given["bias"][:, None, None])


def _rounded_probabilities(sound: Kernel, given: Given) -> tuple[Tensor, Tensor]:
    result, logsumexp = sound(given)
    query = given["query"]
    key, value = (
        given[name].repeat_interleave(query.shape[1] // given[name].shape[1], 1).float()
        for name in ("key", "value")
    )
    scores = query.float() @ key.mT * (given["scale"] or query.shape[-1] ** -0.5)
    if given["attn_mask"] is not None:
        scores += given["attn_mask"]
    if given["is_causal"]:
        scores += torch.full(scores.shape[-2:], -torch.inf).triu(1)
    return result.copy_(scores.softmax(-1).nan_to_num().to(query.dtype).float() @ value), logsumexp


def _is_float16_gradient(given: Given) -> bool:
    backward = torch._C._current_graph_task_id() != -1
    return bool(backward and tensors(list(given.values()))[0].dtype == float16)


def _through_bfloat16(sound: Kernel, given: Given) -> Any:
    def truncated(value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        return (value.float().view(torch.int32) & -0x10000).view(torch.float32)

    result = sound({name: truncated(value) for name, value in given.items()})
    if isinstance(result, Tensor):
        return result.half()
    return tuple(one if one is None else one.half() for one in result)


def _last_of_ties(sound: Kernel, given: Given) -> tuple[Tensor, Tensor]:
    x, dim = given["self"], given["dim"]
    values, indices = sound(given | {"self": x.flip(dim)})
    return values, x.shape[dim] - 1 - indices


def _last_of_pooled_ties(sound: Kernel, given: Given) -> tuple[Tensor, Tensor]:
    x = given["self"]
    values, _ = sound(given)
    places = torch.arange(x.shape[-2] * x.shape[-1], dtype=torch.float64).view(x.shape[-2:])
    nudged = x.double() + places * (x.double().abs().nan_to_num(0, 0) + 1e-30) * 1e-15
    return values, sound(given | {"self": nudged})[1]


def _new(*shape: int) -> Tensor:
    return torch.randn(shape).half()


def _tied(*shape: int) -> Tensor:
    return torch.randint(3, shape).float()


def _weight_gradient() -> Tensor:
    weight = _new(8, 8, 3, 3).requires_grad_()
    return torch.autograd.grad(F.conv2d(_new(2, 8, 9, 9), weight), weight, _new(2, 8, 7, 7))[0]


def _is_product(given: Given) -> bool:
    return bool(given["mat2"].is_floating_point() and given["mat2"].numel())


VARIATIONS = (
    Fault(
        "split-products",
        ("mm", "addmm", "bmm"),
        _is_product,
        functools.partial(_split_product, 4, False),
        lambda: torch.randn(16, 512) @ torch.randn(512, 16),
    ),
    Fault(
        "split-sums",
        ("sum.dim_IntList",),
        lambda given: (
            given["self"].is_floating_point()
            and given["self"].dim()
            and given["dim"]
            and not given["dtype"]
        ),
        _split_sum,
        lambda: torch.randn(16, 512).sum(1),
    ),
    Fault(
        "16-bit-partial-sums",
        ("mm", "addmm", "bmm"),
        lambda given: _narrow(given) and _is_product(given) and given["mat2"].shape[-2] >= 128,
        functools.partial(_split_product, 16, True),
        lambda: _new(16, 512) @ _new(512, 16),
    ),
    Fault(
        "atomics",
        ("index_add", "embedding_dense_backward"),
        lambda given: (
            not given.get("scale_grad_by_freq") and tensors(list(given.values()))[0].dim()
        ),
        _atomics,
        lambda: _new(4, 8).index_add(0, torch.randint(4, (200,)), _new(200, 8)),
    ),
    Fault(
        "flushed-subnormals",
        ("mm", "addmm", "bmm", "convolution", "_softmax", "exp", "silu", "gelu"),
        lambda given: True,
        _flushing,
        lambda: _new(2, 30_000).softmax(-1),
    ),
    Fault(
        "winograd",
        ("convolution",),
        _suits_winograd,
        _winograd,
        lambda: F.conv2d(_new(1, 8, 9, 9), _new(8, 8, 3, 3)),
    ),
    Fault(
        "rounded-probabilities",
        (_ATTENTION,),
        _narrow,
        _rounded_probabilities,
        lambda: F.scaled_dot_product_attention(*_new(3, 1, 2, 64, 32)),
    ),
    Fault(
        "gradients-through-bfloat16",
        ("convolution_backward", "mm", "bmm"),
        _is_float16_gradient,
        _through_bfloat16,
        _weight_gradient,
    ),
    Fault(
        "ties-in-sorting",
        ("topk", "sort"),
        lambda given: given["self"].dim(),
        _last_of_ties,
        lambda: _tied(4, 50).topk(5).indices,
    ),
    Fault(
        "ties-in-pooling",
        ("max_pool2d_with_indices",),
        lambda given: True,
        _last_of_pooled_ties,
        lambda: F.max_pool2d(_tied(1, 2, 8, 8), 2, return_indices=True)[1],
    ),
)
