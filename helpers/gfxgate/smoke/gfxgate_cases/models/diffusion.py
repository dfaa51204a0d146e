"""The U-Net and the image decoder of Stable Diffusion.

As in the real ones, the large images have few channels, and the many channels have small images.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gfxgate_cases.models.setting import Setting, require_finite


class Residual(nn.Module):  # type: ignore[misc]
    def __init__(self, channels: int, inner: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(min(32, channels // 2), channels, 1e-6)
        self.narrow = nn.Conv2d(channels, inner, 3, padding=1)
        self.widen = nn.Conv2d(inner, channels, 3, padding=1)

    def forward(self, x: Tensor, time: Tensor | float = 0) -> Tensor:
        return x + self.widen(F.silu(self.narrow(F.silu(self.norm(x))) + time))


class Attention(nn.Module):  # type: ignore[misc]
    """Each pixel attends to a prompt, or to the other pixels."""

    def __init__(self, channels: int, heads: int, head: int, prompt: int = 0) -> None:
        super().__init__()
        self.heads, self.norm = heads, nn.LayerNorm(channels)
        self.query = nn.Linear(channels, heads * head, bias=False)
        self.key_value = nn.Linear(prompt or channels, 2 * heads * head, bias=False)
        self.merge = nn.Linear(heads * head, channels)

    def forward(self, image: Tensor, prompt: Tensor | None = None) -> Tensor:
        x = self.norm(image.flatten(2).mT)
        parts = self.query(x), *self.key_value(x if prompt is None else prompt).chunk(2, -1)
        heads = [one.unflatten(-1, (self.heads, -1)).transpose(1, 2) for one in parts]
        out = F.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        return image + self.merge(out).mT.reshape(image.shape)


class UNet(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.time = nn.Sequential(nn.Linear(320, 64), nn.SiLU(), nn.Linear(64, 8))
        self.enter = nn.Conv2d(4, 8, 3, padding=1)
        self.down = nn.Sequential(nn.Conv2d(8, 16, 3, 2, 1), nn.AvgPool2d(2))
        self.among_pixels = Attention(16, 2, 40)
        self.deepen = nn.Conv2d(16, 320, 3, 2, 1)
        self.middle = Residual(320, 8)
        self.to_prompt = Attention(320, 1, 80, prompt=64)
        self.up = nn.Conv2d(320, 8, 1)
        self.norm = nn.GroupNorm(4, 16)
        self.leave = nn.Conv2d(16, 4, 3, padding=1)

    def forward(self, latent: Tensor, step: Tensor, prompt: Tensor) -> Tensor:
        angles = step[:, None] * (torch.arange(160, device=step.device) / -17.4).exp()
        time = self.time(torch.cat([angles.cos(), angles.sin()], -1).to(latent.dtype))
        top = self.enter(latent)
        x = self.deepen(self.among_pixels(self.down(top)))
        x = self.to_prompt(self.middle(x, time[..., None, None]), prompt)
        x = torch.cat([F.interpolate(self.up(x), scale_factor=8), top], 1)
        return self.leave(F.silu(self.norm(x)))


def _decoder() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(4, 512, 3, padding=1),
        Residual(512, 64),
        nn.Conv2d(512, 16, 1),
        Attention(16, 1, 512),
        nn.Upsample(scale_factor=4),
        nn.Conv2d(16, 8, 3, padding=1),
        nn.Upsample(scale_factor=4, mode="bilinear"),
        Residual(8, 4),
        nn.Conv2d(8, 3, 3, padding=1),
    )


def denoise(setting: Setting) -> None:
    """One step for an image of 512x512 pixels, with and without its prompt of 77 tokens."""
    model, latent = setting.model(UNet), setting.random(1, 4, 64, 64)
    with setting.inference(model):
        noise = model(torch.cat([latent] * 2), setting.integers(1000, 2), setting.random(2, 77, 64))
        plain, prompted = noise.chunk(2)
        require_finite("an output", latent - 0.1 * torch.lerp(plain, prompted, 7.5))


def decode(setting: Setting) -> None:
    model = setting.model(_decoder)
    with setting.inference(model):
        image = model(setting.random(1, 4, 8, 8) / 0.18215)
        ((image / 2 + 0.5).clamp(0, 1) * 255).round().to(torch.uint8)


def train(setting: Setting) -> None:
    model, noise = setting.model(UNet), setting.random(1, 4, 48, 48)
    inputs = setting.random(*noise.shape) + noise, setting.integers(1000, 1)
    setting.train(
        model,
        lambda: F.mse_loss(model(*inputs, setting.random(1, 77, 64)).float(), noise.float()),
        torch.optim.Adam(model.middle.parameters(), 0.05, eps=1e-4, fused=True),
    )
