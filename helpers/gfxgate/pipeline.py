"""The way through, from a request to a verdict. Both front doors come here."""

from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from gfxgate import console, machine, testing, versions
from gfxgate.catalog import Family
from gfxgate.errors import BadInput
from gfxgate.machine import Machine
from gfxgate.provision import host, packages, source
from gfxgate.provision.device import SMOKE
from gfxgate.recording import Draft, Recording
from gfxgate.records import Plan, Run, Source, Stop, Wheel
from gfxgate.request import Request
from gfxgate.results import durations
from gfxgate.results.durations import Durations
from gfxgate.rules.conditions import Setup
from gfxgate.runner import plan
from gfxgate.runner.suites import Selector
from gfxgate.text import count


def run(request: Request) -> Recording:
    """Test a wheel. The recording has the verdict, the results and the folder."""
    recording = Recording(request)

    def work() -> Stop | None:
        with ExitStack() as in_use:
            device, known = _prepare(request, recording, in_use)
            return testing.run_tests(request, device, recording, known)

    recording.keep(work)
    return recording


def install(request: Request) -> None:
    """Get the venv and the source ready for a later run. It needs no GPU."""
    with ExitStack() as in_use:
        _prepare(request, Draft(request), in_use)


def _prepare(request: Request, draft: Draft, in_use: ExitStack) -> tuple[Machine, Durations]:
    environment, family = request.environment()
    with environment.preparing(then_in_use=in_use):
        environment.choose_wheel()
        _learn_choice(draft, environment.wheel, family)
        environment.install_wheel()

        device = machine.describe(request, environment, family)
        _learn_wheel(draft, device)
        if not request.options.install_only:
            device = machine.with_working_gpus(device, request, environment)
            draft.learn(gpus=device.gpus, driver=host.driver())

        draft.learn(source=_source(request, draft.run))
        known = _durations(request, draft.run)
        chosen = draft.run.plan or _plan(request, draft, device, known)

        root = Path(draft.run.source.path) if draft.run.source else None
        names = [task.file for task in chosen.tasks]
        installed = environment.install_test_packages(
            lambda: packages.needs(request.catalog, request.suite, root, names, request.options.pin)
        )
        draft.learn(packages=installed or device.torch.packages)
    return device, known


def _learn_choice(draft: Draft, wheel: Wheel | None, family: Family | None) -> None:
    """So that a run that gets no further still says what it was about."""
    if family and not draft.run.plan:
        draft.learn(wheel=wheel, cell=replace(draft.run.cell, family=family.name))


def _learn_wheel(draft: Draft, device: Machine) -> None:
    run, wheel = draft.run, device.wheel
    if run.plan and run.wheel and (run.wheel != wheel or run.cell.family != device.family.name):
        raise BadInput(
            f"this run began with torch {run.version} on {run.cell.family}, and what is here now "
            f"(torch {wheel.version} on {device.family.name}) is another build. Start a new run."
        )
    channel = run.cell.channel or versions.channel_of(wheel.version)
    cell = replace(run.cell, channel=channel, family=device.family.name, python=device.torch.python)
    draft.learn(wheel=wheel, cell=cell)


def _source(request: Request, run: Run) -> Source | None:
    assert run.wheel
    if request.suite.kind == "bundled":
        return None
    name = run.cell.channel
    channel = request.catalog.channels.get(name) or replace(request.catalog.releases, name=name)
    if run.source and run.source.fetched:
        return source.again(run.source, run.wheel, channel, request.options)
    found = source.obtain(run.wheel, channel, request.options)
    if run.source and run.source.commit != found.commit:
        raise BadInput(f"{found.path} has left commit {run.source.commit}. Check that out again.")
    return found


def _durations(request: Request, run: Run) -> Durations:
    if run.plan:
        kept = Path(request.options.out, "durations.json")
        return durations.read(kept) if kept.is_file() else {}
    return (
        durations.load(Path(request.options.durations), run.cell)
        if request.options.durations
        else {}
    )


def _plan(request: Request, draft: Draft, device: Machine, known: Durations) -> Plan:
    run, options = draft.run, request.options
    rules = tuple(filter(Setup.of(run).admits, request.rules))
    tests = Path(run.source.path, "test") if run.source else SMOKE
    selector = Selector(
        request.suite,
        options,
        tests,
        device.family.kind == "rocm",
        run.cell.python,
        device.backends,
    )
    made = plan.make(selector, rules, known, request.catalog.weights)
    if known and isinstance(draft, Recording):  # --resume must divide files the same way.
        durations.save(draft.folder.path / "durations.json", known)
    draft.learn(rules=rules, plan=made)
    shard = f" in shard {options.shard} of {options.num_shards}" if options.num_shards > 1 else ""
    left_out = f", {len(made.left_out)} left out" if made.left_out else ""
    own = count(len(made.of_shard(options.shard)), "file")
    console.step("plan", f"{own}{shard}{left_out}, {count(len(rules), 'rule')}")
    return made
