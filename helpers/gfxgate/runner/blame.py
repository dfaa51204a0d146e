"""What a worker's exit means, and whose fault a failure is."""

import re

from msgspec.structs import replace

from gfxgate import signs
from gfxgate.errors import BadInput
from gfxgate.options import Options
from gfxgate.processes import deaths
from gfxgate.results.journal import Attempted, Withdrawn
from gfxgate.results.outcomes import FAILURES, Attempt, Outcome
from gfxgate.runner.worker import Kill, Phase, Worker
from gfxgate.text import clip, first_line, last_lines

_USAGE_ERROR = 4
_ABOUT_THE_COMMAND_LINE = re.compile(r": error: |Wrong expression passed to|pytest\.ini")


def finding(worker: Worker, code: int, options: Options, *, first: bool) -> Attempted | None:
    """The attempt to record for the test in flight, or for the file, if the GPU is healthy.

    `first` is whether no file of the run has been collected or attempted yet.
    """
    file = worker.job.task.file
    output, stacks = worker.process.last_output()
    overdue = worker.killed is Kill.OVERDUE

    def against(name: str, outcome: Outcome, message: str, detail: str = stacks) -> Attempted:
        return worker.attempted(name, outcome, message, clip(detail, 16000), clip(output, 8000))

    if said := worker.unusable:
        return against(file, said.outcome, said.message, said.detail)
    if worker.killed and not overdue:
        return None
    ended = f"the process {deaths.describe(code, f'{output} {stacks}')}"
    if worker.test:
        if overdue:
            return against(worker.test, Outcome.TIMED_OUT, f"no result after {options.timeout:g} s")
        return against(worker.test, Outcome.CRASHED, ended)
    if worker.phase is Phase.EXITING:
        crashed = code and not overdue
        return against(file, Outcome.CRASHED, f"after its last test, {ended}") if crashed else None
    if worker.phase is not Phase.IMPORTING:
        if overdue:
            return against(file, Outcome.TIMED_OUT, "the process hung between two tests")
        return against(file, Outcome.CRASHED, f"between two tests, {ended}")
    if overdue:
        message = f"the import took more than {options.startup_timeout:g} s"
        return against(file, Outcome.TIMED_OUT, message)
    if code == 0:
        return against(file, Outcome.SKIPPED, "the file exits with status 0 at import")
    if code == _USAGE_ERROR and "while loading conftest" in output:
        return against(file, Outcome.FAILED, f"conftest.py: {last_lines(output, 1)}")
    if code == _USAGE_ERROR and "ERROR: " in output:
        return against(file, Outcome.FAILED, _usage_error(output, options, first=first))
    return against(file, Outcome.CRASHED, f"at import, {ended}")


def _usage_error(output: str, options: Options, *, first: bool) -> str:
    """Raises BadInput if pytest refuses the user's arguments, which it would for every file."""
    error = output[output.rindex("ERROR: ") :]
    lines = error.splitlines()
    line = next((line for line in lines if ": error: " in line), lines[0])
    complaint = line.rpartition(": error: ")[2].removeprefix("ERROR: ")
    if not (first and (options.pytest_arg or _ABOUT_THE_COMMAND_LINE.search(error))):
        return f"pytest.UsageError: {complaint}"
    arguments = [f"--pytest-arg={argument}" for argument in options.pytest_arg]
    arguments += [f"-k {options.keyword!r}"] if options.keyword else []
    raise BadInput(
        f"pytest refuses {' '.join(arguments) or 'the settings in pytest.ini'}: {complaint}\n"
        "Correct or remove it."
    )


def as_suspect(found: Attempted, fault: str) -> Attempted:
    """The same evidence as a `not-run` attempt, which is never run again."""
    message = f"suspect: it was in flight when {fault}"
    attempt = replace(found.attempt, outcome=Outcome.NOT_RUN, message=message, suspect=True)
    return replace(found, attempt=attempt)


def withdrawn(result: Attempted, reason: str) -> Withdrawn:
    """The event that takes a result back. Its message keeps what the test had said."""
    attempt = result.attempt
    message = ": ".join(filter(None, [reason, first_line(attempt.message)]))
    return Withdrawn(*result.key, attempt.worker, attempt.position, message)


def shows_broken_wheel(attempt: Attempt) -> bool:
    return bool(signs.of_wheel(_error_text(attempt)))


def explanation(attempt: Attempt) -> str:
    """What a failure says about the wheel. A library often prints that, and raises only a code."""
    failed = attempt.outcome in FAILURES
    sign = signs.of_wheel("\n".join([*attempt.messages, attempt.output])) if failed else None
    return f"tests fail because {sign.meaning}. {sign.advice}" if sign else ""


def machine_sign(attempt: Attempt) -> signs.Sign | None:
    return None if shows_broken_wheel(attempt) else signs.of_machine(_error_text(attempt))


def _error_text(attempt: Attempt) -> str:
    """A test may print anything, so its output counts only if the process died after it."""
    if attempt.outcome not in FAILURES:
        return ""
    last_output = last_lines(attempt.output) if attempt.outcome is Outcome.CRASHED else ""
    return "\n".join([*attempt.messages, last_output])
