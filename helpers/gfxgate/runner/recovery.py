"""What a resumed run concludes from the way in which the last one ended."""

from collections.abc import Iterable, Iterator

from gfxgate import ids
from gfxgate.records import Key
from gfxgate.results.journal import Attempted, Ended, Event, Fault, Stranded, Withdrawn
from gfxgate.results.ledger import Ledger
from gfxgate.results.outcomes import Attempt, Outcome
from gfxgate.runner import blame

# How often a test, or an import, may be in flight at the machine's death before it is given up.
# An import gets one more chance, since a run spends so much of its time in imports.
_MOST_DEATHS_IN_TEST, _MOST_DEATHS_IN_IMPORT = 2, 3


def events(ledger: Ledger, in_flight: Iterable[Key]) -> Iterator[Event]:
    """Each event must be applied to the ledger before the next is taken."""
    for worker, task in list(ledger.running.items()):
        yield from _rerun_to_see_the_exit(ledger, worker, task)
        yield Ended(worker, ledger.events)
    for key in dict.fromkeys(in_flight):  # Several workers may have been importing one file.
        yield Stranded(*key)
        most = _MOST_DEATHS_IN_IMPORT if ids.is_file(key[0]) else _MOST_DEATHS_IN_TEST
        if (times := ledger.strandings[key]) >= most:
            found = Attempted(*key, Attempt(Outcome.NOT_RUN))
            yield blame.as_suspect(found, f"the machine or gfxgate died, {times} times")
            yield Fault(f"the run died {times} times in {key[0]}, which is now left out")


def _rerun_to_see_the_exit(ledger: Ledger, worker: str, task: Key) -> Iterator[Withdrawn]:
    """A file may crash at exit. If it has no test left, one that passed is run again."""
    collected = ledger.collected.get(task)
    keys = [(test, task[1]) for test in collected.ids] if collected else []
    if any(key not in ledger.attempts and not ledger.is_deselected(key) for key in keys):
        return
    for key in reversed(keys):
        match ledger.attempts.get(key):
            case [Attempt(outcome=Outcome.PASSED) as only] if only.worker == worker:
                message = "the run was stopped before its process had exited"
                yield Withdrawn(*key, worker, only.position, message)
                return
