"""torchvision's native operators. Without them users meet "torchvision::nms does not exist"."""

from typing import Any

import pytest
import torch
from comparing import require_close

POOLS = {
    "roi_align": {"sampling_ratio": 2},
    "roi_pool": {},
    "ps_roi_align": {"sampling_ratio": 2},
    "ps_roi_pool": {},
}


@pytest.fixture
def vision(companion: Any) -> Any:
    return companion("torchvision")


def check_with_gradients(function: Any, device: str, *inputs: Any) -> None:
    """Compare the output and the inputs' gradients with those on the CPU in float64."""

    def forward_and_backward(device: str, dtype: Any) -> list[Any]:
        own = [tensor.to(device, dtype, copy=True).requires_grad_() for tensor in inputs]
        output = function(*own)
        assert output.device.type == device
        output.sin().sum().backward()
        return [tensor.detach().cpu().double() for tensor in (output, *(x.grad for x in own))]

    got = forward_and_backward(device, torch.float32)
    require_close(got, forward_and_backward("cpu", torch.float64))


def test_nms(vision: Any, device: str) -> None:
    boxes = [[0.0, 0, 10, 10], [1, 1, 11, 11], [20, 20, 30, 30], [21, 20, 31, 30], [0, 0, 3, 3]]
    scores = [0.5, 0.9, 0.8, 0.3, 0.1]
    kept = vision.ops.nms(
        torch.tensor(boxes, device=device), torch.tensor(scores, device=device), 0.5
    )
    require_close(kept.tolist(), [1, 2, 4])


@pytest.mark.parametrize("name", POOLS)
def test_region_pooling(vision: Any, device: str, name: str) -> None:
    regions = torch.tensor([[0, 0, 0, 9, 9], [0, 2, 4, 13, 11], [1, 5, 1, 14, 14]])

    def pool(images: Any) -> Any:
        return getattr(vision.ops, name)(images, regions.to(images), 2, **POOLS[name])

    check_with_gradients(pool, device, torch.randn(2, 8, 16, 16))


def test_deformable_convolution(vision: Any, device: str) -> None:
    # The gradient jumps where an offset is a whole number, so these stay clear of one.
    offsets = torch.rand(2, 18, 6, 6) * 0.8 + 0.1
    images, weights = torch.randn(2, 4, 8, 8), torch.randn(6, 4, 3, 3) / 6
    check_with_gradients(vision.ops.deform_conv2d, device, images, offsets, weights)
