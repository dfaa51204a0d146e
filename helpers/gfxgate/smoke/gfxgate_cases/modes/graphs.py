"""Captures a step of a model as a graph, and replays it on new inputs.

No aten call is made in a replay, so its results are compared with those of ordinary calls, which
are checked.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from gfxgate_aten import WrongResult
from gfxgate_cases.models import language, vision
from gfxgate_cases.models.setting import Setting, unchecked

# Both run the same operators, but atomics add in any order and a library may choose another kernel
# in a capture. Each of some tens of calls may then differ by a rounding of float16.
_LIMIT = 32 * 2.0**-11


def _replay(step: Callable[[], Sequence[Tensor]], given: Tensor, new: Callable[[], Tensor]) -> None:
    """`step` reads `given`, and `new` makes another value for it."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with unchecked():
        # Libraries set themselves up for each stream, and may not do so during a capture.
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for _ in range(3):
                step()
        with torch.cuda.graph(graph, stream=stream):
            captured = step()
    for _ in range(2):
        given.copy_(new())
        graph.replay()
        replayed = [one.cpu().double() for one in captured]
        for number, (got, ordinary) in enumerate(zip(replayed, step(), strict=True)):
            expected = ordinary.cpu().double()
            if not (error := float((got - expected).norm() / expected.norm())) <= _LIMIT:
                raise WrongResult(
                    "a graph's replay gave a wrong result\n"
                    f"error: output {number} is {error:.1%} away from that of ordinary calls"
                )


# These avoid inference mode. The first capture of a process makes the tensors that hold the random
# generator's state, and one made in that mode could not be updated by a later capture outside it.
def decode(device: str) -> None:
    setting, sizes = Setting(device, torch.float16), language.HEADS
    model = setting.model(language.Llama, sizes)
    cache, position = model.new_cache(setting).normal_(), torch.tensor([sizes.tokens]).to(device)
    token = torch.zeros(sizes.batch, 1, dtype=torch.int64, device=device)
    with torch.no_grad():
        _replay(lambda: [model(token, position, cache)], token, lambda: token + 1)


def classify(device: str) -> None:
    setting = Setting(device, torch.float16)
    stages, image = setting.model(vision.resnet)[:4].eval(), setting.random(1, 3, 224, 224)
    with torch.no_grad():
        _replay(lambda: [stages(image)], image, lambda: setting.random(*image.shape))


def train(device: str) -> None:
    setting = Setting(device, torch.float16)
    block = setting.model(vision.Encoder, 128, 2, 512).eval()  # Dropout would differ.
    x, gradient = setting.random(2, 2, 64, 128)
    weights = list(block.parameters())
    _replay(lambda: torch.autograd.grad(block(x), weights, gradient), x, lambda: x.flip(-1))
