"""The plan: every task of the run, its weight, and the shards that it falls to."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from gfxgate.options import Options
from gfxgate.planning import shards
from gfxgate.planning.sources import tree_digest
from gfxgate.planning.suites import FileSelector
from gfxgate.records import Plan, Rule, Task, digest
from gfxgate.results.durations import Durations, by_task
from gfxgate.results.outcomes import action_of
from gfxgate.rules.match import Matcher, hides_file

STARTUP_SECONDS = 5.0
_SECONDS_PER_LINE = 0.02


def make(
    selector: FileSelector, rules: Sequence[Rule], durations: Durations, hints: Mapping[str, float]
) -> Plan:
    options = selector.options
    matcher = Matcher(rules)
    tasks, left_out = selector.select()
    if options.debug:
        tasks = [task for task in tasks if matcher.about(task.file)]
    measured = by_task(durations)
    if selector.suite.is_users_folder:
        hints = {}  # They are for PyTorch's files, whose names another project may use too.

    def weight(task: Task) -> float:
        if hiding_rule(task, matcher, options) is not None:
            return 0
        if task.key in measured:
            return round(STARTUP_SECONDS + math.fsum(measured[task.key].values()), 3)
        return STARTUP_SECONDS + (
            hints.get(task.file) or _estimate(selector.tree.path_of(task.file))
        )

    tasks = shards.assign(
        [replace(task, weight=weight(task)) for task in tasks], options.num_shards, measured
    )
    # A rule's source is a path, which differs between machines.
    portable_rules = [replace(rule, source="") for rule in rules]
    inputs = [tasks, [options.selection, options.known_failures], portable_rules, durations]
    return Plan(tuple(tasks), left_out, digest(inputs), tree_digest(selector.tree, tasks))


def hiding_rule(task: Task, matcher: Matcher, options: Options) -> int | None:
    """The index of the rule, if any, that keeps a whole file from being imported."""
    indices = [
        index
        for index in matcher.about(task.file, task.variant)
        if hides_file(rule := matcher.rules[index]) and action_of(rule, options) == "skip"
    ]
    return matcher.winner(indices) if indices else None


def _estimate(path: Path) -> float:
    # Lines rather than bytes, so that a checkout with CRLF gives the same plan.
    return round(path.read_bytes().count(b"\n") * _SECONDS_PER_LINE, 3)
