"""summary.md. All text from tests goes into code spans or blocks, where it stays text."""

import re
from collections.abc import Iterable, Iterator, Sequence

from gfxgate.reports import capabilities, facts
from gfxgate.reports.facts import Fact
from gfxgate.reports.model import Cause, CellReport, Finding, Report, Status, by_test, tally
from gfxgate.results import measured
from gfxgate.results.outcomes import Outcome
from gfxgate.text import count, duration, first_line, printable, some

_MOST_CAUSES, _MOST_TESTS, _MOST_LINES = 20, 5, 20


def render(report: Report) -> str:
    return "\n".join(_lines(report)) + "\n"


def code(text: str, limit: int = 300) -> str:
    text = first_line(text, limit) or " "
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def block(text: str, language: str = "text") -> str:
    fence = _fence(text, 3)
    return f"{fence}{language}\n{printable(text).strip(chr(10))}\n{fence}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    for row in (header, ["---"] * len(header), *rows):
        yield "| " + " | ".join(text.replace("|", "\\|") for text in row) + " |"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def _listed(title: str, items: list[str], total: int = 0, rest: int = 0) -> Iterator[str]:
    """`rest` counts the items that the caller has already left out."""
    if items:
        yield from ("", f"### {title} ({total or len(items):,})", "")
        yield from (f"- {item}" for item in items[:_MOST_LINES])
        if more := rest + len(items[_MOST_LINES:]):
            yield f"- and {more:,} more"


def _lines(report: Report) -> Iterator[str]:
    yield from (f"## gfxgate: {report.shown_verdict}", "", tally(report.counts) or "No results")
    if report.statuses:
        yield from ("", f"Failures: {tally(report.statuses)}")
    yield ""
    yield from table(
        ("Cell", "Wheel", "Verdict", "Why", "Tests that ran", "Time", "Ran on"),
        map(_cell_row, report.cells),
    )
    faults = [f"{code(cell)} {code(why)}" if cell else code(why) for cell, why in report.faults()]
    yield from _listed("Not the tests' fault", faults)
    for cell in (cell for cell in report.cells if cell.run.kernel_log):
        log = "\n".join(first_line(line) for line in cell.run.kernel_log[-_MOST_LINES:])
        yield from ("", f"The kernel log of {code(cell.name)} ends:", "", block(log))
    yield from _failures(report)
    for notice, findings in report.asides.items():
        tests = by_test(findings)
        lines = [
            _test(report, own) + (f": {code(own[0].error)}" if own[0].error else "")
            for own in tests[:_MOST_LINES]
        ]
        yield from _listed(notice.heading, lines, len(findings), len(tests) - len(lines))
    yield from _skip_reasons(report)
    yield from _missing_capabilities(report)
    unavailable = sorted({name for cell in report.cells for name in cell.run.unavailable})
    yield from _listed("Packages that could not be installed", list(map(code, unavailable)))
    if len(report.cells) == 1:
        yield from _details(report.cells[0])


def _cell_row(cell: CellReport) -> Sequence[str]:
    run = cell.run
    hosts = (_linked(code(h.runner or h.name or "CI job"), h.job_url) for h in run.hosts)
    return (
        code(cell.name),
        code(run.version or "none"),
        f"**{cell.verdict}**",
        code(cell.reason),
        cell.share.removesuffix(" ran"),
        duration(run.seconds),
        some(dict.fromkeys(hosts), 3),
    )


def _linked(text: str, address: str) -> str:
    return f"[{text}]({link})" if (link := facts.href(address)) else text


def _test(report: Report, findings: list[Finding]) -> str:
    """One test, with its cells and its status."""
    first = findings[0]
    words = [code(first.result.label)]
    words += [f"in {some(code(one.cell.name) for one in findings)}"] if report.several else []
    if first.status:
        words += ["**new**" if first.status is Status.NEW else first.status.words]
        words += [f"since {code(first.since)}"] if first.since else []
    return " ".join(words)


