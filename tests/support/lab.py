"""A user's desk for one test: a working folder, a machine, a checkout, and the real command."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

import forked

ROOT = Path(__file__).parents[2]
WINDOWS = sys.platform == "win32"
OS = "windows" if WINDOWS else "linux"
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
linux_only = pytest.mark.skipif(WINDOWS, reason="needs Linux")

PRELUDE = """\
import ctypes, faulthandler, os, signal, subprocess, sys, threading, time, unittest
from pathlib import Path
import pytest
DESK = Path(os.environ["DESK"])
def first_time(name):
    seen = (DESK / name).exists()
    (DESK / name).touch()
    return not seen
def tell(name, text=""):
    with open(DESK / name, "a") as stream:
        print(text, file=stream)
def segfault():
    faulthandler._read_null()
"""
_KEPT_VARIABLES = (
    "PATH HOME SYSTEMROOT USERPROFILE TEMP TMP TMPDIR COMSPEC PATHEXT LANG LOCALAPPDATA"
)


def passing(*names):
    return "".join(f"def test_{name}(): pass\n" for name in names)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@dataclass
class Ran:
    code: int
    out: str
    err: str
    folder: Path | None = None

    @property
    def said(self):
        return self.out + self.err

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def record(self):
        return json.loads(self.read("run.json"))

    @property
    def results(self):
        """By id and variant, without the file for brevity unless the result is the file's."""
        lines = [json.loads(line) for line in self.read("results.jsonl").split("\n") if line]
        found = {f"{r['id'].split('::', 1)[-1]} {r['variant']}".strip(): r for r in lines}
        assert len(found) == len(lines), "a test has two outcomes"
        return found

    @property
    def outcomes(self):
        return {name: result["outcome"] for name, result in self.results.items()}

    def read(self, name):
        return (self.folder / name).read_text("utf-8")

    def exits(self, code, *phrases):
        assert self.code == code, self.said
        for phrase in phrases:
            assert phrase in self.said
        return self


