"""Which JUnit cases are attempts at one test, and which come from separate runs of it.

A pass excuses a failure only if it is known to be a retry. Sites run one test for several backends
or configurations, and name those folders as they like.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gfxgate.records import Key
from gfxgate.results.outcomes import FAILURES, Attempt, Outcome, Result

Origin = tuple[str, ...]
"""What tells one run of a test from another: its folders, its file's name, and so on."""
_OF_ONE_PROCESS = re.compile(r"-[0-9a-f]{16}$")
"""run_test.py starts a new process for a retry, whose file differs only by this suffix."""


@dataclass
class Session:
    """The cases of one test in one <testsuite>, in the order in which they were written."""

    started: str
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        """pytest-rerunfailures writes an empty case for each failed attempt but the last."""
        executed = [one for one in self.attempts if one.outcome in (*FAILURES, Outcome.PASSED)]
        return bool(executed) and executed[-1].outcome is Outcome.PASSED

    @property
    def failed(self) -> bool:
        return not self.passed and any(one.outcome in FAILURES for one in self.attempts)


@dataclass(frozen=True)
class Series:
    """All that some JUnit files say about one test."""

    key: Key
    sessions: Mapping[Origin, Sequence[Session]]

    @property
    def result(self) -> Result:
        """One result for all its runs. If any of them failed, so has the test."""
        return _result(self.key, self.sessions.values())

    @property
    def disputed(self) -> bool:
        """Whether it failed, and also has a pass that is not known to be a retry."""
        groups = self.sessions.values()
        return any(map(_failure_stands, groups)) and any(s.passed for own in groups for s in own)

    @property
    def failed_runs(self) -> int:
        return sum(map(_failure_stands, self.sessions.values()))

    def by_origin(self) -> dict[str, Result]:
        """A result for each run, whose variant is the part of its origin that the others lack."""
        results: defaultdict[str, list[Sequence[Session]]] = defaultdict(list)
        for origin, sessions in self.sessions.items():
            own = (part for part in origin if not all(part in other for other in self.sessions))
            results["/".join(filter(None, (self.key[1], *own)))].append(sessions)
        return {name: _result((self.key[0], name), own) for name, own in results.items()}


def origin_of(path: Path) -> Origin:
    return (*path.parent.parts, _OF_ONE_PROCESS.sub("", path.stem))


def gather(sessions: Iterable[tuple[Key, Origin, Session]]) -> list[Series]:
    found: defaultdict[Key, dict[Origin, list[Session]]] = defaultdict(dict)
    for key, origin, session in sessions:
        found[key].setdefault(origin, []).append(session)
    return [Series(key, own) for key, own in found.items()]


def _failure_stands(sessions: Sequence[Session]) -> bool:
    """Whether a session failed, and none that began after it passed."""
    last_pass = max((one.started for one in sessions if one.passed), default="")
    return any(one.failed and not "" < one.started < last_pass for one in sessions)


def _result(key: Key, groups: Collection[Sequence[Session]]) -> Result:
    attempts = tuple(one for group in groups for session in group for one in session.attempts)
    failed = next((one for one in attempts if one.outcome in FAILURES), None)
    passed = next((one for one in attempts if one.outcome is Outcome.PASSED), None)
    decisive = failed or passed or attempts[0]
    if failed and passed and not any(map(_failure_stands, groups)):
        return Result(*key, Outcome.FLAKY, passed.seconds, attempts, failed.message)
    return Result(*key, decisive.outcome, decisive.seconds, attempts, decisive.message)
