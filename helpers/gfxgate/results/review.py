"""Each cell's final verdict, given the matrix and the baseline: for both `report` and `gate`."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

from msgspec import structs

from gfxgate.records import Cell, Run, Verdict
from gfxgate.results import wheels
from gfxgate.results.baseline import Baseline, CellBaseline
from gfxgate.results.gaps import Gap, GapKind, gaps_of, with_gaps
from gfxgate.results.merge import Merged, Survey
from gfxgate.results.overview import Carried, Overview
from gfxgate.results.verdict import executed
from gfxgate.results.wheels import NARROWED, Decision, wheel_of
from gfxgate.versions import is_named_by, is_version

MOST_DROP = 0.05


@dataclass(frozen=True)
class Expected:
    cell: Cell
    version: str = ""

    def admits(self, build: str) -> bool:
        if self.version in ("", build):
            return True
        return is_version(build) and is_version(self.version) and is_named_by(build, self.version)


@dataclass(frozen=True)
class ReviewedCell:
    merged: Merged
    baseline: CellBaseline | None
    """None if no baseline was given."""


class Review:
    """Cells are read one at a time, and once: iterate over them before asking for the rest."""

    def __init__(
        self,
        survey: Survey,
        expected: Iterable[Expected] = (),
        baseline: Baseline | None = None,
        most_drop: float = MOST_DROP,
        accept_drop: bool = False,
        waived: Collection[str] = (),
    ) -> None:
        self._survey, self._baseline = survey, baseline
        self._most_drop, self._accept_drop, self._waived = most_drop, accept_drop, waived
        self._expected = {one.cell: one for one in expected}
        survey.expect(self._expected)
        self._builds: defaultdict[tuple[str, ...], set[str]] = defaultdict(set)
        for cell, shards in survey.shards.items():
            self._builds[wheel_of(cell)] |= {run.version for _, run in shards if run.version}
        self._runs: dict[Cell, Run] = {}
        self._carried: dict[Cell, Carried] = {}

        self.single = len(survey.shards) == 1
        self.has_baseline = baseline is not None
        self.problems = [*survey.problems, *(baseline.problems if baseline else ())]

    def __iter__(self) -> Iterator[ReviewedCell]:
        for found in self._survey:
            before = self._baseline.before(found.run) if self._baseline else CellBaseline()
            merged = self._judged(found, before)
            run, after = merged.run, before.after(merged.run, merged.results)
            self._runs[run.cell] = run
            self._carried[run.cell] = Carried.of(run.cell, replace(after, expected=run.expected))
            yield ReviewedCell(merged, before if self._baseline else None)
        accepted = [run for run in self._runs.values() if run.accepted_drop]
        if self._baseline and self._accept_drop and accepted:
            self._baseline.accept_drop(accepted)

    def decision(self) -> Decision:
        runs = self._runs.values() or [cell.merged.run for cell in self]
        return wheels.decide(runs, self.problems, self._waived)

    def overview(self) -> Overview:
        verdict = self.decision().verdict
        verdicts = {cell.name: run.verdict for cell, run in self._runs.items()}
        carried = dict(self._carried)
        if self._baseline:
            for cell in [cell for cell in self._baseline.cells() if cell not in carried]:
                carried[cell] = Carried.of(cell, self._baseline.before(Run(cell=cell)))
        return Overview(
            verdict,
            verdicts,
            tuple(self.problems),
            max((run.started for run in self._runs.values()), default=""),
            tuple(carried.values()),
        )

    def _judged(self, merged: Merged, before: CellBaseline) -> Merged:
        expected, gaps = before.expected, gaps_of(merged.run)
        if any(gap.kind is GapKind.DROP for gap in gaps):  # A report's folder: judge it afresh.
            expected = max(expected, merged.run.expected)
            others = (gap for gap in gaps if gap.kind is not GapKind.DROP)
            merged = replace(merged, run=with_gaps(merged.run, merged.results, others))
        if merged.run.verdict is Verdict.PASSED:
            merged = merged.with_more_gaps(self._not_as_asked(merged.run))

        run, ran = merged.run, executed(merged.run.counts)
        if run.accepted_drop or (self._accept_drop and ran < expected and before.may_lower(run)):
            merged = replace(merged, run=structs.replace(run, accepted_drop=True, expected=ran))
        else:
            most = max(expected, run.expected, ran)
            merged = replace(merged, run=structs.replace(run, expected=most))
            if run.verdict is Verdict.PASSED and ran < expected * (1 - self._most_drop):
                merged = merged.with_more_gaps([_drop(ran, expected)])

        # The report of a single cell is that run's folder, so its verdict must count these too.
        unreadable = self.problems if self.single else ()
        return merged.with_more_gaps(Gap(GapKind.UNREADABLE, problem) for problem in unreadable)

    def _not_as_asked(self, run: Run) -> Iterator[Gap]:
        if listed := self._expected.get(run.cell):
            if not listed.admits(run.version):
                message = f"tested {run.version}, but the matrix pinned {listed.version}"
                yield Gap(GapKind.WRONG_BUILD, message)
            if run.selection.narrowed:
                yield Gap(GapKind.NARROWED, NARROWED)
        if len(self._builds[wheel_of(run.cell)]) > 1:
            yield Gap(GapKind.MISMATCH, "the suites of this wheel tested different builds")


def _drop(ran: int, expected: int) -> Gap:
    return Gap(
        GapKind.DROP,
        f"{ran:,} tests ran, against {expected:,} in the baseline: "
        f"a fall of {1 - ran / expected:.0%}, which only --accept-drop allows",
    )
