"""Capabilities and timings on real torch, with as much of their GPU code as the CPU can execute."""

import importlib.util
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

sys.path.insert(0, str(Path(__file__).parents[2] / "helpers" / "gfxgate" / "inside"))

import gfxgate_capabilities as capabilities
import gfxgate_timings as timings

for_a_gpu = pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="needs a GPU build")


@pytest.mark.parametrize("name", sorted(capabilities.available("cpu").keys() - {"gloo"}))
def test_a_sound_torch_has_it(name):
    capabilities.available("cpu")[name]("cpu")


def test_attention_that_is_switched_off_or_replaced_is_missing(monkeypatch):
    flash = capabilities.available("cpu")["flash-attention"]
    only_math = torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH)
    with only_math, pytest.raises(capabilities.Missing, match="switched off"):
        flash("cpu")
    with pytest.raises(capabilities.Missing, match="plain math"):
        capabilities.available("cuda")["efficient-attention"]("cpu")
    assert torch.backends.cuda.flash_sdp_enabled()
    attend = torch.nn.functional.scaled_dot_product_attention
    monkeypatch.setattr(
        torch.nn.functional, "scaled_dot_product_attention", lambda *inputs: attend(*inputs) * 0
    )
    with pytest.raises(capabilities.Missing, match="wrong result"):
        flash("cpu")


@for_a_gpu
def test_libraries_are_chosen_by_the_names_that_torch_has_and_then_given_up():
    on_gpu, setting = capabilities.available("cuda"), torch.backends.cuda.preferred_blas_library
    before = setting()
    for name in {"cublas", "cublaslt", "rocblas", "hipblaslt"} & on_gpu.keys():
        on_gpu[name]("cpu")
    assert setting() == before
    if torch.cuda.has_magma:
        on_gpu["magma"]("cpu")
    with pytest.raises(capabilities.Missing, match="Mkldnn convolution in its place"):
        on_gpu["miopen" if torch.version.hip else "cudnn"]("cpu")
    assert {"Miopen", "Cudnn"} <= set(torch._C._ConvBackend.__members__)
    assert "Ck" in torch._C._BlasBackend.__members__


@for_a_gpu
def test_a_blas_that_torch_replaces_is_missing_unless_it_could_not_be_chosen(monkeypatch):
    blas = capabilities.available("cuda")["hipblaslt" if torch.version.hip else "cublaslt"]
    warning = "bgemm_internal_cublaslt error: 3. Will attempt to recover by calling cublas instead."
    monkeypatch.setattr(torch.Tensor, "__matmul__", lambda *_: warnings.warn(warning, stacklevel=1))
    with pytest.raises(UserWarning, match="cublaslt error"):
        blas("cpu")
    torch.backends.cuda.preferred_blas_library("cublas")
    monkeypatch.setattr(torch._C, "_set_blas_preferred_backend", lambda library: None)
    with pytest.raises(capabilities.Missing, match="does not use it"):
        blas("cpu")
    monkeypatch.setattr(capabilities, "sys", SimpleNamespace(platform="win32"))
    with pytest.raises(capabilities.CannotTry):
        blas("cpu")


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs triton")
def test_the_triton_kernel_compiles_for_an_amd_gpu(monkeypatch, tmp_path):
    import triton

    from gfxgate_triton import fill_with_ones

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    source = triton.compiler.ASTSource(fill_with_ones, {"pointer": "*fp32"})
    target = triton.backends.compiler.GPUTarget("hip", "gfx1100", 32)
    assert triton.compile(source, target).asm["hsaco"].startswith(b"\x7fELF")


@pytest.mark.parametrize("name", timings.KERNELS)
def test_a_kernels_gpu_sizes_fit_and_its_operations_are_those_that_torch_counts(name):
    kernel = timings.KERNELS[name]
    inputs = timings._inputs(kernel, "meta")
    with FlopCounterMode(display=False) as counter:
        outputs = kernel.function(*inputs)
    outputs = outputs[:2] if isinstance(outputs, tuple) else [outputs]
    assert sum(tensor.nbytes for tensor in [*inputs, *outputs]) < 400e6
    assert 2 * kernel.multiplications(*inputs) in (0, counter.get_total_flops())


def test_a_round_gives_the_peak_memory_of_one_call(monkeypatch):
    monkeypatch.setattr(torch, "set_num_threads", lambda threads: None)
    found = timings.one_round(timings.KERNELS["softmax"], "cpu")
    assert found["peak_memory"] == 16 * 32000 * 4
    assert found["seconds"] > 0 < found["yardstick"]
