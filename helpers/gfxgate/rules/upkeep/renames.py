"""Following a test that a rule names when PyTorch renames it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gfxgate import ids
from gfxgate.records import Rule
from gfxgate.rules.upkeep import scope
from gfxgate.rules.upkeep.error_text import stable_part
from gfxgate.rules.upkeep.evidence import Evidence, Failure, Observation, by_cell


@dataclass(frozen=True)
class Rename:
    rule: Rule
    old: str
    new: tuple[str, ...]
    keep_old: bool
    """Another cell still has the old test, as a frozen release does."""

    @property
    def names(self) -> tuple[str, ...]:
        """What takes the old name's place in the rule."""
        return (self.old, *self.new) if self.keep_old else self.new

    def __str__(self) -> str:
        fate = "is gone from some cells" if self.keep_old else "is gone"
        return f"{self.old} {fate}, and the new {', '.join(self.new)} fails with the same error"


def find(rules: Sequence[Rule], evidence: Evidence) -> list[Rename]:
    named = evidence.named_by(rules)
    ruled = {(hit.place, test) for hit, tests in named.items() for test in tests}
    renames = []
    for hit, tests in named.items():
        rule = rules[hit.place]
        new: list[str] = []
        still_there = False
        for test in tests:
            applying = (one for one in evidence.of(test) if one.setup.admits(rule))
            for series in by_cell(applying).values():
                if evidence.is_gone(test, series[-1]):
                    new += _successors(evidence, rule, ids.file_of(test), series)
                else:
                    still_there = True
        new = [test for test in dict.fromkeys(new) if (hit.place, test) not in ruled]
        if new and not ids.is_file(tests[0]):
            names = tuple(dict.fromkeys(map(ids.name_of, new)))
            renames.append(Rename(rule, hit.name, names, still_there))
    return renames


def _successors(evidence: Evidence, rule: Rule, file: str, old: list[Observation]) -> Iterator[str]:
    """The tests that came when the old one went, fail as it did, and that the rule may name."""
    after = set(evidence.runs_after(old[-1].source))
    before = set(evidence.sources[old[-1].source.run.cell]) - after
    failures = [one.failure for one in old if one.failure]
    tests = evidence.files[file]
    for test, observations in tests.items():
        applying = [one for one in observations if one.setup.admits(rule)]
        last = next((one for one in reversed(applying) if one.source in after), None)
        if (
            last
            and last.failure
            and not last.failure.excused
            and not ids.is_file(test)
            and not evidence.is_gone(test, last)
            and _same_error(rule, failures, last.failure)
            and not any(one.source in before for one in observations)
            and (rule.action == "flaky" or not any(one.passed for one in applying))
            and (rule.exact or not scope.with_names(Rule(file, (), ""), [test], tests).exact)
        ):
            yield test


def _same_error(rule: Rule, old: Sequence[Failure], new: Failure) -> bool:
    if rule.error:
        return all(map(rule.excuses, new.errors))
    text = stable_part(new.errors[0])
    return bool(text) and any(stable_part(failure.errors[0]) == text for failure in old)
