"""An inspection as text: targets by component, and then what is wrong."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator

from gfxgate.inspection import targets
from gfxgate.inspection.model import Check, Inspection, Status
from gfxgate.records import Verdict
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
_ALLOWING = "To allow a library that your users install, see allowed-libraries in docs/inspect.md."


def lines(found: Inspection) -> Iterator[str]:
    yield from _grid(found) if found.targets else _targets_by_component(found)
    remarks = [
        f"{_CELLS[status].capitalize()}: {message}"
        for status in _LISTED
        for message in _merged(found, status)
    ]
    remarks += (
        f"Lost: {loss.component}{_SUFFIXES[loss.check]} had {', '.join(loss.targets)}"
        for loss in found.lost or ()
    )
    if any(one.check is Check.LIBRARIES and one.status is Status.MISSING for one in found.findings):
        remarks.append(_ALLOWING)
    remarks += ["Nothing was lost since the earlier build."] if found.lost == () else []
    yield from ["", *remarks] if remarks else []
    yield from ["", _conclusion(found)]


def _merged(found: Inspection, status: Status) -> Iterator[str]:
    """The messages of this status, with those that differ only in their target made into one."""
    groups: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for one in (one for one in found.findings if one.status is status):
        before, named, after = one.message.partition(f" for {one.target}" if one.target else "\0")
        groups[before, after] += [one.target] if named else []
    for (before, after), own in groups.items():
        yield f"{before} for {', '.join(own)}{after}" if own else before


def _grid(found: Inspection) -> Iterator[str]:
    rows: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for one in sorted(found.findings, key=lambda one: -one.status.rank):  # The worst stays.
        if one.target:
            rows[one.component + _SUFFIXES[one.check]][one.target] = _CELLS[one.status]
    table = [["Component", *found.targets]]
    table += ([name, *(rows[name].get(t, "-") for t in found.targets)] for name in sorted(rows))
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def _targets_by_component(found: Inspection) -> Iterator[str]:
    rows = {
        component + _SUFFIXES[check]: own
        for (component, check), own in found.targets_by_component.items()
    }
    if not rows:
        is_whole = found.verdict is not Verdict.INCOMPLETE
        yield f"No AMD device code {'was found' if is_whole else 'could be listed'}."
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
    # --family may name one target of a family, and then says nothing about the others.
    name = found.targets[0] if len(found.targets) == 1 else found.family
    subject = f" for {name}" if name else ""
    if gaps := list(_merged(found, Status.MISSING)):
        components = (one.component for one in found.findings if one.status is Status.MISSING)
        return f"Failed{subject}: {count(len(gaps), 'gap')}, in {some(dict.fromkeys(components))}."
    if found.verdict is Verdict.INCOMPLETE:
        return f"Unknown{subject}: a part of the build is in a layout that gfxgate cannot read."
    is_partial = any(one.status is Status.NOT_CHECKED for one in found.findings)
    scope = " in what could be checked" if is_partial else ""
    advice = "" if found.family else " Give --family to check its targets."
    return f"Inspected, not tested: no gap{subject}{scope}.{advice}"
