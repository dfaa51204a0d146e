"""Showing a story in GitHub Actions: the step summary, and annotations."""

import os
from pathlib import Path

from gfxgate import console
from gfxgate.reports import markdown
from gfxgate.reports.model import Report
from gfxgate.text import clip, printable

SUMMARY_LIMIT = 1 << 20
MOST_ANNOTATIONS = 10
_CUT = b"\n\nCut to GitHub's size limit; see summary.md.\n"


def publish(story: Report) -> None:
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            _append(Path(summary), f"\n{markdown.render(story)}".encode())
        except OSError as error:
            console.warn(f"cannot write the step summary: {error.strerror}")
    if os.environ.get("GITHUB_ACTIONS") == "true":
        notes = [
            (finding.result.label, finding.result.message)
            for finding in story.failures[:MOST_ANNOTATIONS]
        ]
        for title, message in [*notes, *story.faults()][:MOST_ANNOTATIONS]:
            name = _escaped(title).replace(":", "%3A").replace(",", "%2C")
            console.say(f"::error title={name}::{_escaped(clip(message, 1000))}")


def _append(path: Path, text: bytes) -> None:
    """GitHub drops a summary whole if it is too long."""
    with path.open("ab") as stream:
        room = SUMMARY_LIMIT - stream.tell()
        if len(text) <= room:
            stream.write(text)
        elif room >= len(_CUT):
            stream.write(text[: room - len(_CUT)].rpartition(b"\n")[0] + _CUT)


def _escaped(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\n", "%0A")
