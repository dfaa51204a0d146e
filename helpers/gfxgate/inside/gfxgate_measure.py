"""Times kernels and tries capabilities. Usage: gfxgate_measure.py DEVICE SECONDS [STEP...]

A step is a kernel's name, for one round of it, or a capability's. With none, all are taken. A line
of JSON is printed before and after each, so the last line names a step that ended the process.
A step that takes more than SECONDS ends the process, and so does one that leaves the GPU dead.
"""

from __future__ import annotations

import faulthandler
import json
import os
import re
import sys
import traceback
import warnings
from typing import Any

sys.path.insert(0, os.path.dirname(__file__))  # A portable Python leaves this folder out.

import gfxgate_capabilities
import gfxgate_timings
from gfxgate_gpu import GpuCheck

_ROUNDS = 3
_NO_MEMORY = re.compile(r"(?i)out.?of.?memory|alloc.?failed")
"""In the words of torch, the runtime, the BLAS libraries and MIOpen."""


def report(**fields: object) -> None:
    print("\n" + json.dumps(fields), flush=True)


def take(step: str, device: str) -> dict[str, Any]:
    try:
        if step in gfxgate_timings.KERNELS:
            return {"timing": gfxgate_timings.one_round(gfxgate_timings.KERNELS[step], device)}
        gfxgate_capabilities.available(device)[step](device)
    except gfxgate_capabilities.Missing as error:
        return {"error": str(error)}
    except gfxgate_capabilities.CannotTry as error:
        return {"error": str(error), "tried": False}
    except Exception as error:
        text = traceback.format_exception_only(error)[0].strip()
        return {"error": text, "tried": not _NO_MEMORY.search(text)}
    return {}


def main(device: str, seconds: str, *asked: str) -> None:
    warnings.simplefilter("ignore")
    gpu = GpuCheck(device != "cpu")
    # A kernel's rounds are apart, so that a brief load on the device cannot slow them all.
    steps = asked or [
        *list(gfxgate_timings.KERNELS) * _ROUNDS,
        *gfxgate_capabilities.available(device),
    ]
    for number, step in enumerate(steps, 1):
        fields = {"step": step, "timed": step in gfxgate_timings.KERNELS, "rest": steps[number:]}
        report(**fields, ended=False)
        faulthandler.dump_traceback_later(min(float(seconds), 1e6), exit=True)
        result = take(step, device)
        report(**fields, ended=True, **result)
        if "error" in result and gpu.is_dead(compute=True):
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
    os._exit(0)  # Tearing torch down takes a while, and on Windows may never end.
