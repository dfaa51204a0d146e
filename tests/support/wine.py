"""Runs the supervisor's tests on Windows Python under Wine. Usage: wine.py FOLDER [PYTEST_ARG...]"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import tomli
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]
TESTS = [f"tests/run/test_{name}.py" for name in ("faults", "gpus", "resume", "run", "worker")]
PYTHON = "3.11"  # 3.12 fails in platform.uname() under Wine 8.


def main(folder, arguments):
    for program in ("wine", "micromamba"):
        if not shutil.which(program):
            sys.exit(f"This needs {program} on PATH; see docs/development.md.")
    python = folder / "python"
    env = os.environ | {
        "WINEPREFIX": str(folder / "prefix"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "winedbg.exe=d;mscoree=;mshtml=",
    }

    def run(*command):
        # Python under Wine takes pipes for its standard streams, but not files.
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(list(map(str, command)), env=env, cwd=ROOT, **pipes) as process:
            while chunk := process.stdout.read1():
                os.write(1, chunk)
        if process.returncode:
            sys.exit(process.returncode)

    if not (python / "python.exe").exists():
        run(
            "micromamba",
            "create",
            "-qy",
            "-p",
            python,
            "--platform=win-64",
            "-c",
            "conda-forge",
            f"python={PYTHON}",
        )
    run("wine", "winecfg", "-v", "win10")
    # uv.exe does not start under Wine, so the packages go in from this side.
    project = tomli.loads((ROOT / "pyproject.toml").read_text())["project"]
    site = python / "Lib" / "site-packages"
    target = ["--target", site, "--python-platform=windows", f"--python-version={PYTHON}"]
    run(
        find_uv_bin(),
        "pip",
        "install",
        "-q",
        *target,
        *project["dependencies"],
        "pytest>=9,<10",
        "pytest-xdist",
    )
    (site / "gfxgate.pth").write_text(f"Z:{ROOT / 'helpers'}")
    run(
        "wine",
        python / "python.exe",
        "-m",
        "compileall",
        "-qq",
        "-x",
        "test|lib2to3",
        f"Z:{python / 'Lib'}",
    )
    run(
        "wine",
        python / "python.exe",
        "-m",
        "pytest",
        "-p",
        "no:cacheprovider",
        *(arguments or ["-n", "2", *TESTS]),
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), sys.argv[2:])
