"""What changed between two sets of results, and between the set-ups that gave them."""

import dataclasses
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from gfxgate.errors import BadInput
from gfxgate.records import Key, Record, Run, task_of
from gfxgate.results import folder, junit_cases, junit_import, merge
from gfxgate.results.junit_series import Series
from gfxgate.results.outcomes import FAILURES, NOT_EXECUTED, Outcome, Result
from gfxgate.text import some

SLOWER_BY_FACTOR, SLOWER_BY_SECONDS = 2.0, 1.0
FILE_SLOWER_BY_FACTOR = 1.5
"""A file's factor is lower than a test's, since a sum of many times varies less."""
ABSENT = "absent"
_SAME_NAMES = "To tell them apart, give both sides folders of the same names."
KINDS = ("newly_failing", "fixed", "newly_skipped", "added", "gone", "not_run", "slower")


@dataclass(frozen=True)
class Side:
    """One of the two sets of results that are compared: a run, or some JUnit files."""

    name: str
    results: dict[Key, Result]
    run: Run | None = None
    """JUnit files tell nothing of their run."""
    empty_files: tuple[Path, ...] = ()
    """The XML files in its folder that hold nothing."""
    repeated: tuple[Series, ...] = ()
    """The tests that its JUnit files ran several times, and that have one result in `results`."""

    @classmethod
    def read(cls, name: str) -> "Side":
        path = Path(name)
        if not path.exists():
            raise BadInput(f"{name}: there is no such run folder or JUnit file. Check the path.")
        if path.is_dir() and folder.find([name]):
            merged = merge.one(name)
            return cls(name, {result.key: result for result in merged.results}, merged.run)
        xml = sorted(path.rglob("*.[xX][mM][lL]")) if path.is_dir() else [path]
        if not xml:
            raise BadInput(f"{name} holds neither a run nor JUnit XML. Check the path.")
        empty = tuple(filter(junit_cases.is_empty, xml)) if path.is_dir() else ()
        readable = sorted(set(xml) - set(empty)) or xml  # If all are empty, that is an error.
        found = junit_import.read_series(readable)
        repeated = tuple(one for one in found if len(one.sessions) > 1 or one.disputed)
        return cls(name, {one.key: one.result for one in found}, None, empty, repeated)

    def aligned_with(self, other: "Side") -> "Side":
        """JUnit files seldom name the variant, so take what the other side shows about it."""
        return self if self.run else self._split_like(other)._with_only_variant_of(other)

    def _split_like(self, other: "Side") -> "Side":
        """Give each run of a test its own result, if the other side has a run of that name."""
        theirs = {one.key for series in other.repeated for one in series.by_origin().values()}
        theirs |= {key for key in other.results if key[1]}
        results, kept = dict(self.results), []
        for series in self.repeated:
            parts = {one.key: one for one in series.by_origin().values()}
            if len(parts) > 1 and not theirs.isdisjoint(parts.keys() - {series.key}):
                del results[series.key]
                results |= parts
            else:
                kept.append(series)
        return Side(self.name, results, None, self.empty_files, tuple(kept))

    def _with_only_variant_of(self, other: "Side") -> "Side":
        """Where the other side has one variant of a file and this side names none, take that."""
        variants: defaultdict[str, set[str]] = defaultdict(set)
        for file, variant in other._files:
            variants[file].add(variant)
        named = {file for file, variant in self._files if variant}
        only = {f: own.pop() for f, own in variants.items() if len(own) == 1 and f not in named}
        results = (replace(r, variant=only.get(r.file, r.variant)) for r in self.results.values())
        return dataclasses.replace(self, results={result.key: result for result in results})

    @cached_property
    def disputed(self) -> set[str]:
        """The ids whose one result is a failure, although another of their runs passed."""
        return {series.key[0] for series in self.repeated if series.disputed}

    def may_not_cover(self, later: "Side") -> set[str]:
        """The ids that fail here, but perhaps not in every run in which they fail in `later`."""
        ours = {one.key: one.failed_runs for one in self.repeated}
        partly = {one.key for one in self.repeated if 0 < one.failed_runs < len(one.sessions)}
        more = {one.key for one in later.repeated if one.failed_runs > ours.get(one.key, 1)}
        failing = (key for key in partly | more if self._fails(key) and later._fails(key))
        return self.disputed | {test for test, _ in failing}

    def _fails(self, key: Key) -> bool:
        return key in self.results and self.results[key].outcome in FAILURES

    def find(self, key: Key) -> Result | None:
        """A test's result, or else what its file's result says about it.

        A test that was never looked for is `not-run`. One that was, and is absent, is None.
        """
        if key in self.results:
            return self.results[key]
        task = task_of(key)
        whole = self.results.get(task)
        if whole and whole.outcome in (Outcome.SKIPPED, Outcome.DESELECTED):
            return Result(*key, whole.outcome, message=whole.message, rule=whole.rule)
        if key == task or (not whole and self._saw_all_of(task)):
            return None
        left_out = self.run.plan.left_out if self.run and self.run.plan else {}
        return Result(*key, Outcome.NOT_RUN, message=left_out.get(task[0], ""))

    def _saw_all_of(self, task: Key) -> bool:
        if not self.run:
            return task in self._files
        selection, plan = self.run.selection, self.run.plan
        if not selection.whole_files or self.run.gaps or not plan:
            return False
        discovers = self.run.options.suite in ("default", "distributed") and not selection.narrowed
        return task in self._files or (discovers and task[0] not in plan.left_out)

    @cached_property
    def _files(self) -> set[Key]:
        return {(result.file, result.variant) for result in self.results.values()}


