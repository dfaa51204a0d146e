"""Decides which of a file's collected tests are part of this run, and which rules name them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from gfxgate import ids
from gfxgate.planning import shards
from gfxgate.planning.plan import hiding_rule
from gfxgate.planning.ranking import Ranking
from gfxgate.records import Key, Run, Task, digest
from gfxgate.results.durations import Durations
from gfxgate.results.journal import Attempted, Collected, Event
from gfxgate.results.outcomes import Attempt, Outcome
from gfxgate.rules.match import Matcher
from gfxgate.runner import messages
from gfxgate.text import nearest

_MOST_COLLECTIONS = 4
"""A file whose tests differ in every process would otherwise never be finished."""


class Intake:
    def __init__(self, run: Run, durations: Durations, ranking: Ranking | None = None) -> None:
        """With a `ranking`, each file's tests are recorded, and so run, in its order."""
        self._options = run.options
        self._matcher = Matcher(run.rules)
        self._durations = durations
        self._ranking = None if run.options.in_order else ranking
        self._excluded = [ids.normalize(n) for n in run.options.exclude if not ids.is_file(n)]
        self._seen: defaultdict[Key, set[int]] = defaultdict(set)
        """For each task, a hash of each different list of tests that a process collected."""

    @property
    def has_admitted(self) -> bool:
        return bool(self._seen)

    def hidden(self, task: Task) -> Collected | None:
        """The file's name stands in for its tests, since a rule hides all of them."""
        index = hiding_rule(task, self._matcher, self._options)
        if index is None:
            return None
        names = {index: list(self._matcher.rules[index].tests)}
        return Collected(*task.key, [task.file], 1, "", [], {task.file: index}, {index: 1}, names)

    def admit(
        self, task: Task, found: messages.Collected, earlier: Collected | None
    ) -> Iterator[Event]:
        """The events for what a process collected. Tests that `earlier` lacks are added to it."""
        seen, fingerprint = self._seen[task.key], hash(frozenset(found.ids))
        if fingerprint in seen:
            return
        seen.add(fingerprint)
        everything = found.ids + found.others
        # A file may define no test for one backend. The other backends report a wrong name.
        named = () if task.distributed and task.variant and not everything else task.ids
        absent = [name for name, tests in _resolve(named, everything).items() if not tests]
        selected = self._selected(task, found.ids) + absent

        if not earlier:
            seconds = self._durations.get(task.variant, {})
            # Ranked first, so that the shards' samples add up to a sample of the whole file.
            own = shards.part(
                self._ranked(task, selected), task.shares, self._options.shard, seconds
            )
            yield self._collected(task, found, own, selected)
            for name in sorted(set(absent).intersection(own)):
                hint = nearest(name, everything[:5000])
                yield _attempt(task, name, Outcome.NOT_RUN, f"the file has no such test.{hint}")
        elif sum(map(bool, task.shares)) == 1:
            yield from self._extend(task, found, earlier, selected)
        elif digest(sorted(selected)) != earlier.digest:
            message = "a new process collected other tests, so the shards cannot divide the file"
            yield _attempt(task, task.file, Outcome.NOT_RUN, message)

    def _extend(
        self, task: Task, found: messages.Collected, earlier: Collected, selected: list[str]
    ) -> Iterator[Event]:
        old = set(earlier.ids)
        if not (new := [test for test in selected if test not in old]):
            return
        yield self._collected(task, found, earlier.ids + new, earlier.ids + new, earlier)
        if len(self._seen[task.key]) > _MOST_COLLECTIONS:
            for test in new:
                yield _attempt(task, test, Outcome.NOT_RUN, "every process collects other tests")

    def _collected(
        self,
        task: Task,
        found: messages.Collected,
        own: list[str],
        selected: list[str],
        earlier: Collected | None = None,
    ) -> Collected:
        """`own` is this shard's part of `selected`."""
        everything = {*found.ids, *found.others, *(earlier.ids if earlier else ())}
        hits = dict(self._matcher.match(task.file, everything, task.variant))
        ranked = {
            test: self._matcher.ranked({index for index, _ in hits[test]})
            for test in own
            if test in hits
        }
        matching: dict[int, set[str]] = {index: set() for index in self._matcher.about(task.file)}
        for index, name in set().union(*hits.values()):
            matching[index].add(name)
        return Collected(
            *task.key,
            ids=own,
            total=len(selected),
            digest=digest(sorted(selected)),
            serial=found.serial,
            ruled={test: indexes[0] for test, indexes in ranked.items()},
            also_ruled={test: indexes[1:] for test, indexes in ranked.items() if indexes[1:]},
            hits=dict(Counter(index for indexes in ranked.values() for index in indexes)),
            matching={index: sorted(names) for index, names in matching.items()},
            speedups=found.speedups,
            empty=not (everything or selected),
        )

    def _ranked(self, task: Task, tests: list[str]) -> list[str]:
        if not self._ranking:
            return tests
        ruled = dict(self._matcher.match(task.file, tests, task.variant))
        return self._ranking.order(task, tests, ruled)

    def _selected(self, task: Task, tests: list[str]) -> list[str]:
        if task.ids:
            named = dict.fromkeys(t for own in _resolve(task.ids, tests).values() for t in own)
            tests = list(named) if self._options.in_order else [t for t in tests if t in named]
        if self._options.debug:
            ruled = dict(self._matcher.match(task.file, tests, task.variant))
            tests = [test for test in tests if test in ruled]
        excluded = {test for own in _resolve(self._excluded, tests).values() for test in own}
        return [test for test in tests if test not in excluded]


def _attempt(task: Task, name: str, outcome: Outcome, message: str) -> Attempted:
    return Attempted(name, task.variant, Attempt(outcome, message=message))


def _resolve(names: Sequence[str], tests: Sequence[str]) -> dict[str, list[str]]:
    """The ids that each name stands for: itself, a class's tests or a test's parameters."""
    exact = set(tests) if names else set()
    return {
        name: [name] if name in exact else [test for test in tests if ids.is_under(test, name)]
        for name in names
    }