class Lab:
    def __init__(self, path, venv, dead_end):
        self.path, self.venv = path, venv
        self.tree = path / "pytorch"
        self.machine = path / "machine"
        self.env = {
            name: os.environ[name] for name in _KEPT_VARIABLES.split() if name in os.environ
        }
        self.env |= {name: value for name, value in os.environ.items() if name.startswith("WINE")}
        self.env |= {
            "DESK": str(path),
            "STANDIN_MACHINE": str(self.machine),
            "GFXGATE_SYSROOT": str(self.machine),
            "PYTHONUTF8": "1",
            "UV_CACHE_DIR": str(path / "uv-cache"),
            "UV_PYTHON_DOWNLOADS": "never",
            "UV_HTTP_RETRIES": "0",
            "GFXGATE_NETWORK_RETRIES": "0",
            # Whatever is not on loopback meets a closed port of ours.
            "HTTPS_PROXY": dead_end,
            "HTTP_PROXY": dead_end,
            "NO_PROXY": "127.0.0.1",
        }
        self._runs = 0
        self.gpus("gfx1100")
        self.write("pytorch/version.txt", "2.10.0a0\n")
        self.write(
            "pytorch/pytest.ini",
            "[pytest]\naddopts = --tb=native --capture=sys\nmarkers = serial\nxfail_strict = True\n",
        )
        (self.tree / "test").mkdir()

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return path

    def read(self, name):
        return (self.path / name).read_text("utf-8")

    def lines(self, name):
        return self.read(name).splitlines() if (self.path / name).exists() else []

    def tests(self, *parts, name="test_a.py"):
        self.write(f"pytorch/test/{name}", "\n".join([PRELUDE, *map(textwrap.dedent, parts)]))

    def rules(self, *rules, name="rules.toml"):
        """Each is a dict; the file and a reason are filled in."""
        full = [{"file": "test_a.py", "reason": "known"} | rule for rule in rules]
        tables = ["".join(f"{k} = {json.dumps(v)}\n" for k, v in rule.items()) for rule in full]
        self.write(name, "\n".join(f"[[rule]]\n{table}" for table in tables))
        return "--skips", name

    def gpus(self, *targets):
        """Set what both torch and the driver's files say."""
        shutil.rmtree(self.machine, ignore_errors=True)
        listed = [{"name": "Radeon", "gcnArchName": t, "major": 11, "minor": 0} for t in targets]
        self.write("machine/gpus.json", json.dumps(listed))
        self.write("machine/dev/kfd", "")
        nodes = "machine/sys/class/kfd/kfd/topology/nodes"
        self.write(f"{nodes}/0/properties", "simd_count 0\ngfx_target_version 0\n")
        for node, target in enumerate(targets, 1):
            digits = target.partition(":")[0][3:]
            version = int(digits[:-2]) * 10000 + int(digits[-2], 16) * 100 + int(digits[-1], 16)
            self.write(
                f"{nodes}/{node}/properties", f"simd_count 4\ngfx_target_version {version}\n"
            )

    def start(self, *words, env=None, module="gfxgate", **settings):
        """`settings` are those of Popen. To read a stream early, name it there as a pipe."""
        words, env = list(map(str, words)), self.env | (env or {})
        cwd = settings.pop("cwd", self.path)
        if forked.can_start(env) and not settings and module != "nox":
            return forked.Command(module, words, env, cwd)
        piped = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [sys.executable, "-m", module, *words]
        return subprocess.Popen(command, env=env, cwd=cwd, encoding="utf-8", **piped | settings)

    def finish(self, process, folder=None):
        try:
            out, err = process.communicate(timeout=300)
        finally:
            process.kill()
        assert "Traceback (most recent call last)" not in err, err
        return Ran(process.returncode, out, err, folder and self.path / folder)

    def gfxgate(self, *words, **settings):
        folder = words[words.index("--out") + 1] if "--out" in words else None
        return self.finish(self.start(*words, **settings), folder)

    def nox(self, *words):
        noxfile = ("-f", ROOT / "noxfile.py", "--envdir", self.path / "nox")
        return self.gfxgate(*noxfile, *words, module="nox")

    def fresh_out(self):
        self._runs += 1
        return "--out", f"out{self._runs}"

    def options(self, *words):
        """Options for a run in the stand-in venv: on the CPU, over all files, unless `words` differ."""
        files = sorted(path.name for path in (self.tree / "test").glob("test_*.py"))
        chosen = {"--suite", "--include", "--test-config"} & set(words) or any(
            "::" in str(w) for w in words
        )
        return [
            *("--venv", self.venv, "--pytorch-dir", self.tree),
            *([] if {"--family", "--amdgpu-family"} & set(words) else ["--family", "cpu"]),
            *([] if "--out" in words else self.fresh_out()),
            *words,
            *([] if chosen else ["--include", *files]),
        ]

    def run(self, *words, **settings):
        return self.gfxgate("run", *self.options(*words), **settings)

    def run_on_gpu(self, *words, **settings):
        return self.run("--family", "gfx110X", "--no-default-skips", *words, **settings)

    def git(self, *words, date="2026-01-01T12:00:00Z", tree=None):
        who = {
            f"GIT_{role}_{key}": value
            for role in ("AUTHOR", "COMMITTER")
            for key, value in (
                ("NAME", "tests"),
                ("EMAIL", "tests@example.invalid"),
                ("DATE", date),
            )
        }
        command = ["git", "-C", str(tree or self.tree), *words]
        return subprocess.run(
            command, env=self.env | who, check=True, capture_output=True, text=True
        ).stdout.strip()

    def commit(self, branch="release/2.10", date="2026-01-01T12:00:00Z"):
        if not (self.tree / ".git").exists():
            self.git("init", "-q")
            self.git("config", "uploadpack.allowFilter", "true")
            self.git("config", "uploadpack.allowAnySHA1InWant", "true")
        self.git("checkout", "-q", "-B", branch)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", date, date=date)
        return self.git("rev-parse", "HEAD")
