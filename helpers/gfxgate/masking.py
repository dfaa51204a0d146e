"""Telling which variables hold secrets, and keeping their values out of what is stored."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from urllib.parse import unquote

from gfxgate.text import REDACTED, credentials_in, redact

_SECRET_NAME = re.compile(
    r"(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|KEY|CREDENTIAL|COOKIE|AUTHORIZATION|WEBHOOK)S?(_|\d|$)"
    r"|(^|_)(PASS|PW|CREDS?|AUTH|BEARER|PAT|JWT|DSN|SIGNATURE|CONNECTION_STRING)(_|\d|$)"
    r"|_PWD$"
)
# A value that is shorter than this, or a plain switch, would match ordinary text.
_SHORTEST = 4
_SWITCHES = frozenset("true false none null auto".split())
_COMMON_WORD = re.compile(r"[a-z]{1,8}|[\d.]{1,6}")
# Compiler passes, cache keys, InfiniBand's partition key and a language model's count of tokens.
_NEVER_SECRET = re.compile(
    r"(TORCH(INDUCTOR|DYNAMO)|TRITON|MIOPEN)_(?!.*(PASSW|PASSPHRASE|API_KEY)).*(PASS|KEY)"
    r"|\w+_IB_PKEY|(\w+_)?(MAX|MIN|NUM)_(\w+_)?TOKENS$"
)
_PROXY = re.compile(r"(?i)\w+_proxy")


def is_secret(name: str) -> bool:
    """Whether a variable or flag of this name holds a secret."""
    name = name.upper().replace("-", "_")
    return bool(_SECRET_NAME.search(name)) and not _NEVER_SECRET.match(name)


def redact_variable(name: str, value: str) -> tuple[str, str]:
    if is_secret(name):
        return name, REDACTED
    return name, Mask(_secrets_of(name, value)).text(redact(value))


def redact_words(words: Sequence[str]) -> tuple[str, ...]:
    """NAME=VALUE pairs or command-line arguments, as they may be stored."""
    return tuple(head + redact_variable(name, value)[1] for name, head, value in _named(words))


def for_tests(environ: Mapping[str, str]) -> dict[str, str]:
    """An environment without its secrets. Proxies stay whole, since some tests download."""
    return {
        name: value if _PROXY.fullmatch(name) else redact(value)
        for name, value in environ.items()
        if not is_secret(name)
    }


class Mask:
    """Replaces the values of known secrets in text. `Mask()` knows none."""

    def __init__(self, secrets: Iterable[str] = (), public: Iterable[str] = ()) -> None:
        """A secret that is part of a `public` text, such as an id or a rule's error, is left.

        That text is stored in any case, and masking its part elsewhere would change a verdict.
        """
        shown = "\n".join(public).lower()
        spellings = {
            spelling
            for secret in secrets
            for spelling in _spellings(secret)
            if len(spelling) >= _SHORTEST
            and spelling.lower() not in _SWITCHES
            and spelling.lower() not in shown
        }
        self._texts = sorted(spellings, key=len, reverse=True)
        self._bytes = [text.encode("utf-8", "replace") for text in self._texts]

    @classmethod
    def of(
        cls, environ: Mapping[str, str], words: Sequence[str] = (), public: Iterable[str] = ()
    ) -> "Mask":
        """A mask for the secrets in an environment, NAME=VALUE pairs and command-line arguments."""
        # Tests do not inherit a secret, so where they print a common word it is not that secret.
        named = [pair for pair in environ.items() if not _COMMON_WORD.fullmatch(pair[1])]
        named += ((name, value) for name, _, value in _named(words))
        return cls((secret for name, value in named for secret in _secrets_of(name, value)), public)

    def text(self, text: str) -> str:
        for secret in self._texts:
            text = text.replace(secret, REDACTED)
        return text

    def stream(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Mask a stream. The end of a chunk is held back while it may be the start of a secret."""
        if not self._bytes:
            yield from chunks
            return
        pattern, stars = re.compile(b"|".join(map(re.escape, self._bytes))), REDACTED.encode()
        held = b""
        for chunk in chunks:
            data = held + chunk
            cut = self._start_of_unfinished_secret(data)
            parts: list[bytes] = []
            done = 0
            for found in pattern.finditer(data):
                if found.start() >= cut:
                    break
                parts += data[done : found.start()], stars
                done = found.end()
            held = data[max(cut, done) :]
            yield b"".join([*parts, data[done:cut]])
        yield pattern.sub(stars, held)

    def _start_of_unfinished_secret(self, data: bytes) -> int:
        starts = (
            start
            for secret in self._bytes
            for start in range(max(0, len(data) - len(secret) + 1), len(data))
            if data[start] == secret[0] and secret.startswith(data[start:])
        )
        return min(starts, default=len(data))


def _named(words: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """Each word as its name, its text up to the value, and the value. A flag names the next."""
    flag = ""
    for word in words:
        if pair := re.match(r"(-{0,2}[\w.-]+)=", word):
            yield pair[1], pair[0], word[pair.end() :]
        else:
            yield "" if word.startswith("-") else flag, "", word
        flag = word if word.startswith("--") and not pair else ""


def _secrets_of(name: str, value: str) -> Iterator[str]:
    if is_secret(name):
        yield value
        if scheme := re.fullmatch(r"(?i)(?:bearer|basic|token) +(\S+)", value.strip()):
            yield scheme[1]
    elif inner := re.findall(r"(?:^|\s)(-{0,2}[\w.-]+)=(\S+)", value):  # As in PYTEST_ADDOPTS.
        yield from (secret for key, secret in inner if is_secret(key))
    # A proxy's address may come without a scheme.
    yield from credentials_in(
        f"://{value}" if _PROXY.fullmatch(name) and "/" not in value else value
    )


def _spellings(secret: str) -> Iterator[str]:
    """The forms in which a test may print it."""
    for line in filter(None, map(str.strip, secret.splitlines())):
        yield from (line, unquote(line), repr(line)[1:-1], json.dumps(line)[1:-1])
        with suppress(UnicodeError):
            yield repr(line.encode())[2:-1]