def _failures(report: Report) -> Iterator[str]:
    if report.causes:
        yield from ("", f"### Failures by cause ({len(report.failures):,})", "")
    if report.shared:
        yield from (f"What the wrong calls share: {code(report.shared)}", "")
    for cause in report.causes[:_MOST_CAUSES]:
        yield from _cause(report, cause)
    if rest := report.causes[_MOST_CAUSES:]:
        new = sum(cause.statuses[Status.NEW] for cause in rest)
        holding = f", with {count(new, 'new failure')}" if new else ""
        yield f"- and {count(len(rest), 'more cause')}{holding}; see report.html"


def _cause(report: Report, cause: Cause) -> Iterator[str]:
    size = ", ".join(filter(None, [count(len(cause.findings), "result"), tally(cause.statuses)]))
    yield f"- {code(str(cause.signature), 600)}: {size}"
    tests = by_test(cause.findings)
    yield from (f"  - {_test(report, own)}" for own in tests[:_MOST_TESTS])
    if len(tests) > _MOST_TESTS:
        where = f"; in all, in {some(map(code, cause.cells))}" if report.several else ""
        yield f"  - and {len(tests) - _MOST_TESTS:,} more{where}"
    first = cause.findings[0]
    if call := first.wrong_call:
        repro = first.repro_command(first.cell.folder if report.several else "")
        shared = f"; {code(cause.shared)}" if cause.shared else ""
        yield f"  - Wrong call: {code(call.call, 600)}: {code(call.error)}{shared}"
        yield f"  - Write a repro, in the report's folder: {code(repro, 2000)}"
    yield f"  - Rerun: {code(first.command, 2000)}"


def _skip_reasons(report: Report) -> Iterator[str]:
    if not report.counts.get(Outcome.SKIPPED):
        return
    reasons = report.index.reasons(Outcome.SKIPPED)
    lines = [
        f"{total:,}: {code(' '.join(reason.split())) if reason else 'no reason was given'}"
        for reason, total in reasons.most_common(_MOST_LINES)
    ]
    yield from _listed("Why tests skipped", lines, reasons.total(), len(reasons) - len(lines))


def _missing_capabilities(report: Report) -> Iterator[str]:
    cells: dict[str, list[str]] = {}
    for cell in report.cells:
        for capability in measured.missing(cell.run):
            cells.setdefault(capability, []).append(code(cell.name))
    lines = [
        code(capability) + (f" in {some(names)}" if report.several else "")
        for capability, names in cells.items()
    ]
    yield from _listed("Missing capabilities", lines)


def _details(cell: CellReport) -> Iterator[str]:
    run = cell.run
    works = [one.label for one in capabilities.listed(run) if one.works]
    if works:
        yield from ("", f"### Capabilities ({len(works)})", "", ", ".join(map(code, works)))
    timings = [
        f"{code(measured.kernel_label(name))}: {measured.speed(timing)}"
        for name, timing in run.timings.items()
    ]
    yield from _listed("Timings", timings)
    hits = [
        f"{code(rule.source)} {rule.action}: {count(number, 'test')}"
        + (", inherited from an older torch" if cell.is_inherited(rule) else "")
        for rule, number in sorted(cell.rule_hits, key=lambda pair: -pair[1])
        if number
    ]
    yield from _listed("Rules that matched", hits)
    idle = [f"{code(source)}: {code(some(names))}" for source, names in run.unmatched.items()]
    yield from _listed("Rules with names that matched nothing", idle)
    left_out = run.plan.left_out if run.plan else {}
    yield from _listed(
        "Files left out", [f"{code(name)}: {code(why)}" for name, why in left_out.items()]
    )
    yield from _listed("Warnings", [code(warning) for warning in run.warnings])
    if location := facts.location(run):
        yield from ("", "### Where it ran", "", *map(_fact, location))


def _fact(fact: Fact) -> str:
    link = f" {_linked('CI job', fact.link)}" if fact.link else ""
    return f"- {fact.label}: {code(fact.text, 2000)}{link}"
