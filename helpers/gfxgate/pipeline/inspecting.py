"""A run of the inspect suite: it installs a build, reads its files and records the findings."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec.structs import replace

from gfxgate import console, ids, inspection, versions
from gfxgate.catalog import Family
from gfxgate.errors import BadInput, StopKind
from gfxgate.inspection.model import TORCH, Build, DamagedFile, Finding, Status
from gfxgate.pipeline import host, steps
from gfxgate.pipeline.recording import Recording
from gfxgate.records import Plan, Run, Stop, Task, Wheel, digest
from gfxgate.request import Request
from gfxgate.results import journal
from gfxgate.results.outcomes import Attempt, Outcome
from gfxgate.rules.conditions import Setup
from gfxgate.runner import messages
from gfxgate.runner.intake import Intake

FILE = "inspect.py"
"""Each check is recorded as a test of this file, so that rules, baselines and history apply."""
_OUTCOMES = {
    Status.MISSING: Outcome.FAILED,
    Status.UNKNOWN: Outcome.NOT_RUN,
    Status.NOT_CHECKED: Outcome.SKIPPED,
    Status.NOT_BUILT: Outcome.SKIPPED,
    Status.PRESENT: Outcome.PASSED,
}


def install(
    request: Request,
    in_use: ExitStack,
    chosen: Callable[[Wheel | None, Family], object] = lambda *_: None,
) -> Path:
    """Install the build, and never import it. `in_use` holds the lock on the venv."""
    environment, family = request.with_options(install_only=True).environment()
    if not family:
        raise BadInput("an inspection has no GPU to tell its family. Give --family.")
    with environment.preparing(then_in_use=in_use):
        chosen(environment.choose_wheel(), family)
        environment.install_wheel()
    return environment.path


def dry_run(request: Request, in_use: ExitStack) -> None:
    console.say(f"Would inspect the files in {install(request, in_use)}, and run no test.")


def run(request: Request, recording: Recording) -> Stop | None:
    def save_choice(wheel: Wheel | None, family: Family) -> None:
        recording.save(steps.with_wheel(recording.run, wheel, family))

    recording.save(host.recorded(recording.run))
    host.check_disks(request.options)
    with ExitStack() as in_use:
        path = install(request, in_use, save_choice)
        try:
            build = inspection.read([path])
        except DamagedFile as error:
            return Stop(StopKind.BROKEN_WHEEL, str(error))
    recording.save(_with_plan(_with_build(recording.run, build, path), request))
    family = request.family or request.catalog.family(recording.run.cell.family)
    found = inspection.examine(build, family, request.catalog.inspection)
    _record(recording, dict(_attempts(found.findings)))
    return None


def _with_build(run: Run, build: Build, path: Path) -> Run:
    torch = build.packages.get(TORCH)
    if not torch or not versions.is_version(torch.version):
        raise BadInput(f"no torch is installed in {path}. Check --venv.")
    wheel = replace(run.wheel or Wheel(torch.version), rocm=versions.rocm_of(torch.version))
    if wheel.version != torch.version and run.plan:
        raise BadInput(f"this run began with torch {run.version}. Start a new run.")
    return replace(
        run,
        wheel=wheel,
        cell=replace(run.cell, channel=run.cell.channel or versions.channel_of(wheel.version)),
        packages={name: package.version for name, package in build.packages.items()},
        venv=str(path),
    )


def _with_plan(run: Run, request: Request) -> Run:
    """The first shard makes all checks."""
    if run.plan:
        return run
    options = request.options
    named = tuple(
        ids.normalize(name) for name in options.ids + options.include if ids.name_of(name)
    )
    task = Task(FILE, shares=(1,) + (0,) * (options.num_shards - 1), ids=named)
    rules = tuple(filter(Setup.of(run).admits, request.rules))
    return replace(run, rules=rules, plan=Plan((task,), digest=digest(task)))


def _attempts(findings: Iterable[Finding]) -> Iterator[tuple[str, Attempt]]:
    by_id: dict[str, list[Finding]] = {}
    for one in findings:
        parameters = "-".join(filter(None, (one.component, one.target)))
        name = f"test_{one.check.name.lower()}[{parameters}]"
        by_id.setdefault(ids.join(FILE, name), []).append(one)
    for test, own in by_id.items():
        worst = min((one.status for one in own), key=lambda status: status.rank)
        first, *others = (one.message for one in own if one.status is worst)
        detail = "\n".join([first, *others]) if worst is Status.MISSING else ""
        more = tuple(filter(None, others))
        yield test, Attempt(_OUTCOMES[worst], message=first, detail=detail, other_messages=more)


def _record(recording: Recording, attempts: dict[str, Attempt]) -> None:
    ledger, intake = recording.begin_tests(), Intake(recording.run, {})
    with closing(journal.Writer(recording.folder.journal)) as writer:

        def add(event: journal.Event) -> None:
            ledger.apply(event)
            writer.add(event)

        for task in ledger.tasks:
            found = messages.Collected(list(attempts), others=[], serial=[], speedups=[])
            for event in intake.admit(task, found, ledger.collected.get(task.key)):
                add(event)
            for key in ((test, "") for test in ledger.collected[task.key].ids):
                if key[0] in attempts and not (key in ledger.attempts or ledger.is_deselected(key)):
                    add(journal.Attempted(*key, attempts[key[0]]))
    ledger.events_on_disk = ledger.events
