"""Showing a report in GitHub Actions: the step summary, and annotations."""

import os
from itertools import chain, islice
from pathlib import Path

from gfxgate import console
from gfxgate.reports import markdown
from gfxgate.reports.model import Report, Status
from gfxgate.results.causes import error_of
from gfxgate.results.tracebacks import without_hint
from gfxgate.text import clip, printable

SUMMARY_LIMIT = 1 << 20
MOST_ANNOTATIONS = 10
_CUT = b"\n\nCut to GitHub's size limit; see summary.md.\n"


def publish(report: Report) -> None:
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            _append(Path(summary), f"\n{markdown.render(report)}".encode())
        except OSError as error:
            console.warn(f"cannot write the step summary: {error.strerror}")
    if os.environ.get("GITHUB_ACTIONS") == "true":
        failures = (finding for cause in report.counted_causes for finding in cause.findings)
        notes = (
            (finding.result.label, without_hint(error_of(finding.result)[0]))
            for finding in sorted(failures, key=lambda finding: finding.status is not Status.NEW)
        )
        for title, message in islice(chain(notes, report.faults()), MOST_ANNOTATIONS):
            name = _escaped(title).replace(":", "%3A").replace(",", "%2C")
            console.say_verbatim(f"::error title={name}::{_escaped(clip(message, 1000))}")


def _append(path: Path, text: bytes) -> None:
    """GitHub drops a summary whole if it is too long."""
    with path.open("ab") as stream:
        room = SUMMARY_LIMIT - stream.tell()
        if len(text) <= room:
            stream.write(text)
        elif room >= len(_CUT):
            stream.write(text[: room - len(_CUT)].rpartition(b"\n")[0] + _CUT)


def _escaped(text: str) -> str:
    """On one line, `::` cannot start a command. The older `##[` form counts anywhere in it."""
    plain = printable(text).replace("##[", "# #[")
    return plain.replace("%", "%25").replace("\n", "%0A")
