"""From an index to a venv, with real uv."""

import json
import os
import shutil
import tempfile
from datetime import date

import pytest

from lab import PYTHON, linux_only, passing, wait_until
from standins.indexes import GFX110X
from standins.wheels import torch_wheel, wheel

BUILD = "2.10.0+rocm7.13.0a20260501"
NEWER = "2.10.0+rocm10.1.0a20260807"
FOLDER = "v2/gfx110X-all"
GFX = ("--torch", "2.10", "--family", "gfx110X")


def run(lab, *words, **settings):
    out = () if "--out" in words else lab.fresh_out()
    return lab.gfxgate("run", *GFX, "--pytorch-dir", lab.tree, *out, *words, **settings)


def test_wheels_lists_a_channels_builds_newest_first(lab, server):
    for version in (BUILD, NEWER, "2.10.0a0+rocm10.2.0a20261001", "2.9.1+rocm7.14.0a20260601"):
        server.publish("multi", version, targets=GFX110X)
    server.publish(
        "multi", "2.10.0+rocm10.2.0a20261002", targets=GFX110X, tag="cp39-cp39-win_amd64"
    )
    server.publish(FOLDER, "2.10.0+rocm7.9.0rc20251008")
    listed = lab.gfxgate("wheels", *GFX, "--json").exits(0, "passed over 1")
    assert [build["version"] for build in listed.json] == [
        NEWER,
        BUILD,
        "2.10.0+rocm7.9.0rc20251008",
    ]
    assert lab.gfxgate("wheels", *GFX, "--all").out.startswith("2.10.0+rocm10.2.0a20261002")


def test_the_newest_fitting_build_wins_and_dry_run_installs_nothing(lab, server):
    for version in (BUILD, NEWER):
        server.publish("multi", version, targets=GFX110X)
    server.publish(
        "multi", "2.10.0+rocm10.2.0a20261002", targets=GFX110X, tag="cp39-cp39-win_amd64"
    )
    before = set(lab.path.iterdir())
    lab.gfxgate("run", *GFX, "--dry-run").exits(
        0, f"Would install torch {NEWER}", "passed over 1 build", "Would fetch", "test_a.py"
    )
    lab.gfxgate("run", *GFX, "--dry-run", "--torch-version", BUILD).exits(
        0, f"Would install torch {BUILD}"
    )
    assert set(lab.path.iterdir()) == before
    assert not [path for path in server.requests if path.endswith(".whl")]


@pytest.mark.parametrize("folder", ["v2/gfx110X-dgpu", "v2-staging/gfx110X-all"])
@pytest.mark.parametrize("status", [403, 404])
def test_renamed_folders_and_staging_are_searched(lab, server, folder, status):
    server.missing_status = status
    server.publish(folder, BUILD)
    run(lab, "--dry-run").exits(0, f"from {server.url}/{folder}/")


def test_an_old_nightly_is_warned_of(lab, server):
    server.publish("next", "2.13.0a0+rocm7.14.0a20260527", targets=GFX110X)
    run(lab, "--torch", "nightly", "--dry-run").exits(0, "days old")
    server.publish("next", f"2.16.0a0+rocm10.3.0a{date.today():%Y%m%d}", targets=GFX110X)
    assert "days old" not in run(lab, "--torch", "nightly", "--dry-run").exits(0, "2.16.0a0").err


def test_no_wheel_is_told_from_no_network(lab, server, dead_end):
    ran = run(lab).exits(3, "there is no wheel", f"{server.url}/v2/gfx110X-all/")
    assert (ran.record["verdict"], ran.record["stop"]["kind"]) == ("blocked", "no-wheel")
    assert (
        run(lab, "--index", dead_end).exits(3, "cannot reach").record["stop"]["kind"]
        == "unreachable"
    )
    run(lab, "--index", f"{server.url}/usual/").exits(3, "there is no wheel")
    server.publish(FOLDER, BUILD)
    run(lab, "--torch-version", BUILD.replace("0501", "0502")).exits(3, f"Did you mean '{BUILD}'?")


def test_the_general_index_cannot_supply_torch_or_rocm(lab, server):
    folder = server.publish(FOLDER, BUILD, requires=["only-on-usual"])
    wheel(server.root / "usual", "only-on-usual", "1.0", requires=["torch>=2.10.5", "rocm"])
    next(folder.glob("setuptools-*")).unlink()
    usual = f"{server.url}/usual/"
    lab.write(
        "uv.toml",
        f'extra-index-url = ["{usual}"]\nindex-strategy = "unsafe-best-match"\nupgrade = true\n',
    )
    traps = {"UV_INDEX": usual, "UV_EXTRA_INDEX_URL": usual, "UV_TORCH_BACKEND": "cpu"}
    packages = run(lab, env=traps).exits(0, "lacks only-on-usual").record["packages"]
    assert (packages["torch"], packages["only-on-usual"]) == (BUILD, "1.0")
    assert packages["rocm"] == packages["rocm-sdk-libraries-gfx110x-all"] == "7.13.0a20260501"
    assert not [
        path for path in server.requests if path.startswith(("/usual/torch", "/usual/rocm"))
    ]


