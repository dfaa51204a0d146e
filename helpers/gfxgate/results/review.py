"""Each cell's final verdict, given the matrix and the baseline: for both `report` and `gate`."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import combinations

from msgspec import structs

from gfxgate.records import Cell, Run, Verdict, Wheel
from gfxgate.results import losses, wheels
from gfxgate.results.baseline import Baseline, CellBaseline
from gfxgate.results.carried import Carried
from gfxgate.results.facts import Facts, may_be_one_build
from gfxgate.results.gaps import LOSSES, Gap, GapKind, with_more_gaps, without_gaps
from gfxgate.results.judgement import NARROWED, Judged, Policy, judge_run
from gfxgate.results.losses import MOST_DROP as MOST_DROP
from gfxgate.results.merge import Merged, Survey
from gfxgate.results.overview import Overview
from gfxgate.results.wheels import Decision, hashes_of, wheel_of
from gfxgate.selection import Selection
from gfxgate.versions import is_named_by, is_version


@dataclass(frozen=True)
class Expected:
    """A cell of the matrix."""

    cell: Cell
    version: str = ""
    selection: Selection = field(default_factory=Selection)
    """The part of the suite that the matrix asked for on purpose."""
    sha256: str = ""
    """The hash of the pinned torch file, if its index gave one."""

    def admits(self, build: str) -> bool:
        if self.version in ("", build):
            return True
        return is_version(build) and is_version(self.version) and is_named_by(build, self.version)

    def gaps(self, run: Run) -> Iterator[Gap]:
        """How a run differs from what was asked for."""
        if not self.admits(run.version):
            message = f"tested {run.version}, but the matrix pinned {self.version}"
            yield Gap(GapKind.WRONG_BUILD, message)
        elif self.sha256 and self.sha256 not in (hashes := hashes_of(run)):
            tested = f"the file {hashes[0][:12]}" if hashes else "a file whose hash is not known"
            message = f"tested {tested}, but the matrix pinned the file {self.sha256[:12]}"
            yield Gap(GapKind.WRONG_BUILD, message)
        if run.selection.filters not in ((), self.selection.filters):
            yield Gap(GapKind.NARROWED, NARROWED)


@dataclass(frozen=True)
class ReviewedCell:
    merged: Merged
    baseline: CellBaseline | None
    """The cell's past, or None if no baseline was given."""
    judged: Judged | None = None
    """The judged run, which a review always gives."""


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
        *,
        new_only: bool = False,
    ) -> None:
        self._survey, self._baseline, self._waived = survey, baseline, waived
        self._policy = Policy(most_drop, accept_drop, new_only)
        self._expected = {one.cell: one for one in expected}
        survey.expect(self._expected)
        self._folders = survey.attempts.by_cell()
        self._builds: defaultdict[tuple[str, ...], list[Wheel]] = defaultdict(list)
        for cell, shards in survey.shards.items():
            self._builds[wheel_of(cell)] += (run.wheel for _, run in shards if run.wheel)
        starts = (run.started for shards in survey.shards.values() for _, run in shards)
        self._started = max(starts, default="")
        self._judged: dict[Cell, Judged] = {}
        self._carried: dict[Cell, Carried] = {}

        self.single = len(survey.shards) == 1
        self.has_baseline = baseline is not None
        self.new_only = new_only
        self.problems = [*survey.problems, *(baseline.problems if baseline else ())]

    def __iter__(self) -> Iterator[ReviewedCell]:
        for merged in self._survey:
            before = self._before(merged.run)
            now = self._facts_of(merged)
            judged, after = judge_run(now, before, self._policy)
            if not judged.run.accepted_drop or self._policy.accept_drop:
                held_to = before.latest if self.new_only else before
                listed = losses.with_tests(judged.losses, held_to, now, merged.results)
                judged = replace(judged, losses=listed)
            cell = judged.run.cell
            self._judged[cell], self._carried[cell] = judged, Carried.of(cell, after)
            reviewed = replace(merged, run=judged.run)
            yield ReviewedCell(reviewed, before.known_to(now) if self._baseline else None, judged)
        accepted = [one.run for one in self._judged.values() if one.run.accepted_drop]
        if self._baseline and self._policy.accept_drop and accepted:
            self._baseline.accept_drop(accepted)

    def decision(self) -> Decision:
        if not self._judged:
            for _ in self:
                pass
        return wheels.decide(self._judged.values(), self.problems, self._waived)

    def overview(self) -> Overview:
        verdict = self.decision().verdict
        verdicts = {cell.name: one.verdict for cell, one in self._judged.items()}
        carried = dict(self._carried)
        if self._baseline:
            for cell in [cell for cell in self._baseline.cells() if cell not in carried]:
                carried[cell] = Carried.of(cell, self._baseline.before(Run(cell=cell)))
        return Overview(
            verdict, verdicts, tuple(self.problems), self._started, tuple(carried.values())
        )

    def _before(self, run: Run) -> CellBaseline:
        """The history may hold earlier tries of this run already. They make no failure known."""
        if not self._baseline:
            return CellBaseline()
        before = self._baseline.before(run)
        tries = (one for _, one in self._folders.get(run.cell, ()) if one.wheel == run.wheel)
        if (first := next(tries, run)).started < run.started:
            older = self._baseline.before(first)
            known = replace(before, failing=older.failing, errors=older.errors, setups=older.setups)
            before = older if self.new_only else known
        found = dict.fromkeys(self._baseline.problems)
        self.problems += [one for one in found if one not in self.problems]
        return before

    def _facts_of(self, merged: Merged) -> Facts:
        """The run's facts, with a gap for each way in which it is not what was asked for."""
        run = merged.run
        if not merged.folders:  # The history shows a cell that never started on this night.
            run = structs.replace(run, started=self._started)
        verdict = without_gaps(run, LOSSES).verdict
        if verdict is Verdict.PASSED or (verdict is Verdict.FAILED and self.new_only):
            run = with_more_gaps(run, self._not_as_asked(run))
        # The report of a single cell is that run's folder, so its verdict must count these too.
        unreadable = self.problems if self.single else ()
        run = with_more_gaps(run, (Gap(GapKind.UNREADABLE, problem) for problem in unreadable))
        return replace(merged.facts(self._folders.get(run.cell, ())), run=run)

    def _not_as_asked(self, run: Run) -> Iterator[Gap]:
        if listed := self._expected.get(run.cell):
            yield from listed.gaps(run)
        builds = self._builds[wheel_of(run.cell)]
        if not all(may_be_one_build(*pair) for pair in combinations(builds, 2)):
            yield Gap(GapKind.MISMATCH, "the suites of this wheel tested different builds")
