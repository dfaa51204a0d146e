"""Retries for every step that uses the network: index pages, uv and git."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from gfxgate import console, waits
from gfxgate.errors import BadInput, Unreachable

RETRIES_VARIABLE = "GFXGATE_NETWORK_RETRIES"
DEFAULT_RETRIES = 3
LONGEST_PAUSE = 60
_T = TypeVar("_T")

# uv, git and the system report these only as text.
_NO_SERVER = re.compile(
    r"(?i)connection refused|actively refused|(couldn't|could not) (connect to server|resolve \w+)"
    r"|dns error|name or service not known|failure in name resolution|getaddrinfo failed"
    r"|network is unreachable|no route to host"
)
_INTERRUPTED = re.compile(
    r"(?i)(?:status \w+ error \(|returned error: |HTTP )(?:408|429|5\d\d)\b"
    r"|connection (?:was )?(?:reset|closed|aborted|broken)|forcibly closed|broken pipe|timed out"
    r"|closed connection|empty reply|transfer closed|early EOF|unexpected (?:disconnect|EOF)"
    r"|end of file before|hung up unexpectedly|operation too slow|RPC failed; curl"
    r"|non-properly terminated|error (?:decoding response|reading a) body|error sending request"
)
_CERTIFICATE = re.compile(r"(?i)invalid peer certificate|certificate.verif|certificate problem")


@dataclass(frozen=True)
class NetworkFault:
    """A failure of the network that may be temporary."""

    cause: str
    no_server: bool = False
    """Nothing took the connection. A wrong address is the usual reason, so it gets one retry."""
    retry_after: float = 0
    """The pause in seconds that the server asked for."""


Fault = NetworkFault
"""Its released name, which is kept for old callers."""


class TryAgain(Exception):
    """Raised by an attempt, with the error to raise if it was the last."""

    def __init__(self, fault: NetworkFault, error: Unreachable) -> None:
        self.fault, self.error = fault, error


def fault_in(output: str) -> NetworkFault | None:
    """The temporary fault that a tool's error output describes."""
    output = " ".join(output.split())
    if _CERTIFICATE.search(output):
        return None
    if found := _NO_SERVER.search(output):
        return NetworkFault(found[0], no_server=True)
    if found := _INTERRUPTED.search(output):
        status = re.search(r"\d{3}", found[0])
        return NetworkFault(f"HTTP {status[0]}" if status else found[0])
    return None


def fault_of_status(status: int, retry_after: str) -> NetworkFault | None:
    if status not in (408, 429) and status < 500:
        return None
    return NetworkFault(
        f"HTTP {status}", retry_after=float(retry_after) if retry_after.isdecimal() else 0
    )


def retrying(attempt: Callable[[], _T], subject: str) -> _T:
    """Call `attempt` until it does not raise TryAgain, with pauses of 1, 2, 4... seconds."""
    done = 0
    while True:
        try:
            return attempt()
        except TryAgain as failure:
            fault = failure.fault
            if done >= _retries_for(fault):
                raise failure.error from None
        pause = min(max(2**done, fault.retry_after), LONGEST_PAUSE)
        console.step("network", f"{subject}: {fault.cause}; trying again in {pause:g} s")
        waits.pause(pause)
        done += 1


def _retries_for(fault: NetworkFault) -> int:
    chosen = os.environ.get(RETRIES_VARIABLE, "").strip()
    if not chosen:
        return 1 if fault.no_server else DEFAULT_RETRIES
    if not re.fullmatch("[0-9]{1,2}", chosen):
        raise BadInput(
            f"{RETRIES_VARIABLE}={chosen} is not a whole number from 0 to 99. Correct it."
        )
    return int(chosen)
