"""Faults of the machine that would make sound tests fail, and the record of where a run was."""

import json
import os
import shutil
import socket
import venv
from types import SimpleNamespace

import pytest

from gfxgate import catalog, console, signs
from gfxgate.errors import MachineFault
from gfxgate.install.venv import interpreter_in
from gfxgate.machine import adapters, checks, detection, driver, facts, libraries, limits
from gfxgate.machine.probe import Prober
from gfxgate.machine.visibility import HIP, Visibility
from gfxgate.pipeline import host as host_step
from gfxgate.records import Cell, Run
from lab import WINDOWS, linux_only, passing
from standins.indexes import GFX110X
from standins.wheels import TORCH

MIB = 1 << 20
TELLS_ENVIRON = "import json\ndef test_env(): tell('environ', json.dumps(dict(os.environ)))"
DISTRIBUTED = ("--suite", "distributed", "--include", "distributed/test_a")


def set_gpus(lab, *properties):
    lab.gpus(*["gfx1100"] * len(properties))
    listed = json.loads(lab.read("machine/gpus.json"))
    lab.write(
        "machine/gpus.json", json.dumps([a | b for a, b in zip(listed, properties, strict=True)])
    )


def at_startup(lab, code):
    """Variables with which gfxgate's own process runs `code` first."""
    return {"PYTHONPATH": str(lab.write("startup/sitecustomize.py", code).parent)}


def with_little_space(lab, folder, free):
    code = f"""
        import shutil
        real = shutil.disk_usage
        shutil.disk_usage = lambda p: real(p)._replace(free={free}) if {folder!r} in str(p) else real(p)
    """
    return at_startup(lab, code)


def program(lab, name, output):
    lab.write(f"bin/{name}", f"#!/bin/sh\nprintf '{output}'\n").chmod(0o755)


@pytest.fixture
def sysroot(lab, monkeypatch):
    """Makes this process see the lab's machine, with no programs but those that a test adds."""
    monkeypatch.setenv("GFXGATE_SYSROOT", str(lab.machine))
    monkeypatch.setenv("PATH", str(lab.path / "bin"))
    monkeypatch.chdir(lab.path)


@pytest.mark.parametrize(
    ("text", "wheel", "machine"),
    [
        ("rocBLAS error: Cannot read /x/TensileLibrary.dat: No such file", "no BLAS code", None),
        ("rocBLAS error: Cannot read the input\nTensileLibrary.dat loaded", None, None),
        ("HIP error: Invalid Device Function", "no code for this GPU", None),
        ("NCCL WARN Cuda failure 'invalid kernel file'", "no code for this GPU", None),
        ("OSError: [Errno 28] No space left on device", None, "the disk is full"),
        ("OSError: [Errno 28] No space left on device: '/dev/shm/a'", None, "/dev/shm"),
        ("HIP out of memory. Tried to allocate 2.00 GiB", None, None),
    ],
)
def test_signs_tell_whose_fault_a_failure_is(text, wheel, machine):
    for sign, meaning in ((signs.of_wheel(text), wheel), (signs.of_machine(text), machine)):
        assert meaning in sign.meaning if meaning else sign is None


def test_a_wheel_without_blas_code_is_broken_and_no_waiver_passes_it(lab):
    lab.tests(passing("one"))
    lab.write("gfxgate.toml", "suites.core.files = ['test_a']")
    good = lab.run("--suite", "core").exits(0)
    lab.write("machine/sick-0", "no-blas")
    ran = lab.run_on_gpu("--suite", "core").exits(1, "the wheel has no BLAS code for this GPU")
    assert "reboot" not in ran.said
    lab.gfxgate("gate", good.folder, ran.folder, "--waive", "gfx110X").exits(1)


