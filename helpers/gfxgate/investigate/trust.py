"""Which locations named in a run's folder may be used.

Installing from an index, or running tests from a repository or a folder, runs its code. A
downloaded run.json may name any location, so only those that the user has named are used unasked.
"""

import sys
from collections.abc import Iterable
from contextlib import suppress

from gfxgate import console, files, paths
from gfxgate.errors import BadInput
from gfxgate.options import Options
from gfxgate.records import Run, digest
from gfxgate.text import first_line, redact

_FILE = "known-places.txt"


def remember(options: Options) -> None:
    """Note the locations that the user has just named for a run of their own."""
    named = (options.index, options.source_url, options.venv, options.pytorch_dir, *options.wheel)
    _add(named, options)


def remember_run(run: Run) -> None:
    """Note that this run's variables, pytest arguments and venv are the user's own."""
    _add([_fingerprint(run)], run.options)


def is_own(run: Run) -> bool:
    return _fingerprint(run) in remembered()


def _fingerprint(run: Run) -> str:
    return f"run {digest([run.options.env, run.options.pytest_arg, run.variables, run.venv])}"


def _add(entries: Iterable[str], options: Options) -> None:
    if paths.home_is_in(options.pytorch_dir):
        return  # A checkout that was given is never written to.
    if new := {redact(entry) for entry in entries if entry} - remembered():
        with suppress(OSError):
            paths.home().mkdir(parents=True, exist_ok=True)
            with (paths.home() / _FILE).open("a", encoding="utf-8") as stream:
                stream.writelines(f"{entry}\n" for entry in sorted(new))


def remembered() -> set[str]:
    path = paths.home() / _FILE
    return set(files.read_text(path).splitlines()) if path.is_file() else set()


def confirm(locations: Iterable[tuple[str, str]], *, granted: bool) -> None:
    """Show each (flag, location) that is new to this user, and go on only if they agree."""
    trusted = remembered()
    listing = "".join(
        f"\n  {flag} {first_line(where, 500)}" for flag, where in locations if where not in trusted
    )
    if not listing:
        return
    text = (
        f"the run names locations that are not in your settings, and their code would run:{listing}"
    )
    if granted:
        console.note(text)
    elif not (sys.stdin.isatty() and input(f"{text}\nUse them? [y/N] ").strip().lower() == "y"):
        raise BadInput(f"{text}\nGive --trust to use them, or those flags to name your own.")
