"""Gaps: reasons why a cell's results, though each may be a pass, do not prove the wheel."""

from collections.abc import Container, Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from gfxgate.records import Run, Verdict
from gfxgate.results.outcomes import Result
from gfxgate.results.verdict import concluded, decided
from gfxgate.text import StrEnum


class GapKind(StrEnum):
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
    """Too few tests ran."""
    LOST_FILE = "lost-file"
    LOST_CAPABILITY = "lost-capability"
    SLOWDOWN = "slowdown"
    STANDING_FAILURE = "standing-failure"
    """An earlier run of the build failed, and no run has disproved that."""
    UNKNOWN = "unknown"
    """Stored by a version of gfxgate that did not record kinds, or that has more of them."""


_BY_NAME = {kind.value: kind for kind in GapKind}
DAMAGE = frozenset({GapKind.UNREADABLE, GapKind.UNREADABLE_FAILURE})
FAILING = frozenset({GapKind.UNREADABLE_FAILURE, GapKind.STANDING_FAILURE})
"""These are evidence against the wheel, and make the verdict `failed`."""
LOSSES = frozenset({GapKind.DROP, GapKind.LOST_FILE, GapKind.LOST_CAPABILITY, GapKind.SLOWDOWN})
"""These hold until --accept-drop."""
NOT_AS_ASKED = frozenset({GapKind.WRONG_BUILD, GapKind.NARROWED})
FOUND_BY_THE_GATE = LOSSES | NOT_AS_ASKED | {GapKind.STANDING_FAILURE}
"""These come from the matrix or the baseline. The run's own results are whole."""
WAIVABLE = frozenset({GapKind.NO_RUN, GapKind.MISSING_SHARD, GapKind.UNKNOWN})
"""These mean that tests did not run. All others are checks that found something wrong."""


@dataclass(frozen=True)
class Gap:
    kind: GapKind
    message: str


def gaps_of(run: Run) -> list[Gap]:
    kinds = run.gap_kinds if len(run.gap_kinds) == len(run.gaps) else [""] * len(run.gaps)
    return [
        Gap(_BY_NAME.get(kind, GapKind.UNKNOWN), message)
        for kind, message in zip(kinds, run.gaps, strict=True)
    ]


def with_gaps(run: Run, results: Iterable[Result], gaps: Iterable[Gap]) -> Run:
    """The run with exactly these results and gaps, and the verdict that follows."""
    return _failing_by_gaps(concluded(_holding(run, gaps), results))


def with_more_gaps(run: Run, gaps: Iterable[Gap]) -> Run:
    """A merged run with these gaps too, and the verdict that follows."""
    more = list(gaps)
    return _failing_by_gaps(decided(_holding(run, [*gaps_of(run), *more]))) if more else run


def without_gaps(run: Run, kinds: Container[GapKind]) -> Run:
    """A merged run without its gaps of some kinds, and the verdict that follows."""
    others = [gap for gap in gaps_of(run) if gap.kind not in kinds] if run.gaps else []
    return run if len(others) == len(run.gaps) else _failing_by_gaps(decided(_holding(run, others)))


def _holding(run: Run, gaps: Iterable[Gap]) -> Run:
    distinct = dict.fromkeys(gaps)
    kinds = tuple(gap.kind.value for gap in distinct)
    return replace(run, gaps=tuple(gap.message for gap in distinct), gap_kinds=kinds)


def _failing_by_gaps(run: Run) -> Run:
    if run.verdict is Verdict.FAILED or FAILING.isdisjoint(run.gap_kinds):
        return run
    stop = [run.reason] if run.verdict is Verdict.BLOCKED else []
    return replace(run, verdict=Verdict.FAILED, reason="; ".join([*run.gaps, *stop]))
