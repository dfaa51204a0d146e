"""What a torch version says about its build: the ROCm inside, its date and its channel."""

import re
from datetime import date

from packaging.version import InvalidVersion, Version

NIGHTLY = "nightly"
AFTER_EVERY_RELEASE = "999"
"""Stands for a nightly's version where only the channel is known."""
SERIES = re.compile(r"\d+\.\d+")
_ROCM = re.compile(r"rocm(\d+(?:\.\d+)*(?:(?:a|b|rc)\d+)?(?:\.dev\d+)?)")
_DATE = re.compile(r"(?:a|rc|dev)(20\d\d)(\d\d)(\d\d)")


def is_version(text: str) -> bool:
    try:
        Version(text)
    except InvalidVersion:
        return False
    return True


def series(version: str) -> str:
    """`2.10` for `2.10.0+rocm7.13`."""
    parsed = Version(version)
    return f"{parsed.major}.{parsed.minor}"


def channel_of(version: str) -> str:
    """A pre-release such as 2.10.0a0 is a nightly, whatever its number."""
    return NIGHTLY if Version(version).is_prerelease else series(version)


def channels_of(version: str) -> tuple[str, ...]:
    """The channels that a build may be tested in: its own first, and then that of its series."""
    return tuple(dict.fromkeys((channel_of(version), series(version))))


def channel_order(channel: str) -> tuple[Version, str]:
    """Sorts channels from the oldest release to the newest, and then nightly."""
    return Version(channel if SERIES.fullmatch(channel) else AFTER_EVERY_RELEASE), channel


def rocm_of(version: str) -> str:
    """The ROCm version in a build's local part, or nothing."""
    found = _ROCM.search(Version(version).local or "")
    return found[1] if found else ""


def date_of(version: str) -> date | None:
    found = _DATE.search(version)
    try:
        return date(*map(int, found.groups())) if found else None
    except ValueError:
        return None


def is_dev_build(version: str) -> bool:
    """Whether a build is named by a commit alone, so that nothing tells which of two is newer."""
    local = Version(version).local or ""
    return bool(re.search(r"devrocm|\.dev\d|^git[0-9a-f]{7}", local)) and not date_of(version)


def short_commit_of(version: str) -> str:
    found = re.search(r"\+git([0-9a-f]{7,40})", version)
    return found[1] if found else ""


def build_order(version: str) -> tuple[Version, Version, Version]:
    """Sorts builds from old to new. PEP 440 alone reads `rocm10` as text, below `rocm7`."""
    parsed = Version(version)
    return Version(parsed.public), Version(rocm_of(version) or "0"), parsed


def is_named_by(version: str, wanted: str) -> bool:
    """Whether `wanted` names this build: whole, or by its public part if it has no local one."""
    parsed, asked = Version(version), Version(wanted)
    return asked == (parsed if asked.local else Version(parsed.public))
