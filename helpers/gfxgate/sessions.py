"""The nox front door: a session for each channel and family, made from the catalog."""

import inspect
import logging
import os
import re
from collections.abc import Callable
from pathlib import Path

import nox

from gfxgate import catalog, console
from gfxgate.catalog import Catalog
from gfxgate.cli import INTERRUPTED, guarded, run, run_flags
from gfxgate.errors import BadInput
from gfxgate.provision.venv import python_version_in
from gfxgate.records import Verdict
from gfxgate.versions import series


def register() -> None:
    """Add torch-CHANNEL(FAMILY) for everything in the catalog. None of them runs by default."""
    # nox prints every library's debug log, and these would show the addresses that we ask for.
    for library in ("urllib3", "charset_normalizer", "filelock"):
        logging.getLogger(library).setLevel(logging.WARNING)
    known = _catalog_of_user()
    for channel in known.channels:
        families = [
            nox.param(family.name, id=family.name, tags=[family.name, family.kind])
            for family in known.families.values()
        ]
        nox.session(
            name=f"torch-{channel}",
            venv_backend="uv",
            reuse_venv=True,  # The venv's stamp decides, and nox would wipe it unread.
            default=False,
            tags=["torch", f"torch-{channel}", channel],
        )(nox.parametrize("family", families)(_session_for(channel)))


def _session_for(channel: str) -> Callable[[nox.Session, str], None]:
    def session(session: nox.Session, family: str) -> None:
        with session.chdir(session.invoked_from):
            code = guarded(lambda: _run(session, channel, family))
        if code == INTERRUPTED:
            raise KeyboardInterrupt
        if code:
            words = {verdict.exit_code: verdict.value for verdict in Verdict}
            session.error(f"{words.get(code, 'bad input')} (gfxgate's exit status {code})")

    session.__doc__ = f"Run PyTorch's tests on torch {channel}. Options after -- are gfxgate run's."
    return session


def _run(session: nox.Session, channel: str, family: str) -> int:
    parser = run_flags.new_parser()
    flags = run_flags.given_in(parser.parse_args(session.posargs))
    narrowed = catalog.load().family(flags.setdefault("family", family))
    if flags.setdefault("torch", channel) != channel or narrowed.name != family:
        raise BadInput(f"{session.name} sets --torch and --family itself. Pick another session.")

    # nox has no public way to ask for these.
    config, manifest = session._runner.global_config, session._runner.manifest
    flags |= {flag: True for flag in ("install_only", "no_install") if getattr(config, flag)}
    if flags.get("out") and len(manifest) > 1:
        flags["out"] = str(Path(flags["out"], re.sub(r"[()]+", "-", session.name).strip("-")))
    venv = Path(session.virtualenv.location).absolute()
    if isinstance(session.python, str) and "venv" not in flags:  # --force-python
        wanted = re.fullmatch(r"(?:python)?(3\.\d+)[.\d]*", session.python)
        flags.setdefault("python", wanted[1] if wanted else series(python_version_in(venv)))
    return run.carry_out(flags, venv)


def _catalog_of_user() -> Catalog:
    """nox has entered the noxfile's folder by now, but gfxgate.toml is where the user stood."""
    frame, here = inspect.currentframe(), Path.cwd()
    while frame and "global_config" not in frame.f_locals:
        frame = frame.f_back
    os.chdir(frame.f_locals["global_config"].invoked_from if frame else here)
    try:
        return catalog.load()
    except BadInput as error:
        console.note(f"error: {error}")
        raise SystemExit(error.exit_code) from None
    finally:
        os.chdir(here)
