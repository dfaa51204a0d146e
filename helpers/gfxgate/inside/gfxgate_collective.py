"""Runs one all-reduce, with a process for each rank.

Usage: gfxgate_collective.py nccl|gloo RANKS

Exits as soon as a rank fails, since the others would wait for it. The caller ends those.
"""

from __future__ import annotations

import os
import subprocess
import sys
import time
import traceback
from pathlib import Path


def run_ranks(backend: str, size: int) -> int:
    command = [sys.executable, "-B", __file__, backend, str(size)]
    ranks = [subprocess.Popen([*command, str(rank)]) for rank in range(size)]
    while True:
        codes = [rank.poll() for rank in ranks]
        if any(codes) or None not in codes:
            return int(any(codes))
        time.sleep(0.02)


def all_reduce(backend: str, size: int, rank: int) -> None:
    import torch

    if not hasattr(torch.distributed, "init_process_group"):
        return  # A build without process groups; its tests skip themselves.
    store = "file:///" + Path("store").absolute().as_posix().lstrip("/")
    torch.distributed.init_process_group(backend, init_method=store, rank=rank, world_size=size)
    ones = torch.ones(1, device=f"cuda:{rank}" if backend == "nccl" else "cpu")
    torch.distributed.all_reduce(ones)
    if ones.item() != size:
        raise ArithmeticError(f"an all-reduce of {size} ones gives {ones.item()}")
    # A rank that left now could break the connection of one that is still receiving.
    Path(f"done-{rank}").touch()
    while len(list(Path().glob("done-*"))) < size:
        time.sleep(0.02)


def main(backend: str, size: str, rank: str = "") -> int:
    if not rank:
        return run_ranks(backend, int(size))
    try:
        all_reduce(backend, int(size), int(rank))
    except Exception as error:
        cause = traceback.format_exception_only(error)[0].strip()
        print(f"rank {rank}: {cause}", file=sys.stderr, flush=True)
        return 1
    return 0


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))  # Tearing a process group down may hang.
