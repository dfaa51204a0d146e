"""Random series of nights, judged from folders, from a chain of reports and from the history.

JUDGEMENT_SEEDS=0:500 runs other seeds.
"""

import itertools
import os
import random
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from msgspec.structs import replace

from gfxgate import catalog, reports
from gfxgate.history.baseline import HistoryBaseline
from gfxgate.history.judged import CellPast, judged_runs
from gfxgate.history.questions.good import good_wheels
from gfxgate.history.storage import adding, pruning, reading
from gfxgate.options import Options
from gfxgate.records import Cell, Collection, Gpu, Plan, Run, Stop, Task, Timing, Wheel
from gfxgate.results.attempts import Attempts
from gfxgate.results.earlier import EarlierRuns
from gfxgate.results.folder import RunFolder
from gfxgate.results.judgement import Policy
from gfxgate.results.merge import Survey
from gfxgate.results.review import Expected, Review
from gfxgate.results.verdict import concluded
from nights import build, started
from recorded import result

SEEDS = range(*map(int, os.environ.get("JUDGEMENT_SEEDS", "0:12").split(":")))
NIGHTS = 5
TARGETS = ("gfx1100", "gfx1102")
FILES = {"test_a.py": 24, "test_b.py": 1}
"""The loss of the small file, or of one test, is within --max-drop."""
FRAGILE = ("test_a.py::t0", "test_a.py::t1", "test_b.py::t0")
NARROWED = ({"include": ("test_b.py",)}, {"keyword": "t0"}, {"env": ("PYTORCH_UNHEARD_OF=1",)})
CATALOG = catalog.load()


@dataclass(frozen=True)
class Job:
    """A run folder, and what is in it."""

    night: int
    path: Path
    run: Run
    outcomes: dict

    def having(self, *outcomes):
        return {test for test, outcome in self.outcomes.items() if outcome in outcomes}

    @property
    def target(self):
        return self.run.gpus[0].target if self.run.gpus else ""


class Series:
    """Nights of two suites on different schedules. A build may be tested on several nights."""

    def __init__(self, path, seed):
        self.path, self.jobs, self.expected = path, [], {}
        self._random, number = random.Random(seed), 1
        self._trouble = self._random.choice((0.3, 0.6, 1))
        for night in range(1, NIGHTS + 1):
            number += self._random.random() < 0.4
            suites = ["smoke"] * (self._random.random() < 0.5)
            suites += ["core"] * (not suites or self._random.random() < 0.7)
            cells = [Cell("nightly", "gfx110X", "linux", "3.12", suite) for suite in suites]
            self.expected[night] = [Expected(cell, build(number)) for cell in cells]
            for cell in cells:
                self._run(night, cell, Wheel(build(number)))

    def paths(self, first, last):
        return [str(job.path) for job in self.jobs if first <= job.night <= last]

    def _happens(self, probability):
        return self._random.random() < probability * self._trouble

    def _run(self, night, cell, wheel):
        options = self._random.choice(NARROWED) if self._happens(0.2) else {}
        shards, target = self._random.choice((1, 1, 2)), self._random.choice(TARGETS)
        tests = [f"{file}::t{n}" for file, size in FILES.items() for n in range(size)]
        tests = tests[-10:] if self._happens(0.1) else tests[:-3] + tests[-2 - (night > 2) :]
        tests = [test for test in tests if test.startswith(options.get("include", ""))]
        tests = [test for test in tests if test.endswith(options.get("keyword", ""))]
        files = [test.partition("::")[0] for test in tests]
        run = Run(
            cell=cell,
            wheel=wheel,
            plan=Plan(tuple(Task(one, shares=(1,) * shards) for one in dict.fromkeys(files))),
            collections=tuple(Collection(one, "", files.count(one), "") for one in set(files)),
            capabilities={"flash-attention": not self._happens(0.1)},
            timings={"conv2d": Timing(4 if self._happens(0.1) else 1, 1, rounds=(4, 4))},
        )
        lost = self._random.randrange(shards) if self._happens(0.15) else None
        waiting = [(shard, target) for shard in range(shards) if shard != lost]
        while waiting:
            shard, target = waiting.pop(self._random.randrange(len(waiting)))
            asked = replace(run, options=Options(shard=shard + 1, num_shards=shards, **options))
            job = self._job(night, asked, tests[shard::shards], target)
            if job.run.verdict != "passed" and self._random.random() < 0.5:
                waiting.append((shard, self._random.choice(TARGETS)))

    def _job(self, night, run, tests, target):
        def result_of(test):
            if test in FRAGILE and self._happens(0.2):
                return result(test, "failed", self._random.choice(("wrong sum", "no kernel")))
            return result(test, "skipped" if test in FRAGILE and self._happens(0.15) else "passed")

        results = list(map(result_of, tests))
        start = started(night, hours=sum(job.night == night for job in self.jobs) / 2)
        run = replace(run, gpus=(Gpu("0", "Radeon", target),), started=start, finished=start)
        if self._happens(0.1):
            results, stop = [], Stop("machine", "no GPU")
            run = replace(run, stop=stop, gpus=(), capabilities={}, timings={}, collections=())
        elif tests and self._happens(0.1):
            results[-1] = result(tests[-1], "not-run")
            run = replace(run, stop=Stop("time-limit", "out of time"))
        run, folder = concluded(run, results), RunFolder(self.path / f"{night}/{len(self.jobs)}")
        folder.write_results(results)
        folder.write_run(run)
        self.jobs.append(Job(night, folder.path, run, {one.id: one.outcome for one in results}))
        return self.jobs[-1]

    def review(self, night, baseline, paths=None, **policy):
        paths = self.paths(night, night) if paths is None else paths
        return Review(Survey.of(paths), self.expected[night], baseline, **policy)

    def folders_before(self, night):
        return EarlierRuns(Survey.of(self.paths(1, night - 1)))


