"""The packages and companions that tests get, and what a given venv lacks."""

import os
import shutil
import sysconfig

import pytest

from gfxgate import catalog
from gfxgate.errors import MachineFault
from gfxgate.install import companions, packages
from gfxgate.install.missing import PackageCheck
from gfxgate.install.uv import Uv
from gfxgate.install.venv import interpreter_in
from gfxgate.install.wheel import WheelQuery, choose
from gfxgate.tree import TestTree
from lab import PYTHON, passing
from standins.indexes import GFX110X
from standins.wheels import TORCH, torchvision_wheel, wheel

ROCM = "+rocm7.13.0a20260501"
BUILD = f"2.10.0{ROCM}"
REQUIREMENTS = "pytorch/.ci/docker/requirements-ci.txt"


def run(lab, *words):
    options = ("--torch", "2.10", "--family", "gfx1100", "--retries", "0", *lab.fresh_out())
    return lab.gfxgate("run", *options, *words)


def test_beyond_core_the_checkouts_requirements_are_installed_as_far_as_they_can_be(lab, server):
    server.publish("multi", BUILD, targets=GFX110X)
    usual = server.root / "usual"
    for name in ("lintrunner", "pip", "requests", "urllib3"):
        wheel(usual, name, "1.0")
    wheel(usual, "numpy", "1.0", content={"numpy.py": ""})
    wheel(usual, "brand-new", "1.0", content={"brand_new.py": ""})
    wheel(usual, "greedy", "1.0", requires=["numpy>=2"])
    listed = "numpy==1.0 brand_new==1.0 lintrunner==1.0 nowhere==1.0 greedy".split()
    lab.write(REQUIREMENTS, "\n".join([*listed, "elsewhere ; python_version < '3'"]))
    lab.tests(passing("fine"), "def test_needs(): import nowhere", name="test_b.py")
    words = ("--pytorch-dir", lab.tree, "test_b")
    ran = run(lab, *words).exits(4, "nowhere cannot be installed")
    installed = ran.record["packages"]
    assert {"brand-new", "requests", "pip"} <= set(installed)
    assert ("lintrunner" in installed, installed["numpy"]) == (False, "1.0")
    assert ran.record["unavailable"] == ["greedy", "nowhere"]
    assert ran.outcomes == {"test_fine": "passed", "test_needs": "not-run"}
    assert "nowhere" in ran.results["test_needs"]["message"]
    compiled = {path.name.partition(".")[0] for path in lab.path.glob(".gfxgate/venvs/**/*.pyc")}
    assert {"numpy", "brand_new"} <= compiled
    again = run(lab, *words, "--install-only").exits(0, "nowhere cannot be installed")
    assert "installing" not in again.err


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("", {"dill", "pip", "requests", "urllib3"}),
        ("beyond-core = ['boto3', 'unlisted']", {"boto3"}),
        ("beyond-core = ['*', 'boto3']\nimplied = []", {"boto3", "dill"}),
        ("denied = ['d*']\nimplied = []", {"boto3", "mkl-static", "intel-openmp", "nccl4py"}),
    ],
)
def test_the_settings_choose_among_the_requirements(lab, monkeypatch, setting, expected):
    monkeypatch.chdir(lab.path)
    lab.write("gfxgate.toml", f"[packages]\n{setting}")
    lab.write(REQUIREMENTS, "boto3==1\nmkl_static==1\nDill==1\ntorch==1\nintel-openmp\nnccl4py\n")
    loaded = catalog.load()
    needs = packages.needs(loaded, loaded.suite("default"), TestTree.checkout(lab.tree), ["b"], ())
    assert set(map(packages.name_of, needs.optional)) == expected


@pytest.mark.parametrize(
    ("torch", "vision", "audio"),
    [
        ("2.9.1", "0.24.1", "2.9.1"),
        ("2.10.0", "", "2.10.0"),
        ("2.13.0", "0.28.0", "2.11.1"),
        ("2.12.0", "0.27.0a0", "2.11.1"),
        ("2.16.0", "0.29.2", "2.11.1"),
        ("2.16.0a0", "0.30.0a0", "2.11.0a0"),
    ],
)
def test_a_companion_is_of_the_same_rocm_build(lab, server, monkeypatch, torch, vision, audio):
    monkeypatch.chdir(lab.path)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    folder = server.publish("multi", torch + ROCM, targets=GFX110X)
    for version in "0.24.0 0.24.1 0.24.2 0.27.0a0 0.28.0a0 0.28.0 0.29.0 0.29.2 0.30.0a0".split():
        wheel(folder, "torchvision", version + ROCM)
    for version in "2.9.0 2.9.1 2.10.0 2.11.0a0 2.11.0 2.11.1".split():
        wheel(folder, "torchaudio", version + ROCM)
    wheel(folder, "torchvision", "0.25.0+rocm7.13.0a20260502")
    wheel(folder, "torchvision", f"0.25.0{ROCM}", tag="cp39-cp39-win_amd64")
    wheel(folder, "apex", f"1.13.0{ROCM}")
    loaded = catalog.load()
    query = WheelQuery.of(loaded, "2.10", loaded.family("gfx1100"), PYTHON, "multi-arch", torch)
    apex = "1.13.0" if torch == "2.13.0" else ""
    for name, expected in (("torchvision", vision), ("torchaudio", audio), ("apex", apex)):
        found = companions.matching_version(name, choose(query), query, Uv())
        assert found == (expected and expected + ROCM)