class Shift(Record, frozen=True):
    id: str
    variant: str
    before: str
    after: str
    message: str
    seconds_before: float
    seconds_after: float


class Difference(Record, frozen=True):
    what: str
    before: str
    after: str


class FileTotal(Record, frozen=True):
    """The time of a file's tests that passed on both sides."""

    id: str
    variant: str
    tests: int
    seconds_before: float
    seconds_after: float


class Comparison(Record, frozen=True):
    warnings: list[str]
    environment: list[Difference]
    newly_failing: list[Shift]
    fixed: list[Shift]
    newly_skipped: list[Shift]
    added: list[Shift]
    gone: list[Shift]
    not_run: list[Shift]
    slower: list[Shift]
    slower_files: list[FileTotal] = []
    """The files that are slower even without the tests in `slower`."""
    files: list[FileTotal] = []
    """The total of each file, with the largest change first."""


def compare(a: Side, b: Side) -> Comparison:
    shifts: dict[str, list[Shift]] = {kind: [] for kind in KINDS}
    doubtful = a.may_not_cover(b)
    for key in b.results | a.results:
        before, after = a.find(key), b.find(key)
        if before and after and after.outcome in FAILURES and key[0] in doubtful:
            before = replace(before, outcome=Outcome.FLAKY)  # Another run may be failing now.
        for kind in _kinds(before, after):
            message = (after and after.message) or (before and before.message) or ""
            outcomes = [str(one.outcome) if one else ABSENT for one in (before, after)]
            seconds = [one.seconds if one else 0 for one in (before, after)]
            shifts[kind].append(
                Shift(*key, outcomes[0], outcomes[1], message, seconds[0], seconds[1])
            )
    environment = differences(a.run, b.run) if a.run and b.run else []
    files = _file_totals(a, b)
    without_slower = _file_totals(a, b, {(one.id, one.variant) for one in shifts["slower"]})
    slower_files = {
        task
        for task, total in without_slower.items()
        if _is_slower(total.seconds_before, total.seconds_after, FILE_SLOWER_BY_FACTOR)
    }
    return Comparison(
        list(unlikeness(a, b)),
        environment,
        **shifts,
        slower_files=[total for task, total in files.items() if task in slower_files],
        files=list(files.values()),
    )


