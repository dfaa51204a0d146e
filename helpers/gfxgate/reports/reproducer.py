"""What `gfxgate repro` found, for the terminal and for a bug report."""

from collections.abc import Iterator

from gfxgate.reports.markdown import block, code
from gfxgate.results.reproducer import DATA, FailedCall, Reproducer
from gfxgate.text import clip, first_line

# A record may come from anyone, and a bug report has to fit in one GitHub issue.
_LONGEST_LINE, _LONGEST_BLOCK, _LONGEST_SCRIPT = 600, 2000, 4500


def of_call(failed: FailedCall) -> Iterator[str]:
    during = " in a backward pass" if failed.backward else ""
    yield f"{failed.title}{during}, at {failed.at}." if failed.at else f"{failed.title}{during}."
    rows = ("call", failed.call), ("backend", failed.backend), ("error", failed.message)
    yield from (_row(label, text) for label, text in rows if text)


def for_terminal(found: Reproducer) -> Iterator[str]:
    yield from _findings(found)
    yield from (_row("logged", line) for line in found.commands)


def markdown(found: Reproducer) -> Iterator[str]:
    yield from ("", block(clip("\n".join(_findings(found)), _LONGEST_BLOCK)))
    yield from ("", f"This script exits 1 with {code(found.says)}, and 0 on a sound wheel:")
    yield from ("", block(clip(found.script, _LONGEST_SCRIPT), "python"))
    if found.has_data:
        yield from ("", f"It loads {code(DATA)}, which has to be attached.")
    if found.commands:
        yield from ("", "The libraries logged these calls:", "")
        yield block(clip("\n".join(found.commands), _LONGEST_BLOCK), "sh")


def _findings(found: Reproducer) -> Iterator[str]:
    yield from of_call(found.failed)
    yield _row("shrunk to", found.call)
    yield from (_row("it", fact) for fact in found.facts)
    for statement, avoids in found.workarounds.items():
        yield _row("avoid with" if avoids else "no help", statement)
    for name, value in found.failed.variables.items():
        yield _row("variable", f"{name}={value}")


def _row(label: str, text: str) -> str:
    return f"  {label:<11}{first_line(text, _LONGEST_LINE)}"
