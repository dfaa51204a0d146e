"""The messages between a worker and its supervisor, as lines of JSON.

The supervisor sends one Order, then a list of ids in answer to each Need; an empty list means
that there is no more. inside/gfxgate_plugin.py is the worker's side.
"""

import msgspec

from gfxgate.results.outcomes import Outcome


class Order(msgspec.Struct, frozen=True, kw_only=True):
    file: str
    variant: str
    path: str
    root: str
    in_checkout: bool
    """False for a plain folder of pytest files."""
    arguments: list[str]
    unavailable: tuple[str, ...]
    """The packages that the tests need and the venv lacks."""
    discovered: bool
    isolated: bool
    gpu: bool
    speedups: bool
    lean: bool
    """Load no pytest plugin that the suite does not need."""
    timeout: float
    startup_timeout: float
    exit_grace: float
    in_flight: str
    durable: bool
    start_mark: str
    failure_mark: str


class _Message(msgspec.Struct, frozen=True, tag_field="event", tag=str.lower):
    pass


class Collected(_Message, frozen=True):
    ids: list[str]
    others: list[str]
    """What -k or -m left out."""
    serial: list[str]
    speedups: list[str]


class Unusable(_Message, frozen=True):
    """The file skipped itself, raised at import, or could not be run."""

    outcome: Outcome
    message: str
    detail: str = ""


class Need(_Message, frozen=True):
    pass


class Start(_Message, frozen=True):
    id: str


class Result(_Message, frozen=True):
    outcome: Outcome
    seconds: float
    poisoned: bool
    message: str = ""
    detail: str = ""
    output: str = ""
    other_messages: list[str] = []
    """The messages of the test's further failures, in other subtests or in its teardown."""
    restart: bool = False
    """The GPU is sound, but the process is unfit for more tests, and waits to be killed."""


class FileFailed(_Message, frozen=True):
    """A class or module teardown raised. It comes between tests, and belongs to none of them."""

    message: str
    detail: str = ""


class Done(_Message, frozen=True):
    pass


Message = Collected | Unusable | Need | Start | Result | FileFailed | Done


class Exited(msgspec.Struct, frozen=True):
    """Posted by the supervisor's own thread, after the worker's last message."""

    code: int
