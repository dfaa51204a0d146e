"""Smoke's modes skip on the CPU. Here their code runs, with torch's real switches where it can."""

import os
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace
from unittest import SkipTest

import pytest
import torch
import torch._dynamo  # An optimizer imports it later, and it sets a variable.
from torch import distributed

import pretend_gpu
from gfxgate_aten import Checker, WrongResult
from gfxgate_cases import Case, models, modes, sweeps
from gfxgate_cases.modes import allocator, collectives

pytestmark = pytest.mark.skipif(not torch.version.cuda, reason="needs a CUDA build")
FLASH = "_scaled_dot_product_flash_attention_for_cpu"
SWITCHES = torch.backends.cuda


def run(name):
    """The operators that were checked."""
    (case,), checker = [one for one in modes.cases() if one.name == name], Checker("cpu")
    case.run(pretend_gpu.DEVICE, checker)
    return checker.checked


def settings():
    cudnn = torch.backends.cudnn
    return (
        *(getattr(SWITCHES, f"{one}_sdp_enabled")() for one in ("flash", "math", "cudnn")),
        torch._C._get_sdp_priority_order(),
        SWITCHES.preferred_blas_library(),
        SWITCHES.preferred_rocm_fa_library(),
        (cudnn.enabled, cudnn.benchmark, torch.backends.miopen.immediate),
        {name: value for name, value in os.environ.items() if not name.startswith("PYTEST")},
    )


@pytest.fixture(autouse=True)
def pretending(monkeypatch):
    """torch.cuda cannot start here. Each mode must leave the settings as it found them."""
    stand_ins = {
        "synchronize": lambda device=None: None,
        "Stream": lambda: None,
        "stream": nullcontext,
        "CUDAGraph": pretend_gpu.Graph,
        "graph": pretend_gpu.capture,
        "get_device_properties": lambda device: SimpleNamespace(gcnArchName="gfx942:xnack-"),
        "memory_reserved": lambda: 0,
        "mem_get_info": lambda: (3 << 30, 4 << 30),
        "memory_snapshot": lambda: [{"is_expandable": True}],
        "get_per_process_memory_fraction": lambda: 1.0,
        "set_per_process_memory_fraction": lambda share: None,
    }
    for name, stand_in in stand_ins.items():
        assert callable(getattr(torch.cuda, name))
        monkeypatch.setattr(torch.cuda, name, stand_in)
    before = settings()
    yield
    assert settings() == before


@pytest.fixture
def seen(monkeypatch):
    """Notes the settings under which each model and sweep would run, and does not run them."""
    noted, real = {}, list(sweeps.cases())

    def note(name):
        return lambda device: noted.update({name: settings()})

    def run_model(program, setting, device):
        assert program in models.PROGRAMS
        models.Setting.named(setting, device)
        note(program)(device)

    monkeypatch.setattr(sweeps, "cases", lambda: [replace(one, body=note(one.id)) for one in real])
    monkeypatch.setattr(models, "run", run_model)
    return noted


@pytest.fixture
def rocm(monkeypatch):
    monkeypatch.setattr(torch.version, "hip", "7.1")


def test_every_mode_skips_on_the_cpu():
    for case in modes.cases():
        with pytest.raises(SkipTest, match="needs a GPU"):
            case.run("cpu")


@pytest.mark.parametrize("backend", ["flash", "math"])
def test_attention_is_forced_with_the_opt_in(backend, seen):
    checked = run(f"attention-{backend}-bfloat16")
    assert (FLASH in checked) == (backend == "flash")
    assert Case("attention", "masked-bfloat16", print).id in seen
    assert not any("float32" in name or "test_product" in name for name in seen)
    for flash, math, cudnn, *_, variables in seen.values():
        assert (flash, math, cudnn) == (backend == "flash", True, False)
        assert variables["TORCH_ROCM_AOTRITON_ENABLE_EXPERIMENTAL"] == "1"


@pytest.mark.parametrize("name", ["attention-efficient-float32", "attention-vendor-float16"])
def test_an_absent_attention_is_a_skip(name):
    with pytest.raises(SkipTest, match=r"this wheel has no .* attention in float"):
        run(name)


def test_a_broken_attention_is_no_skip(monkeypatch):
    def broken(*inputs):
        raise RuntimeError("HIP error: invalid argument")

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", broken)
    with pytest.raises(RuntimeError, match="invalid argument"):
        run("attention-flash-float16")


