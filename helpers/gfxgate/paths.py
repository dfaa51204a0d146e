"""Where gfxgate keeps things: the layout of its home folder, and the code that it ships."""

import os
from pathlib import Path

PACKAGE = Path(__file__).parent
INSIDE = PACKAGE / "inside"
"""The scripts and pytest plugins that run in the tested environment."""


def home() -> Path:
    """The folder for everything that outlives one command."""
    return Path(os.environ.get("GFXGATE_HOME") or ".gfxgate").absolute()


def home_is_in(folder: str) -> bool:
    """Whether writing to the home would change `folder`, such as a checkout that was given."""
    return bool(folder) and home().is_relative_to(folder)


def venvs() -> Path:
    return home() / "venvs"


def sources() -> Path:
    """The folder of fetched checkouts, and of the notes that say which commit a wheel has."""
    return home() / "sources"


def checkout(commit: str) -> Path:
    return sources() / commit[:12]


def checkouts() -> list[Path]:
    return [path for path in sources().glob("[0-9a-f]*") if path.is_dir()]


def fetch_lock() -> Path:
    return home() / "fetch.lock"


def durations() -> Path:
    return home() / "durations"


def last_runs() -> Path:
    return home() / "last-runs"
