"""Ctrl-C and CI cancellation, taken at moments when the run can still be written up."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_SIGNALS = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
    if hasattr(signal, name)
]


class Interrupts:
    """Raises KeyboardInterrupt at the first signal; after `defer`, only sets `requested`."""

    def __init__(self) -> None:
        self.requested = False
        self._deferred = False

    def defer(self) -> None:
        self._deferred = True

    def _handle(self, number: int, frame: FrameType | None) -> None:
        self.requested = True
        if not self._deferred:
            self.defer()
            raise KeyboardInterrupt

    @contextmanager
    def caught(self) -> Iterator[None]:
        previous = {
            number: signal.signal(number, self._handle)
            for number in _SIGNALS
            if threading.current_thread() is threading.main_thread()
            and not (number.name == "SIGHUP" and signal.getsignal(number) is signal.SIG_IGN)
        }
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
