"""Finding the rules that name a test which a person typed."""

from collections.abc import Sequence

from gfxgate import ids
from gfxgate.records import Rule
from gfxgate.rules.match import hides_file, spellings
from gfxgate.text import wildcard


def parts(test: str) -> tuple[str, str, str]:
    """The file, class and name in `file.py::Class::name`. The first two may be left out."""
    test = test.strip()
    file = ids.file_of(test)
    if not file.endswith(".py") and "/" not in file.partition("[")[0]:
        return ("", *ids.split_class(test))
    return (ids.normalize(file), *ids.split_class(ids.name_of(test)))


def naming(rules: Sequence[Rule], test: str) -> list[Rule]:
    """A part that was left out matches anything."""
    return [rule for rule in rules if _names(rule, *parts(test))]


def _names(rule: Rule, file: str, owner: str, name: str) -> bool:
    def fits(pattern: str, text: str) -> bool:
        return not text or (pattern == text if rule.exact else wildcard(pattern, text))

    any_class = "" if rule.exact else "*"
    return (fits(rule.file, file) if file else not hides_file(rule)) and any(
        fits(its_owner or any_class, owner) and fits(its_name, name)
        for written in rule.tests
        for its_owner, its_name in map(ids.split_class, spellings(rule, written))
    )
