"""`gfxgate check`, and what it measures, in a venv that holds nothing but the stand-in torch."""

import shutil
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from gfxgate import catalog
from gfxgate.install.active import named_python, users_python
from gfxgate.install.venv import environment_of, interpreter_in
from gfxgate.machine.mistakes import Installation
from gfxgate.machine.probe import Torch
from lab import WINDOWS, linux_only
from standins.binaries import bundle, elf, fatbin
from standins.wheels import TORCH

# Takes the place of the real calls, so that the stand-in needs no attention and no convolution.
STEPS = """
if sys.argv[0].endswith("gfxgate_measure.py"):
    import faulthandler
    def flash(device):
        if os.environ.get("TORCH_ROCM_AOTRITON_ENABLE_EXPERIMENTAL") != "1":
            raise RuntimeError("No available kernel")
    def sticky(device):
        poison()
        ones(1, device=device)
    def full(device):
        raise RuntimeError("HIPBLAS_STATUS_ALLOC_FAILED")
    steps = {
        "flash-attention": flash, "float8": lambda device: faulthandler._read_null(),
        "int8": sticky, "magma": full, "rocblas": lambda device: ones(1, device=device),
    }
    if (_machine / "hanging").exists():
        steps = {"rccl": lambda device: time.sleep(1000), "rocblas": steps["rocblas"]}
    sys.modules["gfxgate_capabilities"] = SimpleNamespace(
        available=lambda device: steps, Missing=KeyError, CannotTry=IndexError
    )
    times = iter([0.003, 0.002, 0.004])
    sys.modules["gfxgate_timings"] = SimpleNamespace(
        KERNELS={"matmul-float16": None},
        one_round=lambda *_: {"seconds": next(times), "yardstick": 0.001, "flops": 10**11},
    )
_C = SimpleNamespace(_cuda_getArchFlags=lambda: "gfx1100 gfx1101 gfx1102")
"""


@pytest.fixture(scope="module")
def bare_venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=not WINDOWS)
    shutil.copytree(TORCH, Path(sysconfig.get_path("purelib", vars={"base": str(folder)}), "torch"))
    return folder


@pytest.fixture
def desk(lab, bare_venv):
    lab.write("gfxgate.toml", '[suites.check]\nfiles = ["test_smoke_basics.py"]')
    lab.env["VIRTUAL_ENV"] = str(bare_venv)
    return lab


def test_a_sound_install_gets_one_screen_and_steps_that_die_cost_one_line_each(desk, bare_venv):
    desk.write("machine/import.py", STEPS)
    ran = desk.gfxgate("check", "--out", "out").exits(0)
    screen = [" ".join(line.split()) for line in ran.out.splitlines()]
    assert {
        "Card Radeon (gfx1100)",
        f"Python {interpreter_in(bare_venv)}",
        "basics ok: 4 passed",
        "flash attention no: it needs TORCH_ROCM_AOTRITON_ENABLE_EXPERIMENTAL=1",
        "MAGMA not tried: RuntimeError: HIPBLAS_STATUS_ALLOC_FAILED",
        "rocBLAS yes",
        "compiled targets gfx1100, gfx1101, gfx1102",
        "float16 product 2 ms, 50 TFLOP/s",
    } <= set(screen), ran.out
    assert "Problem: fused attention is experimental" in ran.out
    assert "missing   code for gfx1103" in ran.err
    record = ran.record
    assert record["capabilities"] == {
        **dict.fromkeys(["flash-attention", "float8", "int8", "target-gfx1103"], False),
        **dict.fromkeys(["flash-attention-opt-in", "rocblas"], True),
        **dict.fromkeys(["target-gfx1100", "target-gfx1101", "target-gfx1102"], True),
    }
    assert "the process died" in record["capability_notes"]["float8"]
    assert record["timings"]["matmul-float16"]["rounds"] == [0.003, 0.002, 0.004]


def test_failures_and_hangs_cost_one_test_and_the_run_serves_other_commands(desk):
    desk.write("machine/hanging", "")
    desk.write("machine/sick-0", "bad-multiply")
    desk.write("machine/import.py", STEPS)
    ran = desk.gfxgate("check", "--json", "--out", "out", "--device-timeout", "8").exits(1)
    found = ran.json
    assert (found["verdict"], found["areas"][0]["counts"]) == ("failed", {"passed": 3, "failed": 1})
    test = "test_smoke_basics.py::test_elementwise"
    assert found["areas"][0]["failures"][0]["id"] == test
    assert found["capability_notes"] == {"rccl": "it hangs for 8 s"}
    assert found["capabilities"]["rocblas"]
    assert found["mistakes"] == []
    desk.gfxgate("issue").exits(0, "test_elementwise", "WrongResult: got")
    desk.gfxgate("debug", test).exits(1, f"{test} failed", "require_close")
    (desk.machine / "sick-0").unlink()
    assert desk.gfxgate("replay", "--out", "again").exits(0).record["capabilities"] == {}


