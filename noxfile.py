# /// script
# requires-python = ">=3.10"
# dependencies = [
#     "filelock>=4,<5",
#     "jinja2>=3.1.6,<4",
#     "msgspec>=0.20,<1",
#     "nox>=2026.8.10",
#     "packaging>=25",
#     "pefile>=2024.8.26",
#     "psutil>=7,<8",
#     "pyelftools>=0.33,<1",
#     "pypi-simple>=1.8,<2",
#     "requests>=2.32,<3",
#     "rich>=14,<16",
#     "tomli>=2.2,<3",
#     "tomlkit>=0.13.3,<1",
#     "uv>=0.10,<1",
#     "webencodings>=0.5.1,<1",
#     "zstandard>=0.23,<1",
# ]
# ///
"""nox -s "torch-2.10(gfx110X)" tests a wheel. The options of `gfxgate run` go after --.

Every release from 2.9 on has these sessions, such as "torch-2.13(gfx110X)". Only the default
matrix is listed here. The sessions that do not begin with torch- are for developing gfxgate.
"""

import shutil
import sys
from pathlib import Path

import nox

sys.path.insert(0, str(Path(__file__).parent / "helpers"))

from gfxgate import sessions

nox.needs_version = ">=2026.8.10"
nox.options.default_venv_backend = "uv"
sessions.register()


def install(session: nox.Session, *groups: str) -> None:
    project = nox.project.load_toml("pyproject.toml")
    session.install("-e", ".", *nox.project.dependency_groups(project, *groups))


@nox.session(default=False)
def tests(session: nox.Session) -> None:
    """Run gfxgate's own tests. Arguments after -- go to pytest."""
    install(session, "tests")
    session.run("pytest", *(session.posargs or ["-n", "4"]))
    if not session.posargs:
        # Workers must also get on with the pytest that PyTorch pins.
        old = Path(session.cache_dir, "pytest-7.3.2").absolute()
        session.install("--target", str(old), "pytest==7.3.2", "pytest-subtests==0.13.1")
        inside = ["tests/run/test_worker.py", "tests/run/test_faults.py"]
        session.run("pytest", "-n", "4", *inside, env={"WORKER_PYTEST": str(old)})


@nox.session(default=False)
def lint(session: nox.Session) -> None:
    """Check the code, the shipped rules and the workflows."""
    install(session, "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("mypy", "--platform=win32", "helpers", "noxfile.py")  # Benchmarks need Linux.
    session.run("lint-imports", "--no-cache")
    session.run("gfxgate", "skips", "lint")
    session.run("zizmor", "--offline", "--quiet", ".github/workflows")
    if actionlint := shutil.which("actionlint"):
        session.run(actionlint, external=True)
    else:
        session.warn("actionlint is not on PATH, so only zizmor has read the workflows")


@nox.session(default=False)
def wine(session: nox.Session) -> None:
    """Run the supervisor's tests on Windows Python under Wine; see docs/development.md."""
    install(session)
    session.run("python", "tests/support/wine.py", session.cache_dir / "wine", *session.posargs)


@nox.session(default=False)
def slurm(session: nox.Session) -> None:
    """Run a night, with a requeue, on a one-node Slurm of its own; see docs/ci.md."""
    install(session, "tests")
    # Slurm's getaddrinfo finds nothing while 127.0.0.1 is the only address.
    loopback = 'ip link set lo up && ip address add 127.0.0.2/8 dev lo && exec "$@"'
    own_network = ["unshare", "--net", "sh", "-c", loopback, "sh"]
    session.run(*own_network, "pytest", "tests/ci/real_slurm.py", *session.posargs, external=True)


@nox.session(default=False)
def benchmark(session: nox.Session) -> None:
    """Time gfxgate against its peers; see docs/performance.md. Try -- --help."""
    install(session, "tests")
    session.run("python", "-m", "benchmarks", *session.posargs)
