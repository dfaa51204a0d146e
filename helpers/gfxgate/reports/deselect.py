"""deselect.txt: the whole ids that rules kept from running."""

from collections import defaultdict
from collections.abc import Iterable

from gfxgate.results.outcomes import Outcome, Result, RuleNote
from gfxgate.text import printable

_HEADER = """\
# Whole test ids, relative to test/. To apply them under plain pytest:
#   PYTHONPATH="$(gfxgate plugin-path)" pytest -p gfxgate_deselect --deselect-file=deselect.txt
"""


def render(results: Iterable[Result]) -> str:
    hidden: defaultdict[RuleNote, dict[str, None]] = defaultdict(dict)
    for result in results:
        if result.rule and result.outcome is Outcome.DESELECTED:
            hidden[result.rule][result.id] = None
    lines = []
    for rule, ids in hidden.items():
        comment = printable(" ".join(f"{rule.reason} ({rule.source}) {rule.issue}".split()))
        lines += [f"\n# {comment}\n", *(f"{test}\n" for test in ids)]
    return _HEADER + "".join(lines)
