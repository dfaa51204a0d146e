"""Where each rule stands in its file. TOML parsers keep the values but not the lines."""

import re
from dataclasses import dataclass, field

# Strings and comments are matched only to be stepped over.
_TOKEN = re.compile(
    r"""(?P<header>^[ \t]*\[\[[ \t]*["']?rule["']?[ \t]*\]\])
      | ^[ \t]*["']?(?P<key>[^\s"'=\#\[,]+)["']?[ \t]*=
      | \"\"\"(?:\\.|[^\\])*?\"{3,5} | '''.*?'{3,5} | "(?:\\.|[^"\\\n])*" | '[^'\n]*' | \#[^\n]*""",
    re.MULTILINE | re.VERBOSE | re.DOTALL,
)


@dataclass
class Block:
    """Lines are counted from 1."""

    line: int
    keys: dict[str, int] = field(default_factory=dict)
    last_line: int = 0
    """The line on which its last value ends."""


def blocks(text: str) -> list[Block]:
    """What stands before the first rule, then each [[rule]]."""
    found = [Block(1)]
    line, counted = 1, 0
    for token in _TOKEN.finditer(text):
        line += text.count("\n", counted, token.start())
        counted = token.start()
        if token["header"]:
            found.append(Block(line))
        elif token["key"]:
            found[-1].keys.setdefault(token["key"], line)
    lines = text.split("\n")
    ends = [block.line - 1 for block in found[1:]] + [len(lines)]
    for block, end in zip(found, ends, strict=True):
        block.last_line = end
        while block.last_line > block.line and lines[block.last_line - 1].strip()[:1] in ("", "#"):
            block.last_line -= 1
    return found
