"""The state of a run, folded from its journal."""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from gfxgate import ids
from gfxgate.records import Action, Collection, Key, Rule, Run, Task, task_of
from gfxgate.results.journal import Attempted, Collected, Event, Fault, Stranded
from gfxgate.results.outcomes import (
    Attempt,
    Outcome,
    Result,
    RuleNote,
    action_of,
    judge,
    judge_file,
)


class Ledger:
    def __init__(self, run: Run, events: Iterable[Event] = ()) -> None:
        self.run = run
        self.tasks = run.plan.of_shard(run.options.shard) if run.plan else []
        self.collected: dict[Key, Collected] = {}
        self.attempts: dict[Key, tuple[Attempt, ...]] = {}
        self.strandings: Counter[Key] = Counter()
        self.faults: list[str] = []
        self.tally: Counter[Outcome] = Counter()
        """The outcomes as they stand; a test still to come is `not-run`."""
        self.tried: Counter[Key] = Counter()
        """For each task, how many of its tests have an outcome."""
        for event in events:
            self.apply(event)

    def apply(self, event: Event) -> None:
        match event:
            case Attempted():
                key = event.id, event.variant
                task = task_of(key)
                if key != task or key in self.attempts:
                    self.tally[self.outcome(key)] -= 1
                self.tried[task] += key not in self.attempts
                self.attempts[key] = (*self.attempts.get(key, ()), event.attempt)
                self.tally[self.outcome(key)] += 1
                self.strandings.pop(task, None)  # The file does import, then.
            case Collected():
                self.collected[event.key] = event
                hidden = sum(self.is_deselected((test, event.variant)) for test in event.ruled)
                self.tally[Outcome.DESELECTED] += hidden
                self.tally[Outcome.NOT_RUN] += len(event.ids) - hidden
                self.tried[event.key] += hidden
                self.strandings.pop(event.key, None)
            case Stranded():
                self.strandings[event.id, event.variant] += 1
            case Fault():
                self.faults.append(event.message)

    def rule(self, key: Key) -> Rule | None:
        """The rule that decides whether a test runs."""
        return next(iter(self._rules(key)), None)

    def _rules(self, key: Key) -> list[Rule]:
        collected = self.collected.get(task_of(key))
        if not collected or key[0] not in collected.ruled:
            return []
        indexes = collected.ruled[key[0]], *collected.also_ruled.get(key[0], ())
        return [self.run.rules[index] for index in indexes]

    def _applied(self, key: Key) -> tuple[Rule | None, Action | None]:
        """A test's rule, and what it does to the outcome: nothing, if it names another error."""
        rules, attempts = self._rules(key), self.attempts.get(key)
        if not rules:
            return None, None
        if attempts and attempts[0].outcome is Outcome.FAILED:
            excusing = [
                next((rule for rule in rules if rule.excuses(message)), None)
                for message in attempts[0].messages
            ]
            if not all(excusing):
                return rules[0], None
            return excusing[0], action_of(excusing[0], self.run.options)
        return rules[0], action_of(rules[0], self.run.options)

    def is_deselected(self, key: Key) -> bool:
        return action_of(self.rule(key), self.run.options) == "skip"

    def outcome(self, key: Key) -> Outcome:
        attempts = self.attempts.get(key, ())
        if attempts and ids.is_file(key[0]):
            return judge_file(attempts).outcome
        return judge(attempts, self._applied(key)[1])

    def results(self) -> Iterator[Result]:
        """One for each collected test, in collection order, and one for a file in trouble."""
        for task in self.tasks:
            collected = self.collected.get(task.key)
            for test in collected.ids if collected else ():
                yield self._result_of_test((test, task.variant))
            if task.key in self.attempts or not collected:
                yield self._result_of_file(task)

    def _result_of_test(self, key: Key) -> Result:
        attempts, (rule, action) = self.attempts.get(key, ()), self._applied(key)
        outcome = judge(attempts, action)
        note = RuleNote.of(rule) if rule else None
        if attempts:
            return Result(*key, outcome, attempts[0].seconds, attempts, attempts[0].message, note)
        reason = rule.reason if rule and outcome is Outcome.DESELECTED else ""
        return Result(*key, outcome, 0, (), reason, note)

    def _result_of_file(self, task: Task) -> Result:
        if not (attempts := self.attempts.get(task.key)):
            return Result(*task.key, Outcome.NOT_RUN, message="the file was never collected")
        telling = judge_file(attempts)
        return Result(*task.key, telling.outcome, telling.seconds, attempts, telling.message)

    def summed_up(self) -> Run:
        """The run with all that the journal adds to it, apart from the verdict."""
        hits: Counter[int] = Counter()
        matching: dict[int, set[str]] = {}
        for collected in self.collected.values():
            hits.update(collected.hits)
            for place, names in collected.matching.items():
                matching.setdefault(place, set()).update(names)
        rules = self.run.rules
        idle = {
            rules[place].source: tuple(name for name in rules[place].tests if name not in names)
            for place, names in matching.items()
        }
        return replace(
            self.run,
            faults=tuple(self.faults),
            rule_hits={rules[place].source: hits[place] for place in sorted(matching)},
            unmatched={source: names for source, names in idle.items() if names},
            speedups=tuple(sorted({s for one in self.collected.values() for s in one.speedups})),
            collections=tuple(
                Collection(*one.key, one.total, one.digest) for one in self.collected.values()
            ),
        )
