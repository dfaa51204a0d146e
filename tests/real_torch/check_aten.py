"""The check of one aten call passes what is sound, and finds and describes what is not."""

import math
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch import bfloat16, float16, float32
from torch.nn import functional as F

from gfxgate_aten import Call, Checker, Unchecked, WrongResult, check, families, verify
from gfxgate_aten.calls import tensors

aten = torch.ops.aten
PACKAGE = Path(__file__).parents[2] / "helpers" / "gfxgate"


@pytest.fixture(autouse=True)
def _seed():
    torch.default_generator.manual_seed(0)


def new(*shape, dtype=float32):
    return torch.randn(shape).to(dtype)


def error_of(op, *args, spoil=lambda result: None, **kwargs):
    call = Call.before(op, args, kwargs)
    result = op(*args, **kwargs)
    spoil(result)
    mismatch = verify(call, result)
    return mismatch and mismatch.error.kind


class Spoiling(Checker):
    """A device on which one output of one operator is spoiled."""

    def __init__(self, operator, spoil, output=0):
        super().__init__("cpu")
        self.operator, self.spoil, self.output = operator, spoil, output

    def execute(self, call, args, kwargs):
        result = super().execute(call, args, kwargs)
        if call.name == self.operator:
            self.spoil(tensors([result, call.written])[self.output].data)
        return result


def with_gradient(function, *shapes):
    def program(dtype):
        result = function(*(new(*shape, dtype=dtype).requires_grad_() for shape in shapes))
        result.backward(torch.randn_like(result))

    return program


ROWS, IMAGES = (40, 72), (2, 8, 20, 20)
PROGRAMS = {
    "mm": with_gradient(torch.mm, ROWS, (72, 48)),
    "addmm": with_gradient(F.linear, ROWS, (48, 72), (48,)),
    "convolution": with_gradient(F.conv2d, IMAGES, (8, 8, 3, 3)),
    "_scaled_dot_product_flash_attention_for_cpu": with_gradient(
        F.scaled_dot_product_attention, *[(1, 2, 40, 32)] * 3
    ),
    "native_layer_norm": with_gradient(lambda x: F.layer_norm(x, [72]), ROWS),
    "native_batch_norm": with_gradient(lambda x: F.batch_norm(x, None, None, training=True), IMAGES),
    "_log_softmax": with_gradient(lambda x: x.log_softmax(-1), ROWS),
    "silu": with_gradient(F.silu, ROWS),
    "gelu_backward": with_gradient(F.gelu, ROWS),
    "sum": with_gradient(lambda x: x.sum(0), (64, *ROWS)),
    "avg_pool2d": with_gradient(lambda x: F.avg_pool2d(x, 2), IMAGES),
    "upsample_bilinear2d": with_gradient(lambda x: F.interpolate(x, None, 2, "bilinear"), IMAGES),
    "mul": lambda dtype: new(*ROWS, dtype=dtype).mul_(new(72, dtype=dtype)),
    "_foreach_add": lambda dtype: torch._foreach_add_([new(*ROWS, dtype=dtype)], 1.5),
    "cat": lambda dtype: torch.cat([new(*ROWS, dtype=dtype)] * 2),
}  # fmt: skip
ERRORS = {
    "2% too large": lambda out: out.mul_(1.02),
    "a lost tail": lambda out: out[..., -1].zero_(),
    "a wrong tile": lambda out: out[..., -8:, -8:].mul_(1.25),
    "one NaN": lambda out: out[(0,) * out.dim()].fill_(math.nan),
    "one wrong element": lambda out: out[(-1,) * out.dim()].add_(out.abs().max()),
}


@pytest.mark.parametrize("dtype", [float32, float16, bfloat16], ids=str)
@pytest.mark.parametrize("operator", PROGRAMS)
def test_a_sound_call_passes_and_each_kind_of_error_is_found(operator, dtype):
    with Checker("cpu") as checker:
        PROGRAMS[operator](dtype)
    assert checker.checked[operator]
    for name, spoil in ERRORS.items():
        with pytest.raises(WrongResult) as raised, Spoiling(operator, spoil):
            PROGRAMS[operator](dtype)
        assert raised.value.mismatch.operator == f"aten.{operator}", name


