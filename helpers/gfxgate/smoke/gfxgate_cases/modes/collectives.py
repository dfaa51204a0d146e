"""A process group of one, which trainers and servers start even on a single GPU."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import SkipTest, mock

import torch
from torch import Tensor, nn
from torch import distributed as group

from gfxgate_aten import WrongResult

_BACKEND = "nccl"
# TheRock builds no RCCL for these, although a wheel for several targets has the library.
_WITHOUT_RCCL = "gfx1103", "gfx1150", "gfx1152", "gfx1153"
# On Instinct cards with old firmware, RCCL refuses to start without the second.
_VARIABLES = {"NCCL_SOCKET_IFNAME": "lo", "HSA_NO_SCRATCH_RECLAIM": "1"}


@contextmanager
def _joined() -> Iterator[None]:
    """Its store is a file and its interface is the loopback, so it needs no network."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, _VARIABLES):
        store = group.FileStore(os.path.join(folder, "store"), 1)
        group.init_process_group(_BACKEND, store=store, rank=0, world_size=1)
        try:
            yield
        except group.DistBackendError as error:
            if "ncclSystemError" in str(error):
                raise SkipTest("the system refused RCCL a socket or shared memory") from error
            raise
        finally:
            group.destroy_process_group()


def _require_equal(name: str, got: Tensor, expected: Tensor) -> None:
    if wrong := int((got.cpu() != expected).sum()):
        raise WrongResult(
            f"{name} gave a wrong result in a process group of one\n"
            f"error: {wrong} of {expected.numel()} elements, in {expected.dtype}"
        )


def _exchange(values: Tensor, device: str) -> None:
    """With one rank, every collective gives back what it was given."""
    for name in ("all_gather_into_tensor", "reduce_scatter_tensor", "all_to_all_single"):
        received = torch.zeros_like(values, device=device)
        getattr(group, name)(received, values.to(device))
        _require_equal(name, received, values)
    # A sum over one rank is only a copy, but a mean launches a kernel.
    for reduction in (group.ReduceOp.SUM, group.ReduceOp.AVG):
        reduced = values.to(device, copy=True)
        group.all_reduce(reduced, reduction)
        _require_equal("all_reduce", reduced, values)


def group_of_one(device: str) -> None:
    if not (group.is_available() and group.is_nccl_available()):
        raise SkipTest("this wheel was built without RCCL or NCCL, as those for Windows are")
    target = torch.cuda.get_device_properties(0).gcnArchName.partition(":")[0]
    if target in _WITHOUT_RCCL:
        raise SkipTest(f"RCCL does not support {target}")
    with _joined():
        for dtype in (torch.float32, torch.float16, torch.bfloat16):
            for size in (7, (1 << 20) + 1):
                _exchange(torch.randint(1, 100, [size]).to(dtype), device)
        layer = nn.Linear(64, 64).to(device)
        parallel = nn.parallel.DistributedDataParallel(layer)
        parallel(torch.ones(8, 64, device=device)).sum().backward()
        _require_equal("DistributedDataParallel", layer.weight.grad, torch.full([64, 64], 8.0))
