"""Plain facts about a run, which are the same whether a folder or the history stored it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

from gfxgate import ids
from gfxgate.records import Key, Record, Run, Wheel, digest, task_of
from gfxgate.results.causes import signature_of
from gfxgate.results.excuses import errors_of
from gfxgate.results.folder import OutcomeRow
from gfxgate.results.gaps import FOUND_BY_THE_GATE, without_gaps
from gfxgate.results.outcomes import FAILURES, NOT_EXECUTED, Outcome, Result
from gfxgate.results.verdict import executed
from gfxgate.selection import Selection


class Scope(Record, frozen=True):
    """Digests of what a run was asked for. The default is a whole suite with no further option."""

    suite: str = ""
    filters: str = ""
    """The digest of what narrowed the run, or empty if nothing did."""

    @classmethod
    def of(cls, selection: Selection) -> "Scope":
        # The cell names the suite. PyTorch's lists count by their presence, since paths vary.
        suite = [
            (name, isinstance(value, str) or value)
            for name, value in selection.suite
            if name != "suite"
        ]
        return cls(*(digest(part) if part else "" for part in (suite, selection.filters)))

    @property
    def whole(self) -> "Scope":
        """The same suite, not narrowed."""
        return Scope(self.suite)


@dataclass(frozen=True)
class Signatures:
    """The errors of a failure, without the numbers and paths that vary between runs.

    They are worked out on iteration, since most stored failures are never compared.
    """

    errors: Sequence[str]

    def __iter__(self) -> Iterator[str]:
        for error in self.errors:
            yield str(signature_of(Result("", "", Outcome.FAILED, message=error)))


class Tests(Protocol):
    """What happened to each test of a run."""

    @property
    def executed(self) -> Set[Key]:
        """The tests that really ran."""

    @property
    def files(self) -> frozenset[Key]:
        """The files in which a test really ran."""

    @property
    def failed(self) -> tuple[Key, ...]:
        """The tests and files that make the run fail, sorted."""

    @property
    def failures(self) -> Mapping[Key, Iterable[str]]:
        """The signatures of each test or file that failed every attempt, even under a rule."""

    def outcome(self, key: Key) -> Outcome | None:
        """A test's outcome, or None if the run has no result for it. A file that works has none."""

    def collected(self, file: Key) -> bool:
        """Whether the run got as far as a test of this file."""


class ResultTests:
    """The `Tests` of results that are in memory."""

    def __init__(self, results: Iterable[OutcomeRow | Result] = ()) -> None:
        self._listed = list(results)

    @cached_property
    def _results(self) -> dict[Key, OutcomeRow | Result]:
        return {(one.id, one.variant): one for one in self._listed}

    @cached_property
    def executed(self) -> Set[Key]:
        ran = [one for one in self._listed if one.outcome not in NOT_EXECUTED]
        return frozenset([(one.id, one.variant) for one in ran if not ids.is_file(one.id)])

    @cached_property
    def files(self) -> frozenset[Key]:
        # The list is in the order of memory, which makes this several times faster than the set.
        ran = [one for one in self._listed if one.outcome not in NOT_EXECUTED]
        return frozenset(
            [(file, one.variant) for one in ran if (file := ids.file_of(one.id)) != one.id]
        )

    @cached_property
    def failed(self) -> tuple[Key, ...]:
        return tuple(sorted(key for key in self.failures if self.outcome(key) in FAILURES))

    @cached_property
    def failures(self) -> Mapping[Key, Iterable[str]]:
        usual = Outcome.PASSED, Outcome.SKIPPED
        others = [one for one in self._listed if one.outcome not in usual]
        whole = (
            one if isinstance(one, Result) else Result(one.id, one.variant, one.outcome)
            for one in others
        )
        return {one.key: Signatures(errors_of(one)) for one in whole if one.failed_every_attempt}

    def outcome(self, key: Key) -> Outcome | None:
        return found.outcome if (found := self._results.get(key)) else None

    def collected(self, file: Key) -> bool:
        return file in self._collected

    @cached_property
    def _collected(self) -> set[Key]:
        reached = (key for key, one in self._results.items() if one.outcome is not Outcome.NOT_RUN)
        return set(map(task_of, reached))


@dataclass(frozen=True)
class Facts:
    """One run, or one of the run folders that it was merged from."""

    run: Run
    tests: Tests = field(default_factory=ResultTests)
    shard_runs: Sequence["Facts"] = ()
    """Every folder of a merged run, oldest first, with those that a rerun has replaced."""

    @classmethod
    def of(cls, run: Run, results: Iterable[OutcomeRow | Result]) -> "Facts":
        return cls(run, ResultTests(results))

    @cached_property
    def selection(self) -> Selection:
        return self.run.selection

    @cached_property
    def scope(self) -> Scope:
        return Scope.of(self.selection)

    @cached_property
    def count(self) -> int:
        """How many tests really ran."""
        return executed(self.run.counts)

    @cached_property
    def ended(self) -> bool:
        """Whether the run reached its end with all its results, whatever the gate then found."""
        return not without_gaps(self.run, FOUND_BY_THE_GATE).cut_short

    @property
    def targets(self) -> tuple[str, ...]:
        """The targets of the GPUs that ran its tests. There are none if no GPU was used."""
        return tuple(sorted({gpu.target for gpu in self.run.gpus}))

    @cached_property
    def setup(self) -> str:
        """A digest of what a test may behave differently under: GPU targets and test variables."""
        asked = *self.selection.suite, *self.selection.filters
        return digest([self.targets, [value for name, value in asked if name == "env"]])

    @property
    def product(self) -> str:
        """The model of the device whose capabilities and timings the run holds."""
        names = [gpu.name for gpu in self.run.gpus] or [host.cpu for host in self.run.hosts]
        return names[0] if names else ""

    @property
    def folders(self) -> Sequence["Facts"]:
        return self.shard_runs or (self,)

    @property
    def unsharded(self) -> Sequence["Facts"]:
        """Each try at all of its tests: the folders if none is a shard, or else the merged run."""
        is_sharded = any(one.run.options.num_shards > 1 for one in self.shard_runs)
        return (self,) if is_sharded else self.folders


def may_be_one_build(a: Wheel, b: Wheel) -> bool:
    """Whether two wheels have one version, and nothing that both record tells them apart.

    A suite may be given more local wheels than another, such as torchvision's.
    """
    if a.version != b.version:
        return False
    fewer, more = sorted((a.files.items(), b.files.items()), key=len)
    pairs = (a.commit, b.commit), (a.sha256, b.sha256)
    same = (ours == theirs for ours, theirs in pairs if ours and theirs)
    return fewer <= more and all(same)
