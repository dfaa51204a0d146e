"""A history file that may not exist yet, as on the first night."""

from pathlib import Path

from gfxgate import console
from gfxgate.history.storage import database


def present(path: Path, consequence: str) -> bool:
    """Whether there is a history at `path`. If not, warn, and say what follows from that.

    An empty file is none: a first `history add` that is killed leaves one.
    """
    if not database.holds_nothing(path):
        return True
    console.warn(f"there is no history at {path} yet, so {consequence}")
    return False
