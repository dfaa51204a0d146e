"""A torch whose GPUs are files in the folder $STANDIN_MACHINE.

gpus.json lists them, each with its properties and perhaps its `free_memory`. While a file `sick-N`
exists, kernels on GPU N do what it says: `hang`, `error`, `wrong`, `no-code`, `no-blas` or
`bad-multiply`. `import.py` is run at import.
"""

import json
import os
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from torch import distributed as distributed
from torch import version

__version__ = version.__version__
_machine = Path(os.environ["STANDIN_MACHINE"])
_state = SimpleNamespace(initialized=False, poisoned=False)
if (_machine / "import.py").exists():
    exec((_machine / "import.py").read_text())


def visible():
    """The numbers of the GPUs that this process may see. Like HIP, it aborts on a conflict."""
    names = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")
    if len({os.environ[name] for name in names if name in os.environ}) > 1:
        os.abort()
    numbers = list(range(len(_gpus())))
    # Each mask counts among what the one before left. GPU_DEVICE_ORDINAL filters nothing.
    for mask in (os.environ.get("ROCR_VISIBLE_DEVICES"), os.getenv(names[0], os.getenv(names[1]))):
        if mask is not None:
            asked = [int(word) for word in mask.split(",") if word]
            numbers = [numbers[index] for index in asked if 0 <= index < len(numbers)]
    return numbers


def sicken(how="error"):
    (_machine / f"sick-{visible()[0]}").write_text(how)


def poison():
    _state.initialized = _state.poisoned = True


def _gpus():
    return json.loads((_machine / "gpus.json").read_text())


def _memory(index=0):
    gpu = _gpus()[visible()[index]]
    total = gpu.get("total_memory", 16 << 30)
    return gpu.get("free_memory", total), total


def _kernel(device):
    """Do what the device would do to a kernel, and return its kind of sickness."""
    if device == "cpu":
        return ""
    _state.initialized = True
    if _state.poisoned:
        raise RuntimeError("HIP error: an illegal memory access was encountered")
    path = _machine / f"sick-{visible()[0]}"
    sickness = path.read_text() if path.exists() else ""
    mixed = len({_gpus()[number]["gcnArchName"] for number in visible()}) > 1
    if sickness == "no-code" or mixed:
        raise RuntimeError("HIP error: invalid device function")
    if sickness == "error":
        raise RuntimeError("HIP error: unspecified launch failure")
    if sickness == "hang":
        time.sleep(1000)
    return sickness


class Tensor:
    def __init__(self, rows, device):
        self.rows, self.device = rows, SimpleNamespace(type=device)
        self.sickness = _kernel(device)

    def _pairwise(self, other, combine):
        pairs = zip(self.rows, other.rows, strict=True)
        return Tensor([list(map(combine, *pair)) for pair in pairs], self.device.type)

    def __add__(self, other):
        return self._pairwise(other, lambda a, b: a + b)

    def __mul__(self, other):
        return self._pairwise(other, lambda a, b: a * b + (self.sickness == "bad-multiply"))

    def __matmul__(self, other):
        if self.sickness == "no-blas":
            library = "/venv/rocblas/library/TensileLibrary.dat: No such file or directory"
            print(f"rocBLAS error: Cannot read {library} for GPU arch : gfx1100", file=sys.stderr)
            print(" List of available TensileLibrary Files :", file=sys.stderr)
            print('"TensileLibrary_lazy_gfx942.dat"\n' * 20, file=sys.stderr, flush=True)
            os.abort()
        columns = list(zip(*other.rows, strict=True))
        rows = [[sum(map(float.__mul__, row, column)) for column in columns] for row in self.rows]
        return Tensor(rows, self.device.type)

    def sum(self):
        return Tensor([[sum(map(sum, self.rows)) + (self.sickness == "wrong")]], self.device.type)

    def item(self):
        return self.rows[0][0]

    def tolist(self):
        return self.rows

    def to(self, device):
        return Tensor(self.rows, device)

    def cpu(self):
        return self.to("cpu")


def tensor(rows, device="cpu"):
    return Tensor(rows, device)


def ones(rows, columns=1, device="cpu"):
    return Tensor([[1.0] * columns] * rows, device)


cuda = SimpleNamespace(
    is_available=lambda: bool(visible()),
    is_initialized=lambda: _state.initialized,
    device_count=lambda: len(visible()),
    get_device_properties=lambda index: SimpleNamespace(**_gpus()[visible()[index]]),
    mem_get_info=_memory,
    synchronize=lambda: _kernel("cuda"),
)