@pytest.fixture(scope="module", params=SEEDS)
def series(request, tmp_path_factory):
    return Series(tmp_path_factory.mktemp("nights"), request.param)


def answer(review):
    """All that a user is told: the verdicts, what is new, known or fixed, and what is lost."""
    cells = {
        cell.merged.run.cell.suite: {
            "verdict": cell.judged.verdict,
            "changes": {one.id: cell.baseline.change(one) for one in cell.merged.results},
            "since": {key: one.build for key, one in cell.baseline.failing.items()},
            "losses": cell.judged.losses,
        }
        for cell in review
    }
    return review.decision().verdict, cells


def history_of(path, folders):
    adding.add(path, Attempts.of(list(map(str, folders))))
    return HistoryBaseline(path)


def test_folders_a_chain_of_reports_and_the_history_agree(series, tmp_path, monkeypatch):
    monkeypatch.setattr(reports, "_write_pages", lambda *_: None)  # They take most of the time.
    file, chain = tmp_path / "history", EarlierRuns(Survey())
    history = history_of(file, [])
    for night in range(1, NIGHTS + 1):
        sources = series.folders_before(night), chain, history
        verdicts = {}
        for new_only in (True, False):
            answers = [answer(series.review(night, one, new_only=new_only)) for one in sources]
            assert answers[0] == answers[1], (night, new_only)
            assert answers[0] == answers[2], (night, new_only)
            verdicts[new_only], cells = answers[0]

        reports.write_review(report := tmp_path / f"report{night}", series.review(night, chain))
        chain = EarlierRuns(Survey.of([str(report)]))
        assert Review(Survey.of([str(report)])).decision().verdict == verdicts[False], night

        history_of(file, series.paths(night, night))
        for new_only, verdict in verdicts.items():  # A night may be added before it is judged.
            assert series.review(night, history, new_only=new_only).decision().verdict == verdict
        with reading.opened(file) as opened:
            for cell in {job.run.cell for job in series.jobs if job.night == night}:
                summary, shown = judged_runs(opened, cell)[-1]
                if summary.started >= started(night):  # Or else it completed an earlier night.
                    passed = shown.verdict == "passed" and not shown.narrowed
                    assert passed == (cells[cell.suite]["verdict"] == "passed"), (night, cell)


def test_reports_and_the_history_remember_accepted_drops_alike(series, tmp_path, monkeypatch):
    monkeypatch.setattr(reports, "_write_pages", lambda *_: None)
    file, chain = tmp_path / "history", EarlierRuns(Survey())
    history, chance = history_of(file, []), random.Random(len(series.jobs))
    for night in range(1, NIGHTS + 1):
        policy = {"accept_drop": chance.random() < 0.6}
        answers = [answer(series.review(night, one, **policy)) for one in (chain, history)]
        assert answers[0] == answers[1], night
        report = tmp_path / f"report{night}"
        reports.write_review(report, series.review(night, chain, **policy))
        chain = EarlierRuns(Survey.of([str(report)]))
        history_of(file, series.paths(night, night))
        if chance.random() < 0.5:
            history_of(file, [report])


