"""Process groups. A file `collective` names their fault, such as `error`, `hang` or `wrong`."""

import os
import time
from pathlib import Path

_group = {}


def is_available():
    return True


is_nccl_available = is_gloo_available = is_available


def init_process_group(backend, *, init_method, rank, world_size):
    path = Path(os.environ["STANDIN_MACHINE"], "collective")
    sickness = path.read_text() if path.exists() else ""
    if sickness == "error" and rank == 1:
        raise RuntimeError("NCCL error: unhandled system error")
    if sickness == "no-code":
        raise RuntimeError("NCCL error: Cuda failure 'invalid kernel file'")
    if sickness == "logs-no-code":
        print("NCCL WARN Cuda failure 'invalid kernel file'", flush=True)
        raise RuntimeError("NCCL error: unhandled cuda error")
    if sickness in ("error", "hang"):  # The other ranks wait for rank 1.
        time.sleep(1000)
    _group.update(size=world_size, wrong=sickness == "wrong" and rank == 1)


def all_reduce(tensor):
    factor = 1 if _group["wrong"] else _group["size"]
    tensor.rows = [[value * factor for value in row] for row in tensor.rows]
