"""Telling which variables hold secrets, and keeping their values out of what is stored."""

from gfxgate.text import REDACTED, redact


def redact_variable(name: str, value: str) -> tuple[str, str]:
    secret = any(word in name.upper() for word in ("TOKEN", "SECRET", "PASSWORD", "KEY", "CRED"))
    return name, REDACTED if secret else redact(value)