@pytest.mark.parametrize(
    ("need", "phrase"),
    [
        ("rocm-profiler", "rocm-profiler was not found"),
        ("nowhere", "nowhere"),
        ("smuggler", "pulled in rocm-profiler"),
    ],
)
def test_what_the_build_lacks_is_named_and_no_placeholder_stands_in(lab, server, need, phrase):
    server.publish(FOLDER, BUILD, requires=[need])
    wheel(server.root / "usual", "smuggler", "1.0", requires=["rocm-profiler"])
    run(lab).exits(3, phrase)
    assert not list(lab.path.glob(".gfxgate/venvs/*/gfxgate-stamp.json"))


@pytest.mark.parametrize(
    ("targets", "phrase"),
    [
        (["gfx942"], "it offers gfx942"),
        (["gfx1101"], "no device wheel for gfx1100"),
        (GFX110X, "amd-torch-device-gfx1100"),
    ],
)
def test_a_missing_device_wheel_is_an_error(lab, server, targets, phrase):
    folder = server.publish("multi", BUILD, targets=targets)
    for path in folder.glob("amd_torch_device_gfx1100*"):
        path.unlink()
    run(lab).exits(3, phrase)


def test_pins_are_followed_and_relaxed_only_when_they_must_be(lab, server):
    server.publish("multi", BUILD, targets=GFX110X)
    wheel(server.root / "usual", "scipy", "1.5", tag="cp39-cp39-win_amd64")
    pins = 'numpy==1.0 ; python_version >= "3.10"\nnumpy==0.1 ; python_version < "3.10"\n scipy==1.5 # why\ntorch==1\nboto3==1\n--pre\n'
    lab.write(
        "pytorch/.ci/docker/requirements-ci.txt", pins.replace("\n", "\r\n").encode("utf-8-sig")
    )
    ran = run(lab, "--family", "gfx1100").exits(0, f"scipy==1.5 has no wheel for Python {PYTHON}")
    packages = ran.record["packages"]
    assert (packages["numpy"], packages["scipy"]) == ("1.0", "2.0")
    assert [name for name in packages if name.startswith(("amd-", "boto"))] == [
        "amd-torch-device-gfx1100"
    ]
    assert (
        run(lab, "--family", "gfx1100", "--pin", "numpy==2.0").record["packages"]["numpy"] == "2.0"
    )


def test_a_venv_is_reused_only_when_finished_and_for_the_same_inputs(lab, server):
    server.publish(FOLDER, BUILD)
    run(lab).exits(0, "installing into")
    server.requests.clear()
    assert "installing" not in run(lab).exits(0, "reusing").err
    assert not [path for path in server.requests if path.endswith(".whl") or "usual" in path]

    server.down = True
    assert run(lab).exits(0, "Going on offline").record["wheel"]["version"] == BUILD
    server.down = False

    (venv,) = (path for path in lab.path.glob(".gfxgate/venvs/*") if path.is_dir())
    (venv / "gfxgate-stamp.json").unlink()
    (venv / "half-built").touch()
    run(lab, "--install-only").exits(0, "installing into")
    assert not (venv / "half-built").exists()

    server.publish("v2-staging/gfx110X-all", BUILD)  # The same name, and other bytes.
    run(lab, "--index", "v2-staging", "--install-only").exits(0, "installing into")
    lab.gfxgate("prune", "--older-than", "1").exits(0)
    assert venv.exists()
    lab.gfxgate("prune").exits(0, "removed")
    assert not venv.exists()


def test_resume_keeps_the_wheel_when_a_newer_one_is_out(lab, server):
    server.publish(FOLDER, BUILD)
    lab.tests("""
        def test_stalls():
            if first_time('stall'): time.sleep(600)
        """)
    process = lab.start("run", *GFX, "--pytorch-dir", lab.tree, "--out", "out")
    wait_until((lab.path / "stall").exists)
    process.kill()
    lab.finish(process)
    server.publish(FOLDER, NEWER)
    shutil.rmtree(lab.path / ".gfxgate")
    assert run(lab, "--out", "out", "--resume").exits(0).record["wheel"]["version"] == BUILD