def test_a_failure_describes_the_call_and_gfxgate_reads_it_back():
    def failure(dtype):
        x = new(*IMAGES, dtype=dtype).contiguous(memory_format=torch.channels_last)
        result = F.conv2d(
            x.requires_grad_(), new(4, 8, 3, 3, dtype=dtype).requires_grad_(), dilation=2
        )
        halved = Spoiling("convolution_backward", lambda out: out.mul_(0.5), output=1)
        with pytest.raises(WrongResult) as raised, halved:
            result.backward(torch.randn_like(result))
        return raised.exconly()

    reader = runpy.run_path(str(PACKAGE / "results" / "wrong_calls.py"))
    messages = [failure(bfloat16), failure(float16)]
    found = reader["wrong_call"](messages[0])
    assert (found.operator, found.output) == ("aten.convolution_backward", "grad_weight")
    assert "input=bfloat16[2, 8, 20, 20] strides [3200, 1, 160, 8]" in found.call
    assert "dilation=[2, 2]" in found.call
    assert "times the bound" in found.error
    assert found.traits[:3] == ("bfloat16", "channels-last", "backward")
    assert hasattr(torch._C._ConvBackend, found.traits[3])
    assert reader["shared_traits"](messages).startswith(
        "only 16-bit types, channels-last, backward"
    )


def test_an_error_that_a_kernel_raises_names_its_call():
    with pytest.raises(RuntimeError) as raised, Checker():
        new(2, 3) @ new(4, 5)
    assert "aten.mm.default(self=float32[2, 3] strides [3, 1]" in raised.value.__notes__[0]


def test_the_running_statistics_are_checked_although_the_schema_hides_them():
    running = [new(8), new(8).abs()]
    args = new(*IMAGES), None, None, *running, True, 0.1, 1e-5
    assert not error_of(aten.native_batch_norm.default, *args)
    assert error_of(aten.native_batch_norm.default, *args, spoil=lambda _: running[1].mul_(1.01))


def test_an_input_that_is_also_the_output_is_read_as_it_was():
    x = new(*ROWS)
    assert not error_of(aten.mul.out, x, new(72), out=x)
    assert not error_of(aten.add_.Tensor, x, x.view_as(x))
    assert error_of(aten.add_.Tensor, x, x, spoil=lambda out: out.div_(2))


def test_a_bias_too_small_for_any_element_to_show_is_found():
    x = new(256, 256, dtype=bfloat16)
    assert error_of(aten.silu.default, x, spoil=lambda out: out.mul_(1.02)) == "bias"


def test_sums_of_small_integers_must_be_exact():
    a = torch.randint(-1, 2, (64, 128)).to(bfloat16)
    assert not error_of(aten.mm.default, a, a.T)
    assert error_of(aten.mm.default, a, a.T, spoil=lambda out: out[3, 3].add_(1)) == "element"
    assert not error_of(aten.mm.default, a, a.T, spoil=lambda out: out.add_(1e-6))


def test_products_of_8_bits_and_of_groups_have_formulas():
    eight, scale = new(32, 32, dtype=torch.float8_e4m3fn), torch.tensor(0.5)
    small = torch.randint(-9, 9, (32, 32), dtype=torch.int8)
    ends = torch.tensor([5, 32], dtype=torch.int32)
    for op, args in {
        aten._scaled_mm.default: (eight, eight.T, scale, scale, None, None, bfloat16),
        aten._int_mm.default: (small, small.T),
        aten._grouped_mm.default: (new(32, 16), new(2, 8, 16).mT, ends),
    }.items():
        assert not error_of(op, *args)
        assert error_of(op, *args, spoil=lambda out: out[-1].neg_()) == "element"


