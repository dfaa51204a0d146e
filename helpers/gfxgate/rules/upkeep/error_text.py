"""The part of an error's message that will be the same in the next run."""

import functools
import re

LONGEST = 120
_CHANGING = re.compile(
    r"""
      [^\s'"(\[]*[/\\][^\s'"]*[/\\][^\s'",:)\]]*      # A path.
    | \b(?:tmp|gfxgate-)[\w.-]+                       # A temporary name.
    | (?<!\w)[-+]?(?:\d|nan\b|inf\b)[\w.+-]*          # A number or an address, with its unit.
    | \b\w*\d(?:\w*\d){2}\w*                          # A word with a process id or a hash in it.
    | [^ -~]+                                         # Control codes, and what a locale may change.
    """,
    re.VERBOSE,
)
# Several numbers in a row, as in a shape or a list, whose length may change too.
_SERIES = re.compile(r"\*(?:[\s,.;:/%()\[\]-]*\*)+")


@functools.lru_cache(1 << 14)
def stable_part(message: str) -> str:
    """Its first line, with `*` for what may change. Empty if no word is left."""
    line = re.sub(r"\x1b\[[0-9;]*m", "*", message.strip().partition("\n")[0][: 10 * LONGEST])
    text = _SERIES.sub("*", _CHANGING.sub("*", line))
    if len(text) > LONGEST:
        text = text[:LONGEST].rpartition(" ")[0] or text[:LONGEST]
    text = text.strip("* ")
    return text if re.search("[A-Za-z]", text) else ""