def test_wrong_calls_are_named_with_what_they_share(desk):
    message = "aten.mm gave a wrong result\ncall: mm\noutput: 0\nerror: 5%\ntraits: bfloat16"
    hook = f"""
if 'worker' in sys.argv[0]:
    import math
    class WrongResult(AssertionError): pass
    def fsum(_): raise WrongResult({message!r})
    math.fsum = fsum
"""
    desk.write("machine/import.py", hook)
    desk.gfxgate("check").exits(1, "2 failed (only bfloat16)", "test_matmul: aten.mm is wrong")


def test_a_crash_in_a_test_costs_that_test(desk):
    hook = "if 'worker' in sys.argv[0]: import math, faulthandler; math.fsum = lambda _: faulthandler._read_null()"
    desk.write("machine/import.py", hook)
    ran = desk.gfxgate("check", "--family", "cpu", "--out", "out").exits(1, "gfxgate repro")
    assert "FAILED: 2 passed, 2 crashed" in ran.out


@linux_only
def test_check_and_doctor_name_a_cuda_wheel_on_a_radeon(desk):
    desk.write("machine/gpus.json", "[]")
    desk.write("machine/import.py", "version.hip, version.cuda = None, '12.8'")
    advice = "is a CUDA build", "whl-next/ 'torch[device-gfx1100]'"
    desk.gfxgate("check").exits(3, "gfx1100, which torch does not see", *advice)
    desk.gfxgate("doctor").exits(3, *advice)


@linux_only
def test_an_environment_without_torch_is_no_broken_wheel(desk):
    venv.create(desk.path / "empty", symlinks=True)
    (desk.path / ".venv").mkdir()
    words = ("--venv", "empty/bin/python", "--family", "gfx120X", "--json")
    found = desk.gfxgate("check", *words).exits(3).json
    ((name, message, fix),) = (mistake.values() for mistake in found["mistakes"])
    assert (name, found["verdict"]) == ("no-torch", "blocked")
    assert "give --venv .venv" in message
    assert fix[0].startswith(f"uv pip install --python {desk.path}/empty/bin/python --index-url")
    assert fix[0].endswith("'torch[device-gfx1100]'")  # The card decides, and not --family.


def test_doctor_runs_kernels_in_the_active_venv_and_only_warns_of_test_packages(desk):
    ran = desk.gfxgate("doctor").exits(0, "Ready for gfx110X: GPU 0", "lacks pytest, so no test")
    assert "No kernel" not in ran.said


MULTI_ARCH = {"pip": "25", "rocm-sdk-libraries": "7", "torchvision": "0.25.0"}
NEW_WHEEL = "py -m pip install --index-url https://stable.repo.amd.com/rocm/whl-next/ "


@linux_only
@pytest.mark.parametrize(
    ("cards", "torch", "env", "name", "fix"),
    [
        (
            ["gfx1036", "gfx1201"],
            {"kind": "cpu", "packages": {"pip": "25", "torchaudio": "2", "onnxruntime-rocm": "1"}},
            {},
            "cpu-wheel",
            [
                "py -m pip uninstall -y torch torchaudio",
                f"{NEW_WHEEL}'torch[device-gfx1201]' torchaudio",
            ],
        ),
        (
            ["gfx1151"],
            {"packages": {"pip": "25", "rocm-sdk-libraries-gfx110x-all": "7"}},
            {},
            "other-family",
            [
                "py -m pip uninstall -y rocm-sdk-libraries-gfx110x-all torch",
                f"{NEW_WHEEL}'torch[device-gfx1151]'",
            ],
        ),
        (
            ["gfx906"],
            {"built_for": ("gfx942",)},
            {},
            "other-family",
            [
                "uv pip uninstall --python py torch",
                "uv pip install --python py --index-url https://nightly.repo.amd.com/rocm/whl-next/ 'torch[device-gfx906]'",
            ],
        ),
        (
            ["gfx1102"],
            {"packages": MULTI_ARCH, "version": "2.10.0+rocm7.15.0a20260717"},
            {},
            "no-device-package",
            [
                "py -m pip install --index-url https://rocm.nightlies.amd.com/whl-multi-arch/ "
                "'torch[device-gfx1102]==2.10.0+rocm7.15.0a20260717' 'torchvision[device-gfx1102]==0.25.0'"
            ],
        ),
        (
            ["gfx1102"],
            {"packages": {"pip": "25", "amd-torch-device-gfx1100": "2"}},
            {},
            "no-device-package",
            [f"{NEW_WHEEL}'torch[device-gfx1102]==2.14.0+rocm10.1.0'"],
        ),
        (
            ["gfx1100"],
            {},
            {"HSA_OVERRIDE_GFX_VERSION": "10.3.0"},
            "override",
            ["unset HSA_OVERRIDE_GFX_VERSION"],
        ),
        (
            ["gfx1100"],
            {},
            {"HIP_VISIBLE_DEVICES": "-1"},
            "hidden-gpu",
            ["unset HIP_VISIBLE_DEVICES"],
        ),
        (["gfx1100"], {"built_for": ("gfx11-generic",)}, {}, None, None),
        ([], {"kind": "cpu"}, {}, None, None),
    ],
)
def test_each_usual_mistake_gets_its_fix(lab, monkeypatch, cards, torch, env, name, fix):
    lab.gpus(*cards)
    for variable, value in {"GFXGATE_SYSROOT": str(lab.machine), **env}.items():
        monkeypatch.setenv(variable, value)
    torch = Torch(
        **{"stage": "done", "site": "site", "kind": "rocm", "version": "2.14.0+rocm10.1.0"} | torch
    )
    installation = Installation(catalog.load(), Path("py"), torch, None, sees_gpu=False)
    assert [(one.name, list(one.fix)) for one in installation.mistakes()] == (
        [(name, fix)] if name else []
    )
    (lab.machine / "dev/kfd").unlink()
    assert ("no-driver-access" in [one.name for one in installation.mistakes()]) is bool(cards)


