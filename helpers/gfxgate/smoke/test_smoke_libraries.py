"""A few calls into each of the GPU's libraries, compared with the CPU in float64."""

import copy
from collections.abc import Callable
from typing import Any

import pytest
import torch
from torch import nn
from torch.nn import functional

from gfxgate_cases import case
from runtime import test_device_keeps_a_large_buffer, test_pinned_copy_on_a_side_stream  # noqa: F401

# The largest error allowed, as a part of the reference's largest value.
TOLERANCES = {
    torch.float64: 1e-10,
    torch.float32: 2e-4,
    torch.float16: 1e-2,
    torch.bfloat16: 6e-2,
    torch.complex128: 1e-10,
    torch.complex64: 2e-4,
}
REALS = [torch.float64, torch.float32, torch.float16, torch.bfloat16]


def over(*dtypes: Any) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("dtype", dtypes, ids=lambda dtype: str(dtype).split(".")[1])


def precise(tensor: Any) -> Any:
    return tensor.detach().to("cpu", torch.complex128 if tensor.is_complex() else torch.float64)


def require_close(got: Any, expected: Any, dtype: Any) -> None:
    allowed = TOLERANCES[dtype] * expected.abs().max().item()
    case.require_close(precise(got), precise(expected), rtol=0, atol=allowed)


def check(function: Callable[..., Any], device: str, *inputs: Any) -> None:
    got = function(*(tensor.to(device) for tensor in inputs))
    assert got.device.type == device
    require_close(got, function(*map(precise, inputs)), inputs[0].dtype)


def check_layer(layer: Any, shape: tuple[int, ...], device: str, dtype: Any) -> None:
    """Compare the output, the input's gradient and the weights' gradients."""

    def forward_and_backward(layer: Any, x: Any) -> list[Any]:
        output = layer(x.requires_grad_())
        output = output[0] if isinstance(output, tuple) else output
        output.backward(torch.arange(output.numel()).sin().to(dtype).view_as(output).to(output))
        return [output, x.grad, torch.cat([weight.grad.flatten() for weight in layer.parameters()])]

    layer, x = layer.to(dtype), torch.randn(shape).to(dtype)
    expected = forward_and_backward(copy.deepcopy(layer).double(), precise(x.clone()))
    got = forward_and_backward(layer.to(device), x.to(device))
    for tensor, reference in zip(got, expected, strict=True):
        require_close(tensor, reference, dtype)


def require_equal(got: Any, expected: Any) -> None:
    case.require_close(got, expected, rtol=0, atol=0)


@over(*TOLERANCES, torch.int64, torch.int32, torch.int8, torch.uint8, torch.bool)
def test_strided_copy(device: str, dtype: Any) -> None:
    x = torch.randint(0, 100, (257, 129)).to(dtype)
    require_equal(x.t()[::2].to(device).t().contiguous().cpu(), x[:, ::2])


@over(*TOLERANCES)
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((256, 256), (256, 256)),
        ((67, 131), (131, 33)),
        ((4, 48, 64), (4, 64, 40)),
        ((90, 70), (70,)),
    ],
    ids=["square", "odd", "batched", "vector"],
)
def test_matmul(device: str, dtype: Any, left: tuple[int, ...], right: tuple[int, ...]) -> None:
    check(torch.matmul, device, torch.randn(left, dtype=dtype), torch.randn(right, dtype=dtype))


LAYERS: dict[str, tuple[Callable[[], Any], tuple[int, ...]]] = {
    "conv1d": (lambda: nn.Conv1d(8, 16, 5), (4, 8, 40)),
    "conv2d": (lambda: nn.Conv2d(8, 16, 3, padding=1), (2, 8, 16, 16)),
    "conv2d_depthwise": (lambda: nn.Conv2d(8, 8, 3, stride=2, groups=8), (2, 8, 16, 16)),
    "conv2d_transposed": (lambda: nn.ConvTranspose2d(8, 4, 3, stride=2), (2, 8, 8, 8)),
    "conv3d": (lambda: nn.Conv3d(4, 8, 3), (2, 4, 6, 6, 6)),
    "batch_norm": (lambda: nn.BatchNorm2d(8), (4, 8, 8, 8)),
    "group_norm": (lambda: nn.GroupNorm(2, 8), (4, 8, 8, 8)),
    "layer_norm": (lambda: nn.LayerNorm(64), (4, 8, 64)),
}


