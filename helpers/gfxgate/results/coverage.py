"""The most that a cell's runs have shown since a drop was last accepted: tests, and abilities."""

from collections.abc import Set
from dataclasses import dataclass, field, replace

from gfxgate.records import Key, Record, Timing
from gfxgate.results.facts import Facts


@dataclass(frozen=True)
class Coverage:
    """What has really run among the runs that were asked for the same tests."""

    count: int = 0
    """The most tests that one run has executed."""
    tests: Set[Key] = frozenset()
    files: frozenset[Key] = frozenset()
    last: int = 0
    """How many tests the last run that reached its end executed."""
    plan: str = ""
    shards: dict[int, int] = field(default_factory=dict)
    """How many tests each shard of the latest `plan` executed. They may start days apart."""

    def after(self, facts: Facts) -> "Coverage":
        run = facts.run
        return replace(
            self,
            count=max(self.count, facts.count, run.expected),
            tests=self.tests | facts.tests.executed,
            files=self.files | facts.tests.files,
            last=facts.count if facts.ended else self.last,
        )

    def after_shard(self, facts: Facts) -> "Coverage":
        run = facts.run
        plan = f"{run.version} {run.options.num_shards} {run.plan.digest if run.plan else ''}"
        shards = (self.shards if plan == self.plan else {}) | {run.options.shard: facts.count}
        return replace(self, count=max(self.count, sum(shards.values())), plan=plan, shards=shards)

    def joined(self, other: "Coverage") -> "Coverage":
        """With what another source knows."""
        count, tests = max(self.count, other.count), self.tests | other.tests
        return replace(self, count=count, tests=tests, files=self.files | other.files)


class Abilities(Record, frozen=True):
    """What builds could do on one GPU product, and the best time of each kernel there."""

    capabilities: tuple[str, ...] = ()
    timings: dict[str, Timing] = {}

    @classmethod
    def of(cls, facts: Facts) -> "Abilities":
        run = facts.run
        timings = {
            name: one for name, one in run.timings.items() if one.seconds * one.yardstick > 0
        }
        return cls(tuple(sorted(name for name, has in run.capabilities.items() if has)), timings)

    def joined(self, other: "Abilities") -> "Abilities":
        timings = dict(self.timings)
        for name, timing in other.timings.items():
            timings[name] = min(timings.get(name, timing), timing, key=lambda one: one.seconds)
        return Abilities(tuple(sorted({*self.capabilities, *other.capabilities})), timings)
