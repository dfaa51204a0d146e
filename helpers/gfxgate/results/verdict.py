"""Works out a run's verdict from its results. No process's exit code is used."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from gfxgate.errors import Blocked, BrokenWheel
from gfxgate.records import Run, Verdict
from gfxgate.results.outcomes import FAILURES, NOT_EXECUTED, Outcome, Result
from gfxgate.text import first_line

BLOCKING = frozenset(error.kind for error in Blocked.__subclasses__())


def executed(counts: dict[str, int]) -> int:
    """How many tests really ran."""
    return sum(number for outcome, number in counts.items() if outcome not in NOT_EXECUTED)


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=lambda verdict: verdict.rank, default=Verdict.INCOMPLETE)


def concluded(run: Run, results: Iterable[Result]) -> Run:
    results = list(results)
    tally = Counter(result.outcome for result in results)
    run = replace(run, counts={outcome.value: tally[outcome] for outcome in Outcome})
    verdict, reason = _decide(run, results)
    return replace(run, verdict=verdict, reason=reason)


def _decide(run: Run, results: Sequence[Result]) -> tuple[Verdict, str]:
    counts = run.counts
    kind, why = (run.stop.kind, first_line(run.stop.message, 400)) if run.stop else ("", "")
    if failures := [f"{counts[outcome]:,} {outcome}" for outcome in FAILURES if counts[outcome]]:
        return Verdict.FAILED, "; ".join(filter(None, [", ".join(failures), why, *run.gaps]))
    if kind == BrokenWheel.kind:
        return Verdict.FAILED, why
    if kind in BLOCKING:
        return Verdict.BLOCKED, why
    missing = f"{counts[Outcome.NOT_RUN]:,} not run" if counts[Outcome.NOT_RUN] else ""
    if missing or run.stop or run.gaps:
        return Verdict.INCOMPLETE, "; ".join(filter(None, [*run.gaps, missing, why]))
    if executed(counts):
        return Verdict.PASSED, f"{executed(counts):,} ran, and nothing unexpected happened"
    if _others_have_tests(run, results):
        return Verdict.PASSED, "this shard had nothing to execute; the merged shards decide"
    return Verdict.INCOMPLETE, "no test executed"


def _others_have_tests(run: Run, results: Sequence[Result]) -> bool:
    if not run.plan or run.options.num_shards == 1:
        return False
    whole_files = len(run.plan.of_shard(run.options.shard)) < len(run.plan.tasks)
    own = sum(not (one.is_file and one.outcome is Outcome.SKIPPED) for one in results)
    return whole_files or sum(one.total for one in run.collections) > own
