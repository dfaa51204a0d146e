"""The state of a run, folded from its journal."""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from gfxgate import ids
from gfxgate.records import Action, Collection, Key, Rule, Run, Task, task_of
from gfxgate.results import excuses, journal
from gfxgate.results.gaps import Gap, GapKind, gaps_of
from gfxgate.results.journal import Collected, Event
from gfxgate.results.outcomes import (
    Attempt,
    Outcome,
    Result,
    RuleNote,
    action_of,
    judge,
    judge_file,
)

_DAMAGED = Gap(
    GapKind.MISSING_RESULTS,
    "journal.jsonl has lost lines, which may have held failures; start a new run",
)


class Ledger:
    def __init__(self, run: Run, events: Iterable[Event] = ()) -> None:
        self.run = run
        self.tasks = run.plan.of_shard(run.options.shard) if run.plan else []
        self.collected: dict[Key, Collected] = {}
        self.attempts: dict[Key, tuple[Attempt, ...]] = {}
        self.withdrawn: dict[Key, str] = {}
        """Why an attempt at each of these was taken back."""
        self.running: dict[str, Key] = {}
        """The task of each worker that collected a file and was not seen to exit."""
        self.strandings: Counter[Key] = Counter()
        """How often each test or import was in flight when the run died."""
        self.faults: list[str] = []
        self.tally: Counter[Outcome] = Counter()
        """The outcomes as they stand; a test still to come is `not-run`."""
        self.tried: Counter[Key] = Counter()
        """For each task, how many of its tests have an outcome."""
        self.events = 0
        """How many events there have been, with any that are known to be lost."""
        self.damaged = False
        self.budget_spent = False
        self._serial: set[Key] = set()
        for event in events:
            self.apply(event)
        if self.events < run.journal_events:
            self._expect(run.journal_events)
        self.events_on_disk = self.events
        """The journal's writer keeps this up to date, unless the disk is full."""

    def apply(self, event: Event) -> None:
        match event:
            case journal.Attempted() | journal.Suspected():
                attempt = event.attempt
                earlier = self.attempts.get(event.key, ())
                if earlier and earlier[-1].suspect and _origin(earlier[-1]) == _origin(attempt):
                    earlier = earlier[:-1]  # The check that a Suspected waited for has ended.
                self._set_attempts(event.key, (*earlier, attempt))
                self.strandings.pop(task_of(event.key), None)  # The file does import, then.
            case journal.Withdrawn():
                earlier, origin = self.attempts.get(event.key, ()), (event.worker, event.position)
                self._set_attempts(event.key, tuple(a for a in earlier if _origin(a) != origin))
                self.withdrawn[event.key] = event.message
            case Collected():
                self._collect(event)
            case journal.Started():
                self._expect(event.events)
                self.running[event.worker] = event.file, event.variant
            case journal.Ended():
                self._expect(event.events)
                self.running.pop(event.worker, None)
            case journal.Stranded():
                self.strandings[event.id, event.variant] += 1
            case journal.Fault():
                self.faults.append(event.message)
            case journal.BudgetSpent():
                self._close_sample()
            case journal.Unreadable():
                self.damaged = True
        self.events += 1

    def _expect(self, events: int) -> None:
        """Take the higher count, so that the next one to be written shows the loss again."""
        self.damaged |= events > self.events
        self.events = max(events, self.events)

    def _set_attempts(self, key: Key, attempts: tuple[Attempt, ...]) -> None:
        self._count(key, -1)
        if attempts:
            self.attempts[key] = attempts
        else:
            self.attempts.pop(key, None)
        self._count(key, 1)

    def _count(self, key: Key, change: int) -> None:
        tried = key in self.attempts
        if tried or not ids.is_file(key[0]):
            self.tally[self.outcome(key)] += change
        self.tried[task_of(key)] += change * tried

    def _collect(self, event: Collected) -> None:
        """A later event for the same file lists the earlier one's tests, then the new ones."""
        earlier = self.collected.get(event.key)
        new = event.ids[len(earlier.ids) if earlier else 0 :]
        self.collected[event.key] = event
        hidden = sum(
            self.is_deselected((test, event.variant)) for test in new if test in event.ruled
        )
        self.tally[Outcome.DESELECTED] += hidden
        self.tally[Outcome.NOT_RUN] += len(new) - hidden
        self.tried[event.key] += hidden
        if event.empty and event.key not in self.attempts:
            self._set_attempts(
                event.key, (Attempt(Outcome.SKIPPED, message="the file collects no tests"),)
            )
        self._serial.update((test, event.variant) for test in event.serial)
        self.strandings.pop(event.key, None)

    def _close_sample(self) -> None:
        """Forget the tests and the files that the run never came to."""
        self.budget_spent = True
        self.running.clear()
        reached = {*self.attempts, *self.withdrawn, *self.strandings, *self.collected}
        self.tasks = [task for task in self.tasks if task.key in reached]
        for task, collected in self.collected.items():
            keys = ((test, collected.variant) for test in collected.ids)
            sample = [key[0] for key in keys if key in reached or self.is_deselected(key)]
            self.tally[Outcome.NOT_RUN] -= len(collected.ids) - len(sample)
            self.collected[task] = replace(collected, ids=sample)

    def rule(self, key: Key) -> Rule | None:
        """The rule that decides whether a test runs."""
        return next(iter(self.rules(key)), None)

    def rules(self, key: Key) -> list[Rule]:
        """All the rules that name a test, by precedence."""
        collected = self.collected.get(task_of(key))
        if not collected or key[0] not in collected.ruled:
            return []
        indexes = collected.ruled[key[0]], *collected.also_ruled.get(key[0], ())
        return [self.run.rules[index] for index in indexes]

    def _applied(self, key: Key) -> tuple[Rule | None, Action | None]:
        """A test's rule, and what it does to the outcome: nothing, if it names another error."""
        if not (rules := self.rules(key)):
            return None, None
        attempts = self.attempts.get(key)
        failed = attempts and attempts[0].outcome is Outcome.FAILED
        rule = excuses.excusing(rules, attempts[0]) if attempts and failed else rules[0]
        return rule or rules[0], action_of(rule, self.run.options)

    def is_deselected(self, key: Key) -> bool:
        return action_of(self.rule(key), self.run.options) == "skip"

    def is_serial(self, key: Key) -> bool:
        return key in self._serial

    def outcome(self, key: Key) -> Outcome:
        attempts = self.attempts.get(key, ())
        if attempts and ids.is_file(key[0]):
            return judge_file(attempts).outcome
        return judge(attempts, self._applied(key)[1])

    def results(self) -> Iterator[Result]:
        """A result for each collected test, in order, and one for each file in trouble."""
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
        deselected = rule and outcome is Outcome.DESELECTED
        message = rule.reason if rule and deselected else self.withdrawn.get(key, "")
        return Result(*key, outcome, 0, (), message, note)

    def _result_of_file(self, task: Task) -> Result:
        if not (attempts := self.attempts.get(task.key)):
            message = self.withdrawn.get(task.key, "the file was never collected")
            return Result(*task.key, Outcome.NOT_RUN, message=message)
        decisive = judge_file(attempts)
        return Result(*task.key, decisive.outcome, decisive.seconds, attempts, decisive.message)

    def summed_up(self) -> Run:
        """The run with all that the journal adds to it, apart from the verdict."""
        hits: Counter[int] = Counter()
        matching: dict[int, set[str]] = {}
        for collected in self.collected.values():
            hits.update(collected.hits)
            for index, names in collected.matching.items():
                matching.setdefault(index, set()).update(names)
        rules = self.run.rules
        unmatched = {
            rules[index].source: tuple(name for name in rules[index].tests if name not in names)
            for index, names in matching.items()
        }
        gaps = dict.fromkeys([*gaps_of(self.run), *([_DAMAGED] if self.damaged else [])])
        return replace(
            self.run,
            faults=tuple(self.faults),
            rule_hits={rules[index].source: hits[index] for index in sorted(matching)},
            unmatched={source: names for source, names in unmatched.items() if names},
            speedups=tuple(sorted({s for one in self.collected.values() for s in one.speedups})),
            collections=tuple(
                Collection(*one.key, one.total, one.digest) for one in self.collected.values()
            ),
            gaps=tuple(gap.message for gap in gaps),
            gap_kinds=tuple(gap.kind.value for gap in gaps),
            journal_events=self.events_on_disk,
        )


def _origin(attempt: Attempt) -> tuple[str, int]:
    return attempt.worker, attempt.position
