"""Telling the tests that an earlier test made fail from those that fail by themselves."""

from collections import Counter
from collections.abc import Iterable

from gfxgate.records import Key
from gfxgate.results.causes import error_of, pattern_of
from gfxgate.results.outcomes import FAILURES, Outcome, Result

AT_LEAST = 3
"""Fewer like failures in one process, each passing in a new one, may be flaky tests."""


def victims_in(results: Iterable[Result]) -> set[Key]:
    """The tests that failed in a process that was poisoned, or in which several failed alike.

    A test that failed again in a new process is no victim. One that was never retried may be.
    """
    failed = [
        one
        for one in results
        if one.outcome is not Outcome.PASSED
        and one.attempts
        and one.attempts[0].outcome in FAILURES
    ]
    recovered = [one for one in failed if any(a.outcome is Outcome.PASSED for a in one.attempts)]
    alike = Counter(_likeness(one) for one in recovered if one.attempts[0].position)
    groups = {likeness for likeness, tests in alike.items() if tests >= AT_LEAST}
    untried = [one for one in failed if len(one.attempts) == 1] if groups else []
    return {one.key for one in recovered if one.attempts[0].poisoned} | {
        one.key for one in recovered + untried if _likeness(one) in groups
    }


def _likeness(result: Result) -> tuple[str, str]:
    return result.attempts[0].worker, pattern_of(error_of(result)[0])
