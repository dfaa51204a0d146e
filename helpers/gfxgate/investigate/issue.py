"""Gathering what a bug report needs from a run or a night, and from the history."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path

from gfxgate import commands, console
from gfxgate.catalog import Catalog
from gfxgate.errors import BadInput, StopKind
from gfxgate.history.questions import timelines
from gfxgate.history.questions.timelines import Entry, TestInCell, TestStatus
from gfxgate.history.storage import reading
from gfxgate.history.storage.reading import History, RunFilter
from gfxgate.investigate import replay, without_gfxgate
from gfxgate.records import Key, Run
from gfxgate.reports import issue
from gfxgate.reports.facts import Fact
from gfxgate.reports.issue import CellsAffected, Section
from gfxgate.reports.model import CellReport, Finding, by_cause
from gfxgate.reports.privacy import Scrubber
from gfxgate.results import reproducer, summaries
from gfxgate.results.baseline import Since
from gfxgate.results.gaps import DAMAGE, gaps_of
from gfxgate.results.merge import Survey
from gfxgate.results.outcomes import FAILURES, Outcome, Result
from gfxgate.results.reproducer import Reproducer
from gfxgate.text import some

_PASSES = (Outcome.PASSED, Outcome.XPASSED)
_WENT_WRONG = (*FAILURES, Outcome.FLAKY, Outcome.XFAILED)
# A shell expands ~ only outside quotes.
_QUOTED_HOME = re.compile(r"(?<=[ =])'~/")


def text(
    survey: Survey,
    names: Sequence[str],
    catalog: Catalog,
    history: Path | None,
    folder: Path = Path(),
) -> str:
    """The report about the named tests, or else about every failure. `folder` was surveyed."""
    runs, findings = _findings(survey, names)
    # A test's name is in its source. Its parameters may come from the environment.
    public = {one.result.id.partition("[")[0] for one in findings}
    scrubber = Scrubber((run for shards in survey.shards.values() for _, run in shards), public)
    findings = [Finding(one.cell, scrubber.result(one.result), 0) for one in findings]
    if not findings:
        return scrubber.text(_without_failures(runs, names, catalog))
    causes = by_cause(findings)
    in_full = causes[: issue.MOST_CAUSES_IN_FULL]
    listed = [issue.tests_of(cause)[: issue.MOST_TESTS] for cause in in_full]
    outcomes = _outcomes(survey, {one.result.key for tests in listed for one in tests})
    with reading.opened(history) if history else nullcontext() as past:
        affected = [[_cells_affected(one, outcomes, past) for one in tests] for tests in listed]
    sections = []
    for cause, tests, cells in zip(in_full, listed, affected, strict=True):
        plain = without_gfxgate.of_test(tests[0].cell.run, tests[0].result, catalog)
        ours, theirs = (
            _QUOTED_HOME.sub("~/'", scrubber.text(script)) for script in (tests[0].command, plain)
        )
        found = next(_reproducers(cause.findings, survey, folder), None)
        sections.append(Section(cause, cells, ours, theirs, found))
    return scrubber.text(issue.of_failures(sections, causes[len(in_full) :]))


def of_reproducer(found: Reproducer) -> str:
    return Scrubber([]).text(issue.of_reproducer(found))


def _reproducers(findings: Sequence[Finding], survey: Survey, folder: Path) -> Iterator[Reproducer]:
    """What `repro` has found for these tests, whether it was given `folder` or a shard's."""
    for finding in findings:
        run = finding.cell.run
        for path in {folder, *(shard.path for shard, _ in survey.shards[run.cell])}:
            if found := reproducer.load(reproducer.folder_for(path, run, finding.result.key)):
                yield found


def _findings(survey: Survey, names: Sequence[str]) -> tuple[list[Run], list[Finding]]:
    """A name is an error only if no cell has it."""
    runs, refusals = [], []
    findings: list[Finding] = []
    for merged in survey:
        runs.append(merged.run)
        for gap in (gap for gap in gaps_of(merged.run) if gap.kind in DAMAGE):
            console.warn(gap.message)
        try:
            chosen = replay.chosen(merged, names)
        except BadInput as refusal:
            refusals.append(refusal)
            continue
        cell = CellReport(merged.run)
        findings += (Finding(cell, one, 0) for one in chosen if replay.went_wrong(one))
    if len(refusals) == len(runs):
        raise refusals[0]
    return runs, findings


def _without_failures(runs: Sequence[Run], names: Sequence[str], catalog: Catalog) -> str:
    if names:
        raise BadInput(f"{some(names)} did not fail in that run. Give a test that did.")
    for run in runs:
        if run.stop and run.stop.kind is StopKind.BROKEN_WHEEL:
            plain = without_gfxgate.of_device_check(run, catalog)
            return issue.of_broken_wheel(run, commands.rerun(run, []), plain)
    raise BadInput("no test failed in that run, so there is nothing to report. Give another.")


def _outcomes(survey: Survey, tests: set[Key]) -> dict[str, dict[Key, Outcome]]:
    """For each cell's name, the outcomes of the given tests."""
    return {
        merged.run.cell.name: {one.key: one.outcome for one in merged.results if one.key in tests}
        for merged in survey
    }


def _timelines(history: History | None, result: Result, until: str = "") -> dict[str, TestInCell]:
    """What the history has of a test, by the name of each cell."""
    if not (history and history.has(result.id)):
        return {}
    found = timelines.timelines_of(history, [result.id], RunFilter(until=until))
    return {past.cell.name: past for past in found if past.variant == result.variant}


def _cells_affected(
    finding: Finding, outcomes: Mapping[str, Mapping[Key, Outcome]], history: History | None
) -> CellsAffected:
    """The cells of the run, and the others that the history has, by their last outcome."""
    key, run, cells = finding.result.key, finding.cell.run, CellsAffected()
    last: dict[str, str] = {name: cell.get(key, "") for name, cell in outcomes.items()}
    for name, past in _timelines(history, finding.result).items():
        ran = [entry for entry in past.outcomes if entry.outcome in (*_PASSES, *_WENT_WRONG)]
        if ran and name not in last:
            last[f"{name} on {_when(ran[-1])}"] = ran[-1].outcome
    for name, outcome in last.items():
        hit, spared = outcome in _WENT_WRONG, outcome in _PASSES
        (cells.hit if hit else cells.spared if spared else cells.not_run).append(name)
    # The history may end before this run, or go on after it.
    until_then = _timelines(history, finding.result, summaries.in_utc(run.started))
    if run.cell.name in until_then:
        cells.past += _since(until_then[run.cell.name])
    return cells


def _since(past: TestInCell) -> Iterator[Fact]:
    if past.status is TestStatus.PASSING:
        passes = [one for one in past.outcomes if one.outcome in (*_PASSES, Outcome.FLAKY)]
        yield Fact("Last passed", _when(passes[-1]))
    if past.status is not TestStatus.FAILING:
        return
    assert past.first_failed
    yield Fact("Failing since", _when(past.first_failed))
    if past.last_passed:
        yield Fact("Last passed", _when(past.last_passed))
    if changes := [one for one in past.changes if one.what != "runner"]:
        words = (f"{one.what}: {one.before} -> {one.after}" for one in changes)
        yield Fact("Changed between them", "; ".join(words))


def _when(entry: Entry) -> str:
    return str(Since(entry.started, entry.build))
