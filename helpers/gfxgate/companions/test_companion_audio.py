"""torchaudio's native operators, and a transform that goes through the FFT library."""

from typing import Any

import pytest
import torch
from comparing import require_close


@pytest.fixture
def audio(companion: Any) -> Any:
    return companion("torchaudio")


def compare(function: Any, device: str, *inputs: Any, operator: str = "") -> None:
    """The CPU's side always runs, and so proves that the native library loads."""
    expected = function(*inputs)
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    if operator and device != "cpu" and not has_kernel(f"torchaudio::{operator}", "CUDA"):
        pytest.skip(f"this torchaudio was built with no GPU kernel of {operator}")
    got = function(*(tensor.to(device) for tensor in inputs))
    require_close(got, expected)


def test_recursive_filter(audio: Any, device: str) -> None:
    signal = torch.randn(400).tolist()
    expected = [0.0]
    for sample in signal:
        expected.append(0.5 * sample + 0.5 * expected[-1])
    inputs = (torch.tensor(values, device=device) for values in (signal, [1.0, -0.5], [0.5, 0.0]))
    got = audio.functional.lfilter(*inputs, clamp=False)
    require_close(got, torch.tensor(expected[1:]))


def test_forced_alignment(audio: Any, device: str) -> None:
    path = [0, 1, 1, 0, 2, 3, 3, 0]
    emissions = (torch.eye(4)[path] * 8).log_softmax(-1)[None]

    def align(emissions: Any, targets: Any) -> Any:
        tokens, scores = audio.functional.forced_align(emissions, targets)
        require_close(tokens.tolist(), [path])
        return scores

    targets = torch.tensor([[1, 2, 3]], dtype=torch.int32)
    compare(align, device, emissions, targets, operator="forced_align")


def test_transducer_loss(audio: Any, device: str) -> None:
    def loss_and_gradient(logits: Any, *integers: Any) -> Any:
        logits = logits.clone().requires_grad_()
        loss = audio.functional.rnnt_loss(logits, *integers, blank=0)
        return loss.detach(), torch.autograd.grad(loss, logits)

    integers = (torch.tensor(one, dtype=torch.int32) for one in ([[1, 2], [3, 1]], [5, 5], [2, 2]))
    compare(
        loss_and_gradient, device, torch.randn(2, 5, 3, 4), *integers, operator="rnnt_loss_forward"
    )


def test_mel_spectrogram(audio: Any, device: str) -> None:
    def transform(signal: Any) -> Any:
        return audio.transforms.MelSpectrogram(n_mels=32).to(signal.device)(signal)

    compare(transform, device, torch.randn(2, 4000) / 10)
