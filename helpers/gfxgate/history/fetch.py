"""Fetching an artifact of an earlier GitHub Actions run, through the `gh` command."""

import subprocess
from pathlib import Path
from urllib.parse import quote

import msgspec

from gfxgate.errors import Unreachable
from gfxgate.network import Fault, TryAgain, retrying
from gfxgate.text import first_line

TIMEOUT = 600


class _WorkflowRun(msgspec.Struct):
    id: int
    head_branch: str | None = None
    repository_id: int | None = None
    head_repository_id: int | None = None


class _Artifact(msgspec.Struct):
    expired: bool
    created_at: str | None = None
    workflow_run: _WorkflowRun | None = None


class _Page(msgspec.Struct):
    artifacts: list[_Artifact]


def download_newest(repository: str, branch: str, name: str, folder: Path) -> int | None:
    """The id of the run that it came from, or None if GitHub says that the branch has none."""
    address = f"repos/{repository}/actions/artifacts?per_page=100&name={quote(name)}"
    try:
        pages = msgspec.json.decode(_gh("api", "--paginate", "--slurp", address), type=list[_Page])
    except msgspec.DecodeError as error:
        raise Unreachable(
            f"GitHub's list of artifacts is unreadable ({error}). Try again."
        ) from None
    found = [
        (artifact.created_at or "", run.id, artifact.expired)
        for page in pages
        for artifact in page.artifacts
        # A pull request from a fork may upload any name, from a branch of any name.
        if (run := artifact.workflow_run)
        and (run.head_branch, run.head_repository_id) == (branch, run.repository_id)
    ]
    if not found:
        return None
    _, run_id, expired = max(found)
    if expired:
        raise Unreachable(
            f"the artifact {name} of run {run_id} has expired. To start afresh, use another name."
        )
    _gh("run", "download", str(run_id), "--repo", repository, "--name", name, "--dir", str(folder))
    return run_id


def _gh(*words: str) -> bytes:
    def attempt() -> bytes:
        try:
            done = subprocess.run(["gh", *words], capture_output=True, timeout=TIMEOUT, check=False)
        except FileNotFoundError:
            raise Unreachable("`gh` is not on PATH. Install GitHub's command line.") from None
        except subprocess.TimeoutExpired:
            raise Unreachable(f"`gh {words[0]}` took over {TIMEOUT} s. Try again.") from None
        if done.returncode:
            cause = first_line(done.stderr.decode(errors="replace"))
            advice = "Check that GH_TOKEN may read actions, and try again."
            raise TryAgain(Fault(cause), Unreachable(f"`gh {words[0]}` failed: {cause}. {advice}"))
        return done.stdout

    return retrying(attempt, "GitHub")
