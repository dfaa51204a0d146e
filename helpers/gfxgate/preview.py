"""--dry-run: what would be installed, fetched and run."""

from pathlib import Path

from msgspec.structs import replace

from gfxgate import console, machine
from gfxgate.catalog import Family
from gfxgate.provision import source
from gfxgate.provision.device import SMOKE
from gfxgate.provision.environment import Given, Managed
from gfxgate.records import THIS_OS, Wheel, label
from gfxgate.request import Request
from gfxgate.results import durations
from gfxgate.rules.conditions import Setup
from gfxgate.rules.match import Matcher
from gfxgate.runner import plan
from gfxgate.runner.suites import Selector, normalize
from gfxgate.text import count
from gfxgate.versions import rocm_of


def show(request: Request) -> None:
    options = request.options
    if options.venv:
        device = machine.describe(request, Given(Path(options.venv)), request.family)
        wheel, family, python, backends = (
            device.wheel,
            device.family,
            device.torch.python,
            device.backends,
        )
        console.say(f"Would use torch {wheel.version} in {options.venv}, and install nothing.")
    else:
        family, python = request.detected_family(), options.python
        wheel = _show_installation(request, family)
        backends = ("test", "gloo") if family.kind == "cpu" else ("test", "nccl", "gloo")

    if request.suite.kind == "bundled" or options.pytorch_dir:
        setup = Setup(
            family.name,
            family.targets,
            THIS_OS,
            wheel.version,
            rocm_of(wheel.version),
            python,
            options.suite,
        )
        tests = SMOKE if request.suite.kind == "bundled" else Path(options.pytorch_dir, "test")
        _show_plan(
            request,
            Selector(request.suite, options, tests, family.kind == "rocm", python, backends),
            setup,
        )
        return
    channel = request.catalog.channels.get(options.torch, request.catalog.releases)
    what = options.ref or "the commit that built the wheel"
    console.say(f"Would fetch {what} from {' or '.join(source.repositories(channel, options))}.")
    names = [normalize(name) for name in options.include + options.ids or request.suite.files]
    unlisted = "Would run the files that the checkout lists; --pytorch-dir shows them."
    console.say("Would run:" if names else unlisted)
    for name in names:
        if name not in map(normalize, options.exclude):
            console.say(f"  {name}")


def _show_installation(request: Request, family: Family) -> Wheel:
    environment = Managed(request.venv_path(family), request.wanted(family), request.options)
    environment.choose_wheel()
    assert environment.wheel
    verb = "reuse" if environment.up_to_date else "install"
    console.say(
        f"Would {verb} torch {environment.wheel.version} for {family.name} in {environment.path},"
    )
    packages = request.suite.packages or request.catalog.packages.always
    console.say(f"with {', '.join(packages)}, and any more that the chosen files need.")
    return environment.wheel


def _show_plan(request: Request, selector: Selector, setup: Setup) -> None:
    options = request.options
    rules = list(filter(setup.admits, request.rules))
    cell = replace(request.cell, family=setup.family or "", python=selector.python)
    known = durations.load(Path(options.durations), cell) if options.durations else {}
    made = plan.make(selector, rules, known, request.catalog.weights)
    matcher, left_out, lines = Matcher(rules), dict(made.left_out), []
    for task in made.of_shard(options.shard):
        share = task.shares[options.shard - 1]
        if (place := plan.hiding_rule(task, matcher, options)) is not None:
            left_out[task.file] = f"{rules[place].source}: {rules[place].reason}"
        else:
            part = f" ({share:.0%} of it)" if share < 1 else ""
            lines += [f"  {label(name, task.variant)}{part}" for name in task.ids or [task.file]]
    console.say(f"Would run from {selector.tests}, under {count(len(rules), 'rule')}:")
    console.say("\n".join(lines) or "  nothing")
    if left_out:
        console.say("Would leave out:")
        console.say("\n".join(f"  {name}: {reason}" for name, reason in left_out.items()))
