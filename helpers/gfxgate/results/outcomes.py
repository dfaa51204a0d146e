"""A test's attempts, and the one outcome that they add up to. results.jsonl stores these."""

from collections.abc import Sequence

from gfxgate import ids
from gfxgate.options import Options
from gfxgate.records import Action, Key, Record, Rule, label
from gfxgate.results.wrong_calls import is_wrong_number
from gfxgate.text import StrEnum


class Kind(StrEnum):
    """What an outcome means for the verdict, for JUnit and for the pages."""

    OK = "ok"
    """The test ran, and nothing unexpected happened."""
    FAILED = "failed"
    DIED = "died"
    """The test failed by ending or hanging its process."""
    SKIPPED = "skipped"
    """The test or a rule chose not to run it."""
    NOT_RUN = "not-run"
    """The run ended before the test had a result."""


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    CRASHED = "crashed"
    TIMED_OUT = "timed-out"
    FLAKY = "flaky"
    SKIPPED = "skipped"
    DESELECTED = "deselected"
    XFAILED = "xfailed"
    XPASSED = "xpassed"
    NOT_RUN = "not-run"

    @property
    def kind(self) -> Kind:
        return _KINDS[self]


_KINDS = {
    Outcome.PASSED: Kind.OK,
    Outcome.FAILED: Kind.FAILED,
    Outcome.CRASHED: Kind.DIED,
    Outcome.TIMED_OUT: Kind.DIED,
    Outcome.FLAKY: Kind.OK,
    Outcome.SKIPPED: Kind.SKIPPED,
    Outcome.DESELECTED: Kind.SKIPPED,
    Outcome.XFAILED: Kind.OK,
    Outcome.XPASSED: Kind.OK,
    Outcome.NOT_RUN: Kind.NOT_RUN,
}
# An outcome that has no kind fails here, at import.
FAILURES = tuple(one for one in Outcome if one.kind in (Kind.FAILED, Kind.DIED))
NOT_EXECUTED = tuple(one for one in Outcome if one.kind in (Kind.SKIPPED, Kind.NOT_RUN))


class Attempt(Record, frozen=True, omit_defaults=True, gc=False):
    outcome: Outcome
    seconds: float = 0
    worker: str = ""
    """Its log is logs/<worker>.log."""
    position: int = 0
    """How many tests that process had run before."""
    message: str = ""
    detail: str = ""
    """The traceback, or the stacks of a crash or a hang."""
    output: str = ""
    poisoned: bool = False
    """The device was dead afterwards, as seen from inside the process."""
    suspect: bool = False
    """The test was in flight when a GPU or the whole machine died."""
    other_messages: tuple[str, ...] = ()
    """The messages of its further failures, in subtests or in its teardown."""

    @property
    def messages(self) -> tuple[str, ...]:
        return self.message, *self.other_messages


class RuleNote(Record, frozen=True, gc=False):
    source: str
    action: Action
    reason: str
    issue: str = ""

    @classmethod
    def of(cls, rule: Rule) -> "RuleNote":
        return cls(rule.source, rule.action, rule.reason, rule.issue)


class Result(Record, frozen=True, gc=False):
    """One line of results.jsonl: a test, or a file that failed or was not collected."""

    id: str
    variant: str
    outcome: Outcome
    seconds: float = 0
    attempts: tuple[Attempt, ...] = ()
    message: str = ""
    """What the first attempt raised, even if a rule excuses it."""
    rule: RuleNote | None = None
    """The rule that excused it, or else the first that names it."""

    @property
    def key(self) -> Key:
        return self.id, self.variant

    @property
    def label(self) -> str:
        return label(self.id, self.variant)

    @property
    def file(self) -> str:
        return ids.file_of(self.id)

    @property
    def is_file(self) -> bool:
        return ids.is_file(self.id)

    @property
    def suspect(self) -> bool:
        return any(attempt.suspect for attempt in self.attempts)

    @property
    def failed_every_attempt(self) -> bool:
        """Whether it failed and never passed, even if a rule excused it."""
        seen = {attempt.outcome for attempt in self.attempts}
        excused = self.outcome.kind is Kind.OK and Outcome.PASSED not in seen
        return self.outcome in FAILURES or (excused and not seen.isdisjoint(FAILURES))

    @property
    def crashed_then_passed(self) -> bool:
        return self.outcome is Outcome.FLAKY and any(
            attempt.outcome is Outcome.CRASHED for attempt in self.attempts
        )


def action_of(rule: Rule | None, options: Options) -> Action | None:
    """What a rule does in this run. Under --debug the point is to see the test as it is."""
    if rule is None or options.debug:
        return None
    return "skip" if options.known_failures == "skip" else rule.action


def judge(attempts: Sequence[Attempt], action: Action | None) -> Outcome:
    if not attempts:
        return Outcome.DESELECTED if action == "skip" else Outcome.NOT_RUN
    first = attempts[0].outcome
    if action == "xfail" and first in (Outcome.FAILED, Outcome.PASSED):
        return Outcome.XFAILED if first is Outcome.FAILED else Outcome.XPASSED
    if action == "flaky" and first is Outcome.FAILED:
        return Outcome.FLAKY
    if first in FAILURES and any(attempt.outcome is Outcome.PASSED for attempt in attempts):
        # A kernel that is wrong only now and then is still wrong for its users.
        wrong = any(is_wrong_number(text) for one in attempts for text in one.messages)
        return first if wrong else Outcome.FLAKY
    return first


def judge_file(attempts: Sequence[Attempt]) -> Attempt:
    """The attempt that decides a file's outcome: its first failure, or else its first not run."""
    return max(attempts, key=lambda one: (one.outcome in FAILURES, one.outcome is Outcome.NOT_RUN))
