"""The errors that end a command. Each names its cause and the next step."""

from typing import ClassVar


class GfxgateError(Exception):
    """Shown to the user without a traceback. `kind` is what run.json calls it."""

    exit_code: int
    kind: ClassVar[str]


class BadInput(GfxgateError):
    """Options, settings or rules that cannot be used. Nothing ran."""

    exit_code = 2
    kind = "bad-input"


class BrokenWheel(GfxgateError):
    """The wheel does not import, lacks code for this GPU, or computes wrongly."""

    exit_code = 1
    kind = "broken-wheel"


class Blocked(GfxgateError):
    """The wheel could not be tested."""

    exit_code = 3


class NoWheel(Blocked):
    """The index answered, but the build is not there or does not install."""

    kind = "no-wheel"


class NoSource(Blocked):
    """The repositories answered, but have no tests for this wheel."""

    kind = "no-source"


class Unreachable(Blocked):
    """An index or a repository did not answer, so nothing is known about what it holds."""

    kind = "unreachable"


class MachineFault(Blocked):
    """No GPU, a sick driver, a full disk."""

    kind = "machine"


def os_fault(error: OSError) -> MachineFault:
    where = f" ({error.filename})" if error.filename else ""
    return MachineFault(
        f"{error.strerror or error}{where}. Check the disk's free space and your rights to it; "
        "a run that had begun goes on with --resume."
    )