def test_two_runs_share_a_venv_and_a_checkout_at_once(lab, server):
    lab.tests("""
        def test_meets():
            tell('here')
            while len((DESK / 'here').read_text()) < 2: time.sleep(0.05)
        """)
    server.publish(FOLDER, BUILD, commit=lab.commit())
    both = [lab.start("run", *GFX, "--out", out, "--timeout", "60") for out in "ab"]
    said = "".join(lab.finish(process).exits(0).err for process in both)
    assert said.count("installing into") == 1


def test_local_wheels_take_their_companions_from_the_index(lab, server):
    server.publish(FOLDER, BUILD)
    mine = torch_wheel(
        lab.path / "dist",
        "2.10.0+rocm7.13.0.mine",
        requires=["rocm[libraries]==7.13.0a20260501", "triton"],
    )
    triton = wheel(lab.path / "dist", "triton", "3.5")
    record = run(lab, "--wheel", mine, "--wheel", triton, "--rocm-devel").exits(0).record
    assert set(record["wheel"]["files"]) == {mine.name, triton.name}
    assert {"triton", "rocm-sdk-core", "rocm-sdk-devel"} <= set(record["packages"])
    assert record["variables"]["ROCM_HOME"].endswith("root")
    run(lab, "--wheel", triton).exits(2, "0 torch wheels")


def test_a_flat_folder_is_an_index_too(lab, server):
    folder = server.publish("flat", BUILD, targets=GFX110X)
    assert run(lab, "--index", folder).exits(0).record["wheel"]["version"] == BUILD


def test_the_cpu_family_takes_torch_from_the_usual_index(lab, server):
    assert run(lab, "--family", "cpu").exits(0).record["wheel"]["version"] == "2.10.9"
    server.down = True
    run(lab, "--family", "cpu").exits(0, "from the usual index. Going on offline")


def test_files_beyond_core_get_their_packages_and_the_matching_torchvision(lab, server):
    folder = server.publish(FOLDER, BUILD)
    for version in (
        "0.25.0+rocm7.13.0a20260501",
        "0.25.0+rocm7.14.0a20260601",
        "0.24.0+rocm7.13.0a20260501",
    ):
        wheel(folder, "torchvision", version, requires=["torch"], content={"torchvision.py": ""})
    for version in ("1.0", "2.0"):
        wheel(server.root / "usual", "dill", version)
    lab.write("pytorch/.ci/docker/requirements-ci.txt", "dill==1.0\n")
    lab.tests("import torchvision\n", passing("sees"), name="test_vision.py")
    assert not {"dill", "torchvision"} & set(run(lab).exits(0).record["packages"])
    packages = run(lab, "test_vision").exits(0).record["packages"]
    assert (packages["dill"], packages["torchvision"]) == ("1.0", "0.25.0+rocm7.13.0a20260501")


def test_credentials_reach_no_log_or_report(lab, server):
    server.password = "s3cr3t"
    server.publish(FOLDER, BUILD)
    lab.tests("def test_prints_everything(): print(dict(os.environ)); assert False")
    secret = server.url.replace("//", "//me:s3cr3t@")
    index = f"{secret}/{FOLDER}/"
    runs = [run(lab, "--index", index, env={"UV_DEFAULT_INDEX": f"{secret}/usual/"}).exits(1)]
    runs.append(run(lab, "--index", index + "absent/").exits(3))
    server.password = "changed"
    runs.append(run(lab, "--index", index, "--torch-version", NEWER).exits(3, "401"))
    kept = [path for ran in runs for path in ran.folder.rglob("*.*")] + list(
        lab.path.glob(".gfxgate/**/*.json")
    )
    for text in (
        [ran.said for ran in runs]
        + [path.read_text() for path in kept]
        + [lab.read(".gfxgate/known-places.txt")]
    ):
        assert "s3cr3t" not in text
    assert json.dumps(runs[0].record).count("***@") >= 2


@linux_only
def test_the_cache_moves_beside_the_venvs_when_uvs_own_is_on_another_disk(lab, server):
    server.publish(FOLDER, BUILD)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other_disk:
        if os.stat(other_disk).st_dev == lab.path.stat().st_dev:
            pytest.skip("needs a second file system")
        run(lab, "--install-only", env={"UV_CACHE_DIR": other_disk}).exits(0, "uv is copying")
        shutil.rmtree(lab.path / ".gfxgate")
        del lab.env["UV_CACHE_DIR"]
        ran = run(lab, "--install-only", env={"XDG_CACHE_HOME": other_disk}).exits(0)
    assert "uv is copying" not in ran.err
    assert (lab.path / ".gfxgate/venvs/.uv-cache").is_dir()
