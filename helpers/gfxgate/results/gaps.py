"""Gaps: reasons why a cell's results, though each may be a pass, do not prove the wheel."""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from gfxgate.records import Run, Verdict, Word
from gfxgate.results.outcomes import Result
from gfxgate.results.verdict import concluded


class GapKind(Word):
    NO_RUN = "no-run"
    MISSING_SHARD = "missing-shard"
    UNREADABLE = "unreadable"
    UNREADABLE_FAILURE = "unreadable-failure"
    """The results are damaged, but run.json says that the shard failed."""
    MISMATCH = "mismatch"
    """Shards or suites that do not belong together."""
    MISSING_RESULTS = "missing-results"
    WRONG_BUILD = "wrong-build"
    NARROWED = "narrowed"
    DROP = "drop"
    UNKNOWN = "unknown"
    """Stored by a version of gfxgate that did not record kinds, or that has more of them."""


DAMAGE = frozenset({GapKind.UNREADABLE, GapKind.UNREADABLE_FAILURE})
WAIVABLE = frozenset({GapKind.NO_RUN, GapKind.MISSING_SHARD, GapKind.UNKNOWN})
"""These mean that tests did not run. All others are checks that found something wrong."""


@dataclass(frozen=True)
class Gap:
    kind: GapKind
    message: str


def gaps_of(run: Run) -> list[Gap]:
    by_name = {kind.value: kind for kind in GapKind}
    kinds = run.gap_kinds if len(run.gap_kinds) == len(run.gaps) else [""] * len(run.gaps)
    return [
        Gap(by_name.get(kind, GapKind.UNKNOWN), message)
        for kind, message in zip(kinds, run.gaps, strict=True)
    ]


def with_gaps(run: Run, results: Iterable[Result], gaps: Iterable[Gap]) -> Run:
    """The run with exactly these gaps, and the verdict that follows."""
    distinct = dict.fromkeys(gaps)
    kinds = tuple(gap.kind.value for gap in distinct)
    run = concluded(
        replace(run, gaps=tuple(gap.message for gap in distinct), gap_kinds=kinds), results
    )
    if GapKind.UNREADABLE_FAILURE in kinds and run.verdict is not Verdict.FAILED:
        return replace(run, verdict=Verdict.FAILED, reason="; ".join(run.gaps))
    return run
