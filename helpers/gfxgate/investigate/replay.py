"""Choosing the tests of a recorded run to run again, and the request that runs them."""

from collections.abc import Sequence
from typing import Any

from gfxgate import ids, typed_names
from gfxgate.errors import BadInput
from gfxgate.request import Request
from gfxgate.results.merge import Merged
from gfxgate.results.outcomes import FAILURES, Result
from gfxgate.text import nearest


def chosen(merged: Merged, words: Sequence[str]) -> list[Result]:
    """The results that `words` name, in all their variants; or else the run's failures.

    A file or a class stands for its failures, or for all its tests if it has none.
    """
    if not words:
        return _failures(merged.results)
    found: list[Result] = []
    for test in typed_names.in_results(words, (result.id for result in merged.results)):
        exact = [result for result in merged.results if result.id == test]
        below = [result for result in merged.results if ids.is_under(result.id, test)]
        if not (exact or below):
            near = [result.id for result in merged.results if result.file == ids.file_of(test)]
            likely = (result.id for result in [*_failures(merged.results), *merged.results])
            advice = (
                nearest(test, near[:5000]) or typed_names.offer(test, likely) or " Give a whole id."
            )
            raise BadInput(f"that run has no {test}.{advice}")
        found += exact or _failures(below) or below
    return found


def _failures(results: Sequence[Result]) -> list[Result]:
    return [result for result in results if result.outcome in FAILURES]


def went_wrong(result: Result) -> bool:
    """Whether a test has a failure to show, as a flaky or an excused one also has."""
    return result.outcome in FAILURES or any(one.outcome in FAILURES for one in result.attempts)


def predecessors(merged: Merged, target: Result) -> list[str]:
    """The tests that ran before it in the same process, in their order."""
    if not target.attempts or target.is_file:
        return []
    own = target.attempts[0]
    earlier = {
        attempt.position: result.id
        for result in merged.results
        if result.file == target.file and not result.is_file
        for attempt in result.attempts
        if attempt.worker == own.worker and attempt.position < own.position
    }
    return [earlier[position] for position in sorted(earlier)]


def of_results(request: Request, merged: Merged, results: Sequence[Result]) -> Request:
    """A request for these tests: each alone, or with --in-order after its predecessors."""
    in_order = request.options.in_order
    tests = [
        test
        for one in results
        for test in [*(predecessors(merged, one) if in_order else ()), one.id]
    ]
    variants = {result.variant for result in results}
    variant = variants.pop() if len(variants) == 1 else None
    if request.options.variant is not None:
        variant = request.options.variant
    return narrowed(request, tests, isolate=not in_order, variant=variant)


def narrowed(request: Request, tests: Sequence[str], **changes: Any) -> Request:
    return request.with_options(ids=tuple(dict.fromkeys(tests)), **changes)
