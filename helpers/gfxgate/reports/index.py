"""Every result of a report, packed so that the page can search and count them."""

import base64
import gzip
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import sub
from typing import NamedTuple

import msgspec

from gfxgate.results.causes import error_of
from gfxgate.results.outcomes import Outcome, Result, RuleNote
from gfxgate.text import first_line

MOST_REASON_CHARACTERS = 4_000_000
"""Of all distinct reasons together. It bounds the page when every test has its own."""


class Note(NamedTuple):
    """What the page says about a result. Many results share one."""

    outcome: Outcome
    kind: str = ""
    """A failure's status, or the aside that lists it."""
    reason: str = ""
    rule: RuleNote | None = None


class _Column(NamedTuple):
    """A cell's results, as three numbers each."""

    tests: Sequence[int]
    notes: Sequence[int]
    centiseconds: Sequence[int]


_PLAIN_PASS = Note(Outcome.PASSED)


@dataclass
class ResultIndex:
    """Tests and notes are stored once and numbered. There is a column for each cell."""

    _tests: dict[str, int] = field(default_factory=dict)
    _notes: dict[Note, int] = field(default_factory=lambda: {_PLAIN_PASS: 0})
    _columns: list[_Column] = field(default_factory=list)

    def add(self, results: Sequence[Result], kinds: Mapping[int, str]) -> None:
        """Add a cell. `kinds` is by position in `results`."""
        notes = (
            _PLAIN_PASS
            if result.outcome is Outcome.PASSED and not result.rule and position not in kinds
            else _note(result, kinds.get(position, ""))
            for position, result in enumerate(results)
        )
        self._columns.append(
            _Column(
                array("I", [self._tests.setdefault(r.label, len(self._tests)) for r in results]),
                array("I", [self._notes.setdefault(note, len(self._notes)) for note in notes]),
                array("q", [round(100 * result.seconds) for result in results]),
            )
        )

    def absorb(self, other: "ResultIndex") -> None:
        tests = [self._tests.setdefault(test, len(self._tests)) for test in other._tests]
        notes = [self._notes.setdefault(note, len(self._notes)) for note in other._notes]
        self._columns += (
            _Column(
                array("I", map(tests.__getitem__, column.tests)),
                array("I", map(notes.__getitem__, column.notes)),
                column.centiseconds,
            )
            for column in other._columns
        )

    def packed(self) -> str:
        """JSON in gzip in base64, as page/results.js reads it."""
        rules = dict.fromkeys(note.rule for note in self._notes if note.rule)
        rule_numbers = {rule: number for number, rule in enumerate(rules)}
        notes, characters = [], 0
        for outcome, kind, reason, rule in self._notes:
            characters += len(reason)
            shown = reason if characters <= MOST_REASON_CHARACTERS else None
            notes.append((outcome, kind, shown, rule and rule_numbers[rule]))
        document = {
            "tests": "\n".join(self._tests),
            "rules": list(rules),
            "notes": notes,
            "cells": [_encoded(column) for column in self._columns],
        }
        return base64.b64encode(gzip.compress(msgspec.json.encode(document), 4, mtime=0)).decode()


def _note(result: Result, kind: str) -> Note:
    reason = first_line(error_of(result)[0])
    repeats_the_rule = result.rule and result.message == result.rule.reason
    return Note(result.outcome, str(kind), "" if repeats_the_rule else reason, result.rule)


def _encoded(column: _Column) -> msgspec.Raw:
    """Test numbers mostly rise by one, so their differences compress to almost nothing."""
    steps = list(map(sub, column.tests, chain([0], column.tests)))
    return msgspec.Raw(msgspec.json.encode([steps, list(column.notes), list(column.centiseconds)]))
