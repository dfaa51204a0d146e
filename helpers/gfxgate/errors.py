"""The errors that end a command. Each names its cause and the next step."""

from typing import ClassVar

from gfxgate.text import StrEnum


class StopKind(StrEnum):
    """Why a run ended before its last test."""

    BAD_INPUT = "bad-input"
    BROKEN_WHEEL = "broken-wheel"
    NO_WHEEL = "no-wheel"
    NO_SOURCE = "no-source"
    UNREACHABLE = "unreachable"
    MACHINE = "machine"
    INTERRUPTED = "interrupted"
    TIME_LIMIT = "time-limit"
    MAX_FAILURES = "max-failures"
    UNFINISHED = "unfinished"
    """The run was killed, or is still going."""


class GfxgateError(Exception):
    """Shown to the user without a traceback. `kind` is what run.json calls it."""

    exit_code: int
    kind: ClassVar[StopKind]


class BadInput(GfxgateError):
    """Options, settings or rules that cannot be used."""

    exit_code = 2
    kind = StopKind.BAD_INPUT


class BrokenWheel(GfxgateError):
    """The wheel does not import, lacks code for this GPU, or computes wrongly."""

    exit_code = 1
    kind = StopKind.BROKEN_WHEEL


class Blocked(GfxgateError):
    """The wheel could not be tested."""

    exit_code = 3


class NoWheel(Blocked):
    """The index answered, but the build is not there or does not install."""

    kind = StopKind.NO_WHEEL


class NoSource(Blocked):
    """The repositories answered, but have no tests for this wheel."""

    kind = StopKind.NO_SOURCE


class Unreachable(Blocked):
    """An index or a repository did not answer, so nothing is known about what it holds."""

    kind = StopKind.UNREACHABLE


class MachineFault(Blocked):
    """No GPU, a failing driver, a full disk."""

    kind = StopKind.MACHINE


def os_fault(error: OSError) -> MachineFault:
    where = f" ({error.filename})" if error.filename else ""
    return MachineFault(
        f"{error.strerror or error}{where}. Check the disk's free space and your rights to it; "
        "a run that had begun goes on with --resume."
    )
