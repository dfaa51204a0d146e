"""Ctrl-C, CI cancellation and --time-limit, taken when the run's reports can still be written."""

import ctypes
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FrameType

_SIGNALS = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
    if hasattr(signal, name)
]


class TimeLimit(KeyboardInterrupt):
    """--time-limit has passed. It ends a step as Ctrl-C does."""


class Interrupts:
    """Raises KeyboardInterrupt at the first signal, and TimeLimit after `time_limit` seconds.

    After `defer` it raises nothing, and the caller polls `requested` and its own clock.
    """

    def __init__(self, time_limit: float = 0) -> None:
        self.requested = False
        self._deferred = False
        self._expired = False
        self._timer = threading.Timer(min(time_limit, threading.TIMEOUT_MAX), self._expire)
        self._timer.daemon = True

    def defer(self) -> None:
        self._deferred = True
        self._timer.cancel()

    def _expire(self) -> None:
        """Signal the main thread, since only a signal ends its blocking calls."""
        self._expired = True
        if sys.platform == "win32":
            signal.raise_signal(signal.SIGINT)
        else:
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        expired, self._expired = self._expired, False
        self.requested |= not expired
        if not self._deferred:
            self.defer()
            raise TimeLimit if expired else KeyboardInterrupt

    @contextmanager
    def caught(self) -> Iterator[None]:
        previous = {
            number: signal.signal(number, self._handle)
            for number in _SIGNALS
            if threading.current_thread() is threading.main_thread()
            and not (number.name == "SIGHUP" and signal.getsignal(number) is signal.SIG_IGN)
        }
        _undo_inherited(previous)
        try:
            if previous and self._timer.interval:
                self._timer.start()
            yield
        finally:
            self._timer.cancel()
            for number, handler in previous.items():
                signal.signal(number, handler)


def _undo_inherited(caught: Iterable[int]) -> None:
    """Our parent may have left the signals that we catch blocked, or SIGCHLD ignored."""
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, caught)
        if signal.getsignal(signal.SIGCHLD) is signal.SIG_IGN:
            # The kernel would discard every exit status, and subprocess would report 0 for a
            # crash. Python's own call works in the main thread only.
            ctypes.CDLL(None).signal(signal.SIGCHLD, None)
