"""The nox front door: a session for each channel and family, made from the catalog."""

import logging
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import nox

from gfxgate import catalog, console
from gfxgate.catalog import Catalog
from gfxgate.cli import INTERRUPTED, guarded, nox_internals, run, run_flags
from gfxgate.errors import BadInput
from gfxgate.install.venv import python_version_in
from gfxgate.records import Verdict
from gfxgate.versions import SERIES, series


def register() -> None:
    """Add the sessions torch-CHANNEL(FAMILY). None of them runs by default."""
    # nox prints every library's debug log, and these would show the addresses that we ask for.
    for library in ("urllib3", "charset_normalizer", "filelock"):
        logging.getLogger(library).setLevel(logging.WARNING)
    nox_internals.quieten_script_mode()
    invocation = nox_internals.invocation()
    settings = _catalog_in(invocation.folder)
    for channel in _channels(settings, invocation.selectors):
        families = [
            nox.param(family.name, id=family.name, tags=[family.name, family.kind])
            for family in settings.families.values()
        ]
        nox.session(
            name=f"torch-{channel}",
            venv_backend="uv",
            reuse_venv=True,  # The venv's stamp decides, and nox would wipe it unread.
            default=False,
            tags=["torch", f"torch-{channel}", channel],
        )(nox.parametrize("family", families)(_session_for(channel)))


def _channels(settings: Catalog, selectors: Iterable[str]) -> list[str]:
    """The default matrix, and any release that was asked for: nox lists all that it has."""
    names = list(settings.channels)
    for release in SERIES.findall(" ".join(selectors)):
        with suppress(BadInput):  # nox then says that there is no such session.
            names.append(settings.channel(release).name)
    return list(dict.fromkeys(names))


def _session_for(channel: str) -> Callable[[nox.Session, str], None]:
    def session(session: nox.Session, family: str) -> None:
        with session.chdir(session.invoked_from):
            code = guarded(lambda: _run(session, channel, family))
        if code == INTERRUPTED:
            raise KeyboardInterrupt
        if code:
            words = {verdict.exit_code: verdict.value for verdict in Verdict}
            session.error(f"{words.get(code, 'bad input')} (gfxgate's exit status {code})")

    session.__doc__ = f"Test torch {channel}."
    return session


def _run(session: nox.Session, channel: str, family: str) -> int:
    parser = run_flags.new_parser()
    flags = run_flags.given_in(parser.parse_args(session.posargs))
    named = catalog.load().family(flags.setdefault("family", family))
    if flags.setdefault("torch", channel) != channel or named.name != family:
        raise BadInput(f"{session.name} sets --torch and --family itself. Pick another session.")

    flags |= nox_internals.install_flags(session)
    if flags.get("out") and nox_internals.is_one_of_several(session):
        flags["out"] = str(Path(flags["out"], re.sub(r"[()]+", "-", session.name).strip("-")))
    venv = Path(session.virtualenv.location).absolute()
    if isinstance(session.python, str) and "venv" not in flags:  # --force-python
        version = re.fullmatch(r"(?:python)?(3\.\d+)[.\d]*", session.python)
        flags.setdefault("python", version[1] if version else series(python_version_in(venv)))
    return run.carry_out(flags, venv)


def _catalog_in(folder: Path) -> Catalog:
    """nox has entered the noxfile's folder, but gfxgate.toml is where nox was started."""
    here = Path.cwd()
    os.chdir(folder)
    try:
        return catalog.load()
    except BadInput as error:
        console.note(f"error: {error}")
        raise SystemExit(error.exit_code) from None
    finally:
        os.chdir(here)
