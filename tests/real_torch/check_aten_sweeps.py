"""The table of kernels covers what it says, and skips what a chip cannot do."""

import itertools
from types import SimpleNamespace
from unittest import SkipTest

import pytest
import torch

import test_smoke_kernels
from gfxgate_aten import Checker, WrongResult
from gfxgate_aten.mismatches import layout_of
from gfxgate_cases import Case, sweeps
from gfxgate_cases.sweeps.operands import Operands

SWEEPS = [sweep for area in sweeps.AREAS for sweep in area.SWEEPS]
CASES = {case.name: case for case in sweeps.cases()}


def test_each_case_has_its_own_name_and_a_test_function():
    assert len(CASES) == sum(len(sweep.dtypes) for sweep in SWEEPS)
    assert all(hasattr(test_smoke_kernels, f"test_{case.area}") for case in CASES.values())


def test_every_two_values_of_a_sweep_meet():
    for sweep in SWEEPS:
        factors = {"size": sweep.sizes, "dtype": sweep.dtypes, "layout": sweep.layouts}
        factors |= {
            f"option {name}": one for name, one in {**sweep.options, **sweep.crossed}.items()
        }
        points = [
            point._asdict() | {f"option {name}": value for name, value in point.options.items()}
            for point in sweep.points()
        ]
        for one, other in itertools.combinations(factors, 2):
            met = [(point[one], point[other]) for point in points]
            wanted = itertools.product(factors[one], factors[other])
            assert [pair for pair in wanted if pair not in met] == [], sweep.name


@pytest.mark.parametrize(
    ("layout", "shape", "seen"),
    [
        ("plain", (5, 7), ""),
        ("transposed", (3, 5, 7), "transposed"),
        ("transposed", (2, 3, 5, 7), "channels-last"),
        ("sliced", (5, 7), "strided"),
        ("stepped", (7,), "strided"),
        ("unaligned", (5, 7), "unaligned"),
        ("plain", (3, 2**20), ""),
    ],
)
def test_an_operand_has_its_layout_and_random_values(layout, shape, seen):
    x = Operands("cpu", shape, torch.float32, layout)()
    assert (x.shape, layout_of(x)) == (shape, seen)
    assert x.flatten()[-7:].unique().numel() == 7


@pytest.mark.parametrize(
    ("name", "supported", "unsupported"),
    [
        ("int-mm-int8", "gfx90a:sramecc+:xnack-", "gfx1030"),
        ("scaled-mm-float8_e4m3fn", "gfx1201", "gfx942"),
        ("scaled-mm-float8_e4m3fnuz", "gfx942", "gfx1100"),
    ],
)
def test_what_a_chip_lacks_is_a_skip(monkeypatch, name, supported, unsupported):
    gpu, tried = SimpleNamespace(gcnArchName=unsupported), []
    monkeypatch.setattr(torch.version, "hip", "7.1")
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: gpu)
    monkeypatch.setattr(sweeps.sweep.Sweep, "_try", lambda *point: tried.append(point))
    with pytest.raises(SkipTest, match=f"{unsupported} is not known to support"):
        CASES[name].body("cuda")
    assert not tried
    gpu.gcnArchName = supported
    CASES[name].body("cuda")
    assert tried


@pytest.mark.parametrize(
    ("asked", "outcome"), [("64.00 MiB", SkipTest), ("100.00 GiB", torch.OutOfMemoryError)]
)
def test_a_full_gpu_is_a_skip_but_an_absurd_request_is_not(asked, outcome):
    def body(device):
        raise torch.OutOfMemoryError(f"HIP out of memory. Tried to allocate {asked}.")

    with pytest.raises(outcome):
        Case("product", "large", body).run("cpu")


class Spoiling(Checker):
    def __init__(self, operator, spoil):
        super().__init__("cpu")
        self.operator, self.spoil = operator, spoil

    def execute(self, call, args, kwargs):
        result = super().execute(call, args, kwargs)
        if call.name == self.operator:
            self.spoil(result)
        return result


@pytest.mark.parametrize(
    ("name", "operator", "spoil"),
    [
        ("normal_-bfloat16", "normal", lambda out: out.mul_(1.2)),
        ("uniform_-float16", "uniform", lambda out: out[..., -1].fill_(torch.nan)),
        ("normal_-float32", "normal", lambda out: out[32:64].copy_(out[: len(out[32:64])])),
        ("dropout-float32", "bernoulli", lambda out: out.fill_(1)),
        ("randperm-int64", "randperm", lambda out: out[0].copy_(out[1])),
        ("multinomial-float32", "multinomial", lambda out: out[-1].zero_()),
    ],
)
def test_wrong_random_numbers_are_found(name, operator, spoil):
    with pytest.raises(WrongResult, match="drew wrong numbers"):
        CASES[name].run("cpu", Spoiling(operator, spoil))


def test_a_write_between_the_rows_of_a_slice_is_found():
    def overrun(out):
        if out.stride(0) > out.shape[1] > 1:
            out.as_strided([1], [1], out.storage_offset() + out.shape[1]).zero_()

    with pytest.raises(WrongResult, match=r"outside its output\noutput: float16\[33, 41\] strides"):
        CASES["addmm_-float16"].run("cpu", Spoiling("addmm", overrun))


def test_a_conversion_that_truncates_is_found():
    def truncating(self, call, args, kwargs):
        if call.name == "_to_copy" and kwargs["dtype"] == torch.bfloat16:
            args = [(args[0].view(torch.int32) & -0x10000).view(torch.float32)]
        return call.op(*args, **kwargs)

    with pytest.raises(WrongResult, match=r"aten\._to_copy gave"):
        CASES["to-float32"].run("cpu", type("Truncating", (Checker,), {"execute": truncating})())


def test_sound_calls_that_are_put_together_wrongly_are_found(monkeypatch):
    def without_mask(query, key, value, mask, **options):
        return sound(query, key, value, mask if query.dtype == torch.float64 else None, **options)

    sound = torch.nn.functional.scaled_dot_product_attention
    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", without_mask)
    with pytest.raises(WrongResult, match=r"none of its aten calls did\nbfloat16.*mask=bias"):
        CASES["masked-bfloat16"].run("cpu")


def test_a_gradient_that_is_wrong_only_beside_frozen_parameters_is_found():
    def spoil(gradients):
        if gradients[0] is not None and gradients[1] is None:
            gradients[0].mul_(1.1)

    with pytest.raises(WrongResult, match=r"weight=float32\[.*output_mask=\[True, False, False"):
        CASES["layer_norm-2d-float32"].run("cpu", Spoiling("native_layer_norm_backward", spoil))


def test_a_maximum_that_loses_a_nan_is_found():
    with pytest.raises(WrongResult, match=r"aten\.amax gave"):
        CASES["amax-float32"].run("cpu", Spoiling("amax", torch.Tensor.nan_to_num_))
