"""Works out a run's verdict from its results. No process's exit code is used."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from gfxgate.errors import Blocked, BrokenWheel
from gfxgate.records import Run, Verdict, task_of
from gfxgate.results.outcomes import FAILURES, NOT_EXECUTED, Outcome, Result
from gfxgate.text import count, first_line, some

BLOCKING = frozenset(error.kind for error in Blocked.__subclasses__())
_SAMPLE = "a sample of"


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
    if run.options.budget and run.collections:
        reason += f"; {coverage(run, results)}"
    return replace(run, verdict=verdict, reason=reason)


def decided(run: Run) -> Run:
    """A merged run with the verdict that follows from its counts, its stop and its gaps."""
    counts = {outcome.value: run.counts.get(outcome, 0) for outcome in Outcome}
    verdict, reason = _decide(replace(run, counts=counts), ())
    reason = "; ".join(filter(None, [reason, coverage_in(run)]))
    return replace(run, verdict=verdict, reason=reason)


def coverage_in(run: Run) -> str:
    """The `coverage` that a run's reason holds. Only the run's results could tell it anew."""
    _, mark, covered = run.reason.partition(f"; {_SAMPLE}")
    return mark and _SAMPLE + covered.partition(";")[0]


def _decide(run: Run, results: Sequence[Result]) -> tuple[Verdict, str]:
    counts = run.counts
    kind, why = (run.stop.kind, first_line(run.stop.message, 400)) if run.stop else ("", "")
    if failures := [f"{counts[outcome]:,} {outcome}" for outcome in FAILURES if counts[outcome]]:
        return Verdict.FAILED, "; ".join(filter(None, [", ".join(failures), why, *run.gaps]))
    if kind == BrokenWheel.kind:
        return Verdict.FAILED, why
    if kind in BLOCKING:
        return Verdict.BLOCKED, why
    if run.cut_short:
        missing = _not_run(counts[Outcome.NOT_RUN], results)
        return Verdict.INCOMPLETE, "; ".join(filter(None, [*run.gaps, missing, why]))
    if executed(counts):
        return Verdict.PASSED, f"{executed(counts):,} ran, and nothing unexpected happened"
    if _others_have_tests(run, results):
        return Verdict.PASSED, "this shard had nothing to execute; the merged shards decide"
    return Verdict.INCOMPLETE, "no test executed"


def coverage(run: Run, results: Sequence[Result]) -> str:
    """How much of the suite a run under --budget has tried."""
    tried = [one for one in results if one.attempts and not one.is_file]
    collected = sum(one.total for one in run.collections)
    files = len({task_of(one.key) for one in tried})
    tasks = run.plan.of_shard(run.options.shard) if run.plan else []
    # The tests of a file that was never imported cannot be counted.
    reached = {task_of(one.key) for one in results if one.attempts}
    reached |= {(one.file, one.variant) for one in run.collections}
    if all(task.key in reached for task in tasks):
        whole = f"{count(collected, 'test')} ({100 * len(tried) // max(collected, 1)}%)"
    else:
        whole = f"over {count(collected, 'test')}"
    return f"{_SAMPLE} {len(tried):,} of {whole}, from {files:,} of {count(len(tasks), 'file')}"


def _not_run(missing: int, results: Sequence[Result]) -> str:
    unreached = (one for one in results if one.outcome is Outcome.NOT_RUN and not one.attempts)
    if files := [one.label for one in unreached if one.is_file]:
        whole = f"{count(len(files), 'whole file')} not run ({some(files, 3)})"
        tests = missing - len(files)
        return f"{count(tests, 'test')} and {whole}" if tests else whole
    return f"{missing:,} not run" if missing else ""


def _others_have_tests(run: Run, results: Sequence[Result]) -> bool:
    if not run.plan or run.options.num_shards == 1 or run.options.budget:
        return False
    whole_files = len(run.plan.of_shard(run.options.shard)) < len(run.plan.tasks)
    own = sum(not (one.is_file and one.outcome is Outcome.SKIPPED) for one in results)
    return whole_files or sum(one.total for one in run.collections) > own
