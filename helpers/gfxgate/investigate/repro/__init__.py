"""From a program that fails to a verified script for one aten call."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from gfxgate import console, files
from gfxgate.investigate import without_gfxgate
from gfxgate.investigate.repro import answers, verifying
from gfxgate.investigate.repro.process import Ending
from gfxgate.investigate.repro.programs import Program
from gfxgate.investigate.repro.steps import Order, Steps
from gfxgate.masking import is_secret
from gfxgate.processes import deaths
from gfxgate.results.reproducer import DATA, SCRIPT, FailedCall, Reproducer
from gfxgate.text import count, duration, first_line

_OF_THE_HARNESS = re.compile(r"PYTORCH_(TEST|HYPOTHESIS)|TORCH(INDUCTOR|DYNAMO|_SERIALIZATION)")


def reproduce(
    program: Program, out: Path, *, timeout: float, time_limit: float, every_call: bool
) -> Reproducer:
    """Write a script in `out` once it has failed in a new process, or raise NothingFound.

    A call hangs if it takes `timeout` seconds. The program is stopped after `time_limit`, unless
    that is 0.
    """
    work = Path(tempfile.mkdtemp(prefix="gfxgate-"))
    try:
        steps = Steps(work, program, Order(program.device, every_call, timeout), time_limit)
        failed = _first_failed_call(steps)
        if failed.obstacle:
            raise answers.no_script_for(failed)
        console.step("found", f"{failed.title}; shrinking the call")
        found, folder = _verified_script(steps, failed)
        _publish(found, folder, out)
        return found
    finally:
        files.remove_tree(work)


def _first_failed_call(steps: Steps) -> FailedCall:
    watched = steps.watch()
    failed, ending = watched.failed, watched.ending
    console.step("checked", _cost(ending))
    if failed and failed.kind == "wrong":
        return failed
    # A test may expect the error that it survives. A server prints one, and takes the next request.
    if ending.failed or not steps.program.is_test:
        if watched.lost:
            return _captured_before(steps, watched.lost.name, "raises", watched.lost.message)
        if ending.failed and (name := ending.progress.in_flight):
            return _captured_before(steps, name, ending.kind, _death(ending, steps.order.timeout))
        if failed and failed.message in ending.output:
            return failed
    raise answers.no_call_failed(watched, steps.program, steps.order)


def _cost(ending: Ending) -> str:
    progress = ending.progress
    return (
        f"{progress.checked:,} of {count(progress.calls, 'aten call')} in "
        f"{duration(ending.seconds)}; the references took {duration(progress.seconds)}"
    )


def _death(ending: Ending, timeout: float) -> str:
    if ending.code is None:
        return f"it did not return within {timeout:g} s"
    return f"the process {deaths.describe(ending.code, ending.output)}"


def _captured_before(steps: Steps, name: str, kind: str, message: str) -> FailedCall:
    """The inputs of a call that ends its process are saved in a second run."""
    operator = f"aten.{name.partition('#')[0]}"
    console.step("again", f"{operator} {kind}; running up to that call, to save its inputs")
    again = steps.capture_before(name, kind, message)
    if not (again.failed and (again.failed.kind, again.failed.message) == (kind, message)):
        raise answers.not_reached_again(operator, kind, message, again.ending)
    if again.refusal and again.refusal.call == again.failed.call:
        raise answers.call_is_invalid(again.refusal, steps.program)
    return again.failed


def _verified_script(steps: Steps, failed: FailedCall) -> tuple[Reproducer, Path]:
    """The smallest script that fails in a new process, and the folder that holds it."""
    shown = replace(failed, variables=_worth_showing(failed))
    search = steps.search(failed.variables, list(map(first_line, _header(shown))))
    for draft in search.drafts:
        folder = steps.work / draft.folder
        verified = verifying.run(steps.program, failed, folder / SCRIPT, steps.order.timeout)
        if verified:
            return Reproducer(
                shown,
                call=draft.call,
                script=files.read_text(folder / SCRIPT),
                says=verified.says,
                facts=draft.facts,
                workarounds=search.workarounds,
                commands=verified.commands,
                has_data=(folder / DATA).exists(),
            ), folder
    raise answers.not_verified(failed) if search.drafts else answers.no_script_for(failed)


def _header(failed: FailedCall) -> Iterator[str]:
    yield f"{failed.title}."
    yield f"It was found with torch {failed.torch} on {failed.device}."
    if pairs := [f"{name}={value}" for name, value in failed.variables.items()]:
        yield f"These variables were set: {' '.join(pairs)}"
    yield "This script exits 1 if the fault is there, and 0 if it is not."


def _worth_showing(failed: FailedCall) -> dict[str, str]:
    """The variables that steer torch or ROCm, and would do so on another machine."""
    return {
        name: value
        for name, value in sorted(failed.variables.items())
        if without_gfxgate.holds_anywhere(name, value)
        and not (is_secret(name) or _OF_THE_HARNESS.match(name))
    }


def _publish(found: Reproducer, folder: Path, out: Path) -> None:
    found.save(out)
    (out / DATA).unlink(missing_ok=True)
    for name in (SCRIPT, DATA) if found.has_data else (SCRIPT,):
        shutil.move(folder / name, out / name)
