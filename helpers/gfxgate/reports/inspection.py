"""An inspection as text: targets by component, and then what is wrong."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator

from gfxgate.inspection import targets
from gfxgate.inspection.model import Check, Inspection, Status
from gfxgate.text import count, some

_WIDTH = 100
_SUFFIXES = {Check.DEVICE_CODE: "", Check.KERNEL_FILES: " files", Check.DEVICE_WHEELS: " extra"}
_CELLS = {
    Status.PRESENT: "yes",
    Status.MISSING: "MISSING",
    Status.UNKNOWN: "unknown",
    Status.NOT_BUILT: "not built",
    Status.NOT_CHECKED: "not checked",
}
_LISTED = (Status.NOT_CHECKED, Status.UNKNOWN, Status.MISSING)


def lines(found: Inspection) -> Iterator[str]:
    yield from _grid(found) if found.targets else _targets_by_component(found)
    remarks = [
        f"{_CELLS[status].capitalize()}: {message}"
        for status in _LISTED
        for message in found.messages(status)
    ]
    remarks += (
        f"Lost: {loss.component}{_SUFFIXES[loss.check]} had {', '.join(loss.targets)}"
        for loss in found.lost or ()
    )
    remarks += ["Nothing was lost since the earlier build."] if found.lost == () else []
    yield from ["", *remarks] if remarks else []
    yield from ["", _conclusion(found)]


def _grid(found: Inspection) -> Iterator[str]:
    rows: defaultdict[str, dict[str, Status]] = defaultdict(dict)
    for one in sorted(found.findings, key=lambda one: -one.status.rank):  # The worst stays.
        if one.target:
            rows[one.component + _SUFFIXES[one.check]][one.target] = one.status
    table = [["Component", *found.targets]]
    table += ([name, *(_CELLS[rows[name][t]] for t in found.targets)] for name in sorted(rows))
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def _targets_by_component(found: Inspection) -> Iterator[str]:
    rows: defaultdict[str, set[str]] = defaultdict(set)
    for check, parts in (
        (Check.DEVICE_CODE, found.libraries),
        (Check.KERNEL_FILES, found.kernel_files),
    ):
        for part in (part for part in parts if part.targets):
            rows[part.component + _SUFFIXES[check]].update(part.targets)
    if not rows:
        yield "No AMD device code was found."
        return
    width = max(map(len, ["Component", *rows])) + 2
    yield "Component".ljust(width) + "Targets"
    for name in sorted(rows):
        yield textwrap.fill(
            " ".join(targets.in_order(rows[name])),
            max(_WIDTH, width + 40),
            initial_indent=name.ljust(width),
            subsequent_indent=" " * width,
            break_on_hyphens=False,
        )


def _conclusion(found: Inspection) -> str:
    subject = f" for {found.family}" if found.family else ""
    if gaps := found.messages(Status.MISSING):
        components = (one.component for one in found.findings if one.status is Status.MISSING)
        return f"Failed{subject}: {count(len(gaps), 'gap')}, in {some(dict.fromkeys(components))}."
    if found.messages(Status.UNKNOWN):
        return f"Unknown{subject}: a part of the build is in a layout that gfxgate cannot read."
    scope = " in what could be checked" if found.messages(Status.NOT_CHECKED) else ""
    advice = "" if found.family else " Give --family to check its targets."
    return f"Inspected, not tested: no gap{subject}{scope}.{advice}"
