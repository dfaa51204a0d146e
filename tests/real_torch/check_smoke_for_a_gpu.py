"""The smoke suite must pass on a healthy GPU. This checks what can be checked without one.

Run it with the Python of a venv that has a real CUDA or ROCm build of torch:

    VENV/bin/python -m pytest tests/real_torch

Each operator is tested as for device `cuda` on ROCm. The device's side really runs on the CPU, but
only with the kernels that the wheel's dispatch table has for the GPU, and with other random numbers.
"""

import os
import sys
from pathlib import Path

os.environ["PYTORCH_TEST_WITH_ROCM"] = "1"  # The table reads it on import.
sys.path.insert(0, str(Path(__file__).parents[2] / "helpers" / "gfxgate" / "smoke"))

import conftest as smoke_conftest  # It sets a flag that importing the table freezes.

# isort: split
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import test_smoke_operators as smoke

OPS = {op.full_name: op for op in smoke.op_db}
GPU_KEYS = {torch.strided: "CUDA", torch.sparse_coo: "SparseCUDA"}
# Composite operators choose these because the tensors are on the CPU.
CHOSEN_FOR_THE_CPU = ("_for_cpu", "mkldnn", "_nnpack")


class NoGpuKernel(Exception):
    pass


class AsOnGpu(TorchDispatchMode):
    def __init__(self, op_name, error):
        super().__init__()
        self.op_name, self.error = op_name, error

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.name(), kwargs or {}
        layouts = {x.layout for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)}
        layout = next(iter(layouts - {torch.strided}), torch.strided)
        key = GPU_KEYS.get(layout, "SparseCsrCUDA")
        exempt = any(word in name and word not in self.op_name for word in CHOSEN_FOR_THE_CPU)
        if not (exempt or torch._C._dispatch_has_computed_kernel_for_dispatch_key(name, key)):
            raise NoGpuKernel(f"{name} has no {key} kernel")
        if torch.Tag.nondeterministic_seeded in func.tags:
            torch.rand(17)  # Leave the CPU's stream, even if the operator has just set the seed.
        result = func(*args, **kwargs)
        return result + self.error if self.error else result


@pytest.fixture
def as_on_gpu(monkeypatch):
    """Runs the smoke test of an operator. `error` is added to what each kernel returns."""
    assert torch.version.cuda or torch.version.hip, "this torch has no GPU kernels to look up"
    varied_samples, results = smoke.varied_samples, smoke.results

    def run(name, error=0):
        on_device = []

        def samples_on_cpu(op, device, dtype):
            on_device.extend(varied_samples(op, "cpu", dtype))
            return on_device

        def emulated_results(op, sample, comparable):
            if not any(sample is one for one in on_device):
                return results(op, sample, comparable)
            with AsOnGpu(name, error):
                return results(op, sample, comparable)

        monkeypatch.setattr(smoke, "varied_samples", samples_on_cpu)
        monkeypatch.setattr(smoke, "results", emulated_results)
        torch.manual_seed(0)
        smoke.test_operator("cuda", OPS[name])

    return run


@pytest.mark.parametrize("name", OPS)
def test_a_healthy_gpu_passes(as_on_gpu, name):
    as_on_gpu(name)


@pytest.mark.parametrize("name", ["add", "mm", "exp", "nn.functional.conv2d", "cumsum"])
def test_a_wrong_result_fails(as_on_gpu, name):
    with pytest.raises((AssertionError, pytest.skip.Exception), match="not close"):
        as_on_gpu(name, error=1)


def test_the_samples_of_an_operator_vary_its_options():
    chosen = smoke.varied_samples(OPS["nn.functional.gelu"], "cpu", torch.float32)
    assert [sample.kwargs["approximate"] for sample in chosen] == ["none", "tanh"]


def test_without_the_tables_decorators_a_missing_kernel_is_found(as_on_gpu, monkeypatch):
    monkeypatch.setattr(OPS["sparse.mm.reduce"], "decorators", ())
    with pytest.raises(NoGpuKernel):
        as_on_gpu("sparse.mm.reduce")


@pytest.mark.parametrize("name", ["randn", "randint"])
def test_without_the_tags_the_random_streams_differ(as_on_gpu, monkeypatch, name):
    never = property(lambda self: False, lambda self, value: None)
    monkeypatch.setattr(smoke.RandomnessDetector, "found", never)
    with pytest.raises(AssertionError, match="not close"):
        as_on_gpu(name)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_wrong_gradient_of_a_sample_fails(monkeypatch, dtype):
    class Spoiling(smoke.Checker):
        def execute(self, call, args, kwargs):
            result = super().execute(call, args, kwargs)
            return -result if call.name == "elu_backward" else result

    smoke.test_calls("cpu", OPS["nn.functional.elu"], dtype)
    monkeypatch.setattr(smoke, "Checker", Spoiling)
    with pytest.raises(AssertionError, match="elu_backward gave a wrong result"):
        smoke.test_calls("cpu", OPS["nn.functional.elu"], dtype)


def test_what_the_table_skips_on_rocm_is_skipped(as_on_gpu):
    with pytest.raises(pytest.skip.Exception, match="table skips it on cuda"):
        as_on_gpu("linalg.ldl_solve")


@pytest.mark.parametrize(
    ("message", "outcome"),
    [
        ("cholesky on a CUDA tensor requires compiling PyTorch with MAGMA.", pytest.skip.Exception),
        ("ldl_factor: MAGMA library not found in compilation.", pytest.skip.Exception),
        ("MAGMA error: out of memory", RuntimeError),
    ],
)
def test_only_the_absence_of_magma_is_a_skip(message, outcome):
    def fails():
        raise RuntimeError(message)

    with pytest.raises(outcome):
        smoke_conftest.skipping_without_magma(fails)()
