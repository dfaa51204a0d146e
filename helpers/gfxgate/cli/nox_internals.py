"""What gfxgate needs from nox and nox has no public way to ask. test_nox.py guards it."""

import inspect
import sys
from dataclasses import dataclass
from pathlib import Path

import nox


@dataclass(frozen=True)
class Invocation:
    """How nox was started."""

    folder: Path
    selectors: tuple[str, ...] = ()
    """The values of -s, -t, -k and --usage."""


def invocation() -> Invocation:
    """While the noxfile loads there is no session yet, so nox's settings come from its stack."""
    frame = inspect.currentframe()
    while frame and "global_config" not in frame.f_locals:
        frame = frame.f_back
    if not frame:  # The noxfile was imported by something other than nox.
        return Invocation(Path.cwd())
    config = frame.f_locals["global_config"]
    lists = (config.sessions, config.tags, config.usage, [config.keywords])
    selectors = tuple(word for words in lists for word in words or () if word)
    return Invocation(Path(config.invoked_from), selectors)


def install_flags(session: nox.Session) -> dict[str, bool]:
    """Those of nox's --install-only and --no-install that were given."""
    config = session._runner.global_config
    return {name: True for name in ("install_only", "no_install") if getattr(config, name)}


def is_one_of_several(session: nox.Session) -> bool:
    return len(session._runner.manifest) > 1


def quieten_script_mode() -> None:
    """Keep pip from listing the noxfile's dependencies before every later run.

    A nox that lacks them restarts in a venv of its own, after it has asked pip for them again.
    """
    venv = Path(sys.prefix)
    if venv.name == "_nox_script_mode":
        settings = venv / ("pip.ini" if sys.platform == "win32" else "pip.conf")
        settings.write_text("[global]\nquiet = 1\ndisable-pip-version-check = true\n")
