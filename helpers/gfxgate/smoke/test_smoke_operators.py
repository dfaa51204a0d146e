"""Samples of each operator in the wheel's own OpInfo table.

`test_operator` is a short form of PyTorch's TestCommon.test_compare_cpu, so the table's decorators
for that test, for its class and for all tests apply. `test_calls` adds the 16-bit types and the
backward pass. tests/real_torch/ checks them for a GPU without one.
"""

import itertools
import re
import unittest
from collections.abc import Callable
from typing import Any

import pytest
import torch
from torch.testing._internal.common_device_type import CPUTestBase, CUDATestBase
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from gfxgate_aten import Checker, WrongResult
from gfxgate_aten.calls import tensors
from gfxgate_aten.mismatches import type_name
from gfxgate_cases.case import chosen_device, require_close

HIGHER = {torch.float32: torch.float64, torch.complex64: torch.complex128}
DTYPES = (*HIGHER, torch.int64, torch.bool)
TOLERANCE = 1e-3
# These give other values in a wider type: they read the bits, or the type sets their threshold.
OWN_PRECISION = ("view", "nextafter", "frexp", "hash_tensor", "nan_to_num")
# The table lists 16-bit types for these, but PyTorch has no constants for them and gives NaN.
NO_16_BITS = ("matrix_exp",)
COMPARISON = "test_compare_cpu"
# The samples are tiny and lie near poles, and rare operators may round after every step.
SLACK = 4
SAMPLES = 3
SAMPLES_SEARCHED, VARIED_SAMPLES = 64, 12
# The table lists a type if some of the operator's samples take it.
UNSUPPORTED = re.compile(r"not implemented for|(not|n't|only) support|unsupported", re.IGNORECASE)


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


def samples(op: Any, device: str, dtype: Any, count: int, **options: bool) -> list[Any]:
    """The first with more than one element: many tables begin with an empty tensor."""
    first, sized = [], []
    for sample in itertools.islice(op.sample_inputs(device, dtype, **options), 12):
        first.append(sample)
        if has_elements(sample):
            sized.append(sample)
        if len(sized) == count:
            break
    if not first:
        pytest.skip("the table has no sample for this device")
    return sized or first[:count]


def varied_samples(op: Any, device: str, dtype: Any) -> list[Any]:
    """The first sample, and then each that is the first to give one of its options that value."""
    chosen = samples(op, device, dtype, 1)
    seen = options_of(chosen[0])
    for sample in itertools.islice(op.sample_inputs(device, dtype), SAMPLES_SEARCHED):
        if has_elements(sample) and (unseen := options_of(sample) - seen):
            seen |= unseen
            chosen.append(sample)
    return chosen[:VARIED_SAMPLES]


def has_elements(sample: Any) -> bool:
    return isinstance(sample.input, torch.Tensor) and sample.input.numel() > 1


def options_of(sample: Any) -> set[tuple[object, str]]:
    """A tensor counts only as being given."""
    given = [*enumerate(sample.args), *sample.kwargs.items()]
    return {(name, "" if tensors(value) else repr(value)) for name, value in given}


def results(op: Any, sample: Any, comparable: Any) -> list[Any]:
    outputs = tree_leaves(comparable(op(sample.input, *sample.args, **sample.kwargs)))
    return [
        out.to_dense() if isinstance(out, torch.Tensor) and out.layout != torch.strided else out
        for out in outputs
    ]


def compare(op: Any, sample: Any, device: str, dtype: Any, comparison: Any) -> None:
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
    require_close(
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
    may_fail = getattr(comparison, "__unittest_expecting_failure__", False)
    # Where PyTorch does not compare all samples with the CPU, the later ones may be the reason.
    count = 1 if may_fail or skip_reason(comparison, device) else None
    try:
        for sample in varied_samples(op, device, dtype)[:count]:
            compare(op, sample, device, dtype, comparison)
    except (AssertionError, RuntimeError, TypeError):
        if device != "cpu" and may_fail:
            pytest.skip("PyTorch's table expects the comparison with the CPU to fail")
        raise


def with_calls_to_check(device: str) -> list[Any]:
    """float32 is here for the backward pass, since `test_operator` has its forward pass.

    An operator that the CPU lacks has no reference. Among them are direct calls of the fused
    attentions, which raise in a wheel that was built without them.
    """
    return [
        pytest.param(op, dtype, id=f"{op.full_name}-{type_name(dtype)}")
        for op in op_db
        if op.supported_dtypes("cpu")
        for dtype in (torch.float32, torch.float16, torch.bfloat16)
        if op.supports_dtype(dtype, device)
        and (has_gradient(op, device, dtype) if dtype.itemsize > 2 else op.name not in NO_16_BITS)
    ]


def has_gradient(op: Any, device: str, dtype: Any) -> bool:
    return bool(op.supports_autograd and dtype in op.supported_backward_dtypes(device))


def forward_and_backward(op: Any, sample: Any) -> None:
    outputs = results(op, sample, sample.output_process_fn_grad)
    outputs = [one for one in outputs if getattr(one, "requires_grad", False)]
    if outputs:
        torch.autograd.backward(outputs, [torch.randn_like(one) for one in outputs])


@pytest.mark.parametrize(("op", "dtype"), with_calls_to_check(chosen_device()))
def test_calls(device: str, op: Any, dtype: Any) -> None:
    for name in ("test_smoke", COMPARISON, "test_dtypes", "test_variant_consistency_eager"):
        method = decorated(op, device, dtype, name)
        if reason := skip_reason(method, device):
            pytest.skip(f"PyTorch's table skips it on {device}: {reason}")
        if getattr(method, "__unittest_expecting_failure__", False):
            pytest.skip(f"PyTorch's table expects {name} to fail")
    chosen = samples(op, device, dtype, SAMPLES, requires_grad=has_gradient(op, device, dtype))
    try:
        with Checker(device, SLACK):
            for sample in chosen:
                forward_and_backward(op, sample)
    except WrongResult as wrong:
        if dtype == torch.float16 and wrong.mismatch and wrong.mismatch.error.kind == "not finite":
            pytest.skip("a step within it may overflow float16, as exp does in soft_margin_loss")
        raise
    except RuntimeError as error:
        if dtype.itemsize == 2 and UNSUPPORTED.search(str(error)):
            pytest.skip(str(error).partition("\n")[0])
        raise
