"""Every result of a report, packed so that the page can search and count them."""

import base64
import gzip
from array import array
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import sub
from typing import NamedTuple

import msgspec

from gfxgate.records import label
from gfxgate.results.causes import Signature, error_of
from gfxgate.results.losses import LostTests
from gfxgate.results.outcomes import FAILURES, NOT_EXECUTED, Outcome, Result, RuleNote
from gfxgate.text import first_line, printable

MOST_REASON_CHARACTERS = 4_000_000
"""Of all distinct reasons together. It bounds the page when every test has its own."""


class Note(NamedTuple):
    """What the page says about a result. Many results share one."""

    outcome: Outcome
    kind: str = ""
    """A failure's status, or the notice that lists it."""
    reason: str = ""
    rule: RuleNote | None = None
    cause: Signature | None = None


class Listed(NamedTuple):
    """Where the reports list a result."""

    kind: str
    cause: Signature | None = None


class _Lost(NamedTuple):
    file: str
    reason: str
    whole_file: bool
    tests: list[int]


class _Column(NamedTuple):
    """A cell's results, as three numbers each, and the tests that it has lost."""

    tests: Sequence[int]
    notes: Sequence[int]
    centiseconds: Sequence[int]
    lost: Sequence[_Lost]


_PLAIN_PASS = Note(Outcome.PASSED)
_NOT_LISTED = Listed("")


@dataclass
class ResultIndex:
    """Tests and notes are stored once and numbered. There is a column for each cell."""

    _tests: dict[str, int] = field(default_factory=dict)
    _notes: dict[Note, int] = field(default_factory=lambda: {_PLAIN_PASS: 0})
    _columns: list[_Column] = field(default_factory=list)

    def add(
        self, results: Sequence[Result], listed: Mapping[int, Listed], lost: Sequence[LostTests]
    ) -> None:
        """Add a cell. `listed` is by position in `results`."""
        tests, notes, passed = self._tests, self._notes, Outcome.PASSED
        labels = [result.label if result.variant else result.id for result in results]
        numbers = [0] * len(results)
        for position, result in enumerate(results):
            if result.outcome is not passed or result.rule or position in listed:
                note = _note(result, listed.get(position, _NOT_LISTED))
                numbers[position] = notes.setdefault(note, len(notes))
        self._columns.append(
            _Column(
                array("I", [tests.setdefault(name, len(tests)) for name in labels]),
                array("I", numbers),
                array("q", [round(100 * result.seconds) for result in results]),
                list(map(self._numbered, lost)),
            )
        )

    def _numbered(self, lost: LostTests) -> _Lost:
        """A test that is gone has no result, and gets its number here."""
        names = (label(test, lost.variant) for test in lost.tests)
        numbers = [self._tests.setdefault(name, len(self._tests)) for name in names]
        return _Lost(label(lost.file, lost.variant), lost.reason, lost.whole_file, numbers)

    def absorb(self, other: "ResultIndex") -> None:
        tests = [self._tests.setdefault(test, len(self._tests)) for test in other._tests]
        notes = [self._notes.setdefault(note, len(self._notes)) for note in other._notes]
        self._columns += (
            _Column(
                array("I", map(tests.__getitem__, column.tests)),
                array("I", map(notes.__getitem__, column.notes)),
                column.centiseconds,
                [one._replace(tests=[tests[test] for test in one.tests]) for one in column.lost],
            )
            for column in other._columns
        )

    def reasons(self, outcome: Outcome) -> Counter[str]:
        """How many results with this outcome gave each reason."""
        totals = Counter(chain.from_iterable(column.notes for column in self._columns))
        reasons: Counter[str] = Counter()
        for note, number in self._notes.items():
            if note.outcome is outcome:
                reasons[note.reason] += totals[number]
        return reasons

    def packed(self, listings: Mapping[Signature | str, str], statuses: Mapping[str, str]) -> str:
        """JSON in gzip in base64, as page/report/results.js reads it.

        `listings` has the page's name for each cause and notice, and `statuses` the words for each
        status.
        """
        rules = dict.fromkeys(note.rule for note in self._notes if note.rule)
        rule_numbers = {rule: number for number, rule in enumerate(rules)}
        notes, characters = [], 0
        for outcome, kind, reason, rule, cause in self._notes:
            characters += len(reason)
            shown = printable(reason) if characters <= MOST_REASON_CHARACTERS else None
            listing = listings.get(cause or kind)
            notes.append((outcome, kind, shown, rule and rule_numbers[rule], listing))
        document = {
            "failures": FAILURES,
            "notExecuted": NOT_EXECUTED,
            "statuses": statuses,
            "tests": "\n".join(self._tests),
            "rules": list(rules),
            "notes": notes,
            "cells": [_encoded(column) for column in self._columns],
            "lost": [
                (cell, one.file, printable(one.reason), one.whole_file, _steps(one.tests))
                for cell, column in enumerate(self._columns)
                for one in column.lost
            ],
        }
        return _packed(document)


def rewritten(packed: str, change: Callable[[str], str]) -> str:
    """A packed index in which `change` has been applied to each name, reason and rule."""
    parts = msgspec.json.decode(
        gzip.decompress(base64.b64decode(packed)), type=dict[str, msgspec.Raw]
    )
    # Only a test's parameters can hold a path or an address, and few tests have any.
    names = msgspec.json.decode(parts["tests"]).split("\n")
    tests = "\n".join([change(name) if "[" in name else name for name in names])
    notes = [
        (outcome, kind, reason and change(reason), *rest)
        for outcome, kind, reason, *rest in msgspec.json.decode(parts["notes"])
    ]
    rules = [
        {name: change(text) for name, text in rule.items()}
        for rule in msgspec.json.decode(parts["rules"])
    ]
    lost = [
        (cell, file, change(reason), *rest)
        for cell, file, reason, *rest in msgspec.json.decode(parts.get("lost", b"[]"))
    ]
    return _packed({**parts, "tests": tests, "notes": notes, "rules": rules, "lost": lost})


def _packed(document: Mapping[str, object]) -> str:
    return base64.b64encode(gzip.compress(msgspec.json.encode(document), 2, mtime=0)).decode()


def _note(result: Result, listed: Listed) -> Note:
    """A skip keeps all the lines of its reason, since no row of the page shows them."""
    skipped = result.outcome is Outcome.SKIPPED
    reason = result.message.strip() if skipped else first_line(error_of(result)[0])
    if result.rule and result.message == result.rule.reason:
        reason = ""
    return Note(result.outcome, listed.kind, reason, result.rule, listed.cause)


def _encoded(column: _Column) -> msgspec.Raw:
    parts = _steps(column.tests), list(column.notes), list(column.centiseconds)
    return msgspec.Raw(msgspec.json.encode(parts))


def _steps(tests: Sequence[int]) -> list[int]:
    """Test numbers mostly rise by one, so their differences compress to almost nothing."""
    return list(map(sub, tests, chain([0], tests)))
