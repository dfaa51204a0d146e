"""What `repro` says when it can write no script."""

import re

from gfxgate.investigate.repro.process import Ending
from gfxgate.investigate.repro.programs import Program
from gfxgate.investigate.repro.steps import Order, Refusal, Watched
from gfxgate.processes import deaths
from gfxgate.reports.reproducer import of_call
from gfxgate.results.reproducer import FailedCall
from gfxgate.text import first_line, last_lines

_UNSEEN = (
    "The check does not see compiled kernels, extensions, random numbers, collectives or other "
    "processes, and its waits hide races between streams."
)
_OUT_OF_MEMORY = re.compile("out of memory|can't allocate memory")


class NothingFound(Exception):
    """No script can be written. The message is the answer for the user."""


def no_call_failed(watched: Watched, program: Program, order: Order) -> NothingFound:
    ending, subject = watched.ending, program.subject
    if ending.failed and watched.refusal and watched.refusal.message in ending.output:
        return call_is_invalid(watched.refusal, program)
    if watched.failed and not program.is_test:
        advice = "The program caught that error silently. To get a script, have it print the error."
        return NothingFound("\n".join([*of_call(watched.failed), advice]))
    if not ending.failed:
        return NothingFound(_of_sound_run(watched, program, order))
    end = "stalled" if ending.code is None else deaths.describe(ending.code, ending.output)
    tail = f"{last_lines(ending.output, 25)}\n\n" if program.is_test else ""
    if not ending.progress.calls:
        return NothingFound(f"{tail}Nothing was checked: {subject} {end}, {_no_calls(program)}.")
    return NothingFound(
        f"{tail}No single call explains it: {subject} {end}, and every call that was checked is "
        f"right. The fault may be in {subject} itself, or in errors that add up.\n{_UNSEEN}"
    )


def _of_sound_run(watched: Watched, program: Program, order: Order) -> str:
    ending, subject = watched.ending, program.subject
    end = "was stopped by --time-limit" if ending.out_of_time else "passed"
    if not ending.progress.calls:
        return f"Nothing was checked: {subject} {end}, {_no_calls(program)}.\n{_UNSEEN}"
    answer = f"Nothing found: {subject} {end}, and every call that was checked is right."
    if program.has_failed:
        return f"{answer}\nIt may fail at random, or after other tests: try `gfxgate order`."
    return answer if order.every_call else f"{answer} --every-call checks the rest too."


def _no_calls(program: Program) -> str:
    return f"with no aten call on the {'CPU' if program.device == 'cpu' else 'GPU'}"


def call_is_invalid(refusal: Refusal, program: Program) -> NothingFound:
    place = refusal.at or "it"
    if _OUT_OF_MEMORY.search(refusal.message):
        answer = f"No kernel is at fault: memory runs out where {place} makes this call."
    else:
        answer = (
            f"The fault is in {program.subject} itself: {place} makes a call that a sound wheel "
            "refuses too."
        )
    return NothingFound(
        f"{answer}\n  call       {first_line(refusal.call, 600)}\n  error      {refusal.message}"
    )


def not_reached_again(operator: str, kind: str, message: str, ending: Ending) -> NothingFound:
    when = " within --time-limit" if ending.out_of_time else ""
    advice = "Raise the limit, or make" if ending.out_of_time else "Make"
    return NothingFound(
        f"{operator} {kind}: {message}\nA second run did not reach that call{when}, so its inputs "
        f"are not known. {advice} the program do the same each time, as by seeding it."
    )


def not_verified(failed: FailedCall) -> NothingFound:
    why = (
        "That call also failed when it was made alone, but its script did not show the fault. It "
        "may fail only at times, so try again. If the answer is the same, please report this."
    )
    return NothingFound("\n".join([*of_call(failed), why]))


def no_script_for(failed: FailedCall) -> NothingFound:
    if failed.obstacle:
        why = f"No script can make that call, since {failed.obstacle}."
    else:
        why = (
            "No single call explains it: alone in a new process, with the same inputs, that call "
            "does not fail. It may depend on earlier work, such as a write out of bounds, on the "
            "memory that is free, or on a change that the program makes to torch."
        )
    return NothingFound("\n".join([*of_call(failed), why]))
