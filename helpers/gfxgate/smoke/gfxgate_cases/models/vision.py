"""A ResNet and a vision transformer, on ImageNet's images and classes."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gfxgate_cases.models.setting import Setting, require_finite

_CLASSES = 1000


class Normed(nn.Module):  # type: ignore[misc]
    def __init__(self, channels: int, out: int, size: int, stride: int = 1, groups: int = 1):
        super().__init__()
        self.convolve = nn.Conv2d(channels, out, size, stride, size // 2, groups=groups, bias=False)
        self.norm = nn.BatchNorm2d(out)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.convolve(x))


class Bottleneck(nn.Module):  # type: ignore[misc]
    def __init__(self, channels: int, inner: int, out: int, stride: int, groups: int = 1) -> None:
        super().__init__()
        self.narrow, self.widen = Normed(channels, inner, 1), Normed(inner, out, 1)
        self.middle = Normed(inner, inner, 3, stride, groups)
        self.shortcut = Normed(channels, out, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        out = self.widen(self.middle(self.narrow(x).relu_()).relu_())
        out += self.shortcut(x)
        return out.relu_()


def resnet() -> nn.Module:
    """Its last block is depthwise, as those of MobileNet are."""
    return nn.Sequential(
        Normed(3, 4, 7, 2),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
        # On the CPU, a strided 1x1 convolution of 4 channels overruns a buffer (torch 2.10).
        Bottleneck(4, 8, 16, 1),
        Bottleneck(16, 16, 32, 2),
        Bottleneck(32, 32, 256, 2, groups=32),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(256, 32),
        nn.Linear(32, _CLASSES),
    )


class Encoder(nn.Module):  # type: ignore[misc]
    """One block of a transformer, as in BERT, ViT and Whisper."""

    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.heads, self.norms = heads, nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.project, self.merge = nn.Linear(width, 3 * 64 * heads), nn.Linear(64 * heads, width)
        self.feed = nn.Sequential(
            nn.Linear(width, hidden), nn.GELU(), nn.Dropout(0.1), nn.Linear(hidden, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        heads = self.project(self.norms[0](x)).unflatten(-1, (3, self.heads, 64))
        out = F.scaled_dot_product_attention(*heads.permute(2, 0, 3, 1, 4))
        x = x + self.merge(out.transpose(1, 2).flatten(2))
        return x + self.feed(self.norms[1](x))


class Transformer(nn.Module):  # type: ignore[misc]
    """It has the 197 tokens of ViT-B/16. Its table of positions is resized, as DINO's is."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, width, 16, 16)
        self.summary = nn.Parameter(torch.randn(1, 1, width))
        self.positions = nn.Parameter(torch.randn(1, width, 7, 7))
        self.block, self.predict = Encoder(width, 2, 4 * width), nn.Linear(width, _CLASSES)

    def forward(self, image: Tensor) -> Tensor:
        x = self.patches(image)
        x = x + F.interpolate(self.positions, x.shape[2:], mode="bicubic")
        x = torch.cat([self.summary.expand(len(x), -1, -1), x.flatten(2).mT], 1)
        return self.predict(self.block(x)[:, 0])


def classify(make: Callable[[], nn.Module], setting: Setting) -> None:
    model = setting.model(make)
    with setting.inference(model):
        require_finite("an output", model(setting.random(1, 3, 224, 224)).softmax(-1).topk(5)[0])


def train(make: Callable[[], nn.Module], setting: Setting) -> None:
    model, labels = setting.model(make), setting.integers(_CLASSES, 2)
    images = setting.random(2, 3, *[224 if make is Transformer else 112] * 2)
    # In 16 bits, the CPU's fused SGD leaves most weights as they are (torch 2.10).
    fused = setting.device != "cpu" or images.dtype == torch.float32
    setting.train(
        model,
        lambda: F.cross_entropy(model(images), labels, label_smoothing=0.1),
        torch.optim.SGD(model.parameters(), 0.1, 0.9, weight_decay=0.01, fused=fused),
    )
