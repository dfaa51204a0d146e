"""Waits that Ctrl-C and --time-limit can always end.

A name lookup cannot be interrupted, and on Windows no blocking call can. So the blocking is done
in daemon threads, and the main thread waits for them in short steps.
"""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import TypeVar

_STEP = 0.1
_T = TypeVar("_T")
_R = TypeVar("_R")


def pause(seconds: float) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        time.sleep(min(left, _STEP))


def in_thread(function: Callable[[], _R]) -> _R:
    return map_in_threads(lambda _: function(), [None])[0]


def map_in_threads(function: Callable[[_T], _R], items: Iterable[_T]) -> list[_R]:
    """Call `function` on all items at once. An exception is raised here, in the caller's thread."""

    def call(item: _T, result: Future[_R]) -> None:
        try:
            result.set_result(function(item))
        except BaseException as error:
            result.set_exception(error)

    calls: list[tuple[_T, Future[_R]]] = [(item, Future()) for item in items]
    threads = [threading.Thread(target=call, args=pair, daemon=True) for pair in calls]
    for thread in threads:
        thread.start()
    for thread in threads:
        while thread.is_alive():
            thread.join(_STEP)
    return [result.result() for _, result in calls]