def test_composable_kernels_attention_runs_where_torch_lets_it_be_chosen(rocm):
    assert run("attention-vendor-bfloat16")[FLASH] > 2


def test_a_blas_is_preferred_for_the_products(seen):
    run("blas-cublaslt-float16")
    assert Case("product", "addmm-float16", print).id in seen
    assert {one[4].name for one in seen.values()} == {"Cublaslt"}


def test_composable_kernel_multiplies_only_on_rocm(monkeypatch):
    with pytest.raises(SkipTest, match="only ROCm"):
        run("blas-ck-float32")
    monkeypatch.setattr(torch.version, "hip", "7.1")
    assert run("blas-ck-float32")["mm"] == 1


@pytest.mark.parametrize("raises", [True, False])
def test_a_blas_that_torch_refuses_or_replaces_is_a_skip(raises, monkeypatch):
    real = SWITCHES.preferred_blas_library

    def choose(library=None):
        if library == "cublaslt" and raises:
            raise RuntimeError("Cannot set preferred backend to cuBLASLt")
        return real()

    monkeypatch.setattr(SWITCHES, "preferred_blas_library", choose)
    with pytest.raises(SkipTest, match="cublaslt"):
        run("blas-cublaslt-float32")


def test_the_search_runs_forward_and_backward():
    assert {"convolution", "convolution_backward"} <= set(run("convolution-search-float16"))


@pytest.mark.parametrize(
    ("name", "flags"),
    [("immediate", (True, False, True)), ("without-library", (False, False, False))],
)
def test_convolutions_run_in_another_way(name, flags, seen, rocm):
    run(f"convolution-{name}")
    assert {one[6] for one in seen.values()} == {flags}


@pytest.mark.parametrize("name", ["graph-decode", "graph-classify", "graph-train"])
def test_a_step_can_be_captured_and_a_replay_that_does_nothing_is_found(name, monkeypatch):
    assert run(name)
    monkeypatch.setattr(pretend_gpu.Graph, "replay", lambda graph: None)
    with pytest.raises(WrongResult, match="replay gave a wrong result"):
        run(name)


def test_live_tensors_must_keep_their_values(monkeypatch, seen):
    monkeypatch.setattr(allocator, "_LARGEST", 4096)
    run("expandable-segments")
    assert list(seen) == ["vit-train"]

    made, full = [], torch.full

    def spoiling(*args, **kwargs):
        for earlier in made:
            earlier[-1] = 0
        made.append(full(*args, **kwargs))
        return made[-1]

    monkeypatch.setattr(torch, "full", spoiling)
    with pytest.raises(WrongResult, match="filled with 1, and now holds from 0"):
        run("expandable-segments")
    monkeypatch.setattr(torch.cuda, "memory_snapshot", lambda: [{"is_expandable": False}])
    with pytest.raises(SkipTest, match="no expandable segments"):
        run("expandable-segments")


@pytest.fixture
def gloo(monkeypatch):
    monkeypatch.setattr(collectives, "_BACKEND", "gloo")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    yield
    monkeypatch.delenv("GLOO_SOCKET_IFNAME")
    assert not distributed.is_initialized()


def test_a_group_of_one_gives_back_what_it_was_given(gloo, monkeypatch):
    assert run("process-group")["addmm"]
    monkeypatch.setattr(distributed, "all_reduce", lambda tensor, reduction: tensor.zero_())
    with pytest.raises(WrongResult, match="all_reduce gave a wrong result"):
        run("process-group")


@pytest.mark.parametrize(
    ("error", "outcome"),
    [("ncclSystemError", SkipTest), ("ncclUnhandledCudaError", distributed.DistBackendError)],
)
def test_only_the_systems_refusal_of_a_group_is_a_skip(error, outcome, gloo, monkeypatch):
    def refuse(*tensors):
        raise distributed.DistBackendError(error)

    monkeypatch.setattr(distributed, "all_gather_into_tensor", refuse)
    with pytest.raises(outcome):
        run("process-group")


def test_a_chip_without_rccl_is_a_skip(monkeypatch):
    chip = SimpleNamespace(gcnArchName="gfx1103")
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: chip)
    with pytest.raises(SkipTest, match="RCCL does not support gfx1103"):
        run("process-group")