def test_a_gpu_whose_memory_is_held_is_left_out_or_blocks_the_run(lab):
    lab.tests("import torch\ndef test_gpu(): tell('gpu', torch.visible())")
    set_gpus(lab, {"free_memory": 200 * MIB}, {})
    lab.run_on_gpu().exits(0, "leaving out GPU 0", "200 MiB of 16 GiB")
    set_gpus(lab, {"free_memory": 200 * MIB})
    assert lab.run_on_gpu().exits(3, "another process holds").outcomes == {}
    lab.gfxgate("doctor", "--venv", lab.venv).exits(3, "200 MiB of 16 GiB")
    lab.run_on_gpu("--no-host-check").exits(0)
    assert lab.lines("gpu") == ["[1]", "[0]"]


@pytest.fixture
def distributed(lab):
    lab.gpus("gfx1100", "gfx1100")
    lab.tests("tell('imported')", passing("ranks"), name="distributed/test_a.py")


def test_a_suite_with_too_few_gpus_is_blocked_and_so_is_the_gate(lab, distributed):
    lab.run_on_gpu(*DISTRIBUTED, "--gpu-policy", "single").exits(3, "needs 2 GPUs")
    lab.write("machine/sick-1", "error")
    ran = lab.run_on_gpu(*DISTRIBUTED).exits(3, "needs 2 GPUs", "1 working GPU")
    assert ran.record["verdict"] == "blocked"
    assert lab.gfxgate("gate", ran.folder).code
    assert not lab.lines("imported")


@pytest.mark.parametrize(
    ("sickness", "phrase"),
    [("error", "rank 1: RuntimeError: NCCL error"), ("wrong", "of 2 ones gives 1.0")],
)
def test_a_failing_collective_is_one_finding_and_blames_no_test(lab, distributed, sickness, phrase):
    lab.write("machine/collective", sickness)
    ran = lab.run_on_gpu(*DISTRIBUTED).exits(3, phrase)
    assert ran.record["stop"]["kind"] == "machine"
    assert set(ran.outcomes.values()) <= {"not-run"}
    assert not lab.lines("imported")


@pytest.mark.parametrize("sickness", ["no-code", "logs-no-code"])
def test_a_collective_with_no_code_for_the_gpu_is_the_wheels_fault(lab, distributed, sickness):
    lab.write("machine/collective", sickness)
    ran = lab.run_on_gpu(*DISTRIBUTED).exits(1, "the wheel has no code for this GPU")
    lab.gfxgate("gate", ran.folder, "--waive", "gfx110X").exits(1)


def test_a_collective_that_hangs_is_the_machines_fault(lab):
    lab.write("machine/collective", "hang")
    prober = Prober(interpreter_in(lab.venv), lab.env, Visibility(HIP, None), timeout=0.5)
    with pytest.raises(MachineFault, match="hangs"):
        prober.check_collective("gloo", ())


def test_only_distributed_files_and_doctor_need_a_collective(lab, distributed):
    lab.tests(passing("plain"))
    lab.gfxgate("doctor", "--venv", lab.venv).exits(0, "all-reduce works", "Ready")
    lab.write("machine/collective", "error")
    lab.gfxgate("doctor", "--venv", lab.venv).exits(3, "NCCL error")
    lab.run_on_gpu().exits(0)


@linux_only
def test_a_small_dev_shm_is_the_machines_fault(lab, distributed):
    small = with_little_space(lab, "dev/shm", 64 * MIB)
    lab.run_on_gpu(*DISTRIBUTED, env=small).exits(3, "/dev/shm has only 64 MiB", "--shm-size")
    assert not lab.lines("imported")
    lab.gfxgate("doctor", env=small).exits(0, "warning: /dev/shm has only 64 MiB")


def test_a_full_disk_blocks_the_run(lab):
    lab.tests(passing("one"))
    ran = lab.run(env=with_little_space(lab, "out1", 10 * MIB)).exits(3, "only 10 MiB of free")
    assert ran.record["hosts"][0]["name"] == socket.gethostname()
    lab.gfxgate("doctor", env=with_little_space(lab, "", 10 * MIB)).exits(3, "only 10 MiB of free")


