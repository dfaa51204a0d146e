"""A worker's output: a log of bounded size, and the part that belongs to each test."""

import codecs
import queue
import re
import secrets
from contextlib import suppress
from pathlib import Path
from typing import IO

from gfxgate import console
from gfxgate.masking import Mask
from gfxgate.processes.output import Clip, chunks

MARK_WORDS = ("test", "failed")
_LOG_HEAD, _LOG_TAIL = 4 << 20, 256 << 10
_STACKS_BEGIN = re.compile(
    r"Fatal Python error: |Windows fatal exception: |Timeout \(\d.*\)!|(Current t|T)hread 0x\w+ "
)
_HARNESS_LINE = re.compile(
    r'(?m)^(  File ".*[/\\](_pytest|pluggy|gfxgate[/\\]inside)[/\\].*|Extension modules: .*)\n?'
)


class Transcript:
    """The worker writes a mark into its output before each test, and after each failure."""

    def __init__(self, path: Path, mask: Mask | None = None, *, live: bool = False) -> None:
        """With `live`, the output is also shown as it comes."""
        self.path = path
        self._mask = mask or Mask()
        self._live = live
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        token = secrets.token_hex(3)
        self.start_mark, self.failure_mark = (f"[{token} {word}]" for word in MARK_WORDS)
        self._log = Clip(_LOG_HEAD, _LOG_TAIL)
        self._section = _new_section()
        self._failures: queue.SimpleQueue[str] = queue.SimpleQueue()

    def follow(self, stream: IO[bytes]) -> None:
        """Read until the pipe closes. A full disk costs the log, and never blocks the worker."""
        for chunk in self._mask.stream(chunks(stream)):
            if self._live:
                self._show(self._decoder.decode(chunk))
            self._append(self._log.add(chunk))
            *ended, rest = chunk.split(self.failure_mark.encode())
            for part in ended:
                self._take(part)
                self._failures.put(self.current())
            self._take(rest)
        self._append(self._log.after_head())

    def _show(self, text: str) -> None:
        text = text.replace(f"\n{self.failure_mark}\n", "").replace(self.start_mark, "output of")
        console.echo(text)

    def _append(self, data: bytes) -> None:
        if data:
            with suppress(OSError), self.path.open("ab") as log:
                log.write(data)

    def _take(self, part: bytes) -> None:
        _, mark, since = part.rpartition(self.start_mark.encode())
        if mark:
            self._section = _new_section()
            since = since.partition(b"\n")[2]
        self._section.add(since)

    def current(self) -> str:
        """What was printed since the last test began."""
        return self._section.text().strip()

    def of_failure(self) -> str:
        """What the test that just failed printed. Output has its own pipe, so it may lag."""
        try:
            return self._failures.get(timeout=2)
        except queue.Empty:
            return ""

    def last_output(self) -> tuple[str, str]:
        """The output of a process that died, and its Python stacks without pytest's own frames."""
        text = self.current()
        found = _STACKS_BEGIN.search(text)
        cut = found.start() if found else len(text)
        return text[:cut].strip(), _HARNESS_LINE.sub("", text[cut:]).strip()


def _new_section() -> Clip:
    return Clip(4 << 10, 48 << 10)
