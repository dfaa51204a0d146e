"""One sample of each operator in the wheel's own OpInfo table, against the CPU in 64 bits."""

import itertools
from typing import Any

import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves

HIGHER = {torch.float32: torch.float64, torch.complex64: torch.complex128}
DTYPES = (*HIGHER, torch.int64, torch.bool)
# These give other values in a wider type: they read the bits, or the type sets their threshold.
OWN_PRECISION = ("view", "nextafter", "frexp", "hash_tensor", "nan_to_num")


def widened(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.detach().to("cpu", HIGHER.get(value.dtype, value.dtype), copy=True)
    return HIGHER.get(value, value)


def copied(value: Any) -> Any:
    return value.detach().to("cpu", copy=True) if isinstance(value, torch.Tensor) else value


def has_no_fixed_answer(op: Any) -> bool:
    """Random and uninitialised results, by the table's own word. Only their shapes can agree."""
    return any(getattr(note, "test_name", "") == "test_compare_cpu" for note in op.skips)


def a_sample(op: Any, device: str, dtype: Any) -> Any:
    """The first with more than one element: many tables begin with an empty tensor."""
    samples = list(itertools.islice(op.sample_inputs(device, dtype), 12))
    if not samples:
        pytest.skip("the table has no sample for this device")
    sized = (s for s in samples if isinstance(s.input, torch.Tensor) and s.input.numel() > 1)
    return next(sized, samples[0])


def results(op: Any, sample: Any, comparable: Any) -> list[Any]:
    try:
        outputs = tree_leaves(comparable(op(sample.input, *sample.args, **sample.kwargs)))
    except RuntimeError as error:
        if "compiling PyTorch with MAGMA" in str(error):
            pytest.skip("this wheel was built without MAGMA, which is optional")
        raise
    return [
        out.to_dense() if isinstance(out, torch.Tensor) and out.layout != torch.strided else out
        for out in outputs
    ]


@pytest.mark.parametrize("op", op_db, ids=lambda op: op.full_name)
def test_operator(device: str, op: Any) -> None:
    on_cpu = op.supported_dtypes("cpu")
    dtype = next((one for one in DTYPES if one in on_cpu and op.supports_dtype(one, device)), None)
    if dtype is None or op.name.startswith("jiterator"):
        pytest.skip("the CPU has no such operator to compare with")
    sample = a_sample(op, device, dtype)
    can_widen = HIGHER.get(dtype) in on_cpu and op.name not in OWN_PRECISION
    reference = sample.transform(widened if can_widen else copied)
    if "device" in reference.kwargs:
        reference.kwargs["device"] = "cpu"

    # This takes the free signs out of decompositions.
    comparable = sample.output_process_fn_grad
    got, expected = results(op, sample, comparable), results(op, reference, comparable)
    if has_no_fixed_answer(op):
        got, expected = ([getattr(out, "shape", ()) for out in outs] for outs in (got, expected))
    torch.testing.assert_close(
        got, expected, rtol=1e-3, atol=1e-3, equal_nan=True, check_device=False, check_dtype=False
    )
