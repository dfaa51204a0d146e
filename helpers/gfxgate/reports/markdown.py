"""summary.md. All text from tests goes into code spans or blocks, where it stays text."""

import re
from collections.abc import Iterable, Iterator, Sequence

from gfxgate.reports import capabilities, facts
from gfxgate.reports.facts import Fact
from gfxgate.reports.model import Cause, CellReport, Finding, Notice, Report, Status, by_test, tally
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
    yield from (f"## gfxgate: {report.shown_verdict}", "")
    yield from _of_changes(report) if report.new_only else _of_everything(report)


def _of_everything(report: Report) -> Iterator[str]:
    yield tally(report.counts) or "No results"
    if report.statuses:
        yield from ("", f"Failures: {tally(report.statuses)}")
    yield from _cells(report)
    yield from _faults(report)
    yield from _failures(report, "Failures by cause")
    yield from _losses(report)
    for notice in Notice:
        yield from _notice(report, notice)
    yield from _skip_reasons(report)
    yield from _missing_capabilities(report)
    yield from _timings(report)
    unavailable = sorted({name for cell in report.cells for name in cell.run.unavailable})
    yield from _listed("Missing packages", list(map(code, unavailable)))
    if len(report.cells) == 1:
        yield from _details(report.cells[0])


def _of_changes(report: Report) -> Iterator[str]:
    """The summary for a pull request, which leaves all that did not change to report.html."""
    yield report.changes
    yield from _failures(report, "New failures")
    yield from _notice(report, Notice.FIXED)
    yield from _losses(report)
    yield from _faults(report)
    yield from _notice(report, Notice.SUSPECT)
    yield from _cells(report)
    if known := report.not_counted:
        lines = [_test(report, own) for own in by_test(known)]
        yield from ("", "<details><summary>Failures that the baseline has too</summary>")
        yield from _listed("Known failures", lines, len(known))
        yield from ("", "</details>")


def _cells(report: Report) -> Iterator[str]:
    yield ""
    yield from table(
        ("Cell", "Wheel", "Verdict", "Why", "Tests that ran", "Time", "Ran on"),
        map(_cell_row, report.cells),
    )


def _faults(report: Report) -> Iterator[str]:
    faults = [f"{code(cell)} {code(why)}" if cell else code(why) for cell, why in report.faults()]
    yield from _listed("Not the tests' fault", faults)
    for cell in (cell for cell in report.cells if cell.run.kernel_log):
        log = "\n".join(first_line(line) for line in cell.run.kernel_log[-_MOST_LINES:])
        yield from ("", f"The kernel log of {code(cell.name)} ends:", "", block(log))


def _notice(report: Report, notice: Notice) -> Iterator[str]:
    findings = report.asides[notice]
    tests = by_test(findings)
    lines = [
        _test(report, own) + (f": {code(own[0].error)}" if own[0].error else "")
        for own in tests[:_MOST_LINES]
    ]
    yield from _listed(notice.heading, lines, len(findings), len(tests) - len(lines))


def _losses(report: Report) -> Iterator[str]:
    groups = report.lost_tests
    lines = [
        f"{code(one.file)}, {one.size}{_in(report, one.cells)}: {code(one.reason)}"
        for one in groups
    ]
    yield from _listed("Tests that no longer run", lines, sum(one.total for one in groups))
    lines = [code(line) + _in(report, [cell]) for cell, line in report.lost_abilities]
    yield from _listed("Lost capabilities and speed", lines)


def _in(report: Report, cells: Iterable[str]) -> str:
    return f" in {some(map(code, cells))}" if report.several else ""


def _cell_row(cell: CellReport) -> Sequence[str]:
    run = cell.run
    hosts = (_linked(code(h.runner or h.name or "CI job"), h.job_url) for h in run.hosts)
    return (
        code(cell.name),
        code(run.version or "none"),
        f"**{cell.verdict}**",
        code(cell.reason),
        cell.share.replace(" ran", ""),
        duration(run.seconds),
        some(dict.fromkeys(hosts), 3),
    )


def _linked(text: str, address: str) -> str:
    return f"[{text}]({link})" if (link := facts.href(address)) else text


def _test(report: Report, findings: list[Finding]) -> str:
    """One test, with its cells and its status."""
    first = findings[0]
    words = [code(first.result.label) + _in(report, (one.cell.name for one in findings))]
    if first.status:
        words += ["**new**" if first.status is Status.NEW else first.status.words]
        words += [f"since {code(first.since)}"] if first.since else []
    return " ".join(words)


def _failures(report: Report, title: str) -> Iterator[str]:
    if not (causes := report.counted_causes):
        return
    yield from ("", f"### {title} ({sum(len(cause.findings) for cause in causes):,})", "")
    if report.shared:
        yield from (f"What the wrong calls share: {code(report.shared)}", "")
    for cause in causes[:_MOST_CAUSES]:
        yield from _cause(report, cause)
    if rest := causes[_MOST_CAUSES:]:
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
            cells.setdefault(capability, []).append(cell.name)
    lines = [code(capability) + _in(report, names) for capability, names in cells.items()]
    yield from _listed("Missing capabilities", lines)


def _timings(report: Report) -> Iterator[str]:
    """A table with a row for each cell, if several were timed."""
    timed = [cell for cell in report.cells if cell.run.timings]
    kernels = dict.fromkeys(name for cell in timed for name in cell.run.timings)
    labels = [code(measured.kernel_label(name)) for name in kernels]

    def speeds(cell: CellReport) -> Iterator[str]:
        timings = cell.run.timings
        return (measured.speed(timings[name]) if name in timings else "" for name in kernels)

    if timed and report.several:
        yield from ("", "### Timings", "")
        yield from table(["Cell", *labels], ([code(cell.name), *speeds(cell)] for cell in timed))
    elif timed:
        yield from _listed("Timings", list(map("{}: {}".format, labels, speeds(timed[0]))))


def _details(cell: CellReport) -> Iterator[str]:
    run = cell.run
    works = [one.label for one in capabilities.listed(run) if one.works]
    if works:
        yield from ("", f"### Capabilities ({len(works)})", "", ", ".join(map(code, works)))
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
