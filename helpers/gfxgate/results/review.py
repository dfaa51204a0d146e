"""Each cell's final verdict, given the matrix and the baseline: for both `report` and `gate`."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

import msgspec

from gfxgate.records import Cell, Run, Verdict
from gfxgate.results import wheels
from gfxgate.results.baseline import Baseline, CellBaseline, is_complete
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
            before = self._baseline.before(found.run) if self._baseline else None
            merged = self._judged(found, before.expected if before else 0)
            run, outcomes = merged.run, ((one.key, one.outcome) for one in merged.results)
            after = (before or CellBaseline()).after(run, outcomes)
            self._runs[run.cell] = run
            self._carried[run.cell] = Carried.of(run.cell, replace(after, expected=run.expected))
            yield ReviewedCell(merged, before)
        accepted = [run for run in self._runs.values() if run.accepted_drop]
        if self._baseline and self._accept_drop and accepted:
            self._baseline.accept_drop(accepted)

    def decision(self) -> Decision:
        if not self._runs:
            deque(self, maxlen=0)
        return wheels.decide(self._runs.values(), self.problems, self._waived)

    def overview(self) -> Overview:
        decision = self.decision()
        verdicts = {cell.name: run.verdict for cell, run in self._runs.items()}
        carried = dict(self._carried)
        if self._baseline:
            for cell in [cell for cell in self._baseline.cells() if cell not in carried]:
                carried[cell] = Carried.of(cell, self._baseline.before(Run(cell=cell)))
        return Overview(
            decision.verdict,
            verdicts,
            tuple(self.problems),
            max((run.started for run in self._runs.values()), default=""),
            tuple(carried.values()),
        )

    def _judged(self, merged: Merged, expected: int) -> Merged:
        run, gaps = merged.run, gaps_of(merged.run)
        if any(gap.kind is GapKind.DROP for gap in gaps):  # A report's folder: judge it afresh.
            expected = max(expected, run.expected)
            run = with_gaps(run, merged.results, (g for g in gaps if g.kind is not GapKind.DROP))
        ran = executed(run.counts)
        if self._accept_drop and ran < expected and is_complete(run):
            run = msgspec.structs.replace(run, accepted_drop=True, expected=ran)
        if run.accepted_drop:
            expected = ran
        else:
            run = msgspec.structs.replace(run, expected=max(expected, run.expected, ran))
        found = list(self._gaps(run, expected)) if run.verdict is Verdict.PASSED else []
        if self.single:  # The report is this run's folder, whose verdict must tell all.
            found += (Gap(GapKind.UNREADABLE, problem) for problem in self.problems)
        return Merged(run, merged.results, merged.folders).with_more_gaps(found)

    def _gaps(self, run: Run, expected: int) -> Iterator[Gap]:
        if listed := self._expected.get(run.cell):
            if not listed.admits(run.version):
                message = f"tested {run.version}, but the matrix pinned {listed.version}"
                yield Gap(GapKind.WRONG_BUILD, message)
            if run.selection.narrowed:
                yield Gap(GapKind.NARROWED, NARROWED)
        if len(self._builds[wheel_of(run.cell)]) > 1:
            yield Gap(GapKind.MISMATCH, "the suites of this wheel tested different builds")
        ran = executed(run.counts)
        if ran < expected * (1 - self._most_drop):
            yield Gap(
                GapKind.DROP,
                f"{ran:,} tests ran, against {expected:,} in the baseline: "
                f"a fall of {1 - ran / expected:.0%} (--accept-drop makes it the new normal)",
            )