@linux_only
def test_the_users_python_is_the_venv_then_conda_then_the_one_behind_path(
    tmp_path, monkeypatch, bare_venv, standin_venv
):
    shim = tmp_path / "python3"
    shim.write_text(f'#!/bin/sh\nexec "{bare_venv}/bin/python" "$@"')
    shim.chmod(0o755)
    monkeypatch.setenv("VIRTUAL_ENV", str(bare_venv))
    monkeypatch.setenv("CONDA_PREFIX", str(standin_venv))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{tmp_path}")
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    monkeypatch.setattr(sys, "base_prefix", "elsewhere")
    for variable, folder in (("VIRTUAL_ENV", bare_venv), ("CONDA_PREFIX", standin_venv)):
        assert environment_of(users_python()) == folder
        monkeypatch.delenv(variable)
    assert users_python() == bare_venv / "bin/python"
    monkeypatch.setenv("PATH", str(tmp_path))
    assert named_python("python3") == str(bare_venv / "bin/python")
    monkeypatch.chdir(bare_venv.parent)
    assert named_python(bare_venv.name) == str(bare_venv)


@linux_only
@pytest.mark.skipif(sys.version_info < (3, 11), reason="Linux reads ._pth files from 3.11 on")
def test_a_portable_python_that_ignores_the_scripts_folder_works(desk, bare_venv):
    python = desk.path / "python_embeded/python"
    python.parent.mkdir()
    shutil.copy(Path(sys.executable).resolve(), python)
    (desk.path / "lib").symlink_to(Path(sys.base_prefix, "lib"))  # For a shared libpython.
    library = Path(sysconfig.get_path("stdlib"))
    site = sysconfig.get_path("purelib", vars={"base": str(bare_venv)})
    desk.write("python_embeded/python._pth", f"{library}\n{library / 'lib-dynload'}\n{site}\n")
    desk.write("machine/import.py", "assert sys.flags.isolated\n" + STEPS)
    found = desk.gfxgate("check", "--venv", python, "--family", "cpu", "--json").exits(0).json
    assert found["timings"]


def test_a_packager_names_the_channel_of_a_source_build(lab):
    lab.write("machine/import.py", "__version__ = '2.10.0a0+git449b176'")
    lab.tests("def test_one(): pass")
    python = ("--venv", interpreter_in(lab.venv))
    assert lab.run(*python).exits(0, "give --torch 2.10").record["cell"]["channel"] == "nightly"
    assert lab.run(*python, "--torch", "2.10").exits(0).record["cell"]["channel"] == "2.10"
    lab.run("--venv", lab.write("notes.txt", "")).exits(
        2, "not a Python environment or interpreter"
    )


@linux_only
def test_the_library_that_lacks_code_is_named(desk):
    site = desk.path / "site"
    shutil.copytree(TORCH, site / "torch")
    desk.write("site/torch/lib/libtorch_hip.so", elf(code=fatbin(bundle(["gfx942"]))))
    desk.write("machine/sick-0", "no-code")
    ran = desk.gfxgate("check", env={"PYTHONPATH": "site"}).exits(1)
    assert "libtorch_hip.so has no code for gfx1100" in ran.out