def test_a_torchvision_without_its_operator_shuts_the_gate_and_an_absent_one_skips(lab, server):
    folder = server.publish("multi", BUILD, targets=GFX110X, extra_code="manual_seed = int\n")
    torchvision_wheel(folder, f"0.25.0{ROCM}", GFX110X)
    wheel(server.root / "usual", "torchaudio", "2.10.0")
    tests = ("test_companion_vision.py::test_nms", "test_companion_audio.py::test_recursive_filter")
    ran = run(lab, "--suite", "companions", *tests).exits(1, "there is no torchaudio built with")
    assert ran.outcomes == {"test_nms": "failed", "test_recursive_filter": "skipped"}
    assert "torchvision::nms does not exist" in ran.results["test_nms"]["message"]
    assert "no build of it" in ran.results["test_recursive_filter"]["message"]
    devices = [name for name in ran.record["packages"] if name.startswith("amd-torchvision")]
    assert devices == ["amd-torchvision-device-gfx1100"]
    lab.gfxgate("gate", ran.folder).exits(1)

    wheel(folder, "torchaudio", BUILD, requires=["amd-torchaudio-device"])
    run(lab, "--suite", "companions").exits(3, "amd-torchaudio-device")


@pytest.mark.parametrize(("target", "outcome"), [("gfx906", "skipped"), ("gfx908", "failed")])
def test_triton_is_not_tried_on_a_target_that_it_cannot_compile_for(lab, target, outcome):
    lab.gpus(target)
    lab.write("machine/import.py", "manual_seed = int")
    lab.write("site/triton.py", "raise RuntimeError('no backend')")
    words = ("--suite", "companions", "test_companion_compile.py::test_triton_kernel")
    ran = lab.run("--family", target, "--retries", "0", *words, env={"PYTHONPATH": "site"})
    (result,) = ran.results.values()
    assert result["outcome"] == outcome
    assert (f"cannot compile for {target}" in result["message"]) is (outcome == "skipped")


def test_a_folders_packages_take_their_companions_from_the_wheels_index(lab, server):
    torchvision_wheel(server.publish("multi", BUILD, targets=GFX110X), f"0.25.0{ROCM}", GFX110X)
    wheel(server.root / "usual", "torchvision", "0.99")
    wheel(server.root / "usual", "models", "1.0", ["torchvision"], content={"models.py": ""})
    suite = "[suites.ours]\nfolder = 'checks'\npackages = ['models']\n"
    lab.write("gfxgate.toml", lab.read("gfxgate.toml") + suite)
    lab.write("checks/test_a.py", "import models, torchvision\n" + passing("x"))
    installed = run(lab, "--suite", "ours").exits(0).record["packages"]
    assert (installed["torchvision"], "numpy" in installed) == (f"0.25.0{ROCM}", False)


def test_suites_that_share_a_venv_each_get_their_own_versions(lab, server):
    suites = [f"[suites.v{n}]\nfolder = 'pytorch'\npackages = ['numpy=={n}']\n" for n in (1, 2)]
    lab.write("gfxgate.toml", lab.read("gfxgate.toml") + "".join(suites))
    for version in (1, 2, 1):
        run(lab, "--family", "cpu", "--suite", f"v{version}", "--install-only").exits(0)
        assert list(lab.path.glob(f".gfxgate/venvs/**/numpy-{version}.0.dist-info"))


def test_a_venv_that_lacks_a_package_is_told_so_and_the_wheel_is_not_blamed(lab):
    lab.tests("import expecttest", passing("a"))
    ran = lab.run().exits(3, "lacks expecttest", "Install with: uv pip install")
    assert (ran.record["verdict"], ran.record["counts"].get("crashed", 0)) == ("blocked", 0)

    lab.tests('SCRIPT = """\nimport numpy\n"""', passing("b"), name="test_b.py")
    ran = lab.run().exits(4, "1 file cannot run")
    assert ran.outcomes == {"test_a.py": "not-run", "test_b": "passed"}


def test_pytest_and_what_torchs_harness_imports_are_required(lab, tmp_path):
    shutil.copytree(lab.venv, tmp_path / "own", symlinks=True)
    site = tmp_path / sysconfig.get_path("purelib", vars={"base": str(tmp_path / "own")})
    check = PackageCheck(interpreter_in(tmp_path / "own"), os.environ | {"PYTHONPATH": ""})
    requirements = ["pytest>=7.3", "expecttest"]
    check.for_any_suite(requirements)

    harness = "testing/_internal/common_utils.py"
    (site / "torch" / harness).write_text((TORCH / harness).read_text() + "import expecttest\n")
    with pytest.raises(MachineFault, match=r"lacks expecttest, so no test can run"):
        check.for_any_suite(requirements)
    (site / "real-pytest.pth").unlink()
    with pytest.raises(MachineFault, match=r"'pytest>=7\.3'"):
        check.for_any_suite(["pytest>=7.3"])


def test_a_package_that_the_checkout_pins_only_for_other_pythons_is_not_missed(lab):
    lab.write(REQUIREMENTS, "numba==1 ; python_version < '3'\ndill==1 ; python_version > '3'\n")
    lab.tests("def optional():\n    import numba\n    import dill", passing("a"))
    assert lab.run().exits(0, "lacks dill, so").record["unavailable"] == ["dill"]
