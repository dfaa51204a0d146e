"""From a program that fails to a verified script for one aten call."""

import re
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from gfxgate import console, files
from gfxgate.investigate import without_gfxgate
from gfxgate.investigate.repro import verifying
from gfxgate.investigate.repro.programs import Program
from gfxgate.investigate.repro.steps import Order, Steps, Watched
from gfxgate.masking import is_secret
from gfxgate.processes import deaths
from gfxgate.reports.reproducer import of_call
from gfxgate.results import reproducer
from gfxgate.results.reproducer import FailedCall, Reproducer
from gfxgate.text import count, duration, first_line, last_lines

_OF_THE_HARNESS = re.compile(r"PYTORCH_(TEST|HYPOTHESIS)|TORCH(INDUCTOR|DYNAMO|_SERIALIZATION)")
_UNSEEN = (
    "The check does not see compiled kernels, extensions, random numbers, collectives or other "
    "processes, and its waits hide races between streams."
)


@dataclass(frozen=True)
class Limits:
    timeout: float
    """The seconds after which a call counts as hanging."""
    time_limit: float
    """The seconds after which the program is stopped, or 0."""
    every_call: bool


class NothingFound(Exception):
    """No script can be written. The message is the answer for the user."""


def reproduce(program: Program, limits: Limits, out: Path) -> Reproducer:
    """Write a script in `out`, once it has failed in a new process."""
    work = Path(tempfile.mkdtemp(prefix="gfxgate-"))
    try:
        steps = Steps(work, program, Order(program.device, limits.every_call, limits.timeout))
        fault = _fault(steps, program, limits)
        console.step("found", f"{fault.title}; shrinking the call")
        return _script(
            steps, replace(program, environ={**program.environ, **fault.variables}), fault, out
        )
    finally:
        files.remove_tree(work)


def _fault(steps: Steps, program: Program, limits: Limits) -> FailedCall:
    """The first call that fails. One that kills the process is captured in a second run."""
    watched = steps.watch(limits.time_limit)
    console.step("checked", _cost(watched))
    fault, ending = watched.fault, watched.ending
    if fault and fault.kind == "wrong":
        return fault
    # An error that the program caught and survived may be one that it expects.
    failed = ending.code != 0 and not ending.out_of_time
    if watched.lost and failed:
        name, kind, message = watched.lost.name, "raises", watched.lost.message
    elif ending.in_flight and failed:
        name, kind, message = ending.in_flight, ending.kind, ending.description(limits.timeout)
    elif fault and failed and fault.message in ending.output:
        return fault
    else:
        raise NothingFound(_without_fault(watched, program, limits))
    operator = f"aten.{name.partition('#')[0]}"
    console.step("again", f"{operator} {kind}; running up to that call, to save its inputs")
    if fault := steps.capture_before(name, kind, message):
        return fault
    raise NothingFound(
        f"{operator} {kind}: {message}\nA second run did not reach that call, so its inputs are "
        "not known. Make the program do the same each time, as by seeding it."
    )


def _cost(watched: Watched) -> str:
    progress = watched.ending.progress
    return (
        f"{progress.checked:,} of {count(progress.calls, 'aten call')} in "
        f"{duration(watched.ending.seconds)}; the references took {duration(progress.seconds)}"
    )


def _without_fault(watched: Watched, program: Program, limits: Limits) -> str:
    ending, refused, subject = watched.ending, watched.refused, program.subject
    device = "the CPU" if program.device == "cpu" else "the GPU"
    if ending.code == 0 or ending.out_of_time:
        end = "was stopped by --time-limit" if ending.out_of_time else "passed"
        if not ending.progress.calls:
            return f"Nothing was checked: {subject} {end}, with no aten call on {device}. {_UNSEEN}"
        found = f"Nothing found: {subject} {end}, and every call that was checked is right."
        if program.has_failed:
            return f"{found}\nIt may fail at random, or after other tests: try `gfxgate order`."
        return found + " --every-call checks the rest too." * (not limits.every_call)
    if refused and refused.message in ending.output:
        return (
            f"The fault is in {subject} itself: {refused.at} makes a call that a sound wheel "
            f"refuses too.\n  call: {first_line(refused.call, 500)}\n  error: {refused.message}"
        )
    if ending.code is None:
        end = f"made no call for {limits.timeout:g} s"
    else:
        end = deaths.describe(ending.code, ending.output)
    tail = "" if program.shows_output else f"{last_lines(ending.output, 25)}\n\n"
    return (
        f"{tail}No single call explains it: {subject} {end}, and every call that was checked is "
        f"right. The fault may be in {subject} itself, or in errors that add up. {_UNSEEN}"
    )


def _script(steps: Steps, program: Program, fault: FailedCall, out: Path) -> Reproducer:
    described = "\n".join(of_call(fault))
    if fault.obstacle:
        raise NothingFound(f"{described}\nNo script can make that call, since {fault.obstacle}.")
    header = [
        f"{fault.title} with torch {first_line(fault.torch)} on {first_line(fault.device)}.",
        "This script exits 1 if the fault is there, and 0 if it is not.",
    ]
    search = steps.search(program, header)
    for draft in search.drafts:
        folder = steps.work / draft.folder
        if verified := verifying.run(program, folder / reproducer.SCRIPT, steps.order.timeout):
            found = Reproducer(
                msgspec.structs.replace(fault, variables=_worth_showing(fault)),
                call=draft.call,
                facts=draft.facts,
                workarounds=search.workarounds,
                script=files.read_text(folder / reproducer.SCRIPT),
                says=verified.says,
                commands=verified.commands,
                has_data=(folder / reproducer.DATA).exists(),
            )
            _publish(folder, out)
            return found
    raise NothingFound(
        f"{described}\nNo single call explains it: alone in a new process, with the same inputs, "
        "that call does not fail. It may depend on earlier work, such as a write out of bounds, "
        "on the memory that is free, or on a change that the program makes to torch."
    )


def _worth_showing(fault: FailedCall) -> dict[str, str]:
    """The variables that steer torch or ROCm, and would do so on another machine."""
    return {
        name: value
        for name, value in sorted(fault.variables.items())
        if without_gfxgate.holds_anywhere(name, value)
        and not (is_secret(name) or _OF_THE_HARNESS.match(name))
    }


def _publish(folder: Path, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    (out / reproducer.DATA).unlink(missing_ok=True)
    for name in (reproducer.SCRIPT, reproducer.DATA):
        if (folder / name).exists():
            shutil.move(folder / name, out / name)
