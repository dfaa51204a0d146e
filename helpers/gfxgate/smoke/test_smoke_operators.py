"""One sample of each operator in the wheel's own OpInfo table, against the CPU in 64 bits.

This is a short form of PyTorch's TestCommon.test_compare_cpu, so the table's decorators for that
test, for its class and for all tests apply. tests/real_torch/ checks it for a GPU without one.
"""

import itertools
import unittest
from collections.abc import Callable
from typing import Any

import pytest
import torch
from torch.testing._internal.common_device_type import CPUTestBase, CUDATestBase
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

HIGHER = {torch.float32: torch.float64, torch.complex64: torch.complex128}
DTYPES = (*HIGHER, torch.int64, torch.bool)
TOLERANCE = 1e-3
# These give other values in a wider type: they read the bits, or the type sets their threshold.
OWN_PRECISION = ("view", "nextafter", "frexp", "hash_tensor", "nan_to_num")
COMPARISON = "test_compare_cpu"


class RandomnessDetector(TorchDispatchMode):  # type: ignore[misc]
    """Each device has a generator of its own, so the same seed gives other numbers."""

    found = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.found |= torch.Tag.nondeterministic_seeded in func.tags
        return func(*args, **(kwargs or {}))


def decorated(op: Any, device: str, dtype: Any, test_name: str = "test_smoke") -> Any:
    """An empty test method with the decorators that the table gives to a test of that name."""

    def method(case: Any) -> None:
        pass

    parameters = {"op": op, "device": device, "dtype": dtype}
    for decorator in op.get_decorators("TestCommon", test_name, device, dtype, parameters):
        method = decorator(method)
    return method


def skip_reason(method: Callable[[Any], None], device: str) -> str:
    """Why the method's decorators skip it on this device, or nothing."""
    case = CPUTestBase() if device == "cpu" else CUDATestBase()
    case.no_magma, case.no_cudnn = not torch.cuda.has_magma, not torch.backends.cudnn.is_available()
    try:
        method(case)
    except unittest.SkipTest as skip:
        return str(skip) or "no reason given"
    return ""


def tolerances(method: Any, dtype: Any) -> dict[str, float]:
    atol, rtol = getattr(method, "tolerance_overrides", {}).get(dtype, (0, 0))
    precision = getattr(method, "precision_overrides", {}).get(dtype, 0)
    return {"atol": max(TOLERANCE, atol, precision), "rtol": max(TOLERANCE, rtol)}


def widened(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.detach().to("cpu", HIGHER.get(value.dtype, value.dtype), copy=True)
    return HIGHER.get(value, value)


def copied(value: Any) -> Any:
    return value.detach().to("cpu", copy=True) if isinstance(value, torch.Tensor) else value


def a_sample(op: Any, device: str, dtype: Any) -> Any:
    """The first with more than one element: many tables begin with an empty tensor."""
    samples = list(itertools.islice(op.sample_inputs(device, dtype), 12))
    if not samples:
        pytest.skip("the table has no sample for this device")
    sized = (s for s in samples if isinstance(s.input, torch.Tensor) and s.input.numel() > 1)
    return next(sized, samples[0])


def results(op: Any, sample: Any, comparable: Any) -> list[Any]:
    outputs = tree_leaves(comparable(op(sample.input, *sample.args, **sample.kwargs)))
    return [
        out.to_dense() if isinstance(out, torch.Tensor) and out.layout != torch.strided else out
        for out in outputs
    ]


def compare(op: Any, device: str, dtype: Any, comparison: Any) -> None:
    sample = a_sample(op, device, dtype)
    can_widen = HIGHER.get(dtype) in op.supported_dtypes("cpu") and op.name not in OWN_PRECISION
    reference = sample.transform(widened if can_widen else copied)
    if "device" in reference.kwargs:
        reference.kwargs["device"] = "cpu"

    # This takes the free signs out of decompositions.
    comparable = sample.output_process_fn_grad
    got = results(op, sample, comparable)
    with RandomnessDetector() as randomness:
        expected = results(op, reference, comparable)
    # The table skips the comparison where a result is uninitialised or in no fixed order.
    if randomness.found or skip_reason(comparison, device):
        got, expected = ([getattr(out, "shape", ()) for out in outs] for outs in (got, expected))
    torch.testing.assert_close(
        got,
        expected,
        equal_nan=True,
        check_device=False,
        check_dtype=False,
        **tolerances(comparison, dtype),
    )


@pytest.mark.parametrize("op", op_db, ids=lambda op: op.full_name)
def test_operator(device: str, op: Any) -> None:
    on_cpu = op.supported_dtypes("cpu")
    dtype = next((one for one in DTYPES if one in on_cpu and op.supports_dtype(one, device)), None)
    if dtype is None:
        pytest.skip("the table lists no type for it on both the CPU and this device")
    for side in dict.fromkeys([device, "cpu"]):
        if reason := skip_reason(decorated(op, side, dtype), side):
            pytest.skip(f"PyTorch's table skips it on {side}: {reason}")

    comparison = decorated(op, device, dtype, COMPARISON)
    try:
        compare(op, device, dtype, comparison)
    except (AssertionError, RuntimeError, TypeError):
        if device != "cpu" and getattr(comparison, "__unittest_expecting_failure__", False):
            pytest.skip("PyTorch's table expects the comparison with the CPU to fail")
        raise
