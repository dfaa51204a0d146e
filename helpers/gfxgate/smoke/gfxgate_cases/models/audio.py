"""Models of sound: an encoder like Whisper's, a recurrent recognizer, and a vocoder."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gfxgate_cases.models.setting import Setting, require_finite
from gfxgate_cases.models.vision import Encoder

_BANDS, _LETTERS = 80, 29


def _spectrogram(frames: int, setting: Setting) -> Tensor:
    """It is computed in float32, whatever the model's type is."""
    wave, filters = torch.randn(1, 160 * frames), torch.rand(_BANDS, 201)
    window = torch.hann_window(400, device=setting.device)
    spectrum = torch.stft(wave.to(setting.device), 400, 160, window=window, return_complex=True)
    bands = (filters.to(setting.device) @ spectrum[..., :-1].abs() ** 2).clamp(min=1e-10).log10()
    return setting.placed(torch.maximum(bands, bands.max() - 8) - bands.mean())


class Listener(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int = 16) -> None:
        super().__init__()
        first, second = nn.Conv1d(_BANDS, width, 3, padding=1), nn.Conv1d(width, width, 3, 2, 1)
        self.stem = nn.Sequential(first, nn.GELU(), second, nn.GELU())
        self.block = Encoder(width, 1, 4 * width)

    def forward(self, bands: Tensor) -> Tensor:
        return self.block(self.stem(bands).mT)


def _vocoder() -> nn.Module:
    """The layers of HiFi-GAN."""
    return nn.Sequential(
        nn.Conv1d(_BANDS, 16, 7, padding=3),
        nn.LeakyReLU(0.1),
        nn.ConvTranspose1d(16, 8, 16, 8, 4),
        nn.LeakyReLU(0.1),
        nn.utils.parametrizations.weight_norm(nn.Conv1d(8, 8, 11, padding=25, dilation=5)),
        nn.ConvTranspose1d(8, 4, 16, 8, 4),
        nn.Conv1d(4, 1, 7, padding=3, padding_mode="reflect"),
        nn.Tanh(),
    )


class Recognizer(nn.Module):  # type: ignore[misc]
    def __init__(self, kind: type[nn.RNNBase], hidden: int, dropout: float) -> None:
        super().__init__()
        self.layers = kind(_BANDS, hidden, 2, dropout=dropout, bidirectional=True)
        self.predict = nn.Linear(2 * hidden, _LETTERS)

    def forward(self, frames: Tensor) -> Tensor:
        return self.predict(self.layers(frames)[0]).float().log_softmax(-1)


def listen(setting: Setting) -> None:
    """Whisper's window is 30 seconds long."""
    model, bands = setting.model(Listener), _spectrogram(3000, setting)
    with setting.inference(model):
        require_finite("an output", model(bands))


def train_vocoder(setting: Setting) -> None:
    model, bands = setting.model(_vocoder), _spectrogram(128, setting)
    wave = setting.random(1, 1, 64 * 128)
    setting.train(
        model,
        lambda: F.l1_loss(model(bands).float(), wave.float()),
        torch.optim.AdamW(model.parameters(), 0.05, eps=1e-3, foreach=True),
    )


def train_recognizer(
    kind: type[nn.RNNBase], batch: int, hidden: int, dropout: float, setting: Setting
) -> None:
    """With dropout the layers have no reference, but they must run and stay finite."""
    model, frames = setting.model(Recognizer, kind, hidden, dropout), 5
    inputs = setting.random(frames, batch, _BANDS)
    letters = setting.integers(_LETTERS - 1, batch, 2) + 1
    setting.train(model, lambda: F.ctc_loss(model(inputs), letters, [frames] * batch, [2] * batch))
