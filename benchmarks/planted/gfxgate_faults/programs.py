"""Lines that users' programs have, with random sizes, types and layouts.

Random faults are drawn from the aten calls that these make. They share no code with smoke.
"""

import random
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_WIDTHS = (10, 64, 80, 128, 197, 256, 320, 512, 768, 1000, 1024, 1280, 2048, 4096, 11008, 50257)
_ROWS = (1, 2, 8, 32, 77, 128, 197, 512, 1024, 4096, 16384, 100_000)
_CHANNELS = (3, 4, 16, 32, 64, 96, 128, 256, 320, 512)
_SIDES = (7, 14, 16, 28, 32, 56, 64, 112, 224)
_MOST_ELEMENTS = 1 << 21


class User:
    """Makes the choices of one program."""

    def __init__(self, chance: random.Random) -> None:
        self.chance = chance
        self.dtype = self.pick(torch.float32, torch.float16, torch.bfloat16)

    def pick(self, *options: Any) -> Any:
        return self.chance.choice(options)

    def sizes(self, *choices: tuple[int, ...], most: int = _MOST_ELEMENTS) -> list[int]:
        while torch.Size(drawn := [self.pick(*one) for one in choices]).numel() > most:
            pass
        return drawn

    def new(self, *shape: int) -> Tensor:
        return torch.randn(shape).to(self.dtype).requires_grad_()

    def rows(self, most: int = _MOST_ELEMENTS) -> Tensor:
        rows, width = self.sizes(_ROWS, _WIDTHS, most=most)
        layout = self.pick("plain", "plain", "plain", "batched", "transposed", "half")
        if layout == "half":
            return self.new(rows, 2 * width)[:, width:]
        if layout == "batched":
            return self.new(2, (rows + 1) // 2, width)
        return self.new(width, rows).T if layout == "transposed" else self.new(rows, width)

    def image(self, most: int = _MOST_ELEMENTS // 2) -> Tensor:
        side = self.pick(*_SIDES)
        batch, channels, *_ = self.sizes((1, 2, 8), _CHANNELS, (side,), (side,), most=most)
        last = self.pick(torch.contiguous_format, torch.channels_last)
        return self.new(batch, channels, side, side).contiguous(memory_format=last)

    def labels(self, x: Tensor, *shape: int) -> Tensor:
        return torch.randint(x.shape[-1], shape or x.shape[:-1])

    def layer(self, module: nn.Module, x: Tensor) -> Any:
        return module.to(self.dtype).train(self.pick(True, False))(x)


def _linear(user: User) -> Tensor:
    x = user.rows(1 << 19)
    out = user.sizes(_WIDTHS, (max(x.numel(), 16 * x.shape[-1]),), most=1 << 26)[0]
    return user.layer(nn.Linear(x.shape[-1], out, user.pick(True, False)), x)


def _batched_product(user: User) -> Tensor:
    batch, rows, keys = user.sizes((2, 12, 96), (1, 49, 197), (49, 197, 1024), most=1 << 19)
    a, b = user.new(batch, rows, 64), user.new(batch, keys, 64).mT
    return user.pick(lambda: a @ b, lambda: torch.baddbmm(user.new(rows, keys), a, b, alpha=0.1))()


def _convolution(user: User) -> Tensor:
    x, size = user.image(1 << 18), user.pick(1, 3, 3, 3, 5, 7)
    channels = x.shape[1]
    out, groups = user.pick((16, 1), (64, 1), (channels, channels))
    stride, dilation = user.pick((1, 1), (1, 1), (2, 1), (1, 2))
    kind = user.pick(nn.Conv2d, nn.Conv2d, nn.Conv2d, nn.ConvTranspose2d)
    options = {"dilation": dilation, "groups": groups, "bias": user.pick(True, False)}
    return user.layer(kind(channels, out, size, stride, size // 2, **options), x)


def _attention(user: User) -> Tensor:
    heads, length, keys = user.sizes(
        (2, 8, 32), (1, 77, 256, 1024), (77, 256, 1024, 4096), most=1 << 20
    )
    width, mask = user.pick(40, 64, 64, 80, 128, 256), user.pick(None, "causal", "mask")
    query, key, value = (user.new(1, n, heads, width).transpose(1, 2) for n in (length, keys, keys))
    allowed = torch.rand(length, keys) < 0.9 if mask == "mask" else None
    return F.scaled_dot_product_attention(query, key, value, allowed, is_causal=mask == "causal")


def _optimizer(user: User) -> Tensor:
    weight = nn.Parameter(user.rows().detach().contiguous())
    weight.grad = torch.randn_like(weight)
    kind = user.pick(torch.optim.AdamW, torch.optim.Adam, torch.optim.SGD)
    kind([weight], lr=0.01, **user.pick({}, {"fused": True}, {"foreach": True})).step()
    return weight.detach()


def _solver(user: User) -> Any:
    batch, order = user.sizes((1, 16, 1000), (3, 16, 64, 256), most=4096)
    a = torch.randn(batch, order, order)
    a = a @ a.mT / order + torch.eye(order)
    linalg = torch.linalg
    return user.pick(
        linalg.inv,
        linalg.cholesky,
        linalg.qr,
        linalg.svd,
        linalg.eigh,
        lambda a: linalg.solve(a, a.flip(1)),
    )(a)


_ON_ROWS: tuple[Callable[[User, Tensor], Any], ...] = (
    lambda user, x: user.pick(F.relu, F.gelu, F.silu, torch.sigmoid, torch.tanh)(x),
    lambda user, x: user.pick(F.leaky_relu, F.elu, F.softplus, F.mish, F.hardswish, F.relu6)(x),
    lambda user, x: F.gelu(x, approximate="tanh"),
    lambda user, x: user.pick(torch.exp, torch.sin, torch.cos, torch.erf, torch.neg)(x),
    lambda user, x: user.pick(torch.log, torch.sqrt, torch.rsqrt, torch.log1p)(x.abs() + 0.1),
    lambda user, x: user.pick(torch.add, torch.mul, torch.sub, torch.div, torch.maximum)(
        x, user.new(*user.pick(x.shape, x.shape[-1:]))
    ),
    lambda user, x: user.pick(
        x.clamp(-1, 1), x.pow(2), x.where(x > 0, 0.5), x.masked_fill(x < 0, 0)
    ),
    lambda user, x: user.pick(x.softmax, x.log_softmax)(user.pick(-1, -1, 0)),
    lambda user, x: user.layer(nn.LayerNorm(x.shape[-1]), x),
    lambda user, x: user.layer(nn.RMSNorm(x.shape[-1], 1e-6), x),
    lambda user, x: user.pick(x.sum, x.mean, x.amax, x.max, x.argmax, x.logsumexp)(
        user.pick(-1, 0)
    ),
    lambda user, x: user.pick(x.var, x.std, x.norm)(dim=-1, keepdim=user.pick(True, False)),
    lambda user, x: x.cumsum(-1),
    lambda user, x: user.pick(lambda: x.topk(user.pick(1, 8)), lambda: x.sort(descending=True))(),
    lambda user, x: F.cross_entropy(
        x.flatten(0, -2), user.labels(x).flatten(), label_smoothing=user.pick(0, 0.1)
    ),
    lambda user, x: user.pick(F.mse_loss, F.smooth_l1_loss, F.binary_cross_entropy_with_logits)(
        x, torch.rand_like(x)
    ),
    lambda user, x: F.embedding(
        torch.randint(x.shape[-1], (2, 64)), x.flatten(0, -2).T.contiguous()[:, :4096]
    ),
    lambda user, x: x.gather(-1, user.labels(x, *x.shape[:-1], 4)),
    lambda user, x: user.pick(lambda at: x[..., at], lambda at: x.index_select(-1, at))(
        user.labels(x, 9)
    ),
    lambda user, x: torch.zeros_like(x).scatter_add(-1, user.labels(x, *x.shape), x),
    lambda user, x: user.pick(torch.cat, torch.stack)([x, x], user.pick(0, -1)),
    lambda user, x: user.pick(x.tril, x.triu, lambda: x.flip(-1), lambda: x.roll(3, -1))(),
    lambda user, x: x.to(user.pick(torch.float32, torch.float16, torch.bfloat16), copy=True),
    lambda user, x: torch.fft.irfft(torch.fft.rfft(x.float())),
)
_ON_IMAGES: tuple[Callable[[User, Tensor], Any], ...] = (
    lambda user, x: user.layer(nn.BatchNorm2d(x.shape[1]), x),
    lambda user, x: user.layer(nn.GroupNorm(1 if x.shape[1] % 32 else 32, x.shape[1]), x),
    lambda user, x: user.pick(F.max_pool2d, F.avg_pool2d)(x, *user.pick((2,), (3, 2, 1))),
    lambda user, x: F.adaptive_avg_pool2d(x, user.pick(1, 3, 7)),
    lambda user, x: F.interpolate(
        x, scale_factor=user.pick(2, 0.5), mode=user.pick("nearest", "bilinear", "bicubic")
    ),
    lambda user, x: F.pad(x, (1, 1, 2, 2), user.pick("constant", "reflect", "replicate")),
    lambda user, x: F.grid_sample(
        x.float(), torch.rand(len(x), 9, 9, 2) * 2 - 1, align_corners=False
    ),
    lambda user, x: user.pick(F.relu, F.silu)(x + user.new(x.shape[1], 1, 1)),
)
# Products, convolutions and attention have most of the published faults, and a third of the draws.
PROGRAMS: tuple[Callable[[User], Any], ...] = (
    *(lambda user, line=line: line(user, user.rows()) for line in _ON_ROWS),
    *(lambda user, line=line: line(user, user.image()) for line in _ON_IMAGES),
    *[_linear, _convolution, _attention] * 5,
    *[_batched_product] * 2,
    _optimizer,
    _solver,
)


def run(seed: str) -> None:
    """Run the program of that seed, forward and backward."""
    user = User(random.Random(seed))
    torch.manual_seed(user.chance.getrandbits(32))
    result = user.pick(*PROGRAMS)(user)
    result = result[0] if isinstance(result, tuple) else result
    if result.requires_grad:
        result.backward(torch.randn_like(result))
