"""`run --suite A B`: reading the list of suites, and the options of each."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gfxgate import catalog
from gfxgate.catalog import Catalog
from gfxgate.cli.shared_flags import words
from gfxgate.errors import BadInput
from gfxgate.options import default_of, flags_of
from gfxgate.planning import together
from gfxgate.results.folder import RunFolder


def joined(arguments: list[str]) -> list[str]:
    """Make one word of the suites that follow --suite. The first word that is none is an id."""
    result: list[str] = []
    rest = list(arguments)
    while rest:
        result.append(rest.pop(0))
        if result[-1] in flags_of("suite") and len(rest) > 1 and not rest[1].startswith("-"):
            more = list(itertools.takewhile(catalog.load().suites.__contains__, rest[1:]))
            rest[: 1 + len(more)] = [",".join([rest[0], *more])]
    return result


def named_in(chosen: Mapping[str, Any], settings: Catalog) -> list[str]:
    """The suites that have a folder each below --out. An ordinary run has none."""
    named, out = words([chosen.get("suite", "")]), Path(chosen.get("out", ""))
    begun = []
    if chosen.get("resume") and chosen.get("out") and not RunFolder(out).holds_a_run:
        begun = [name for name in settings.suites if RunFolder(out / name).holds_a_run]
    return list(dict.fromkeys(named or begun)) if begun or len(named) > 1 else []


def flags_for_each(
    suites: list[str], chosen: Mapping[str, Any], settings: Catalog
) -> list[dict[str, Any]]:
    """What each suite's run changes in the command's options, in the order in which they run."""
    if chosen.get("repeat", 1) > 1:
        raise BadInput("--repeat makes runs of one suite. Name one, or drop --repeat.")
    among, budget = [settings.suite(name) for name in suites], chosen.get("budget")
    if budget:  # Time that the short suites do not use passes to PyTorch's.
        among.sort(key=lambda suite: (suite.kind != "bundled", not suite.tree))
    each = []
    for suite in among:
        own = {name: default_of(name) for name in together.options_not_for(suite, among)}
        if budget and "budget" in own:
            own["time_limit"] = min(budget, chosen.get("time_limit") or budget)
        if chosen.get("out"):
            own["out"] = str(Path(chosen["out"], suite.name))
        each.append(own | {"suite": suite.name})
    return each
