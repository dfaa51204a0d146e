"""A pull request, a nightly and a release candidate, each run with the commands of docs/ci.md."""

import json
import re
import shutil
import subprocess
import sys

import pytest
import yaml

from lab import PYTHON, ROOT, Ran, linux_only, passing
from standins import actions
from standins.binaries import bundle, elf, fatbin
from standins.indexes import GFX110X
from standins.wheels import wheel

pytestmark = linux_only
RELEASE, NIGHTLY = "2.14.0+rocm10.1.0", "2.16.0a0+rocm10.3.0a20261110"
ONE_WHEEL = actions.workflow("test_pytorch_wheels")
KNOWN = "def test_known(): assert False, 'wrong sum'\n"


def blocks(heading, language="sh"):
    manual = (ROOT / "docs/ci.md").read_text("utf-8")
    section = re.search(rf"(?ms)^#+ {heading}\n(.*?)^##", manual)[1]
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", section)


@pytest.fixture
def desk(lab, server, github, install, gfxgate_command):
    """The stand-in torch cannot run the shipped suites, so each of them is one small file here."""
    settings = lab.read("gfxgate.toml").replace(
        "[releases]", f'next-rc.url = "{server.url}/rc/"\n[releases]'
    )
    for name in ("smoke", "companions", "libraries"):
        folder = lab.write(f"{name}/test_{name}.py", passing("sound")).parent
        settings += f'[suites.{name}]\nkind = "files"\nfolder = "{folder}"\n'
        settings += 'files = []\npackages = ["pytest"]\n'
    lab.write("gfxgate.toml", settings)
    lab.write("pytorch/version.txt", "2.14.0a0\n")
    install(
        nox=f'exec "{sys.executable}" -m nox -f "{ROOT}/noxfile.py" --envdir nox "$@"',
        # The matrix's default Python may not be installed here.
        gfxgate=f'[ "$1" = matrix ] && set -- "$@" --python {PYTHON}\nexec {gfxgate_command} "$@"',
    )
    return lab


def shell(lab, script, **variables):
    command, env = ["bash", "-ec", script], lab.env | variables
    done = subprocess.run(
        command, cwd=lab.path, env=env, capture_output=True, text=True, check=False
    )
    return Ran(done.returncode, done.stdout, done.stderr)


def run_jobs(lab, gpus):
    """Runs the jobs of the families that `gpus` has, each on a machine with those GPUs."""
    jobs = json.loads(lab.read("matrix.json"))["include"]
    for job in (job for job in jobs if job["family"] in gpus):
        lab.gpus(*gpus[job["family"]])
        fields = {name: job[name] for name in ("session", "options", "name")}
        shell(lab, blocks("A nightly")[1], **fields)
    return jobs


def test_a_pull_request_fails_only_for_what_it_broke(desk, server):
    desk.tests(
        KNOWN,
        "import torch\ndef test_sum(): assert not hasattr(torch, 'broken')",
        "def test_slow(): time.sleep(0 if first_time('slow') else 600)",
    )
    commit = desk.commit("release/2.14")
    server.publish("next", RELEASE, commit=commit, targets=["gfx1100"])
    suites = ("--suite", "smoke", "companions", "core", "--retries", "0")
    desk.gfxgate("run", "--torch", "2.14", *suites, "--out", "main").exits(1)
    results = desk.read("main/core/results.jsonl").splitlines(keepends=True)
    slow = [json.dumps(json.loads(results.pop()) | {"seconds": 5000}) + "\n"]
    desk.write("main/core/results.jsonl", "".join(results + slow))
    desk.gfxgate("history", "add", "main", "--history", "history.sqlite").exits(0)

    def pull_request(build, code):
        for folder in ("dist", "runs"):
            shutil.rmtree(desk.path / folder, ignore_errors=True)
        version = f"{RELEASE}.dev{build}"
        folder = server.publish(
            "next", version, commit=commit, targets=["gfx1100"], extra_code=code
        )
        (desk.path / "dist").mkdir()
        for built in folder.glob(f"*torch*-{version}-*"):  # With its device wheel.
            shutil.move(built, desk.path / "dist")
        return shell(desk, *blocks("A pull request"))

    pull_request(1, "").exits(0, "a sample of 2 of 3 tests", "Verdict: passed")
    assert len(list(desk.path.glob("runs/*/run.json"))) == 3
    # Where `runs` is left from an earlier job, the gate must not judge that job's wheel.
    assert "Verdict" not in shell(desk, *blocks("A pull request")).exits(1, "holds a run").out
    assert pull_request(2, "broken = True").exits(1).out.endswith("Verdict: failed\n")


