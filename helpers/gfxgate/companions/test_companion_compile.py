"""A triton kernel and torch.compile, against the CPU in float64."""

import copy
import importlib
from typing import Any

import pytest
import torch
from comparing import require_close


def test_triton_kernel(
    companion: Any, device: str, request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch
) -> None:
    if device == "cpu":
        monkeypatch.setenv("TRITON_INTERPRET", "1")  # triton has no CPU backend.
    companion("triton")
    if device != "cpu":
        request.getfixturevalue("compiler")
    rows = torch.randn(37, 100)
    result = torch.empty_like(rows, device=device)
    kernel = importlib.import_module("triton_softmax").softmax
    kernel[(len(rows),)](rows.to(device), result, rows.shape[1], block=128)
    require_close(result.cpu().double(), rows.double().softmax(1), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_compiled_forward_and_backward(
    companion: Any, device: str, backend: str, request: pytest.FixtureRequest
) -> None:
    if not importlib.import_module("torch._dynamo").is_dynamo_supported():
        pytest.skip("this torch has no torch.compile for this Python")
    if backend == "inductor":
        if device != "cpu":
            companion("triton")
        request.getfixturevalue("compiler")

    def forward_and_backward(model: Any, x: Any) -> list[Any]:
        output = model(x)
        output.sin().sum().backward()
        gradients = (weight.grad for weight in model.parameters())
        return [tensor.detach().cpu().double() for tensor in (output, *gradients)]

    nn = torch.nn
    model = nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.LayerNorm(64), nn.Linear(64, 8))
    x = torch.randn(16, 32)
    expected = forward_and_backward(copy.deepcopy(model).double(), x.double())
    compiled = torch.compile(model.to(device), backend=backend, fullgraph=True)
    got = forward_and_backward(compiled, x.to(device))
    require_close(got, expected)
