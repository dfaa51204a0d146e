"""Looks at the torch of this environment, and tries it on a device.

Usage: gfxgate_probe.py [describe] [list] [memory] [cpu | cuda] [CHECKS.py]
       gfxgate_probe.py find

Prints all it knows as a line of JSON before each stage, so the last line says where it stopped.
"""

from __future__ import annotations

import gc
import importlib.util
import json
import os
import re
import runpy
import sys
import traceback
from typing import Any

found: dict[str, Any] = {"stage": "start"}


def reach(stage: str) -> None:
    found["stage"] = stage
    print("\n" + json.dumps(found), flush=True)


def installed_packages() -> dict[str, str]:
    """Versions by name. Parsing all of each package's metadata would take far longer."""
    import importlib.metadata

    packages = {}
    for package in reversed(list(importlib.metadata.distributions())):
        text = package.read_text("METADATA") or package.read_text("PKG-INFO") or ""
        name, version = (re.search(rf"(?m)^{key}: *(\S+)", text) for key in ("Name", "Version"))
        if name and version:
            packages[name[1].lower().replace("_", "-")] = version[1]
    return packages


def describe(torch: Any) -> None:
    hip, cuda = (getattr(torch.version, name, None) for name in ("hip", "cuda"))
    found["python"] = f"{sys.version_info.major}.{sys.version_info.minor}"
    found["commit"] = getattr(torch.version, "git_version", None) or ""
    found["kind"] = "rocm" if hip else "cuda" if cuda else "cpu"
    found["rocm"] = getattr(torch.version, "rocm", None) or hip or ""
    found["version"] = str(torch.__version__)
    # torch.cuda.get_arch_list() gives nothing unless a GPU works.
    flags = getattr(getattr(torch, "_C", None), "_cuda_getArchFlags", None)
    found["built_for"] = re.findall(r"(?:gfx|sm_)[\w-]+", flags() or "") if flags else []
    distributed = getattr(torch, "distributed", None)
    if distributed and distributed.is_available():
        built = {"nccl": distributed.is_nccl_available(), "gloo": distributed.is_gloo_available()}
        found["backends"] = ["test", *(name for name in built if built[name])]


def identity_of(gpu: Any) -> str:
    """A GPU's PCI address and UUID. Older builds give no address, and some Radeons no UUID."""
    parts = []
    if hasattr(gpu, "pci_bus_id"):
        domain, device = (getattr(gpu, f"pci_{part}_id", 0) for part in ("domain", "device"))
        parts.append(f"{domain:04x}:{gpu.pci_bus_id:02x}:{device:02x}")
    if (uuid := str(getattr(gpu, "uuid", ""))).strip("0-"):
        parts.append(uuid)
    return " ".join(parts)


def list_gpus(torch: Any) -> None:
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    found["gpus"] = [
        {
            "name": gpu.name,
            "target": gpu.gcnArchName if torch.version.hip else f"sm_{gpu.major}{gpu.minor}",
            "memory": getattr(gpu, "total_memory", 0),
            "integrated": bool(getattr(gpu, "is_integrated", False)),
            "identity": identity_of(gpu),
        }
        for gpu in map(torch.cuda.get_device_properties, range(count))
    ]


def run_kernel(torch: Any, device: str) -> None:
    ones = torch.ones(8, 8, device=device)
    total = (ones @ ones).sum().item()
    if total != 512:
        raise ArithmeticError(f"wrong result: a matrix product sums to {total}, not 512")


def main(stages: list[str]) -> None:
    gc.disable()  # This process is brief, and importing torch leaves next to no garbage.
    spec = importlib.util.find_spec("torch")
    # A bare folder named torch, as a removed wheel may leave, has no origin.
    found["site"] = os.path.dirname(os.path.dirname(spec.origin)) if spec and spec.origin else ""
    if "describe" in stages:
        found["packages"] = installed_packages()
    reach("import")
    if not found["site"] or stages == ["find"]:
        return
    import torch

    for stage in stages:
        if stage == "describe":
            describe(torch)
        elif stage == "list":
            reach(stage)
            list_gpus(torch)
        elif stage == "memory":
            reach(stage)
            if hasattr(torch.cuda, "mem_get_info"):
                found["free_memory"], found["memory"] = torch.cuda.mem_get_info()
        elif stage in ("cpu", "cuda"):
            reach(stage)
            run_kernel(torch, stage)
        else:
            for name, check in runpy.run_path(stage).items():
                if name.startswith("test_"):
                    reach(name)
                    check("cuda")
    reach("done")


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except Exception as error:
        found["error"] = traceback.format_exception_only(error)[0].strip()
        found["wrong_result"] = isinstance(error, ArithmeticError)
        reach(found["stage"])
    os._exit(0)  # Tearing torch down takes a while, and on Windows may never end.
