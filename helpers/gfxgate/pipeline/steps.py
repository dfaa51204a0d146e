"""The steps before the tests. Each takes the record of the run, and returns a fuller one."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime, timezone

from msgspec.structs import replace

import gfxgate
from gfxgate import console, versions
from gfxgate.catalog import Channel, Family
from gfxgate.checkout import fetch
from gfxgate.errors import BadInput
from gfxgate.install import packages
from gfxgate.install.environment import Environment
from gfxgate.pipeline.device import Machine
from gfxgate.planning import plan, sources
from gfxgate.planning.suites import FileSelector
from gfxgate.records import Run, Wheel
from gfxgate.request import Request
from gfxgate.results.durations import Durations
from gfxgate.results.recent import Recent
from gfxgate.rules.conditions import Setup
from gfxgate.text import count
from gfxgate.tree import TestTree


@dataclass(frozen=True)
class Prepared:
    """All that the workers need."""

    run: Run
    machine: Machine
    environment: Environment
    durations: Durations
    recent: Recent = field(default_factory=dict)


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds")


def begin(request: Request) -> Run:
    """A new record, or that of the run being resumed without its ending."""
    new = Run(cell=request.cell, started=now())
    return replace(
        request.previous or new,
        verdict=new.verdict,
        reason=new.reason,
        stop=None,
        finished="",
        gfxgate=gfxgate.__version__,
        options=request.options.redacted(),
    )


def with_wheel(run: Run, wheel: Wheel | None, family: Family | None) -> Run:
    """The chosen wheel, so that a run that cannot install it still names it."""
    if run.plan or not family:
        return run
    return replace(run, wheel=wheel, cell=replace(run.cell, family=family.name))


def with_torch(run: Run, machine: Machine) -> Run:
    """What the installed torch says of itself."""
    wheel, family = machine.wheel, machine.family.name
    if run.plan and run.wheel and not (run.wheel.sha256 and wheel.sha256):
        wheel = replace(wheel, sha256=run.wheel.sha256)  # An unknown hash is no difference.
    if run.plan and run.wheel and (run.wheel != wheel or run.cell.family != family):
        raise BadInput(
            f"this run began with torch {run.version} on {run.cell.family}, and what is here now "
            f"(torch {wheel.version} on {family}) is another build. Start a new run."
        )
    channel = run.cell.channel or versions.channel_of(wheel.version)
    cell = replace(run.cell, channel=channel, family=family, python=machine.torch.python)
    return replace(run, wheel=wheel, cell=cell)


def with_source(run: Run, request: Request, in_use: ExitStack) -> Run:
    """The checkout. A suite with tests of its own needs none, and --dry-run fetches none."""
    assert run.wheel
    options, channel = request.options, channel_of(run, request)
    if request.suite.tree or (options.dry_run and not options.pytorch_dir):
        return run
    if run.source and run.source.fetched:
        found = fetch.again(run.source, run.wheel, channel, options)
    else:
        found = fetch.obtain(run.wheel, channel, options)
    if run.source and run.source.commit not in ("", found.commit):
        raise BadInput(f"{found.path} has left commit {run.source.commit}. Check that out again.")
    in_use.enter_context(fetch.in_use(found))
    return replace(run, source=found)


def channel_of(run: Run, request: Request) -> Channel:
    name, catalog = run.cell.channel, request.catalog
    return catalog.all_channels.get(name) or replace(catalog.releases, name=name)


def tree_of(run: Run, request: Request) -> TestTree | None:
    """The run's tests. None under --dry-run, if they would have to be fetched."""
    return run.source.tree if run.source else request.suite.tree


def with_plan(run: Run, request: Request, machine: Machine, seconds: Durations) -> Run:
    """The rules that apply and the files to run. A resumed run keeps those that it began with."""
    options, tree = request.options, tree_of(run, request)
    # An upgrade changes gfxgate's own tests, and must not keep a run from being finished.
    if (
        run.plan
        and tree
        and request.suite.kind != "bundled"
        and run.plan.tree_digest not in ("", sources.tree_digest(tree, run.plan.tasks))
    ):
        raise BadInput(
            f"the tests in {tree.tests} were edited after this run began. "
            "Undo the edits, or start a new run with another --out."
        )
    if run.plan or not tree:
        return run
    rules = tuple(filter(Setup.of(run).admits, request.rules))
    selector = FileSelector(
        request.suite,
        options,
        tree,
        machine.family.kind == "rocm",
        run.cell.python,
        machine.backends,
        tuple(gpu.target for gpu in run.gpus),
    )
    made = plan.make(selector, rules, seconds, request.catalog.weights)
    shard = f" in shard {options.shard} of {options.num_shards}" if options.num_shards > 1 else ""
    left_out = f", {len(made.left_out)} left out" if made.left_out else ""
    own = count(len(made.of_shard(options.shard)), "file")
    console.step("plan", f"{own}{shard}{left_out}, {count(len(rules), 'rule')}")
    return replace(run, rules=rules, plan=made)


def with_packages(run: Run, request: Request, machine: Machine, environment: Environment) -> Run:
    """Install what the planned files import."""
    tree = tree_of(run, request)
    if not (run.plan and tree):
        return run
    names = [task.file for task in run.plan.tasks]
    installed = environment.install_test_packages(
        lambda: packages.needs(request.catalog, request.suite, tree, names, request.options.pin),
        machine.prober.environ,
    )
    return replace(
        run,
        packages=installed.versions or machine.torch.packages,
        unavailable=installed.unavailable,
        venv=str(environment.path),
    )
