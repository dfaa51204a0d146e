"""How a model runs: its device, type and memory format, in inference or for a training step."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import _disable_current_modes

from gfxgate_aten import WrongResult

# Without it, most float16 gradients of a mean would be subnormal.
_LOSS_SCALE = 256

unchecked = _disable_current_modes
"""A context in which calls are not checked."""


@dataclass(frozen=True)
class Setting:
    device: str
    dtype: Any
    autocast: bool = False
    """The weights are float32, and autocast chooses the calls that run in `dtype`."""
    channels_last: bool = False

    @classmethod
    def named(cls, name: str, device: str) -> Setting:
        """For a name such as `float32` or `autocast-bfloat16-channels-last`."""
        dtype = name.removeprefix("autocast-").removesuffix("-channels-last")
        return cls(device, getattr(torch, dtype), "autocast" in name, "channels-last" in name)

    @property
    def _kind(self) -> str:
        return self.device.partition(":")[0]

    def placed(self, tensor: Tensor) -> Tensor:
        if tensor.is_floating_point() and not self.autocast:
            tensor = tensor.to(self.dtype)
        if self.channels_last and tensor.dim() == 4:
            tensor = tensor.contiguous(memory_format=torch.channels_last)
        return tensor.to(self.device)

    def random(self, *shape: int) -> Tensor:
        with unchecked():
            return self.placed(torch.randn(shape))

    def integers(self, limit: int, *shape: int) -> Tensor:
        return torch.randint(limit, shape).to(self.device)

    def model(self, make: Callable[..., Any], *args: Any) -> Any:
        """A model with random weights. Checking how it is made would double the time."""
        with unchecked():
            model = make(*args)
            for name, tensor in model.state_dict().items():
                # Norms begin as ones and zeros, which would hide a kernel that ignores them.
                if tensor.dim() == 1 and "norm" in name:
                    tensor.add_(torch.rand_like(tensor) / 2)
            return model._apply(self.placed)

    def autocasting(self) -> Any:
        return torch.autocast(self._kind, self.dtype if self.autocast else None, self.autocast)

    @contextmanager
    def inference(self, model: Any) -> Iterator[None]:
        model.eval()
        with torch.inference_mode(), self.autocasting():
            yield

    def train(self, model: Any, loss: Callable[[], Tensor], optimizer: Any = None) -> None:
        """Run forward and backward, and update twice, so that an update has a state to read."""
        scaled = self.dtype == torch.float16
        scaler = torch.amp.GradScaler(self._kind, _LOSS_SCALE, enabled=scaled and self.autocast)
        with self.autocasting():
            value = loss()
        scaler.scale(value * _LOSS_SCALE if scaled and not self.autocast else value).backward()
        weights = [one for one in model.parameters() if one.grad is not None]
        require_finite("a gradient", *(one.grad for one in weights))
        if optimizer:
            updated = [one for group in optimizer.param_groups for one in group["params"]]
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(updated, 1.0, foreach=True)
            scaler.step(optimizer)
            scaler.update()
            optimizer.step()


def require_finite(what: str, *tensors: Tensor) -> None:
    """Random operators have no reference, and neither has a call whose inputs they spoiled."""
    with unchecked():
        if not all(one.detach().cpu().sum(dtype=torch.float32).isfinite() for one in tensors):
            raise WrongResult(f"{what} of the model is not finite")