@pytest.fixture
def amd_gpu(monkeypatch):
    """Every call counts as one on an AMD GPU, whose target a test may change."""
    gpu = SimpleNamespace(gcnArchName="gfx942")
    monkeypatch.setattr(Call, "on_gpu", True)
    monkeypatch.setattr(torch.version, "hip", "7.1")
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda: gpu)
    return gpu


def test_tf32_is_right_only_where_the_program_allows_it(amd_gpu):
    a = new(*ROWS)
    call, rounded = Call.before(aten.mm.default, (a, a.T)), a.half().float() @ a.half().float().T
    assert "BLAS" in verify(call, rounded).backend
    torch.backends.cuda.matmul.allow_tf32 = True  # monkeypatch cannot undo this.
    try:
        assert not verify(call, rounded)
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False


def test_only_gfx90a_may_flush_the_probabilities_of_many_keys(amd_gpu):
    query, key, value, grad = (new(1, 1, n, 32, dtype=float16) for n in (256, 4099, 4099, 256))
    query *= 2
    saved = aten._scaled_dot_product_flash_attention_for_cpu(query, key, value)
    op = aten._scaled_dot_product_flash_attention_for_cpu_backward.default
    args = grad, query, key, value, *saved, 0.0, False
    weights = (query.float() @ key.float().mT / 32**0.5).softmax(-1)
    flushed = weights * (weights >= torch.finfo(float16).tiny)
    result = None, None, (flushed.mT @ grad.float()).half()
    assert verify(Call.before(op, args), result).output == "grad_value"
    amd_gpu.gcnArchName = "gfx90a:sramecc+:xnack-"
    assert not verify(Call.before(op, args), result)


def test_any_index_among_ties_is_right_but_no_other_and_none_twice():
    x = torch.tensor([[5.0, 1, 5, 5, 0]])

    def with_indices(*indices):
        return error_of(
            aten.topk.default, x, 2, spoil=lambda out: out[1].copy_(torch.tensor(indices))
        )

    assert not with_indices(3, 0)
    assert not with_indices(0, 2)
    assert all(with_indices(*wrong) for wrong in [(0, 1), (2, 2), (0, 9)])


def test_any_of_the_commonest_values_is_a_mode():
    call = Call.before(aten.mode.default, (torch.tensor([[1.0, 3, 1, 3, 2]]),))

    def is_wrong(value, index):
        return bool(verify(call, (torch.tensor([value]), torch.tensor([index]))))

    assert not is_wrong(1.0, 0)
    assert not is_wrong(3.0, 3)
    assert is_wrong(2.0, 4)
    assert is_wrong(3.0, 0)


def test_infinities_that_pad_the_logsumexp_do_not_excuse_a_wrong_gradient():
    query, key, value, grad = (new(1, 1, 9, 16) for _ in range(4))
    out, saved = aten._scaled_dot_product_flash_attention_for_cpu(query, key, value)
    op = aten._scaled_dot_product_flash_attention_for_cpu_backward.default
    padded = F.pad(saved, (0, 23), value=math.inf)
    call = Call.before(op, (grad, query, key, value, out, padded, 0.0, False))
    result = op(grad, query, key, value, out, saved, 0.0, False)
    assert not verify(call, result)
    assert verify(call, [one * 1.1 for one in result])


def test_the_gradient_of_a_long_ctc_loss_is_no_false_alarm():
    def program():
        log_probs = new(600, 4, 40).log_softmax(-1).requires_grad_()
        F.ctc_loss(log_probs, torch.randint(1, 40, (4, 32)), [600] * 4, [32] * 4).backward()

    with Checker("cpu"):
        program()
    with pytest.raises(WrongResult), Spoiling("_ctc_loss_backward", ERRORS["2% too large"]):
        program()


