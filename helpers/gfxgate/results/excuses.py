"""Holding a rule's `error` against what a test raised."""

from collections.abc import Sequence

from gfxgate.records import Rule
from gfxgate.results import tracebacks
from gfxgate.results.outcomes import FAILURES, Attempt, Result

ERROR_LIMIT = 500
"""How many characters of an error are compared between runs, and kept in the history."""
MOST_ERRORS = 50


def errors_in(attempt: Attempt) -> tuple[str, ...]:
    """The text of each of its failures. A wrapped error comes before PyTorch's wrapper."""
    real, _ = tracebacks.unwrapped(attempt.message, attempt.detail)
    first = attempt.message if real == attempt.message else f"{real}\n{attempt.message}"
    return first, *attempt.other_messages


def errors_of(result: Result) -> tuple[str, ...]:
    """The start of each distinct error of a result's first failed attempt."""
    failed = next((one for one in result.attempts if one.outcome in FAILURES), None)
    errors = errors_in(failed) if failed else (result.message,)
    return tuple(dict.fromkeys(error[:ERROR_LIMIT] for error in errors))[:MOST_ERRORS]


def excusing(rules: Sequence[Rule], attempt: Attempt) -> Rule | None:
    """The rule for its first failure, if each of its failures fits one of the rules."""
    fitting = [
        next((rule for rule in rules if rule.excuses(error)), None) for error in errors_in(attempt)
    ]
    return fitting[0] if all(fitting) else None
