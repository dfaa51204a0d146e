"""Taking secrets and home folders out of text that will be made public."""

import os
import re
from collections.abc import Iterable

from msgspec.structs import replace

from gfxgate.masking import Mask, is_secret
from gfxgate.records import Run
from gfxgate.results.outcomes import Result
from gfxgate.text import REDACTED, printable, redact

# A path may follow -I, -L or an escape such as \n, and is never a part of a URL. pytest prints
# the files outside its folder as ../../home/NAME/...
_START_OF_PATH = r"(?:(?<![\w.~-])(?<!:/)|(?<=-[IL]|\\[nrt]))(?:\.\.(?:/\.\.){0,20})?"
_END_OF_NAME = r"(?![\w-]|\.\w)"
# The run may be from another machine, so any user's home counts. A Windows name may hold spaces.
_HOMES = (
    r"(?:/[\w.-]+){0,2}?/(?:home\d*|[Uu]sers)/[^/\s'\"`:;,]+",
    r"/root" + _END_OF_NAME,
    r"(?i:[a-z]:[/\\]+Users[/\\]+(?:[^/\\\n'\"`:;]+(?=[/\\])|[^/\\\s'\"`:;]+))",
)
_ASSIGNMENT = re.compile(
    r"""\b(?P<name>[A-Z][A-Z0-9_]*|Authorization)(?:['"]?: |=)"""
    r"""(?P<value>'[^'\n]*'|"[^"\n]*"|(?:(?:Bearer|Basic) )?[^\s'"`]+)"""
)
_TOKEN = re.compile(r"\b(?:hf_|gh[pousr]_|github_pat_|glpat-|pypi-Ag|AKIA)[A-Za-z0-9][\w-]{15,}")


class Scrubber:
    """Knows the secrets of this environment, and those that an older gfxgate stored in `runs`."""

    def __init__(self, runs: Iterable[Run], public: Iterable[str] = ()) -> None:
        """A secret that is part of a `public` text is left, as in Mask."""
        words: list[str] = []
        for run in runs:
            words += [*run.options.env, *run.options.pytest_arg]
            words += (f"{name}={value}" for name, value in run.variables.items())
        self._mask = Mask.of(os.environ, words, public)
        home = os.path.expanduser("~").rstrip("/\\")
        spellings = sorted({home, home.replace("\\", "/"), home.replace("\\", "\\\\")} - {"", "~"})
        own = (re.escape(spelling) + _END_OF_NAME for spelling in spellings)
        self._home = re.compile(f"{_START_OF_PATH}(?:{'|'.join([*own, *_HOMES])})")

    def text(self, text: str) -> str:
        plain = printable(self._mask.text(text))  # A colour code hides where a word begins.
        masked = _TOKEN.sub(REDACTED, redact(plain))
        return self._home.sub("~", _ASSIGNMENT.sub(_without_secret, masked))

    def result(self, result: Result) -> Result:
        """Scrub it before a report cuts one of its texts in the middle of a secret."""
        attempts = tuple(
            replace(
                attempt,
                message=self.text(attempt.message),
                other_messages=tuple(map(self.text, attempt.other_messages)),
                detail=self.text(attempt.detail),
                output=self.text(attempt.output),
            )
            for attempt in result.attempts
        )
        return replace(result, message=self.text(result.message), attempts=attempts)


def _without_secret(found: re.Match[str]) -> str:
    name, value = found["name"], found["value"]
    quote = value[0] if value[0] in "'\"" else ""
    hidden = found[0].removesuffix(value) + quote + REDACTED + quote
    return hidden if is_secret(name) else found[0]
