"""A language model like Llama: rotary positions, grouped heads, a gated layer and a cache."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gfxgate_aten import WrongResult
from gfxgate_cases.models.setting import Setting, require_finite


@dataclass(frozen=True)
class Sizes:
    vocabulary: int = 256
    width: int = 64
    hidden: int = 64
    heads: int = 2
    shared_heads: int = 1
    head: int = 32
    batch: int = 1
    tokens: int = 9
    experts: int = 0


WIDE = Sizes(vocabulary=64, width=4096, head=128, tokens=17)
"""The width of Llama 3 8B."""
HIDDEN = Sizes(hidden=14336, tokens=17)
"""Its gated layer."""
VOCABULARY = Sizes(vocabulary=128256, width=16, tokens=5)
"""Its vocabulary."""
HEADS = Sizes(width=32, heads=32, shared_heads=8, head=128, batch=2, tokens=17)
"""Its attention."""
CONTEXT = Sizes(vocabulary=32, width=16, hidden=16, heads=1, head=64, tokens=1031)
EXPERTS = Sizes(batch=4, tokens=33, experts=4)


class Gated(nn.Module):  # type: ignore[misc]
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.up = nn.Linear(sizes.width, 2 * sizes.hidden, bias=False)
        self.down = nn.Linear(sizes.hidden, sizes.width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        gate, value = self.up(x).chunk(2, -1)
        return self.down(F.silu(gate) * value)


class Experts(nn.Module):  # type: ignore[misc]
    """Each token goes to two experts, as in Mixtral."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.router = nn.Linear(sizes.width, sizes.experts, bias=False)
        self.experts = nn.ModuleList(Gated(sizes) for _ in range(sizes.experts))

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, 1)
        shares, chosen = self.router(rows).softmax(-1, dtype=torch.float32).topk(2)
        total = torch.zeros_like(rows)
        for number, expert in enumerate(self.experts):
            row, rank = torch.where(chosen == number)
            total.index_add_(0, row, (expert(rows[row]) * shares[row, rank, None]).to(x.dtype))
        return total.view_as(x)


def _rotated(x: Tensor, positions: Tensor) -> Tensor:
    steps = torch.arange(0, x.shape[-1], 2, device=x.device) / x.shape[-1]
    angles = (positions[:, None] / 500_000**steps).repeat(1, 2)
    first, second = x.chunk(2, -1)
    return x * angles.cos().to(x.dtype) + torch.cat([-second, first], -1) * angles.sin().to(x.dtype)


class Llama(nn.Module):  # type: ignore[misc]
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes, self.heads = sizes, [sizes.heads, sizes.shared_heads, sizes.shared_heads]
        self.embedding = nn.Embedding(sizes.vocabulary, sizes.width)
        self.norms = nn.ModuleList(nn.RMSNorm(sizes.width, 1e-5) for _ in range(3))
        self.project = nn.Linear(sizes.width, sum(self.heads) * sizes.head)
        self.merge = nn.Linear(sizes.heads * sizes.head, sizes.width, bias=False)
        self.feed = Experts(sizes) if sizes.experts else Gated(sizes)
        self.predict = nn.Linear(sizes.width, sizes.vocabulary, bias=False)

    def forward(self, tokens: Tensor, positions: Tensor, cache: Tensor | None = None) -> Tensor:
        x = self.embedding(tokens)
        x = x + self.merge(self._attend(self.norms[0](x), positions, cache))
        x = x + self.feed(self.norms[1](x))
        return self.predict(self.norms[2](x)).float()

    def _attend(self, x: Tensor, positions: Tensor, cache: Tensor | None) -> Tensor:
        heads = self.project(x).unflatten(-1, (-1, self.sizes.head)).transpose(1, 2)
        query, key, value = heads.split(self.heads, 1)
        query, key = _rotated(query, positions), _rotated(key, positions)
        if cache is not None:
            cache[:, :, :, positions] = torch.stack([key, value])
        if cache is None or len(positions) > 1:
            out = F.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)
        else:
            # The backends that take a mask do not take grouped heads.
            key, value = cache.repeat_interleave(self.heads[0] // self.heads[1], 2)
            filled = torch.arange(cache.shape[3], device=x.device) <= positions[:, None]
            out = F.scaled_dot_product_attention(query, key, value, filled)
        return out.transpose(1, 2).flatten(2)

    def new_cache(self, setting: Setting) -> Tensor:
        """Keys and values, with room for a few more tokens."""
        sizes = self.sizes
        shape = 2, sizes.batch, sizes.shared_heads, sizes.tokens + 8, sizes.head
        return torch.zeros(shape, dtype=setting.dtype, device=setting.device)


def _sample(logits: Tensor) -> Tensor:
    """Temperature, top-k and top-p, as a server applies them."""
    logits = logits / 0.7
    logits = logits.masked_fill(logits < logits.topk(20).values[:, -1:], -math.inf)
    ordered, places = logits.sort(descending=True)
    shares = ordered.softmax(-1)
    beyond = shares.cumsum(-1) - shares > 0.9
    shares = logits.masked_fill(beyond.scatter(1, places, beyond), -math.inf).softmax(-1)
    require_finite("a probability", shares)
    tokens = torch.multinomial(shares, 1)
    if not shares.cpu().gather(1, tokens.cpu()).all():
        raise WrongResult("aten.multinomial gave a wrong result\nit drew a token of probability 0")
    return tokens


def generate(sizes: Sizes, setting: Setting) -> None:
    """Prefill, sample a token, and decode it from the cache."""
    model = setting.model(Llama, sizes)
    positions = torch.arange(sizes.tokens + 1, device=setting.device)
    prompt = setting.integers(sizes.vocabulary, sizes.batch, sizes.tokens)
    with setting.inference(model):
        cache = model.new_cache(setting)
        token = _sample(model(prompt, positions[:-1], cache)[:, -1])
        model(token, positions[-1:], cache).argmax(-1)


def train(sizes: Sizes, setting: Setting) -> None:
    model = setting.model(Llama, sizes)
    tokens = setting.integers(sizes.vocabulary, sizes.batch, sizes.tokens)
    labels = F.pad(tokens[:, 1:], (0, 1), value=-100).flatten()
    positions = torch.arange(sizes.tokens, device=setting.device)
    updated = [*model.norms.parameters(), model.merge.weight]
    setting.train(
        model,
        lambda: F.cross_entropy(model(tokens, positions).flatten(0, 1), labels),
        torch.optim.AdamW(updated, 0.05, (0.9, 0.95), eps=1e-4, weight_decay=0.1, fused=True),
    )
