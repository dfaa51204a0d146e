"""The last run made in this working directory, which commands take when they are given none."""

from contextlib import suppress
from pathlib import Path

from gfxgate import files, paths
from gfxgate.options import Options
from gfxgate.records import digest
from gfxgate.results import folder


def remember(path: Path, options: Options) -> None:
    if not paths.home_is_in(options.pytorch_dir):
        with suppress(OSError):
            files.write(_pointer(), str(path))


def last() -> Path | None:
    """The last run made here, or else the newest folder under results/."""
    if _pointer().is_file():
        noted = folder.RunFolder(Path(files.read_text(_pointer()).strip()))
        return noted.path if noted.holds_a_run else None
    records = Path("results").glob("*/run.json")
    newest = max(records, key=lambda path: path.stat().st_mtime, default=None)
    return newest.parent if newest else None


def _pointer() -> Path:
    return paths.last_runs() / digest(str(Path.cwd()))
