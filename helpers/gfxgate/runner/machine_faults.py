"""Failures that come from a full disk, a small /dev/shm and the like. They blame no test."""

from collections.abc import Callable

from msgspec.structs import replace

from gfxgate import ids
from gfxgate.errors import StopKind
from gfxgate.records import Stop
from gfxgate.results import excuses
from gfxgate.results.journal import Attempted, Event, Fault
from gfxgate.results.ledger import Ledger
from gfxgate.results.outcomes import Outcome
from gfxgate.runner import blame
from gfxgate.runner.system import System

_MOST_FAILURES = 10


class MachineFaults:
    def __init__(self, system: System, ledger: Ledger, record: Callable[[Event], None]) -> None:
        self.stop: Stop | None = None
        """Why the run is blocked, even if it goes on to its end."""
        self.fatal = False
        """Whether the run must end now."""
        self._system = system
        self._ledger = ledger
        self._record = record
        self._failures = 0

    def block(self, message: str, *, fatal: bool) -> None:
        if not self.fatal:
            self.stop, self.fatal = Stop(StopKind.MACHINE, message), fatal

    def absorb(self, failure: Attempted) -> bool:
        """If a failure is the machine's, record it as such and leave its test for --resume."""
        if folder := self._system.full_disk():
            cause = f"the disk that holds {folder} is full"
            advice = "Free some space, or move TMPDIR."
        elif (sign := blame.machine_sign(failure.attempt)) and not self._is_expected(failure):
            cause, advice = sign.meaning, sign.advice
        else:
            return False
        withdrawn = blame.withdrawn(failure, cause)
        if ids.is_file(failure.id) and failure.attempt.position:  # A teardown cannot run again.
            attempt = replace(failure.attempt, outcome=Outcome.NOT_RUN, message=withdrawn.message)
            self._record(replace(failure, attempt=attempt))
        else:
            self._record(withdrawn)
        fault = f"{cause}, so {failure.id} is not blamed"
        self._record(Fault(fault))
        self._failures += 1
        fatal = bool(folder) or self._failures >= _MOST_FAILURES
        self.block(f"{fault}. {advice} Then use --resume.", fatal=fatal)
        return True

    def _is_expected(self, failure: Attempted) -> bool:
        """Whether a rule's `error` names this very failure."""
        rules = [rule for rule in self._ledger.rules(failure.key) if rule.error]
        return excuses.excusing(rules, failure.attempt) is not None
