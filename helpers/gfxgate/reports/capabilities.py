"""What a wheel can do on a GPU, as the pages list it."""

from gfxgate.records import Record, Run
from gfxgate.results import measured


class Capability(Record, frozen=True):
    label: str
    works: bool
    why: str = ""
    """Why it does not work, if that is known."""


def listed(run: Run) -> list[Capability]:
    """The capabilities that a run tried. Those that are missing come first."""
    found = (
        Capability(
            measured.capability_label(name), works, "" if works else measured.why_missing(run, name)
        )
        for name, works in run.capabilities.items()
        if not name.endswith(measured.OPT_IN)
    )
    return sorted(found, key=lambda one: one.works)
