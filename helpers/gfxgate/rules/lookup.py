"""Finding the rules that name a test which a person typed."""

from collections.abc import Sequence

from gfxgate.ids import normalize
from gfxgate.records import Rule
from gfxgate.rules.match import split_class, wildcard


def parts(test: str) -> tuple[str, str, str]:
    """The file, class and name in `file.py::Class::name`. The first two may be left out."""
    file, _, rest = test.strip().partition("::")
    if not file.endswith(".py") and "/" not in file:
        return ("", *split_class(test.strip()))
    return (normalize(file), *split_class(rest))


def naming(rules: Sequence[Rule], test: str) -> list[Rule]:
    """A part that was left out matches anything."""
    file, owner, name = parts(test)

    def names_it(pattern: str) -> bool:
        its_owner, its_name = split_class(pattern)
        owner_fits = not (owner and its_owner) or wildcard(its_owner, owner)
        return owner_fits and (not name or wildcard(its_name, name))

    return [
        rule
        for rule in rules
        if (wildcard(rule.file, file) if file else "*" not in rule.tests)
        and any(map(names_it, rule.tests))
    ]
