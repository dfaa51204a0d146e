"""Telling which failures are the same failure."""

import re

from gfxgate.results.outcomes import Result
from gfxgate.text import first_line

_ADDRESS = re.compile(r"\b0x(?![C8]0000[0-9A-F]{3}\b)[0-9a-fA-F]+")  # Not Windows' exception codes.
_TEMPORARY = re.compile(r"\S*[/\\](?:gfxgate-|tmp)\w+\S*")
_NUMBER = re.compile(r"(?<![\w])-?\d+(?:[.,]\d+)*(?:e[-+]?\d+)?(?![\w])")


def cause_of(result: Result) -> str:
    """The first line of its message, with numbers, addresses and temporary paths taken out."""
    line = first_line(result.message, 300) or str(result.outcome)
    return _NUMBER.sub("#", _TEMPORARY.sub("<temp>", _ADDRESS.sub("0x#", line)))
