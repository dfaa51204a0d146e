"""Prints what --dry-run found would be installed, fetched and run."""

from gfxgate import console, ids
from gfxgate.checkout import fetch
from gfxgate.pipeline import steps
from gfxgate.pipeline.steps import Prepared
from gfxgate.planning import plan
from gfxgate.records import Plan, Run, label
from gfxgate.request import Request
from gfxgate.rules.match import Matcher
from gfxgate.text import count
from gfxgate.tree import TestTree


def show(request: Request, prepared: Prepared) -> None:
    run, tree = prepared.run, steps.tree_of(prepared.run, request)
    _show_installation(request, prepared)
    if run.plan and tree:
        _show_plan(run, run.plan, tree)
    else:
        _show_fetch(request, run)


def _show_installation(request: Request, prepared: Prepared) -> None:
    run, environment = prepared.run, prepared.environment
    if not environment.installs:
        console.say(f"Would use torch {run.version} in {environment.path}, and install nothing.")
        return
    verb = "reuse" if environment.has_wheel else "install"
    console.say(f"Would {verb} torch {run.version} for {run.cell.family} in {environment.path},")
    packages = request.suite.packages or request.catalog.packages.always
    console.say(f"with {', '.join(packages)}, and any more that the chosen files need.")


def _show_fetch(request: Request, run: Run) -> None:
    options = request.options
    repositories = fetch.repositories(steps.channel_of(run, request), options)
    what = options.ref or "the commit that built the wheel"
    console.say(f"Would fetch {what} from {' or '.join(repositories)}.")
    names = [
        ids.normalize(name) if ids.file_of(name) else ids.name_of(name)
        for name in options.include + options.ids or request.suite.files
    ]
    unlisted = "Would run the files that the checkout lists; --pytorch-dir shows them."
    console.say("Would run:" if names else unlisted)
    for name in names:
        if name not in map(ids.normalize, options.exclude):
            console.say(f"  {name}")


def _show_plan(run: Run, made: Plan, tree: TestTree) -> None:
    options, rules = run.options, run.rules
    matcher, left_out, lines = Matcher(rules), dict(made.left_out), []
    for task in made.of_shard(options.shard):
        share = task.shares[options.shard - 1]
        if (index := plan.hiding_rule(task, matcher, options)) is not None:
            left_out[task.file] = f"{rules[index].source}: {rules[index].reason}"
        else:
            part = f" ({share:.0%} of it)" if share < 1 else ""
            lines += [f"  {label(name, task.variant)}{part}" for name in task.ids or [task.file]]
    console.say(f"Would run from {tree.tests}, under {count(len(rules), 'rule')}:")
    console.say("\n".join(lines) or "  nothing")
    if left_out:
        console.say("Would leave out:")
        console.say("\n".join(f"  {name}: {reason}" for name, reason in left_out.items()))
