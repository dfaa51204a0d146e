"""Whether a rule applies: its conditions, against the set-up of a run."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass

from gfxgate.records import Rule, Run
from gfxgate.text import wildcard

CONDITIONS = ("family", "os", "torch", "rocm", "python", "suite", "variant")
VERSIONED = ("torch", "rocm", "python")
_CLAUSE = re.compile(r"\s*(==|!=|<=|>=|<|>|)\s*([0-9]{1,9}(?:\.[0-9]{1,9})*)\s*")
_Release = tuple[int, ...]
_OPERATORS: dict[str, Callable[[_Release, _Release], bool]] = {
    "": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}


@dataclass(frozen=True)
class Setup:
    """What rules are judged against. A field that is None fits any condition."""

    family: str | None = None
    targets: tuple[str, ...] = ()
    os: str | None = None
    torch: str | None = None
    rocm: str | None = None
    """Empty without ROCm."""
    python: str | None = None
    suite: str | None = None
    variant: str | None = None
    """Of one test. A whole run has none."""

    @classmethod
    def of(cls, run: Run) -> "Setup":
        chosen = run.options.pytorch_version
        return cls(
            family=run.cell.family,
            targets=tuple(dict.fromkeys(gpu.target for gpu in run.gpus)),
            os=run.cell.os,
            torch=None if chosen == "all" else chosen or run.version,
            rocm=run.wheel.rocm if run.wheel else "",
            python=run.cell.python,
            suite=run.cell.suite,
        )

    def holds(self, condition: str, wanted: str) -> bool:
        """Whether one value of one condition is true here."""
        actual: str | None = getattr(self, condition)
        if actual is None:
            return True
        if condition == "family":
            return any(wildcard(wanted.lower(), name.lower()) for name in (actual, *self.targets))
        return in_range(actual, wanted) if condition in VERSIONED else wildcard(wanted, actual)

    def unmet(self, rule: Rule) -> list[str]:
        """The conditions that keep the rule from applying."""
        return [
            condition
            for condition in CONDITIONS
            if (values := getattr(rule, condition))
            and not any(self.holds(condition, value) for value in values)
        ]

    def admits(self, rule: Rule) -> bool:
        return not self.unmet(rule)


def release(version: str) -> _Release:
    """The leading numbers: (2, 11, 0) for 2.11.0a0+rocm7.12."""
    found = re.match(r"\d+(\.\d+)*", version)
    return tuple(map(int, found[0].split("."))) if found else ()


def series_of(version: str) -> str:
    """`7.2` for `7.2.26015-fc0010cf6a`, which is no PEP 440 version. Empty if it has no number."""
    numbers = release(version)
    return "{}.{}".format(*numbers, 0) if numbers else ""


def clauses(text: str) -> list[tuple[str, _Release]] | None:
    """The parts of a range such as `>=2.9,<2.12`, or None if it is not one."""
    found = [_CLAUSE.fullmatch(part) for part in text.split(",")]
    return [(one[1], release(one[2])) for one in found if one] if all(found) else None


def in_range(version: str, text: str) -> bool:
    """The version is cut, or padded, to as many numbers as each bound has."""
    numbers = release(version)
    return bool(numbers) and all(
        _OPERATORS[sign]((numbers + (0,) * len(bound))[: len(bound)], bound)
        for sign, bound in clauses(text) or []
    )


def ranges(series: set[str], newest: str = "") -> tuple[str, ...]:
    """Join X.Y versions into as few ranges as cover just them. `newest` leaves one open-ended."""
    runs: list[list[str]] = []
    for one in sorted(series, key=release):
        major, minor = release(one)
        if runs and release(runs[-1][-1]) == (major, minor - 1):
            runs[-1].append(one)
        else:
            runs.append([one])

    def written(first: str, last: str) -> str:
        if last == newest:
            return f">={first}"
        return first if first == last else f">={first},<={last}"

    return tuple(written(run[0], run[-1]) for run in runs)


def inherited(rule: Rule, torch: str) -> bool:
    """Whether the rule was written for an older torch, and applies by an open range."""
    bounds = [clause for text in rule.torch for clause in clauses(text) or []]
    series = release(torch)[:2]
    return bool(bounds) and all(bound[:2] < series for _, bound in bounds)


def describe(rule: Rule) -> str:
    parts = [
        f"{name} {' or '.join(values)}" for name in CONDITIONS if (values := getattr(rule, name))
    ]
    return "; ".join(parts) or "everywhere"
