"""Which of a command's options hold for each of its suites, when it has several."""

from collections.abc import Sequence

from gfxgate.catalog import Suite

_NAME_TESTS = ("ids", "include", "exclude", "keyword", "variant")


def options_not_for(suite: Suite, among: Sequence[Suite]) -> list[str]:
    """Names are those of PyTorch's tests if any suite has those. A bundled suite is short, and
    runs whole beside one that is sampled."""
    names = list(_NAME_TESTS) if suite.tree and not all(one.tree for one in among) else []
    if suite.kind == "bundled" and not all(one.kind == "bundled" for one in among):
        names.append("budget")
    return names
