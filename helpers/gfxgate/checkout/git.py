"""Calling git: shallow, sparse fetches from one repository, and the commit of a checkout."""

import math
import os
import re
import shutil
from datetime import date
from pathlib import Path

from gfxgate import network, processes, signs
from gfxgate.errors import MachineFault, Unreachable
from gfxgate.text import last_lines, redact

# All that the tests read. The tree's own torch/ would shadow the wheel, so it must stay out.
SPARSE = """\
/test/
/tools/
/aten/src/ATen/native/
/benchmarks/
/docs/source/quantization.rst
/.ci/docker/
/mypy.ini
/mypy_plugins/
/pytest.ini
/version.txt
"""
_SETTINGS = """
    core.longpaths=true core.autocrlf=false core.sparseCheckout=true
    core.sparseCheckoutCone=false http.lowSpeedLimit=1000 http.lowSpeedTime=120 gc.auto=0
    maintenance.auto=false
""".split()
# git exits 128 for everything, so only its words tell an answer from a network failure.
_NOT_THERE = re.compile("not our ref|couldn't find remote ref|unadvertised object")
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")
_HISTORY_DEPTH = 3000


def head_of(root: Path) -> str:
    """The commit that a checkout is at. Nothing if it is no repository, or git cannot tell."""
    if not ((root / ".git").exists() and shutil.which("git")):
        return ""
    # Naming the repository keeps git from looking above `root`, and from refusing one that
    # another user owns, as a checkout mounted into a container is.
    arguments = ("--git-dir=.git", "rev-parse", "--verify", "--quiet", "HEAD")
    return _run_git(root, *arguments).stdout.strip()


class Remote:
    """A repository, read through a scratch one in `folder`."""

    def __init__(self, url: str, folder: Path) -> None:
        self.url = url
        self.folder = folder
        self._git("init", "--quiet", "--template=")
        self._git("remote", "add", "--", "origin", url)
        (folder / ".git" / "info").mkdir(exist_ok=True)
        (folder / ".git" / "info" / "sparse-checkout").write_text(SPARSE)

    def tip(self, ref: str) -> str | None:
        """The commit that a branch, a tag or a whole hash names."""
        return self._resolve("FETCH_HEAD") if self._fetch(ref, "--depth=1") else None

    def expand(self, short: str, branch: str) -> str | None:
        """No server resolves a short hash, so look for it in the branch's recent history."""
        return self._resolve(short) if self._fetch(branch, f"--depth={_HISTORY_DEPTH}") else None

    def last_on(self, day: date, branch: str) -> str | None:
        """The branch's last commit that is not later than `day`."""
        end = f"{day}T23:59:59Z"
        before = ("rev-list", "-1", "--first-parent", f"--before={end}", "FETCH_HEAD")
        if not self.tip(branch):
            return None
        # --shallow-since fails if no commit is newer, in words that depend on the transport.
        if not self._git(*before).stdout:
            self._fetch(branch, f"--shallow-since={end}")
            self._fetch(branch, "--deepen=1")
        return self._git(*before).stdout.strip() or None

    def read(self, commit: str, path: str) -> str:
        """A file's text, or nothing if the commit has no such file."""
        if not self._git("ls-tree", commit, "--", path).stdout:
            return ""
        return self._download("show", f"{commit}:{path}").stdout

    def check_out(self, commit: str) -> None:
        done = self._download("checkout", "--quiet", "--force", "--detach", commit)
        if done.code:
            raise self._unreachable(done.stderr)

    def _fetch(self, ref: str, extent: str) -> bool:
        arguments = ("fetch", "--no-tags", "--filter=blob:none", extent, "--", "origin", ref)
        return not self._download(*arguments).code

    def _download(self, *arguments: str) -> processes.Finished:
        """Run a command that may use the network. It returns a failure only for `not there`."""

        def attempt() -> processes.Finished:
            done = self._git(*arguments)
            if not done.code or _NOT_THERE.search(done.stderr):
                return done
            if sign := signs.of_machine(done.stderr):
                raise MachineFault(f"cannot fetch the tests: {sign.meaning}. {sign.advice}")
            if fault := network.fault_in(done.stderr):
                raise network.TryAgain(fault, self._unreachable(done.stderr))
            raise self._unreachable(done.stderr)

        return network.retrying(attempt, redact(self.url))

    def _resolve(self, name: str) -> str | None:
        return (
            self._git("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}").stdout.strip()
            or None
        )

    def _unreachable(self, output: str) -> Unreachable:
        return Unreachable(
            redact(f"cannot fetch from {self.url}.\ngit said:\n{last_lines(output, 5)}\n")
            + "Check the network, or give --source-url or --pytorch-dir."
        )

    def _git(self, *arguments: str) -> processes.Finished:
        return _run_git(self.folder, *arguments)


def _run_git(folder: Path, *arguments: str) -> processes.Finished:
    if not (git := shutil.which("git")):
        raise MachineFault("git is not installed. Install it, or give --pytorch-dir.")
    env = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
    env |= {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    return processes.run([git, *settings, *arguments], env, folder, timeout=math.inf)