def _file_totals(a: Side, b: Side, without: Container[Key] = ()) -> dict[Key, FileTotal]:
    times: defaultdict[Key, list[tuple[float, float]]] = defaultdict(list)
    for key, after in b.results.items():
        before = a.results.get(key)
        if before and before.outcome is after.outcome is Outcome.PASSED and key not in without:
            times[task_of(key)].append((before.seconds, after.seconds))
    totals = [
        FileTotal(*task, len(pairs), *(round(sum(side), 3) for side in zip(*pairs, strict=True)))
        for task, pairs in times.items()
    ]
    totals.sort(key=lambda total: -abs(total.seconds_after - total.seconds_before))
    return {(total.id, total.variant): total for total in totals}


def _is_slower(before: float, after: float, factor: float = SLOWER_BY_FACTOR) -> bool:
    return after >= max(before * factor, before + SLOWER_BY_SECONDS)


def _kinds(before: Result | None, after: Result | None) -> Iterator[str]:
    was = before.outcome if before else None
    if not after:
        if before and not before.is_file:
            yield "gone"
        elif was in FAILURES:
            yield "fixed"  # A file that works has no line of its own.
        return
    if after.outcome in FAILURES and was not in FAILURES:
        yield "newly_failing"
    if not before:
        yield from [] if after.is_file else ["added"]
    elif after.outcome is Outcome.NOT_RUN:
        yield from ["not_run"] if was is not Outcome.NOT_RUN else []
    elif after.outcome in NOT_EXECUTED:
        yield from ["newly_skipped"] if was not in NOT_EXECUTED else []
    elif after.outcome in (Outcome.PASSED, Outcome.XPASSED):
        if was in (*FAILURES, Outcome.XFAILED):
            yield "fixed"
        elif was is after.outcome and _is_slower(before.seconds, after.seconds):
            yield "slower"


def unlikeness(a: Side, b: Side) -> Iterator[str]:
    """Reasons to doubt that the two sides ran the same tests."""
    sizes = len(a.results), len(b.results)
    if min(sizes) < 0.8 * max(sizes):
        yield f"the two are not alike: they have {sizes[0]:,} and {sizes[1]:,} results"
    for side in (a, b):
        yield from (f"{file} is empty, and was left out" for file in side.empty_files)
        if side.disputed:
            yield (
                f"{side.name} has both a failure and a pass for {some(sorted(side.disputed))}, and "
                "it is ambiguous whether the pass is a retry or another variant. Each such failure "
                f"counts. {_SAME_NAMES}"
            )
        if side.run and side.run.cut_short:
            yield f"{side.name} is not complete: {side.run.reason}"
    if unmatched := a.may_not_cover(b) - a.disputed:
        yield (
            f"both sides fail {some(sorted(unmatched))}, and it is ambiguous whether in the same "
            f"variants. Each such failure counts. {_SAME_NAMES}"
        )
    if a.run and b.run:
        for name in a.run.selection.differences(b.run.selection):
            yield f"the two are not alike: they differ in their `{name}` option"


def differences(a: Run, b: Run) -> list[Difference]:
    before, after = _facts(a), _facts(b)
    return [
        Difference(what, before.get(what) or "none", after.get(what) or "none")
        for what in before | after
        if before.get(what, "") != after.get(what, "")
    ]


def _facts(run: Run) -> dict[str, str]:
    return {
        "wheel": run.version,
        "wheel files": " ".join(sha[:12] for sha in run.wheel.files.values()) if run.wheel else "",
        "ROCm": run.wheel.rocm if run.wheel else "",
        "torch commit": run.wheel.commit if run.wheel else "",
        "tests commit": run.source.commit if run.source else "",
        "Python": run.cell.python,
        "system": run.cell.os,
        "family": run.cell.family,
        "GPU": ", ".join(sorted({f"{gpu.name} ({gpu.target})" for gpu in run.gpus})),
        "driver": run.driver,
        **{f"package {name}": version for name, version in run.packages.items() if name != "torch"},
        **{
            f"variable {name}": value
            for name, value in run.variables.items()
            if "/" not in value and "\\" not in value  # Paths differ from run to run.
        },
    }
