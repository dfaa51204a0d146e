"""Which of several attempts at a shard counts."""

from collections.abc import Iterable, Mapping, Sequence

from gfxgate.errors import BadInput
from gfxgate.records import Key, Run, Verdict, task_of
from gfxgate.results.attempts import Shard
from gfxgate.results.outcomes import FAILURES, Outcome
from gfxgate.results.verdict import executed
from gfxgate.selection import Selection

_UNTESTED = (Outcome.SKIPPED, Outcome.NOT_RUN)


def one_of_each_shard(attempts: Iterable[Shard]) -> list[Shard]:
    """Attempts compete only if they were asked for the same tests."""
    rivals: dict[tuple[int, int, Selection], list[Shard]] = {}
    for found, run in sorted(attempts, key=lambda attempt: attempt[1].started):
        job = run.options.shard, run.options.num_shards, run.selection
        rivals.setdefault(job, []).append((found, run))
    return sorted(map(_chosen, rivals.values()), key=lambda shard: shard[1].options.shard)


def _chosen(attempts: Sequence[Shard]) -> Shard:
    """The newest, unless that would erase a failure that no later attempt has disproved."""
    if len(attempts) == 1:
        return attempts[0]
    standing: list[tuple[Shard, list[Key]]] = []
    for attempt in attempts:
        run, outcomes = _read(attempt)
        if run.verdict is Verdict.PASSED and executed(run.counts) and outcomes:
            standing = [old for old in standing if any(_untested(key, outcomes) for key in old[1])]
        if run.verdict is Verdict.FAILED:
            failures = [key for key, outcome in outcomes.items() if outcome in FAILURES]
            standing.append((attempt, failures))
    return standing[-1][0] if standing else attempts[-1]


def _read(attempt: Shard) -> tuple[Run, dict[Key, Outcome]]:
    found, recorded = attempt
    try:
        run, results = found.load()
    except BadInput:
        return recorded, {}
    return run, {result.key: result.outcome for result in results}


def _untested(key: Key, outcomes: Mapping[Key, Outcome]) -> bool:
    """Whether the test, or its whole file, skipped itself. A rule's deselection is a decision."""
    return outcomes.get(key, outcomes.get(task_of(key))) in _UNTESTED