def test_the_cpu_may_lose_small_rows_of_a_layer_norms_gradient_in_16_bits():
    grad = torch.full((400, 32), 2.0**-10, dtype=bfloat16)
    grad[0], grad[-1] = 1, new(32) - 1
    weight, bias = (new(32, dtype=bfloat16).requires_grad_() for _ in range(2))
    with Checker("cpu") as checker:
        F.layer_norm(new(400, 32, dtype=bfloat16), [32], weight, bias).backward(grad)
    assert checker.checked["native_layer_norm_backward"]


def test_a_stable_sort_has_one_answer():
    swapped = torch.tensor([1, 0])
    assert error_of(
        aten.sort.stable, torch.ones(2), stable=True, spoil=lambda out: out[1].copy_(swapped)
    )


def test_the_signs_of_singular_vectors_are_free_only_in_pairs():
    def both(out):
        out[0][:, 0].neg_()
        out[2][0].neg_()

    assert not error_of(aten._linalg_svd.default, new(6, 6), spoil=both)
    assert error_of(aten._linalg_svd.default, new(6, 6), spoil=lambda out: out[0][:, 0].neg_())


def test_a_sum_that_cancels_and_an_ill_conditioned_matrix_are_no_false_alarms():
    terms = new(4096) * 1e4
    assert not error_of(aten.sum.default, torch.cat([terms, -terms.flip(0), torch.tensor([0.1])]))
    hilbert = 1 / (torch.arange(5.0) + torch.arange(5.0)[:, None] + 1)
    assert not error_of(aten.linalg_inv_ex.default, hilbert)


def test_an_inverse_real_fft_is_checked_only_for_the_spectrum_of_a_real_signal():
    def error_for(spectrum):
        return error_of(aten._fft_c2r.default, spectrum, [0, 1], 2, 8, spoil=torch.Tensor.neg_)

    assert error_for(torch.fft.rfft2(new(6, 8)))
    with pytest.raises(Unchecked, match="no real signal"):
        error_for(torch.randn(6, 5, dtype=torch.complex64))


def test_overflow_is_right_only_where_the_reference_is_out_of_range():
    x = torch.tensor([1.0, 12], dtype=float16)
    assert not error_of(aten.exp.default, x)
    assert error_of(aten.exp.default, x, spoil=lambda out: out[0].fill_(math.inf)) == "not finite"
    x = torch.tensor([0.0, 2, 3])
    assert error_of(aten.log.default, x, spoil=lambda out: out[2].mul_(2)) == "element"


@pytest.mark.parametrize(
    ("op", "args", "reason"),
    [
        (aten.rand_like.default, [torch.ones(3)], "random"),
        (aten.neg.default, [torch.eye(3).to_sparse()], "sparse"),
        (aten.index_put.default, [torch.zeros(3), [torch.tensor([1, 1])], torch.tensor([1.0, 2])], "twice"),
    ],
    ids=["random", "sparse", "racing writes"],
)  # fmt: skip
def test_a_call_without_one_right_answer_says_why(op, args, reason):
    call, wrong = Call.before(op, args), op(*args) * 3
    assert check(call, wrong) is None
    with pytest.raises(Unchecked, match=reason):
        verify(call, wrong)


@pytest.mark.parametrize("mode", [torch.inference_mode, lambda: torch.autocast("cpu")])
def test_calls_are_checked_in_other_modes(mode):
    with (
        pytest.raises(WrongResult, match="addmm gave"),
        mode(),
        Spoiling("addmm", torch.Tensor.neg_),
    ):
        F.linear(new(*ROWS), new(8, 72), new(8))


def test_the_check_leaves_the_programs_random_numbers_alone():
    x, state = new(*ROWS), torch.get_rng_state()
    assert error_of(aten.exp.default, x, spoil=torch.Tensor.neg_)
    assert torch.equal(torch.get_rng_state(), state)


def test_the_families_name_real_operators():
    groups = [one for one in vars(families).values() if isinstance(one, frozenset)]
    names = frozenset().union(*groups)
    assert [name for name in names if not (hasattr(aten, name) or hasattr(aten, f"{name}_"))] == []
