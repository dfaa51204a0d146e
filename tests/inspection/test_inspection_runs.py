"""An inspection as a job: from the index to its run folder, the gate and the pages."""

import shutil

import builds
from builds import RDNA3, TORCH_HIP, code_for
from standins.binaries import elf
from standins.indexes import TAG
from standins.wheels import wheel

INDEX = "v2/gfx110X-all"
CHOICE = ("--torch", "2.10", "--family", "gfx110X")


def publish(server, version, targets):
    """A build that cannot be imported, which an inspection must never try."""
    folder = server.root / INDEX
    files = {TORCH_HIP: elf(code=code_for(targets)), "torch/__init__.py": "raise SystemExit(9)"}
    wheel(folder, "torch", version, content=files | builds.images("gfx110x"), tag=TAG)


def test_a_build_is_installed_and_inspected_with_no_gpu(lab, server):
    shutil.rmtree(lab.machine)
    publish(server, "2.10.0+rocm7.13.0a20260501", RDNA3)
    job = ("run", *CHOICE, "--suite", "inspect")
    lab.gfxgate(*job, "--dry-run").exits(0, "Would inspect the files")
    sound = lab.gfxgate(*job, "--out", "sound").exits(0, "inspected")
    assert sound.record["wheel"]["version"] == "2.10.0+rocm7.13.0a20260501"
    assert sound.outcomes["test_device_code[torch_hip-gfx1103]"] == "passed"
    lab.gfxgate("gate", "sound").exits(4, "inspected, not tested", "no wheel was tested")

    publish(server, "2.10.0+rocm7.13.0a20260502", RDNA3[:2])
    gap = f"{TORCH_HIP} has no code for gfx1103"
    lab.gfxgate("inspect", *CHOICE).exits(1, "a20260502", "no code for gfx1102, gfx1103;")
    known = lab.rules(
        {"file": "inspect.py", "tests": ["test_device_code[*-gfx1102]"], "action": "xfail"}
    )
    broken = lab.gfxgate(*job, *known, "--out", "broken").exits(1, gap)
    assert broken.outcomes["test_device_code[torch_hip-gfx1102]"] == "xfailed"
    assert gap in broken.read("summary.md")
    lab.gfxgate("gate", "broken", "--waive", "gfx110X").exits(1)
    lab.gfxgate("debug", "broken", "--trust").exits(2, "has no test to run")


def test_a_run_that_fails_for_lack_of_code_names_the_library(lab):
    lab.venv = shutil.copytree(lab.venv, lab.path / "venv", symlinks=True)
    library = next(lab.venv.glob("**/site-packages/torch")) / "lib/librocsolver.so.0"
    library.parent.mkdir()
    library.write_bytes(elf(code=code_for(["gfx1201"])))
    lab.tests("def test_solve(): raise RuntimeError('HIP error: invalid device function')")
    gap = "torch/lib/librocsolver.so.0 has no code for gfx1100; it has gfx1201."
    assert gap in lab.run_on_gpu("--retries", "0").exits(1, gap).record["warnings"]
