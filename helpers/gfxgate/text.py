"""Wording and cleaning of text that people will read."""

import difflib
import re
import shlex
from collections.abc import Iterable
from enum import Enum

_USER_INFO = re.compile(r"(?<=://)[^\s\"<>]*@")
_SECRET_PARAMETER = re.compile(r"(?i)([?&][\w-]*(?:token|key|sig|secret|pass|cred)[\w-]*=)[^\s&]+")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u2028\u2029\ufffe\uffff]")
_BARE_WORD = re.compile(r"[A-Za-z][\w./:+-]*|--?[a-z][a-z-]*", re.ASCII)
_CUT = re.compile(r"\n\[(\d{1,3}(?:,\d{3}){0,5}) characters cut\]\n")
REDACTED = "***"


class StrEnum(str, Enum):
    """Members are stored and shown as their values. Python 3.10 lacks `enum.StrEnum`."""

    def __str__(self) -> str:
        return str(self.value)


def wildcard(pattern: str, text: str) -> bool:
    """Whether all of `text` matches a pattern in which only `*` is special."""
    if "*" not in pattern:
        return pattern == text
    first, *middle, last = pattern.split("*")
    at, end = len(first), len(text) - len(last)
    if at > end or not text.startswith(first) or not text.endswith(last):
        return False
    for piece in middle:
        if (at := text.find(piece, at, end)) < 0:
            return False
        at += len(piece)
    return True


def is_link(text: str) -> bool:
    """Whether the text is a web address, and nothing else."""
    return re.fullmatch(r"https?://\S+", text) is not None


def redact(text: str) -> str:
    """Take the credentials out of every URL in `text`."""
    return _SECRET_PARAMETER.sub(rf"\1{REDACTED}", _USER_INFO.sub(f"{REDACTED}@", text))


def credentials_in(text: str) -> list[str]:
    """The passwords and tokens of every URL in `text`."""
    users = (found.removesuffix("@").partition(":") for found in _USER_INFO.findall(text))
    parameters = (found[0].removeprefix(found[1]) for found in _SECRET_PARAMETER.finditer(text))
    return [*(password or user for user, _, password in users), *parameters]


def printable(text: str) -> str:
    """Spell out the characters that would control a terminal or break XML."""
    if text.replace("\n", "").isprintable():
        return text
    plain = _COLOUR.sub("", text).replace("\r\n", "\n")
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], plain)


def first_line(text: str, limit: int = 200) -> str:
    line = printable(text.strip().partition("\n")[0])
    return line if len(line) <= limit else line[: limit - 3] + "..."


def last_lines(text: str, count: int = 15) -> str:
    return "\n".join(text.strip().splitlines()[-count:])


def clip(text: str, limit: int) -> str:
    """Keep the head and the tail of a long text. The count includes what was cut from it before."""
    if len(text) <= limit:
        return text
    start, end = limit // 2, len(text) - (limit + 1) // 2
    for mark in _CUT.finditer(text):
        if mark.start() < end and start < mark.end():
            start, end = min(start, mark.start()), max(end, mark.end())
    middle = text[start:end]
    return text[:start] + cut_mark(len(_CUT.sub("", middle)) + characters_cut(middle)) + text[end:]


def cut_mark(characters: int) -> str:
    return f"\n[{characters:,} characters cut]\n"


def characters_cut(text: str) -> int:
    """How much of the original is missing from a text, by the marks that cutting left in it."""
    return sum(int(number.replace(",", "")) for number in _CUT.findall(text))


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the closest of `choices`, or nothing if none is close."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lower, n=5)
    close.sort(key=lambda choice: not choice.startswith(word.lower()))  # gfx110 is no gfx1150.
    return f" Did you mean {by_lower[close[0]]!r}?" if close else ""


def unknown(what: str, word: str, choices: Iterable[str]) -> str:
    names = list(choices)
    return f"unknown {what} {word!r}.{nearest(word, names)} Choose from: {', '.join(names)}."


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Iterable[str], most: int = 5) -> str:
    """The first few of `names`, and how many more there are."""
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def quoted(word: str, os: str) -> str:
    """A string literal for a POSIX shell, or for PowerShell when `os` is Windows."""
    if os != "windows":
        return shlex.quote(word)
    # PowerShell also ends a string at the typographic single quotes.
    return "'" + re.sub("(['\u2018-\u201b])", r"\1\1", word) + "'"


def shell_command(words: Iterable[str], os: str) -> str:
    return " ".join(word if _BARE_WORD.fullmatch(word) else quoted(word, os) for word in words)
