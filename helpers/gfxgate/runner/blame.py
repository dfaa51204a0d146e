"""What a worker's end means, and whose fault it was."""

import time

from msgspec.structs import replace

from gfxgate.errors import BadInput
from gfxgate.options import Options
from gfxgate.processes import deaths
from gfxgate.results.journal import Attempted
from gfxgate.results.outcomes import Attempt, Outcome
from gfxgate.runner.worker import Kill, Phase, Worker
from gfxgate.text import clip, last_lines

_USAGE_ERROR = 4


def finding(worker: Worker, code: int, options: Options) -> Attempted | None:
    """What to hold against the test in flight, or against the file, if the GPU proves sound."""
    assert worker.job
    task = worker.job.task
    output, stacks = worker.transcript.last_words()
    overdue = worker.killed is Kill.OVERDUE

    def against(name: str, outcome: Outcome, message: str, detail: str = stacks) -> Attempted:
        seconds = round(time.monotonic() - worker.since, 3)
        told = clip(detail, 16000), clip(output, 8000)
        attempt = Attempt(outcome, seconds, worker.name, worker.tests_run, message, *told)
        return Attempted(name, task.variant, attempt)

    if said := worker.unusable:
        return against(task.file, said.outcome, said.message, said.detail)
    if worker.killed and not overdue:
        return None
    ended = f"the process {deaths.describe(code, f'{output} {stacks}')}"
    if worker.test:
        if overdue:
            return against(worker.test, Outcome.TIMED_OUT, f"no result after {options.timeout:g} s")
        return against(worker.test, Outcome.CRASHED, ended)
    if worker.phase is Phase.EXITING:
        crashed = code and not overdue
        return (
            against(task.file, Outcome.CRASHED, f"after its last test, {ended}")
            if crashed
            else None
        )
    if worker.phase is not Phase.IMPORTING:
        if overdue:
            return against(task.file, Outcome.TIMED_OUT, "the process hung between two tests")
        return against(task.file, Outcome.CRASHED, f"between two tests, {ended}")
    if overdue:
        message = f"the import took more than {options.startup_timeout:g} s"
        return against(task.file, Outcome.TIMED_OUT, message)
    if code == 0:
        return against(task.file, Outcome.SKIPPED, "the file exits with status 0 at import")
    if code == _USAGE_ERROR and "while loading conftest" in output:
        return against(task.file, Outcome.FAILED, f"conftest.py: {last_lines(output, 1)}")
    if code == _USAGE_ERROR and "ERROR: " in output:
        raise _refusal(output, options)
    return against(task.file, Outcome.CRASHED, f"at import, {ended}")


def as_suspect(found: Attempted, fault: str) -> Attempted:
    """The same evidence, with the blame taken off."""
    message = f"suspect: it was in flight when {fault}"
    attempt = replace(found.attempt, outcome=Outcome.NOT_RUN, message=message, suspect=True)
    return replace(found, attempt=attempt)


def _refusal(output: str, options: Options) -> BadInput:
    given = [f"--pytest-arg={argument}" for argument in options.pytest_arg]
    given += [f"-k {options.keyword!r}"] if options.keyword else []
    said = output[output.rindex("ERROR: ") :].splitlines()
    complaint = next((line for line in said if ": error: " in line), said[0])
    return BadInput(
        f"pytest refuses {' '.join(given) or 'the settings in pytest.ini'}: "
        f"{complaint.rpartition(': error: ')[2].removeprefix('ERROR: ')}\nMend or drop that."
    )
