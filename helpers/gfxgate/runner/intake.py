"""Deciding which of a file's collected tests are part of this run, and which rules name them."""

from collections import Counter
from collections.abc import Iterator, Sequence

from gfxgate.ids import normalize
from gfxgate.planning import shards
from gfxgate.planning.plan import hiding_rule
from gfxgate.records import Run, Task, digest
from gfxgate.results.durations import Durations
from gfxgate.results.journal import Attempted, Collected, Event
from gfxgate.results.outcomes import Attempt, Outcome
from gfxgate.rules.match import Matcher
from gfxgate.runner import messages
from gfxgate.text import nearest


class Intake:
    def __init__(self, run: Run, durations: Durations) -> None:
        self._options = run.options
        self._matcher = Matcher(run.rules)
        self._durations = durations
        self._excluded = [normalize(name) for name in run.options.exclude if "::" in name]

    def hidden(self, task: Task) -> Collected | None:
        """For a file that a rule hides whole: its name stands in for its tests."""
        place = hiding_rule(task, self._matcher, self._options)
        if place is None:
            return None
        names = {place: list(self._matcher.rules[place].tests)}
        return Collected(*task.key, [task.file], 1, "", [], {task.file: place}, {place: 1}, names)

    def admit(self, task: Task, found: messages.Collected) -> Iterator[Event]:
        everything = found.ids + found.others
        hits = dict(self._matcher.match(task.file, everything))
        absent = [name for name, ids in _resolve(task.ids, everything).items() if not ids]
        ids = self._asked_for(task, found.ids)
        ids = [test for test in ids if test in hits] if self._options.debug else ids
        ids += absent
        seconds = self._durations.get(task.variant, {})
        own = shards.part(ids, task.shares, self._options.shard, seconds)

        places = {test: {hit.place for hit in hits[test]} for test in own if test in hits}
        ranked = {test: self._matcher.ranked(all_) for test, all_ in places.items()}
        matching: dict[int, set[str]] = {place: set() for place in self._matcher.about(task.file)}
        for hit in set().union(*hits.values()):
            matching[hit.place].add(hit.name)
        yield Collected(
            *task.key,
            ids=own,
            total=len(ids),
            digest=digest(sorted(ids)),
            serial=found.serial,
            ruled={test: indexes[0] for test, indexes in ranked.items()},
            also_ruled={test: indexes[1:] for test, indexes in ranked.items() if indexes[1:]},
            hits=dict(Counter(place for all_ in places.values() for place in all_)),
            matching={place: sorted(names) for place, names in matching.items()},
            speedups=found.speedups,
        )
        for name in sorted(set(absent).intersection(own)):
            message = f"the file has no such test.{nearest(name, everything[:5000])}"
            yield Attempted(name, task.variant, Attempt(Outcome.NOT_RUN, message=message))

    def _asked_for(self, task: Task, ids: list[str]) -> list[str]:
        if task.ids:
            named = dict.fromkeys(test for own in _resolve(task.ids, ids).values() for test in own)
            ids = list(named) if self._options.in_order else [test for test in ids if test in named]
        unwanted = {test for own in _resolve(self._excluded, ids).values() for test in own}
        return [test for test in ids if test not in unwanted]


def _resolve(names: Sequence[str], ids: Sequence[str]) -> dict[str, list[str]]:
    """The ids that each name stands for: itself, a class's tests or a test's parameters."""
    whole = set(ids) if names else set()
    return {
        name: [name]
        if name in whole
        else [t for t in ids if t.startswith((f"{name}::", f"{name}["))]
        for name in names
    }