def test_a_pruned_history_judges_the_last_night_alike(series, tmp_path):
    history = history_of(tmp_path / "history", series.paths(1, NIGHTS - 1))
    verdict, _ = answer(series.review(NIGHTS, history))
    pruning.prune(tmp_path / "history", started(NIGHTS - 1))
    assert answer(series.review(NIGHTS, history))[0] == verdict


def test_reading_only_what_verdicts_need_changes_no_verdict(series, tmp_path):
    def told(runs):
        return [
            (
                one.verdict,
                one.reason,
                one.losses,
                {key for own in one.standing for key in own.tests},
            )
            for _, one in runs
        ]

    history_of(tmp_path / "history", series.paths(1, NIGHTS))
    with reading.opened(tmp_path / "history") as history:
        for cell in history.cells():
            past = CellPast(history, cell)
            assert told(judged_runs(history, cell)) == told(past.judge(past.summaries, Policy()))


def good_builds(file):
    """By target. The empty name stands for the family."""
    with reading.opened(file) as history:
        found = {one: good_wheels(history, CATALOG, target=one) for one in ("", *TARGETS)}
    return {target: own[0] for target, own in found.items() if own and own[0].version}


def test_a_good_build_passed_every_suite_and_every_test_that_it_once_failed(series, tmp_path):
    history_of(tmp_path / "history", series.paths(1, NIGHTS))
    for target, good in good_builds(tmp_path / "history").items():
        own = [job for job in series.jobs if job.run.version == good.version]
        there = [job for job in own if target in ("", job.target)]
        whole = [job for job in series.jobs if not job.run.selection.narrowed]
        for suite in {job.run.cell.suite for job in whole if job.night <= own[-1].night}:
            passed = [
                (job.night, job.run.options.num_shards)
                for job in there
                if job in whole and (job.run.cell.suite, job.run.verdict) == (suite, "passed")
            ]
            assert any(passed.count(run) >= run[1] for run in passed), (target, suite)
        for index, failed in enumerate(there):
            place = failed.run.cell, failed.target
            later = [job for job in there[index:] if (job.run.cell, job.target) == place]
            passes = set().union(*(job.having("passed") for job in later))
            assert failed.having("failed") <= passes, (target, failed.path)


def cut(name):
    def spoil(folder):
        (folder / name).write_bytes(b"".join((folder / name).read_bytes().splitlines(True)[:-1]))

    return spoil


def unfinish(folder):
    RunFolder(folder).write_run(replace(RunFolder(folder).read_run(), finished=""))


DAMAGE = cut("run.json"), lambda path: (path / "run.json").unlink(), cut("results.jsonl"), unfinish


def test_taking_evidence_away_never_gives_passed(series, tmp_path):
    """A folder that did not pass is the evidence against, as are the results of a failed one."""
    copies, chance = itertools.count(), random.Random(len(series.jobs))

    def damaged(job, paths):
        copy = shutil.copytree(job.path, tmp_path / str(next(copies)))
        chance.choice(DAMAGE[:2] if job.having("failed") else DAMAGE)(copy)
        return [str(copy) if path == str(job.path) else path for path in paths]

    for night in range(1, NIGHTS + 1):
        earlier, paths = series.folders_before(night), series.paths(night, night)
        for new_only in (False, True):
            if series.review(night, earlier, new_only=new_only).decision().verdict == "passed":
                continue
            cases = []
            for job in (job for job in series.jobs if job.night == night):
                cases.append((earlier, damaged(job, paths)))
                if job.run.verdict == "passed":
                    cases.append((earlier, [path for path in paths if path != str(job.path)]))
            if before := [job for job in series.jobs if job.night < night]:
                spoiled = damaged(chance.choice(before), series.paths(1, night - 1))
                cases.append((EarlierRuns(Survey.of(spoiled)), paths))
            for baseline, rest in cases:
                review = series.review(night, baseline, rest, new_only=new_only)
                assert review.decision().verdict != "passed", (night, new_only, rest)
