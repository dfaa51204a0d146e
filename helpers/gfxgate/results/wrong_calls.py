"""Reads the failures of gfxgate's own check of a call, and finds what several have in common."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_WRONG_NUMBER = re.compile(r"(?:\w+\.)*WrongResult: ")
_CALL = re.compile(
    r"(?P<operator>aten\.\w+) gave a wrong result\n"
    r"call: (?P<call>.*)\noutput: (?P<output>.*)\nerror: (?P<error>.*)\ntraits: (?P<traits>.*)"
)
# Nearly every call has this trait, so sharing it says nothing.
_USUAL = ("forward",)


class WrongCall(NamedTuple):
    operator: str
    call: str
    """The overload, with each tensor's type, shape and strides, and the options."""
    output: str
    error: str
    traits: tuple[str, ...]
    """The type, unusual layouts, `forward` or `backward`, and the backend if it is known."""


def is_wrong_number(message: str) -> bool:
    """Whether one of gfxgate's own tests compared a result with a reference, and it was wrong."""
    return bool(_WRONG_NUMBER.match(message))


def wrong_call(message: str) -> WrongCall | None:
    start = _WRONG_NUMBER.match(message)
    if not (found := start and _CALL.match(message, start.end())):
        return None
    operator, call, output, error, traits = found.groups()
    return WrongCall(operator, call, output, error, tuple(traits.split(", ")))


def shared_traits(messages: Iterable[str]) -> str:
    """Such as "only bfloat16, backward". Nothing, unless two or more name a wrong call."""
    calls = list(filter(None, map(wrong_call, messages)))
    if len(calls) < 2:
        return ""
    shared = [
        trait
        for trait in calls[0].traits
        if trait not in _USUAL and all(trait in call.traits for call in calls)
    ]
    if {call.traits[0] for call in calls} == {"float16", "bfloat16"}:
        shared.insert(0, "16-bit types")
    return f"only {', '.join(shared)}" if shared else ""
