"""A cell's baseline as report.json stores it, and as the history keeps it for deleted runs.

These shapes are stored. Add fields only with defaults.
"""

import zlib

import msgspec

from gfxgate.errors import BadInput
from gfxgate.records import Cell, Key, Record
from gfxgate.results.baseline import CellBaseline, Since
from gfxgate.results.coverage import Abilities, Coverage
from gfxgate.results.facts import Scope
from gfxgate.results.standing import StandingFailures

MOST_BUILDS = 30
"""Standing failures are carried for this many builds, those that failed last."""
LIMIT_MB = 256
_Keys = frozenset[Key]


class Failing(Record, frozen=True):
    id: str
    variant: str
    since: Since
    errors: tuple[str, ...] = ()


class CarriedCoverage(Record, frozen=True):
    scope: Scope
    count: int
    last: int
    plan: str
    shards: dict[int, int]
    names: bytes
    """The tests, the files and the idle tests, as compressed JSON."""

    @classmethod
    def of(cls, scope: Scope, one: Coverage) -> "CarriedCoverage":
        lists = [sorted(keys, key="\0".join) for keys in (one.tests, one.files, one.idle)]
        names = zlib.compress(msgspec.json.encode(lists), 3)
        return cls(scope, one.count, one.last, one.plan, one.shards, names)

    @property
    def coverage(self) -> Coverage:
        try:
            names = zlib.decompressobj().decompress(self.names, LIMIT_MB << 20)
            tests, files, idle = msgspec.json.decode(names, type=tuple[_Keys, _Keys, _Keys])
        except (zlib.error, msgspec.DecodeError) as error:
            raise BadInput(
                f"the baseline's list of tests is damaged ({error}). Fetch it again."
            ) from None
        return Coverage(self.count, tests, files, self.last, self.plan, self.shards, idle)


class Carried(Record, frozen=True):
    cell: Cell
    expected: int
    complete: bool
    whole_suite: bool
    failing: tuple[Failing, ...]
    coverage: tuple[CarriedCoverage, ...] = ()
    abilities: dict[str, Abilities] = {}
    last_abilities: dict[str, Abilities] = {}
    standing: tuple[StandingFailures, ...] = ()
    setups: tuple[str, ...] = ()

    @classmethod
    def of(cls, cell: Cell, baseline: CellBaseline) -> "Carried":
        builds = [one.wheel and one.wheel.version for one in reversed(baseline.standing)]
        recent = list(dict.fromkeys(builds))[:MOST_BUILDS]
        return cls(
            cell,
            baseline.expected,
            baseline.complete,
            baseline.whole_suite,
            tuple(
                Failing(*key, since, tuple(baseline.errors.get(key, ())))
                for key, since in baseline.failing.items()
            ),
            tuple(CarriedCoverage.of(*pair) for pair in baseline.coverage.items()),
            dict(baseline.abilities),
            dict(baseline.last_abilities),
            tuple(one for one in baseline.standing if (one.wheel and one.wheel.version) in recent),
            tuple(sorted(baseline.setups)),
        )

    @property
    def baseline(self) -> CellBaseline:
        # A report without `coverage` has the count alone.
        coverage = {Scope(): Coverage(self.expected)} if self.whole_suite else {}
        return CellBaseline(
            self.expected,
            {(test.id, test.variant): test.since for test in self.failing},
            self.complete,
            whole_suite=self.whole_suite,
            errors={(test.id, test.variant): test.errors for test in self.failing if test.errors},
            coverage={one.scope: one.coverage for one in self.coverage} or coverage,
            abilities=self.abilities,
            last_abilities=self.last_abilities,
            standing=self.standing,
            setups=frozenset(self.setups),
        )
