"""The device check, by `doctor` and before a run."""

import errno
import os
from pathlib import Path

import pytest

from gfxgate.machine import driver
from gfxgate.machine.visibility import CUDA, HIP, ORDINAL, ROCR
from lab import linux_only, passing

TELLS_GPU = (
    "import torch\ndef test_gpu(): torch.ones(1, device='cuda'); tell('gpu', torch.visible())"
)


@pytest.mark.parametrize(
    ("gpus", "family", "env", "expected"),
    [
        (["gfx950:sramecc+:xnack-"], "gfx950-dcgpu", {}, "[0]"),
        (["gfx942"], "gfx94x", {}, "[0]"),
        (["gfx1103", "gfx1100"], "gfx110X", {}, "[1]"),
        (["gfx1103", "gfx1100"], "gfx1103", {}, "[0]"),
        (["gfx1036", "gfx1201"], "", {}, "[1]"),
        (["gfx1100"] * 3, "gfx110X", {"CUDA_VISIBLE_DEVICES": "2"}, "[2]"),
        (["gfx1100"] * 3, "gfx110X", {HIP: "0", ORDINAL: "2"}, "[0]"),
        (["gfx1100"] * 3, "gfx110X", {HIP: "0,1", CUDA: "1"}, "[1]"),
        (["gfx1100"] * 3, "gfx110X", {ROCR: "2", ORDINAL: "2"}, "[2]"),
        (["gfx1100"] * 3, "gfx110X", {ROCR: "2", ORDINAL: "2", CUDA: "2"}, "[2]"),
        (["gfx1100"] * 3, "gfx110X", {ROCR: "1,2", HIP: "1"}, "[2]"),
    ],
)
def test_the_right_gpu_is_chosen_and_the_others_are_masked(lab, gpus, family, env, expected):
    lab.gpus(*gpus)
    lab.tests(TELLS_GPU)
    ran = lab.run("--family", family, env=env).exits(0)
    assert lab.lines("gpu") == [expected]
    assert ("disagree" in ran.err) is (len(env) > 1 and ROCR not in env)


@pytest.mark.parametrize(
    ("file", "content", "code", "phrase"),
    [
        ("gpus.json", "[]", 3, "torch sees no GPU"),
        (
            "gpus.json",
            '[{"name": "MI300X", "gcnArchName": "gfx942"}]',
            3,
            "it has gfx942. Use --family gfx942, or gfx94X in nox",
        ),
        ("gpus.json", '[{"name": "RX 580", "gcnArchName": "gfx803"}]', 3, "No family has such"),
        ("sick-0", "hang", 3, "Reset the GPU or reboot"),
        ("sick-0", "error", 3, "does not work"),
        ("sick-0", "no-code", 1, "invalid device function"),
        ("sick-0", "wrong", 1, "wrong result"),
        ("sick-0", "bad-multiply", 1, "test_elementwise"),
        (
            "import.py",
            "raise ImportError('libamdhip64.so')",
            1,
            "torch does not import: ImportError: libamdhip64.so",
        ),
        ("import.py", "raise OSError(28, 'No space left on device')", 3, "the disk is full"),
        ("import.py", "os.abort()", 1, "torch does not import"),
        ("import.py", "version.hip = None", 1, "is a cpu build"),
    ],
)
def test_a_bad_machine_blocks_and_a_bad_wheel_fails_before_any_test(
    lab, file, content, code, phrase
):
    lab.tests("tell('imported')")
    lab.write(f"machine/{file}", content)
    ran = lab.run_on_gpu("--device-timeout", "5").exits(code, phrase)
    assert ran.record["verdict"] == ("failed" if code == 1 else "blocked")
    assert not lab.lines("imported")


def test_one_sick_gpu_of_two_is_left_out(lab):
    lab.gpus("gfx1100", "gfx1100")
    lab.write("machine/sick-0", "wrong")
    lab.tests(TELLS_GPU)
    lab.run_on_gpu().exits(0, "leaving out GPU 0")
    assert lab.lines("gpu") == ["[1]"]


@linux_only
def test_a_machine_that_plainly_cannot_do_it_stops_before_the_download(lab, server):
    def run(*words):
        return lab.gfxgate("run", "--torch", "2.10", *lab.fresh_out(), *words)

    lab.gpus("gfx90a", "gfx1201")
    run("--family", "gfx110X").exits(3, "it has gfx90a, gfx1201")
    (lab.machine / "dev/kfd").unlink()
    assert (
        run("--family", "gfx90a")
        .exits(3, "/dev/kfd is missing", "--device /dev/kfd")
        .record["verdict"]
        == "blocked"
    )
    run("--family", "cuda").exits(3, "/dev/nvidiactl is missing")
    assert not server.requests
    run("--family", "gfx110X", "--no-host-check").exits(3, "there is no wheel")


@linux_only
def test_doctor(lab):
    lab.gpus("gfx1036", "gfx1100")
    lab.gfxgate("doctor").exits(
        0, "gfx1036, family gfx103X", "gfx1100, family gfx110X", "No kernel was run"
    )
    lab.gfxgate("doctor", "--venv", lab.venv).exits(0, "Ready for gfx110X: GPU 1")
    lab.gfxgate("doctor", "--family", "gfx94X").exits(3, "no GPU of gfx94X")
    (lab.machine / "dev/kfd").unlink()
    (lab.machine / "dev/kfd").mkdir()
    lab.gfxgate("doctor").exits(3, "will not open", "dmesg")


@linux_only
@pytest.mark.parametrize(
    ("number", "advice"),
    [
        (errno.EACCES, "usermod -aG render,video"),
        (errno.EINVAL, "(Invalid argument). The amdgpu driver"),
    ],
)
def test_errors_that_only_a_real_device_gives_say_what_to_do(number, advice):
    assert advice in driver.explain_open_error(Path(__file__), OSError(number, os.strerror(number)))


def test_the_cuda_family_uses_its_own_variable(lab):
    lab.write(
        "machine/gpus.json", '[{"name": "H100", "major": 9, "minor": 0, "gcnArchName": "H100"}]'
    )
    lab.write("machine/import.py", "version.hip, version.cuda = None, '12.8'")
    lab.tests(
        """
        def test_env(): assert os.environ['CUDA_VISIBLE_DEVICES'] == '0' and 'PYTORCH_TEST_WITH_ROCM' not in os.environ
        """,
        passing("b"),
    )
    record = lab.run("--family", "").exits(0).record
    assert (record["cell"]["family"], record["gpus"][0]["target"]) == ("cuda", "sm_90")