def test_a_nightly_tests_what_has_a_runner_and_inspects_the_rest(desk, server):
    desk.write("pytorch/version.txt", "2.16.0a0\n")
    desk.tests(
        """
        import torch
        def test_arch(): assert torch.cuda.get_device_properties(0).gcnArchName != 'gfx942'
        """
    )
    targets = ["gfx1100", "gfx942", "gfx900"]
    folder = server.publish("next", NIGHTLY, commit=desk.commit("nightly"), targets=targets)
    library = {"torch/lib/libtorch_hip.so": elf(code=fatbin(bundle(["gfx900"])))}
    wheel(folder, "amd-torch-device-gfx900", NIGHTLY, content=library)
    plan, _, gate = blocks("A nightly")
    shell(desk, plan).exits(0)
    jobs = run_jobs(desk, {"gfx110X": ["gfx1100"], "gfx94X": ["gfx942"], "gfx900": []})
    assert [(job["suite"], job["runner"]) for job in jobs if job["family"] == "gfx900"] == [
        ("inspect", "ubuntu-latest")
    ]

    (shown,) = blocks("A nightly", "text")
    said = shell(desk, gate).exits(1).out.replace(f"py{PYTHON}", "py3.12")
    assert [line for line in shown.splitlines() if line.removesuffix("...") not in said] == []
    assert "test_arch" in next(desk.path.glob("site/reports/*/report.html")).read_text("utf-8")


def test_a_release_candidate_passes_only_whole_and_as_it_was_named(desk, server):
    commit = desk.commit("release/2.14")
    for version in (RELEASE, "2.14.1+rocm10.1.0"):
        server.publish("rc", version, commit=commit, targets=["gfx1100", "gfx1153"])
    plan, gate = blocks("A release candidate")
    shell(desk, plan).exits(0)
    assert len(run_jobs(desk, {"gfx110X": ["gfx1100"]})) == 2
    shell(desk, gate).exits(0, f"passed     {RELEASE} gfx110X", "waived")

    shutil.rmtree(next(desk.path.glob("runs/*/libraries")))
    shell(desk, gate).exits(4, "libraries: expected, but no run was found")


def test_a_packager_tests_a_source_build_from_within_its_tree(desk):
    version, system = "2.14.0a0+git1a2b3c4", desk.path / "usr"
    shutil.copytree(desk.venv, system, symlinks=True)
    (stamp,) = system.glob("lib/*/site-packages/torch/version.py")
    stamp.write_text(f"{stamp.read_text()}__version__ = {version!r}\n")
    desk.write("pytorch/torch/__init__.py", "raise ImportError('this is the source')")
    library = elf(["libamdhip64.so.7", "librocblas.so.5"], fatbin(bundle(GFX110X)))
    images = "torch/lib/aotriton.images/amd-gfx11xx/flash/attn_fwd/k.aks2"
    content = {"torch/lib/libtorch_hip.so": library, images: "x"}
    wheel(desk.tree / "dist", "torch", version, content=content)
    desk.write("pytorch/gfxgate.toml", desk.read("gfxgate.toml"))

    (commands,) = blocks("Packagers")
    ran = shell(desk, "cd pytorch\n" + commands.replace("/usr", str(system)))
    ran.exits(0, "Not checked: torch needs libamdhip64", "passed     smoke", "passed     core")
    (stored,) = desk.tree.glob("results/*/core/run.json")
    assert json.loads(stored.read_text())["cell"]["channel"] == "2.14"


def test_the_workflow_for_one_wheel_takes_therocks_inputs(desk, server, github):
    hidden = 'skip_tests = {"common": {"a": ["test_known"]}}'
    desk.write("caller/external-builds/pytorch/skip_tests/generic.py", hidden)
    actions.commit_caller(desk)
    desk.tests(KNOWN, passing("one"))
    server.publish("rc", RELEASE, commit=desk.commit("release/2.14"), targets=["gfx942"])
    desk.tests("def test_newer_than_the_wheel(): assert False")
    newer = desk.commit("release/2.14", "2026-02-01T12:00:00Z")
    desk.gpus("gfx942")

    (example,) = blocks("One wheel", "yaml")
    inputs = yaml.safe_load(example)["jobs"]["test"]["with"]
    inputs |= {"package_index_url": f"{server.url}/rc/", "python_version": PYTHON}
    inputs |= {"repository": "owner/name", "ref": "", "quartz_tracking_id": "1"}
    run = actions.WorkflowRun(ONE_WHEEL, desk, ROOT, 1, inputs)
    assert run.run() == {"test_wheels": "success"}, run.log
    assert "gfxgate: passed" in run.needs["test_wheels"]["outputs"]["summary"]
    (report,) = github.glob("1/test-reports-gfx94X-dcgpu-*")
    assert len(list(report.glob("cells/*/run.json"))) == 3

    inputs |= {"pytorch_git_ref": newer, "options": "--suite core --retries 0 -k 'not one'"}
    run = actions.WorkflowRun(ONE_WHEEL, desk, ROOT, 2, inputs)
    assert run.run() == {"test_wheels": "failure"}, run.log
    assert "test_newer_than_the_wheel" in run.needs["test_wheels"]["outputs"]["summary"]
