"""A worker's pipes to the supervisor, its watchdog and its in-flight file."""

from __future__ import annotations

import faulthandler
import io
import json
import os
import sys
import time
from contextlib import suppress
from typing import Any, NoReturn

_now = time.monotonic  # Taken now, since a test may mock the clock.
_MOST_MESSAGE, _MOST_DETAIL = 2000, 8000


class Channel:
    """Takes over stdin and stdout for messages, and leaves the tests one stream for all output."""

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._commands = open(os.dup(0), "rb")  # noqa: SIM115
        self._events = open(os.dup(1), "wb")  # noqa: SIM115
        self.log = open(os.dup(2), "wb", buffering=0)  # noqa: SIM115
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        for stream in (sys.stdout, sys.stderr):
            assert isinstance(stream, io.TextIOWrapper)
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)

    @property
    def forked(self) -> bool:
        return os.getpid() != self._pid

    def send(self, event: str, **fields: Any) -> None:
        if self.forked:  # A test forked, and its child came back here.
            os._exit(0)
        for name, limit in (("message", _MOST_MESSAGE), ("detail", _MOST_DETAIL)):
            if name in fields:
                fields[name] = self._shortened(fields[name], limit)
        if others := fields.get("other_messages"):
            fields["other_messages"] = [self._shortened(text, _MOST_MESSAGE) for text in others]
        line = json.dumps({"event": event, **fields}, ensure_ascii=False)
        self._events.write(line.encode("utf-8", "replace") + b"\n")
        self._events.flush()

    def receive(self) -> Any:
        return json.loads(self._commands.readline() or os._exit(1))

    def mark(self, line: str) -> None:
        """Write a line into the output, after all that was printed so far."""
        with suppress(OSError, ValueError, AttributeError):
            sys.stdout.flush()
            sys.stderr.flush()
        self.log.write(f"\n{line}\n".encode("utf-8", "replace"))

    def _shortened(self, text: str, limit: int) -> str:
        """The head and the tail of a long text, as text.clip has them. The log gets all of it."""
        if len(text) <= limit:
            return text
        self.mark(f"In full:\n{text}")
        return (
            f"{text[: limit // 2]}\n[{len(text) - limit:,} characters cut]\n{text[-limit // 2 :]}"
        )


class Stacks:
    """Prints every thread's Python stack when the process crashes, exits or times out."""

    def __init__(self, channel: Channel) -> None:
        self._log = channel.log
        self._deadline = 0.0
        faulthandler.enable(self._log)
        if sys.platform != "win32":
            # A child that inherits an armed watchdog waits for ever for its thread at exit.
            os.register_at_fork(
                before=faulthandler.cancel_dump_traceback_later,
                after_in_parent=self._arm,
                after_in_child=self.disarm,
            )
        real_exit = os._exit

        def exit_with_stack(status: int) -> NoReturn:
            if not channel.forked:
                faulthandler.dump_traceback(self._log)
            real_exit(status)

        os._exit = exit_with_stack

    def dump_after(self, seconds: float) -> None:
        """The watchdog is a C thread, so it needs neither the GIL nor a signal.

        Setting it starts that thread anew, which can cost more than a test does. So it is left
        alone while it would fire no more than 1% early.
        """
        deadline = _now() + seconds
        if not 0 <= deadline - self._deadline < seconds / 100:
            self._deadline = deadline
            self._arm()

    def disarm(self) -> None:
        self._deadline = 0.0
        faulthandler.cancel_dump_traceback_later()

    def _arm(self) -> None:
        if (left := self._deadline - _now()) > 0:
            faulthandler.dump_traceback_later(min(left, 1e6), file=self._log)


class InFlight:
    """A file that names what is running, for --resume to find if the whole machine dies."""

    def __init__(self, path: str, variant: str, durable: bool) -> None:
        self._file = open(path, "wb", buffering=0)  # noqa: SIM115
        self._variant = variant
        self._durable = durable

    def set(self, name: str) -> None:
        with suppress(OSError):
            self._file.seek(0)
            self._file.write(f"{name}\n{self._variant}\n".encode())
            if self._durable:
                os.fsync(self._file.fileno())
