"""gfxgate history fetch."""

import argparse
import os
import tempfile
from pathlib import Path

from gfxgate import console
from gfxgate.cli.history import file
from gfxgate.cli.parsing import Commands, command
from gfxgate.errors import BadInput
from gfxgate.history import fetch as artifacts
from gfxgate.history.storage import database
from gfxgate.text import count


def add_command(commands: Commands) -> None:
    parser = command(commands, "fetch", fetch)
    file.add_flag(parser, "where to put the file (.gfxgate/history.sqlite)")
    parser.add_argument(
        "--artifact", default="gfxgate-history", metavar="NAME", help="its name (%(default)s)"
    )


def fetch(arguments: argparse.Namespace) -> int:
    """Download the history that this branch's last GitHub Actions run uploaded.

    Exits 0 only if a sound file was fetched, or if GitHub says that there is none.
    """
    path, name = file.named_or_default(arguments), arguments.artifact
    repository = os.environ.get("GITHUB_REPOSITORY")
    # A pull request is compared with the branch that it is for.
    branch = os.environ.get("GITHUB_BASE_REF") or os.environ.get("GITHUB_REF_NAME")
    if not repository or not branch:
        raise BadInput("outside GitHub Actions, set GITHUB_REPOSITORY and GITHUB_REF_NAME.")
    if path.exists():
        raise BadInput(f"{path} already exists. Move it away, or give another --history.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        run = artifacts.download_newest(repository, branch, name, Path(folder))
        if run is None:
            console.warn(f"branch {branch} has no artifact {name}, so this is its first night")
            return 0
        found = list(Path(folder).iterdir())
        if len(found) != 1:
            raise BadInput(f"{name} has {count(len(found), 'file')}, not one. Check --artifact.")
        database.check(found[0])
        found[0].replace(path)
    console.say(f"{path}: fetched from run {run}")
    return 0