@over(torch.float32, torch.float16, torch.bfloat16)
@pytest.mark.parametrize("name", LAYERS)
def test_layer(device: str, dtype: Any, name: str) -> None:
    make, shape = LAYERS[name]
    check_layer(make(), shape, device, dtype)


@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM"])
def test_rnn(device: str, name: str) -> None:
    layer = getattr(nn, name)(16, 24, num_layers=2, bidirectional=True)
    check_layer(layer, (7, 3, 16), device, torch.float32)


@over(*REALS)
@pytest.mark.parametrize("causal", [False, True], ids=["full", "causal"])
def test_attention(device: str, dtype: Any, causal: bool) -> None:
    def attend(*inputs: Any) -> Any:
        return functional.scaled_dot_product_attention(*inputs, is_causal=causal)

    check(attend, device, *(torch.randn(2, 4, 128, 64, dtype=dtype) for _ in range(3)))


@over(torch.float64, torch.float32)
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "fft2", "rfftn"])
@pytest.mark.parametrize("length", [256, 97])
def test_fft(device: str, dtype: Any, name: str, length: int) -> None:
    check(getattr(torch.fft, name), device, torch.randn(12, length, dtype=dtype))


def _product(factors: Any) -> Any:
    return torch.linalg.multi_dot(list(factors))


# Factors that are not unique are multiplied out again.
SOLVERS: dict[str, Callable[[Any], Any]] = {
    "solve": lambda a: torch.linalg.solve(a, a[:, :3].flip(0)),
    "inv": torch.linalg.inv,
    "cholesky": torch.linalg.cholesky,
    "slogdet": lambda a: torch.linalg.slogdet(a).logabsdet,
    "eigvalsh": torch.linalg.eigvalsh,
    "svdvals": torch.linalg.svdvals,
    "qr": lambda a: _product(torch.linalg.qr(a)),
    "lu": lambda a: _product(torch.linalg.lu(a)),
}


@over(torch.float64, torch.float32)
@pytest.mark.parametrize("name", SOLVERS)
def test_linear_algebra(device: str, dtype: Any, name: str) -> None:
    x = torch.randn(48, 48, dtype=dtype)
    check(SOLVERS[name], device, x @ x.T / 48 + 2 * torch.eye(48, dtype=dtype))


@pytest.mark.parametrize("name", ["uniform_", "normal_", "exponential_"])
def test_random_numbers(device: str, name: str) -> None:
    """The same seed repeats, the next draw does not, and the distribution is the CPU's."""

    def draw(device: str, dtype: Any = torch.float32) -> Any:
        return precise(getattr(torch.empty(200_000, device=device, dtype=dtype), name)())

    torch.manual_seed(0)
    first, second = draw(device), draw(device)
    torch.manual_seed(0)
    require_equal(draw(device), first)
    assert not torch.equal(first, second)
    deciles = torch.linspace(0.1, 0.9, 9, dtype=torch.float64)
    expected = draw("cpu", torch.float64).quantile(deciles)
    case.require_close(first.quantile(deciles), expected, rtol=0, atol=0.05)


@pytest.mark.parametrize("optimizer", ["SGD", "AdamW"])
def test_training_steps(device: str, optimizer: str) -> None:
    def losses(model: Any, x: Any, labels: Any) -> Any:
        stepper, history = getattr(torch.optim, optimizer)(model.parameters(), lr=0.01), []
        for _ in range(8):
            stepper.zero_grad()
            history.append(functional.cross_entropy(model(x), labels))
            history[-1].backward()
            stepper.step()
        return torch.stack(history)

    stages = nn.Conv2d(3, 8, 3, bias=False), nn.BatchNorm2d(8), nn.GELU(), nn.AvgPool2d(2)
    model = nn.Sequential(*stages, nn.Flatten(), nn.Linear(200, 5))
    x, labels = torch.randn(32, 3, 12, 12), torch.randint(5, (32,))
    expected = losses(copy.deepcopy(model).double(), precise(x), labels)
    got = losses(model.to(device), x.to(device), labels.to(device))
    require_close(got, expected, torch.float32)
    assert got[-1] < got[0]
