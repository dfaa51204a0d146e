"""Shallow, sparse fetches from one repository."""

import os
import re
import subprocess
from datetime import date
from pathlib import Path

from gfxgate.errors import MachineFault, Unreachable
from gfxgate.text import last_lines, redact

# All that the tests read. The tree's own torch/ would shadow the wheel, so it must stay out.
_SPARSE = """\
/test/
/tools/
/aten/src/ATen/native/
/benchmarks/functional_autograd_benchmark/
/.ci/docker/
/pytest.ini
/version.txt
"""
_SETTINGS = """
    core.longpaths=true core.autocrlf=false core.sparseCheckout=true
    core.sparseCheckoutCone=false http.lowSpeedLimit=1000 http.lowSpeedTime=120 gc.auto=0
    maintenance.auto=false
""".split()
# git exits 128 for everything, so only its words tell an answer from a network failure.
_NOT_THERE = re.compile(
    "not our ref|couldn't find remote ref|no commits selected|unadvertised object"
)
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")
_HISTORY_DEPTH = 3000


class Remote:
    """A repository, read through a scratch one in `folder`."""

    def __init__(self, url: str, folder: Path) -> None:
        self.url = url
        self.folder = folder
        self._git("init", "--quiet", "--template=")
        self._git("remote", "add", "--", "origin", url)
        (folder / ".git" / "info").mkdir(exist_ok=True)
        (folder / ".git" / "info" / "sparse-checkout").write_text(_SPARSE)

    def tip(self, ref: str) -> str | None:
        """The commit that a branch, a tag or a whole hash names."""
        return self._resolve("FETCH_HEAD") if self._fetch(ref, "--depth=1") else None

    def expand(self, short: str, branch: str) -> str | None:
        """No server resolves a short hash, so look for it in the branch's recent history."""
        return self._resolve(short) if self._fetch(branch, f"--depth={_HISTORY_DEPTH}") else None

    def last_on(self, day: date, branch: str) -> str | None:
        """The branch's last commit that is not later than `day`."""
        end = f"{day}T23:59:59Z"
        if not self._fetch(branch, f"--shallow-since={end}"):
            return self.tip(branch)  # Nothing is newer, as on a quiet release branch.
        self._fetch(branch, "--deepen=1")
        found = self._git("rev-list", "-1", "--first-parent", f"--before={end}", "FETCH_HEAD")
        return found.stdout.strip() or None

    def read(self, commit: str, path: str) -> str:
        return self._git("show", f"{commit}:{path}").stdout

    def check_out(self, commit: str) -> None:
        done = self._git("checkout", "--quiet", "--detach", commit)
        if done.returncode:
            raise self._unreachable(done.stderr)

    def _fetch(self, ref: str, extent: str) -> bool:
        done = self._git("fetch", "--no-tags", "--filter=blob:none", extent, "--", "origin", ref)
        if done.returncode and not _NOT_THERE.search(done.stderr):
            raise self._unreachable(done.stderr)
        return not done.returncode

    def _resolve(self, name: str) -> str | None:
        return (
            self._git("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}").stdout.strip()
            or None
        )

    def _unreachable(self, said: str) -> Unreachable:
        return Unreachable(
            redact(f"cannot fetch from {self.url}. git said:\n{last_lines(said, 5)}\n")
            + "Check the network, or give --source-url or --pytorch-dir."
        )

    def _git(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        env = {
            name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES
        }
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        try:
            return subprocess.run(
                ["git", *settings, *arguments],
                cwd=self.folder,
                env=env | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                check=False,
            )
        except FileNotFoundError:
            raise MachineFault("git is not installed. Install it, or give --pytorch-dir.") from None
