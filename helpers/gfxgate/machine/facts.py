"""Facts about this machine for the record of a run: its names, system, CPU and kernel log."""

import os
import platform
import re
import shutil
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gfxgate import processes
from gfxgate.records import Host
from gfxgate.text import printable, redact

# GitHub Actions, Jenkins, GitLab, Buildkite and Slurm.
_RUNNER_NAMES = "RUNNER_NAME NODE_NAME CI_RUNNER_DESCRIPTION BUILDKITE_AGENT_NAME SLURMD_NODENAME"
_JOB_URLS = "BUILD_URL CI_JOB_URL BUILDKITE_BUILD_URL"
_DRIVER_LINE = re.compile(r"amdgpu|\b(amd)?kfd\b")
_KEPT_LOG_LINES = 200
_TOOL_TIMEOUT = 30


def path(name: str) -> Path:
    """A file of the system. GFXGATE_SYSROOT names another root, as tests need."""
    return Path(os.environ.get("GFXGATE_SYSROOT") or "/", name)


def read(name: str) -> str:
    """The text of a system file, or nothing if it cannot be read."""
    try:
        return path(name).read_text(errors="replace")
    except OSError:
        return ""


def output_of(tool: str, *arguments: str) -> str:
    """What a program on PATH prints, or nothing if there is no such program."""
    if not (found := shutil.which(tool)):
        return ""
    try:
        return processes.run([found, *arguments], os.environ, Path.cwd(), _TOOL_TIMEOUT).stdout
    except OSError:
        return ""


def is_wsl() -> bool:
    return path("dev/dxg").exists()


def kernel() -> str:
    return platform.version() if sys.platform == "win32" else platform.release()


def describe() -> Host:
    """This machine, without its GPUs."""
    return Host(
        name=socket.gethostname(),
        runner=_first_set(_RUNNER_NAMES),
        job_url=redact(_github_job_url() or _first_set(_JOB_URLS)),
        system=_system_name(),
        kernel=kernel(),
        cpu=f"{_cpu_model()}, {os.cpu_count()} threads",
    )


def kernel_log() -> tuple[str, ...]:
    """The GPU driver's last lines in the kernel's log, if this user may read it."""
    readers: tuple[Callable[[], str], ...] = (
        lambda: output_of("dmesg", "--ctime"),
        _read_kmsg,  # Slim containers have no dmesg.
        lambda: output_of("journalctl", "--dmesg", "--no-pager"),  # Open to the group adm.
    )
    for reader in readers:
        if lines := [line for line in reader().splitlines() if _DRIVER_LINE.search(line)]:
            return tuple(map(printable, lines[-_KEPT_LOG_LINES:]))
    return ()


def _read_kmsg() -> str:
    if sys.platform == "win32":
        return ""
    records = bytearray()
    with suppress(OSError):  # A read past the last record raises too.
        descriptor = os.open(path("dev/kmsg"), os.O_RDONLY | os.O_NONBLOCK)
        try:
            while record := os.read(descriptor, 8192):
                records += record
        finally:
            os.close(descriptor)
    # A record is "level,number,microseconds,flags;text".
    found = re.findall(r"(?m)^\d+,\d+,(\d+),[^;]*;(.*)", records.decode(errors="replace"))
    return "\n".join(f"[{int(time) / 1e6:.6f}] {text}" for time, text in found)


def _first_set(names: str) -> str:
    return next(filter(None, map(os.environ.get, names.split())), "")


def _github_job_url() -> str:
    repository, run = os.environ.get("GITHUB_REPOSITORY"), os.environ.get("GITHUB_RUN_ID")
    if not (repository and run):
        return ""
    server = os.environ.get("GITHUB_SERVER_URL", "https://github.com")
    attempt = os.environ.get("GITHUB_RUN_ATTEMPT")
    return f"{server}/{repository}/actions/runs/{run}" + (f"/attempts/{attempt}" if attempt else "")


def _system_name() -> str:
    if sys.platform == "win32":
        return f"Windows {platform.release()}"
    found = re.search(r"""(?m)^PRETTY_NAME=["']?([^"'\n]+)""", read("etc/os-release"))
    return (found[1] if found else platform.system()) + (" in WSL" if is_wsl() else "")


def _cpu_model() -> str:
    if found := re.search(r"(?m)^model name\s*: (.+)", read("proc/cpuinfo")):
        return found[1].strip()
    return os.environ.get("PROCESSOR_IDENTIFIER") or platform.machine()
