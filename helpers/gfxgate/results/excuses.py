"""Holding a rule's `error` against what a test raised."""

from collections.abc import Sequence

from gfxgate.records import Rule
from gfxgate.results import tracebacks
from gfxgate.results.outcomes import Attempt


def errors_in(attempt: Attempt) -> tuple[str, ...]:
    """The text of each of its failures. A wrapped error comes before PyTorch's wrapper."""
    real, _ = tracebacks.unwrapped(attempt.message, attempt.detail)
    first = attempt.message if real == attempt.message else f"{real}\n{attempt.message}"
    return first, *attempt.other_messages


def excusing(rules: Sequence[Rule], attempt: Attempt) -> Rule | None:
    """The rule for its first failure, if each of its failures fits one of the rules."""
    fitting = [
        next((rule for rule in rules if rule.excuses(error)), None) for error in errors_in(attempt)
    ]
    return fitting[0] if all(fitting) else None
