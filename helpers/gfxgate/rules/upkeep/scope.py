"""Choosing the names and conditions with which a new rule covers its failures and nothing else."""

import dataclasses
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from msgspec.structs import replace

from gfxgate import ids
from gfxgate.records import Rule
from gfxgate.rules.conditions import VERSIONED, Setup, ranges, series_of
from gfxgate.rules.load import is_name
from gfxgate.rules.match import Matcher

# Tried in this order, so that of two conditions that explain equally, the likelier one wins.
_EXPLANATIONS = ("os", "torch", "python", "suite", "variant", "targets", "rocm")
_FEWEST_FIRST = [
    names
    for size in range(len(_EXPLANATIONS) + 1)
    for names in itertools.combinations(_EXPLANATIONS, size)
]


def with_names(rule: Rule, tests: Sequence[str], others: Iterable[str]) -> Rule:
    """The rule for these tests of its file. It is `exact` if it would match any of the others."""
    names = tuple(dict.fromkeys(map(ids.name_of, tests)))
    if names == ("",):
        return replace(rule, tests=("*",))
    rule = replace(rule, tests=names)
    matched = {test for test, _ in Matcher([rule]).match(rule.file, others)}
    plain = all(is_name(name) and "*" not in rule.file + name for name in names)
    return replace(rule, exact=not plain or not matched.issubset(tests))


def with_conditions(rule: Rule, failing: Iterable[Setup], spared: Iterable[Setup]) -> list[Rule]:
    """The families that fail, and the fewest other conditions that leave out all that is spared.

    If no single rule fits, each set-up gets its own. One that nothing tells apart gets none.
    """
    setups, others = list(dict.fromkeys(map(_by_series, failing))), set(map(_by_series, spared))

    def fitting(own: Sequence[Setup]) -> Iterator[Rule]:
        def spares(narrowed: Rule) -> bool:
            return not any(setup.admits(narrowed) for setup in others)

        if spares(covering(rule, own, _EXPLANATIONS)):  # Or else no fewer conditions do.
            yield next(filter(spares, (covering(rule, own, names) for names in _FEWEST_FIRST)))

    return list(fitting(setups)) or list(
        dict.fromkeys(one for setup in setups for one in fitting([setup]))
    )


@cache
def _by_series(setup: Setup) -> Setup:
    """Conditions name a version's X.Y, so the builds of one series are alike to them."""
    stated = {name: version for name in VERSIONED if (version := getattr(setup, name))}
    series: dict[str, Any] = {name: series_of(version) for name, version in stated.items()}
    return dataclasses.replace(setup, **series)


def covering(rule: Rule, setups: Collection[Setup], names: Sequence[str]) -> Rule:
    """The rule with the family, and each of these conditions, set to the set-ups' values."""
    conditions = {}
    for name in ("family", *names):
        values = {getattr(setup, name) for setup in setups}
        if not all(values):
            continue
        if name == "targets":
            conditions["family"] = tuple(sorted(set(itertools.chain.from_iterable(values))))
        elif name in VERSIONED:
            conditions[name] = ranges(set(map(series_of, values)))
        else:
            conditions[name] = tuple(sorted(values))
    return replace(rule, **conditions)
