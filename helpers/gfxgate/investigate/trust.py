"""Which places named in a run's folder may be used.

Installing from an index, or running tests from a repository or a folder, runs its code. A
downloaded run.json may name any place, so only those that the user has named are used unasked.
"""

import sys
from collections.abc import Iterable
from contextlib import suppress

from gfxgate import console, files
from gfxgate.errors import BadInput
from gfxgate.options import Options
from gfxgate.text import first_line, redact


def remember(options: Options) -> None:
    """Note the places that the user has just named for a run of their own."""
    if files.home_is_in(options.pytorch_dir):
        return  # A checkout that was given is never written to.
    named = (options.index, options.source_url, options.venv, options.pytorch_dir, *options.wheel)
    if new := {redact(place) for place in named if place} - remembered():
        with suppress(OSError):
            files.home().mkdir(parents=True, exist_ok=True)
            with (files.home() / "known-places.txt").open("a", encoding="utf-8") as stream:
                stream.writelines(f"{place}\n" for place in sorted(new))


def remembered() -> set[str]:
    path = files.home() / "known-places.txt"
    return set(files.read_text(path).splitlines()) if path.is_file() else set()


def confirm(places: Iterable[tuple[str, str]], *, granted: bool) -> None:
    """Show each (flag, place) that is new to this user, and go on only with their word."""
    known = remembered()
    listing = "".join(
        f"\n  {flag} {first_line(place, 500)}" for flag, place in places if place not in known
    )
    if not listing:
        return
    said = (
        f"the run names places that your settings do not know, and their code would run:{listing}"
    )
    if granted:
        console.note(said)
    elif not (sys.stdin.isatty() and input(f"{said}\nUse them? [y/N] ").strip().lower() == "y"):
        raise BadInput(f"{said}\nGive --trust to use them, or those flags to name your own.")
