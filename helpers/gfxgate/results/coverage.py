"""The most that a cell's runs have shown since a drop was last accepted: tests, and abilities."""

from collections.abc import Set
from dataclasses import dataclass, field, replace

from gfxgate.records import Key, Record, Timing, Verdict, task_of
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
    idle: Set[Key] = frozenset()
    """The tests that used to run, and that the last run to reach its end did not execute."""

    @property
    def latest(self) -> "Coverage":
        """The coverage without what the last run had lost already."""
        tests = self.tests - self.idle
        files = frozenset(map(task_of, tests)) if self.idle else self.files
        return Coverage(self.last or self.count, tests, files)

    def after(self, facts: Facts) -> "Coverage":
        executed = facts.tests.executed
        return replace(
            self,
            count=max(self.count, facts.count, facts.run.expected),
            tests=self.tests | executed,
            files=self.files | facts.tests.files,
            last=facts.count if facts.ended else self.last,
            idle=(self.tests if facts.ended else self.idle) - executed,
        )

    def after_shard(self, facts: Facts) -> "Coverage":
        run = facts.run
        plan = f"{run.version} {run.options.num_shards} {run.plan.digest if run.plan else ''}"
        shards = (self.shards if plan == self.plan else {}) | {run.options.shard: facts.count}
        return replace(self, count=max(self.count, sum(shards.values())), plan=plan, shards=shards)

    def joined(self, other: "Coverage") -> "Coverage":
        """This coverage with what another source knows."""
        count, tests = max(self.count, other.count), self.tests | other.tests
        return replace(self, count=count, tests=tests, files=self.files | other.files)


class Abilities(Record, frozen=True):
    """What builds could do on one GPU product, and the best time of each kernel there."""

    capabilities: tuple[str, ...] = ()
    timings: dict[str, Timing] = {}

    def updated(self, facts: Facts) -> "Abilities":
        """What a run measured replaces what was known, for better or worse."""
        run = facts.run
        has = dict.fromkeys(self.capabilities, True) | run.capabilities
        timed = {name: one for name, one in run.timings.items() if one.seconds * one.yardstick > 0}
        return Abilities(tuple(sorted(filter(has.get, has))), self.timings | timed)

    def improved(self, facts: Facts) -> "Abilities":
        """A failed run breaks no record, since a kernel that is wrong may be fast."""
        best = self.joined(Abilities().updated(facts))
        if facts.run.verdict is Verdict.FAILED:
            return Abilities(best.capabilities, best.timings | self.timings)
        return best

    def joined(self, other: "Abilities") -> "Abilities":
        timings = dict(self.timings)
        for name, timing in other.timings.items():
            timings[name] = min(timings.get(name, timing), timing, key=lambda one: one.seconds)
        return Abilities(tuple(sorted({*self.capabilities, *other.capabilities})), timings)
