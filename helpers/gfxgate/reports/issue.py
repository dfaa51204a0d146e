"""Markdown for a bug tracker. Hosts are not named: the text is meant to be public."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from gfxgate.records import Run
from gfxgate.reports import facts, reproducer
from gfxgate.reports.markdown import block, code, table
from gfxgate.reports.model import Cause, Finding, by_test
from gfxgate.results import tracebacks
from gfxgate.results.outcomes import FAILURES
from gfxgate.results.reproducer import Reproducer
from gfxgate.text import clip, count, first_line, some

# These keep the text within the 65,536 characters that GitHub takes.
MOST_CAUSES_IN_FULL, MOST_TESTS, _MOST_OTHER_CAUSES, _MOST_CELLS = 5, 5, 20, 8
_MOST_TRACEBACK, _MOST_OUTPUT = 4000, 1000
_STACK_PACKAGES = ("torch", "triton", "pytorch-triton", "rocm", "amd-", "numpy", "pytest")


@dataclass
class CellsAffected:
    """Where one test fails and where it does not, as the names of cells, and since when."""

    hit: list[str] = field(default_factory=list)
    spared: list[str] = field(default_factory=list)
    not_run: list[str] = field(default_factory=list)
    past: list[facts.Fact] = field(default_factory=list)


@dataclass(frozen=True)
class Section:
    cause: Cause
    affected: Sequence[CellsAffected]
    """An entry for each of the cause's first tests."""
    with_gfxgate: str
    without_gfxgate: str
    reproducer: Reproducer | None = None


def of_failures(sections: Sequence[Section], others: Sequence[Cause]) -> str:
    first = sections[0].cause.findings[0]
    causes = [*(section.cause for section in sections), *others]
    more = len({one.result.id for cause in causes for one in cause.findings}) - 1
    subject = code(first.result.id) + (f" and {more:,} more fail" if more else " fails")
    lines = [f"## {subject} on {_device(first.cell.run)}"]
    lines += (line for section in sections for line in _section(section))
    cells = (section.cause.findings[0].cell for section in sections)
    runs = {cell.name: cell.run for cell in cells}
    lines += ["", "### Environment", *(line for run in runs.values() for line in _environment(run))]
    if others:
        lines += ["", f"### Other causes ({len(others):,})", "", *_other_causes(others)]
    return "\n".join(lines)


def of_broken_wheel(run: Run, with_gfxgate: str, without_gfxgate: str) -> str:
    """The report about a wheel that failed the device check, and so ran no test."""
    assert run.stop
    return "\n".join(
        [
            f"## {code(f'torch {run.version}')} does not work on {_device(run)}",
            *("", block(clip(run.stop.message, _MOST_TRACEBACK))),
            *_commands(run, with_gfxgate, without_gfxgate),
            *_environment(run),
        ]
    )


def of_reproducer(found: Reproducer) -> str:
    """The report about a user's own program, of which no run was made."""
    failed = found.failed
    rows = ("Device", failed.device), ("System", failed.system), ("Wheel", f"torch {failed.torch}")
    return "\n".join(
        [
            f"## {code(failed.title)} on {code(failed.device)}",
            *reproducer.markdown(found),
            "",
            *table(("Environment", ""), ((name, code(text)) for name, text in rows)),
        ]
    )


def _device(run: Run) -> str:
    return code(run.gpus[0].target if run.gpus else run.cell.family)


def _section(section: Section) -> Iterator[str]:
    first, tests = section.cause.findings[0], tests_of(section.cause)
    yield from ("", f"### {code(first.error or str(first.result.outcome))}", "")
    for finding, cells in zip(tests, section.affected, strict=False):
        yield f"- {code(finding.result.label)}: {finding.result.outcome}"
        groups = ("Hit", cells.hit), ("Spared", cells.spared), ("Not run in", cells.not_run)
        yield from (
            f"  - {label}: {some(map(code, own), _MOST_CELLS)}" for label, own in groups if own
        )
        yield from (f"  - {fact.label}: {code(fact.text, 500)}" for fact in cells.past)
    if more := len(tests) - len(section.affected):
        yield f"- and {count(more, 'more test')}"
    attempt = next((one for one in first.result.attempts if one.outcome in FAILURES), None)
    text = tracebacks.text_of(attempt) if attempt else first.result.message
    if section.reproducer:
        yield from reproducer.markdown(section.reproducer)
        yield from _folded("The test's failure", block(clip(text, _MOST_OUTPUT)))
    else:
        yield from ("", block(clip(text, _MOST_TRACEBACK)))
        if attempt and attempt.output.strip():
            yield from _folded("Output", block(clip(attempt.output, _MOST_OUTPUT)))
    yield from _commands(first.cell.run, section.with_gfxgate, section.without_gfxgate)


def tests_of(cause: Cause) -> list[Finding]:
    """One finding for each of a cause's tests."""
    return [own[0] for own in by_test(cause.findings)]


def _commands(run: Run, with_gfxgate: str, without_gfxgate: str) -> Iterator[str]:
    shell = "powershell" if run.cell.os == "windows" else "sh"
    yield from ("", "To reproduce it with gfxgate:", "", block(with_gfxgate, shell))
    if not run.cell.is_inspection:
        where = ", in the folder that has the tests" if run.plan and not run.source else ""
        yield from ("", f"Without gfxgate{where}:", "", block(without_gfxgate, shell))


def _environment(run: Run) -> Iterator[str]:
    stack = (f"{n}=={v}" for n, v in run.packages.items() if n.startswith(_STACK_PACKAGES))
    rows = [
        ("GPU", facts.gpu_models(run) or "none"),
        ("System", "; ".join(_distinct(map(facts.system_of, run.hosts))) or run.cell.os),
        ("CPU", "; ".join(_distinct(host.cpu for host in run.hosts))),
        ("Driver", run.driver),
        ("Python", run.cell.python),
        *((fact.label, fact.text) for fact in facts.tested(run)),
        ("Packages", " ".join(stack)),
        ("Tested", run.started.partition("T")[0]),
    ]
    yield ""
    yield from table(
        ("Cell", code(run.cell.name)),
        ((name, code(text, 1200)) for name, text in rows if text),
    )
    if run.kernel_log:
        yield from _folded("Kernel log", block(clip("\n".join(run.kernel_log), _MOST_OUTPUT)))


def _other_causes(causes: Sequence[Cause]) -> Iterator[str]:
    for cause in causes[:_MOST_OTHER_CAUSES]:
        tests = some((code(one.result.label, 150) for one in tests_of(cause)), 1)
        yield f"- {code(first_line(cause.signature.message, 150))}: {tests}"
    if more := len(causes[_MOST_OTHER_CAUSES:]):
        yield f"- and {more:,} more"


def _folded(title: str, text: str) -> Iterator[str]:
    yield from ("", f"<details><summary>{title}</summary>", "", text, "", "</details>")


def _distinct(texts: Iterable[str]) -> Iterable[str]:
    return dict.fromkeys(filter(None, texts))
