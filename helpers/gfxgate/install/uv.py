"""Calling uv, with full control over where it looks."""

import math
import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from gfxgate import console, network, processes, signs
from gfxgate.errors import Blocked, MachineFault, NoWheel, Unreachable
from gfxgate.install.indexes import IndexUrl
from gfxgate.records import THIS_OS
from gfxgate.text import last_lines, redact

# Each of these would let the caller's environment decide which torch arrives, or where.
_NEVER_INHERITED = """
    UV_TORCH_BACKEND UV_PRERELEASE UV_OVERRIDE UV_CONSTRAINT UV_EXCLUDE UV_PYTHON
    UV_SYSTEM_PYTHON UV_REQUIRE_HASHES VIRTUAL_ENV PYTHONPATH ROCM_SDK_TARGET_FAMILY
""".split()
# These make up the user's usual index, and some of them outrank --default-index.
_USUAL_INDEX = """
    UV_INDEX UV_DEFAULT_INDEX UV_INDEX_URL UV_EXTRA_INDEX_URL UV_FIND_LINKS UV_EXCLUDE_NEWER
    UV_INDEX_STRATEGY UV_CONFIG_FILE UV_NO_BUILD
""".split()
# Failures of the network that another attempt would not cure.
_CANNOT_CONNECT = re.compile(
    r"error sending request|invalid peer certificate|[Nn]etwork (connectivity is|was) disabled"
)


class UvFailed(Exception):
    """uv failed for a reason other than the network, which raises Unreachable."""

    @property
    def unsolvable(self) -> bool:
        return "No solution found" in str(self)

    def as_error(self, doing: str, advice: str) -> Blocked:
        report = f"cannot {doing}.\nuv said:\n{last_lines(str(self))}\n"
        if sign := signs.of_machine(str(self)):
            return MachineFault(report + sign.advice)
        return NoWheel(report + advice)


def usual_index() -> str:
    """The address of the user's usual index, as far as the environment tells it."""
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    return _mirror() or PYPI_SIMPLE_ENDPOINT


def _mirror() -> str:
    names = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL")
    return next(filter(None, map(os.environ.get, names)), "")


@dataclass(frozen=True)
class Uv:
    cache: Path | None = None
    """Where to cache, if not in uv's own place."""

    @classmethod
    def beside(cls, venv: Path) -> "Uv":
        """A uv whose cache shares a disk with `venv`, so that it links files and copies none."""
        usual = Path(cls().call(["cache", "dir"]).strip()).absolute()
        if "UV_CACHE_DIR" in os.environ or _disk(usual) == _disk(venv):
            return cls()
        return cls(venv.parent / ".uv-cache")

    def call(
        self,
        arguments: Iterable[str],
        *,
        only: IndexUrl | None = None,
        variables: Mapping[str, str] = {},
    ) -> str:
        """Run uv against the usual index, or against `only` and nothing else."""
        dropped = _NEVER_INHERITED + (_USUAL_INDEX if only else [])
        env = {"UV_HTTP_TIMEOUT": "600"}
        env |= {name: value for name, value in os.environ.items() if name not in dropped}
        env |= variables
        command = [find_uv_bin(), "--color=never", "--no-progress", *arguments]
        if self.cache:
            env["UV_CACHE_DIR"] = str(self.cache)
        # Addresses go by variable, so that credentials stay out of the process list.
        if only:
            command += ["--no-config", *(["--no-index"] if only.flat else [])]
            env["UV_FIND_LINKS" if only.flat else "UV_DEFAULT_INDEX"] = only.url
        elif _mirror():
            env["UV_DEFAULT_INDEX"] = _mirror()
        subject = str(only or "the usual index")
        done = network.retrying(lambda: _attempt(command, env, subject), subject)
        if "falling back to full copy" in done.stderr:
            console.warn(
                "uv is copying packages because its cache is on another disk than the venv. "
                "Point UV_CACHE_DIR at the venv's disk to save the space."
            )
        return done.stdout

    def pick(self, requirement: str, python: str, os: str = THIS_OS) -> str:
        """The version that the usual index offers as a wheel for `requirement`."""
        arguments = [
            "--no-deps",
            "--only-binary=:all:",
            "--no-header",
            f"--python-version={python}",
        ]
        arguments += [] if os == THIS_OS else [f"--python-platform={os}"]
        with tempfile.TemporaryDirectory() as folder:
            listing = Path(folder, "requirements.in")
            listing.write_text(requirement)
            pinned = self.call(["pip", "compile", str(listing), *arguments])
        return pinned.partition("==")[2].split()[0]


def _attempt(command: list[str], env: Mapping[str, str], subject: str) -> processes.Finished:
    done = processes.run(command, env, Path.cwd(), timeout=math.inf)
    if not done.code:
        return done
    output = redact(done.stderr.strip())
    unreachable = Unreachable(
        f"cannot download from {subject}.\nuv said:\n{last_lines(output)}\n"
        "Check the network and proxy, then try again."
    )
    if fault := network.fault_in(output):
        raise network.TryAgain(fault, unreachable)
    raise unreachable if _CANNOT_CONNECT.search(" ".join(output.split())) else UvFailed(output)


def _disk(path: Path) -> int:
    return next(folder for folder in (path, *path.parents) if folder.exists()).stat().st_dev