def test_doctor_is_not_ready_without_pytest(lab):
    venv.create(lab.path / "bare", symlinks=not WINDOWS)
    shutil.copytree(TORCH, lab.path / "site/torch")
    ran = lab.gfxgate("doctor", "--venv", "bare", env={"PYTHONPATH": "site"})
    assert "Ready" not in ran.exits(3, "lacks", "pytest", "pip install").out


def test_a_venv_too_deep_for_windows_is_refused(lab, monkeypatch):
    site = lab.path / "venv/Lib/site-packages"
    monkeypatch.setattr(checks, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(checks, "_long_paths_enabled", lambda: False)

    def install(length):
        name = "k" * (length - len(str(site)) - 1)
        lab.write(site / "sdk-1.dist-info/RECORD", f"{name},,\nsdk-1.dist-info/{'x' * 300},,\n")

    install(259)
    checks.path_length(lab.path / "venv")
    install(260)
    with pytest.raises(MachineFault, match="has 260 characters"):
        checks.path_length(lab.path / "venv")


def test_another_rocm_is_taken_off_the_library_path_if_the_wheel_has_its_own(lab):
    library = "amdhip64_6.dll" if WINDOWS else "libamdhip64.so.6"
    other, own = (str(lab.write(f"{name}/{library}", "").parent) for name in ("rocm", "venv/x"))
    environ = {libraries.SEARCH_PATH: os.pathsep.join([other, own, "plain"])}
    with console.kept_warnings() as warnings:
        assert libraries.without_other_rocm(environ, lab.path / "venv") == environ
        lab.write("venv/Lib/site-packages/_rocm_sdk_core/__init__.py", "")
        (kept,) = libraries.without_other_rocm(environ, lab.path / "venv").values()
    assert kept.split(os.pathsep) == [own, "plain"]
    assert [f"({other})" in warning for warning in warnings] == [True, True]


@linux_only
def test_the_tests_environment_on_a_big_shared_host(lab):
    lab.tests(TELLS_ENVIRON)
    rocm = str(lab.write("rocm/libamdhip64.so", "").parent)
    big = "import os; os.cpu_count = lambda: 192; os.sched_getaffinity = lambda pid: range(192)"
    env = at_startup(lab, big) | {"LD_LIBRARY_PATH": rocm, "MAX_JOBS": "50"}
    env["TMPDIR"] = str(lab.write(f"{'long' * 20}/file", "").parent)
    record = lab.run_on_gpu(env=env).exits(0, rocm).record
    assert record["variables"]["LD_LIBRARY_PATH"] == rocm
    lab.write("machine/sys/fs/cgroup/cpu.max", "600000 100000\n")
    lab.run_on_gpu("--workers", "2", env=env).exits(0)

    first, second = map(json.loads, lab.lines("environ"))
    pools = ("OMP_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS", "MAX_JOBS")
    assert [first[name] for name in pools] == ["8", "8", "50"]
    assert [second[name] for name in pools] == ["3", "3", "50"]
    assert all(first[name] != second[name] for name in libraries.STATE_VARIABLES)
    assert first["PYTORCH_HYPOTHESIS_PROFILE"] == "pytorch_ci"
    assert len(first["TMPDIR"]) < 60
    assert not os.path.lexists(os.path.dirname(first["MIOPEN_USER_DB_PATH"]))


@pytest.mark.parametrize(
    ("groups", "quotas", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/pod/job", {"pod/cpu.max": "250000 100000", "pod/job/cpu.max": "max 100000"}, 3),
        ("0::/elsewhere", {"cpu.max": "50000 100000"}, 1),
        ("3:cpuset:/\n2:cpu,cpuacct:/job", {"cpu/job/cpu.cfs_quota_us": "400000\n"}, 4),
        ("2:cpu:/job", {"cpu/job/cpu.cfs_quota_us": "-1\n"}, 64),
    ],
)
def test_cgroup_quotas_bound_the_cores(lab, sysroot, monkeypatch, groups, quotas, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    lab.write("machine/proc/self/cgroup", groups)
    for name, text in (quotas | {"cpu/job/cpu.cfs_period_us": "100000\n"}).items():
        lab.write(f"machine/sys/fs/cgroup/{name}", text)
    assert limits.usable() == expected


@pytest.fixture
def wsl(lab):
    shutil.rmtree(lab.machine / "sys")
    (lab.machine / "dev/kfd").rename(lab.machine / "dev/dxg")


@linux_only
@pytest.mark.parametrize(
    ("name", "output", "family"),
    [
        (
            "clinfo.exe",
            "  Board name:\tRadeon\r\n  Name:\t\t gfx1036\r\n  Name:\t\t gfx1201\r\n",
            "gfx120X",
        ),
        ("clinfo", "  Device Name          gfx906:sramecc+:xnack-\n", "gfx906"),
        ("hipInfo", "Name:   Radeon\ngcnArchName:      gfx1151\n", "gfx1151"),
        ("powershell.exe", "AMD Radeon(TM) Graphics\r\nAMD Radeon RX 7900 XTX\r\n", "gfx110X"),
    ],
)
def test_the_family_is_detected_without_kfd(lab, sysroot, wsl, name, output, family):
    program(lab, name, output)
    assert detection.family(catalog.load(), 60).name == family


@linux_only
def test_an_installed_torch_is_asked_when_the_system_cannot_tell(lab, server, wsl):
    program(lab, "powershell.exe", "AMD Radeon(TM) Graphics\n")
    lab.env["PATH"] = str(lab.path / "bin")
    lab.gfxgate("doctor").exits(3, "the target of AMD Radeon(TM) Graphics is not known")
    server.publish("multi", "2.10.0+rocm7.13.0a20260501", targets=GFX110X)
    run = ("run", "--torch", "2.10", "--pytorch-dir", lab.tree)
    lab.gfxgate(*run, "--family", "gfx110X", "--install-only").exits(0)
    lab.gfxgate(*run, "--dry-run").exits(0, "gfx110X, detected")


def test_every_product_has_one_target_of_a_known_family():
    assert adapters.target_of("AMD Radeon RX 7700S") == "gfx1102"
    assert adapters.target_of("AMD Radeon RX 7700 XT") == "gfx1101"
    assert adapters.target_of("AMD Radeon(TM) 8060S Graphics") == "gfx1151"
    assert adapters.target_of("Radeon RX Vega") == adapters.target_of("RX Vega 56") == "gfx900"
    for other in ("AMD Radeon(TM) RX Vega 11 Graphics", "Radeon RX Vega M GH Graphics"):
        assert adapters.target_of(other) is None
    loaded = catalog.load()
    for target, products in adapters.products().items():
        assert loaded.find_family(target)
        assert {adapters.target_of(f"AMD Radeon {name}") for name in products} == {target}


@linux_only
def test_a_run_records_where_it_was_and_the_kernel_log_after_a_fault(lab):
    set_gpus(lab, {"pci_domain_id": 0, "pci_bus_id": 195, "pci_device_id": 0, "uuid": "ab-12"})
    lab.write("machine/etc/os-release", 'NAME=Ubuntu\nPRETTY_NAME="Ubuntu 24.04 LTS"\n')
    lab.write("machine/proc/cpuinfo", "processor\t: 0\nmodel name\t: AMD EPYC 9654\n")
    program(lab, "dmesg", "usb 1-1: new device\namdgpu 0000:c3:00.0: ring gfx timeout\n")
    env = {
        "PATH": f"{lab.path / 'bin'}:{lab.env['PATH']}",
        "RUNNER_NAME": "runner-7",
        "GITHUB_SERVER_URL": "https://git.example.invalid",
        "GITHUB_REPOSITORY": "team/tests",
        "GITHUB_RUN_ID": "42",
    }
    lab.tests("def test_a():\n    if not first_time('run'): os.abort()")
    record = lab.run_on_gpu(env=env).exits(0).record
    (host,) = record["hosts"]
    assert (host["runner"], host["system"]) == ("runner-7", "Ubuntu 24.04 LTS")
    assert host["job_url"] == "https://git.example.invalid/team/tests/actions/runs/42"
    assert (host["name"], host["kernel"]) == (socket.gethostname(), os.uname().release)
    assert host["cpu"].startswith("AMD EPYC 9654")
    assert host["gpus"][0]["identity"] == record["gpus"][0]["identity"] == "0000:c3:00 ab-12"
    assert record["kernel_log"] == []
    record = lab.run_on_gpu("--retries", "0", env=env).exits(1).record
    assert record["kernel_log"] == ["amdgpu 0000:c3:00.0: ring gfx timeout"]


def test_a_resumed_run_gains_a_host_only_on_another_machine(monkeypatch):
    run = Run(cell=Cell("2.10", "gfx110X", "linux", "3.12", "core"))
    for runner in ("first", "first", "second"):
        monkeypatch.setenv("RUNNER_NAME", runner)
        run = host_step.recorded(run)
    assert [host.runner for host in run.hosts] == ["first", "second"]


@linux_only
def test_the_kernel_log_is_read_without_dmesg(lab, sysroot):
    assert facts.kernel_log() == ()
    lab.write(
        "machine/dev/kmsg", "3,1,2500000,-;amdgpu: page fault\n DEVICE=+pci\n6,2,9,-;eth0 up\n"
    )
    assert facts.kernel_log() == ("[2.500000] amdgpu: page fault",)


@pytest.mark.parametrize(
    ("groups", "folder", "names"),
    [
        ("0::/slurm/job/step", "slurm/job", ("max", "current")),
        ("4:memory:/slurm/job/step", "memory/slurm/job", ("limit_in_bytes", "usage_in_bytes")),
    ],
)
def test_a_memory_limit_on_a_group_above_counts(lab, sysroot, groups, folder, names):
    lab.write("machine/proc/self/cgroup", groups)
    lab.write("machine/sys/fs/cgroup/memory.max", "max\n")
    for name, text in zip(names, ("5000\n", "3000\n"), strict=True):
        lab.write(f"machine/sys/fs/cgroup/{folder}/memory.{name}", text)
    assert limits.free_memory() == 2000


@linux_only
def test_one_usable_render_node_is_enough(lab, sysroot, monkeypatch):
    for number in (128, 129):
        lab.write(f"machine/dev/dri/renderD{number}", "")
    monkeypatch.setattr(os, "access", lambda node, mode: node.name == "renderD129")
    assert driver.problem() == ""
    monkeypatch.setattr(os, "access", lambda node, mode: False)
    assert "usermod" in driver.problem()
    assert "Under Slurm, ask for a GPU" in driver.problem()


def test_a_strict_gfx1250_is_of_its_family_and_a_cause_in_the_output_is_named(lab):
    lab.gpus("gfx1250")
    lab.write("machine/gpus.json", lab.read("machine/gpus.json").replace("1250", "1250-strict"))
    lab.tests("""
        def test_rnn():
            print("miopen_type_traits.hpp:151:10: fatal error: 'type_traits' file not found")
            raise RuntimeError("miopenStatusUnknownError")
    """)
    ran = lab.run("--family", "gfx1250-strict", "--retries", "0").exits(1, "Visual Studio")
    assert (ran.record["cell"]["family"], ran.outcomes) == ("gfx125X", {"test_rnn": "failed"})
    assert any("C++ headers" in warning for warning in ran.record["warnings"])
