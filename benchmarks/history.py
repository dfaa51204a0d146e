"""A month of a large fleet in the history file: 40 cells of 40,000 tests for 30 nights."""

import itertools
import operator
import random
import shutil
import time
from argparse import Namespace
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from pathlib import Path

from benchmarks.scale import metered, name_of
from gfxgate.options import Options
from gfxgate.records import Cell, Collection, Gpu, Host, Plan, Run, Task, Wheel
from gfxgate.results.folder import RunFolder
from gfxgate.results.outcomes import Attempt, Outcome, Result
from gfxgate.results.verdict import concluded

NIGHTS, TESTS, FILES = 30, 40_000, 100
FAILING, CHANGING, SKIPPED, FLAKY = 0.005, 0.001, 0.2, 10
FAMILIES = "gfx90a gfx94X gfx950 gfx103X gfx110X gfx1150 gfx1151 gfx1152 gfx120X gfx908".split()
CELLS = [
    Cell(channel, family, system, "3.12", "core")
    for channel, family, system in itertools.product(
        ("2.16", "nightly"), FAMILIES, ("linux", "windows")
    )
]
SHARDED_CELLS, SHARDS = 10, 4
SPEEDS = [0.85 + 0.05 * n for n in range(7)]
IDS = [f"test_{n * FILES // TESTS}.py::TestOpsCUDA::{name_of(n)}" for n in range(TESTS)]


def _result(number: int, outcome: Outcome, seconds: float, message: str = "") -> Result:
    attempt = Attempt(outcome, round(seconds, 4), "1-0001", number, message)
    return Result(IDS[number], "", outcome, attempt.seconds, (attempt,), message)


class SimulatedSuite:
    """What all cells share. Results are made once, since 48 million would take most of the time."""

    def __init__(self) -> None:
        chance = random.Random(0)
        self.seconds = [chance.lognormvariate(-3, 2) for _ in IDS]
        self.running = chance.sample(range(TESTS), int((1 - SKIPPED) * TESTS))
        self.usual = [[_result(n, Outcome.SKIPPED, 0.001)] * len(SPEEDS) for n in range(TESTS)]
        for n in self.running:
            self.usual[n] = [_result(n, Outcome.PASSED, self.seconds[n] * one) for one in SPEEDS]


class SimulatedCell:
    """Each night some tests break and as many are fixed. In one cell, a file slows on night 21."""

    def __init__(self, suite: SimulatedSuite, cell: Cell, num_shards: int) -> None:
        self.cell, self._suite, self._num_shards = cell, suite, num_shards
        self._chance = random.Random(cell.name)
        self._failing = self._chance.sample(suite.running, int(FAILING * TESTS))

    def write_night(self, night: int, out: Path) -> None:
        results = self._results(night)
        for shard in range(self._num_shards):
            own = results[shard :: self._num_shards]
            folder = RunFolder(out / f"{self.cell.name}-{shard}")
            folder.write_run(concluded(self._run(night, shard + 1, own), own))
            folder.write_results(own)

    def _results(self, night: int) -> list[Result]:
        suite, chance, changing = self._suite, self._chance, int(CHANGING * TESTS / 2)
        speeds = chance.choices(range(len(SPEEDS)), k=TESTS)
        results = list(map(operator.getitem, suite.usual, speeds))
        if night > 20 and self.cell == CELLS[0]:
            for n, one in enumerate(results[: TESTS // FILES]):
                results[n] = _result(n, one.outcome, 3 * one.seconds)
        chance.shuffle(self._failing)
        self._failing[:changing] = chance.sample(suite.running, changing)
        flaked = [n for n in suite.running[:FLAKY] if chance.random() < 0.2]
        for numbers, outcome in ((flaked, Outcome.FLAKY), (self._failing, Outcome.FAILED)):
            for n in numbers:
                message = f"AssertionError: Scalars are not close! Difference: {chance.random()}"
                results[n] = _result(n, outcome, suite.seconds[n], message)
        return results

    def _run(self, night: int, shard: int, results: list[Result]) -> Run:
        started = datetime.now(timezone.utc) - timedelta(NIGHTS - night)
        files = [f"test_{n}.py" for n in range(FILES)]
        rocm = f"10.3.0a{started:%Y%m%d}"
        return Run(
            cell=self.cell,
            options=Options(shard=shard, num_shards=self._num_shards),
            started=started.isoformat(),
            finished=(started + timedelta(hours=1)).isoformat(),
            seconds=sum(result.seconds for result in results),
            wheel=Wheel(f"2.16.0+rocm{rocm}", rocm=rocm),
            packages={f"package-{n}": "1.0" for n in range(60)},
            gpus=(Gpu("0", "GPU", self.cell.family),),
            hosts=(Host(runner=f"{self.cell.family}-{self._chance.randrange(4)}", shard=shard),),
            plan=Plan(tuple(Task(file, shares=(1,) * self._num_shards) for file in files)),
            collections=tuple(Collection(file, "", TESTS // FILES, "") for file in files),
        )


def history(arguments: Namespace, scratch: Path) -> Iterator[str]:
    file = scratch / "history.sqlite"

    def cost(*words: object) -> str:
        wall, cpu, megabytes = metered(scratch, "history", *words, "--history", file)
        return f"{wall:.2f} s, {cpu:.2f} s of CPU, {megabytes:.0f} MB"

    suite = SimulatedSuite()
    cells = [
        SimulatedCell(suite, cell, SHARDS if n < SHARDED_CELLS else 1)
        for n, cell in enumerate(CELLS)
    ]
    for night in range(1, NIGHTS + 1):
        for cell in cells:
            cell.write_night(night, scratch / "night")
        yield f"adding night {night} ({len(CELLS) * TESTS:,} results): {cost('add', 'night')}"
        shutil.rmtree(scratch / "night")
    yield f"the file: {file.stat().st_size / 1e6:.0f} MB"
    yield from questions(scratch, file)


def questions(scratch: Path, file: Path) -> Iterator[str]:
    for words in (
        ["test", IDS[7]],
        ["good"],
        ["flaky"],
        ["runners"],
        ["slower"],
        ["page", "--out", "site"],
    ):
        wall, cpu, megabytes = metered(scratch, "history", *words, "--history", file)
        yield f"{words[0]}: {wall:.2f} s, {cpu:.2f} s of CPU, {megabytes:.0f} MB"
    yield _opened(scratch / "site" / "index.html")


def _opened(index: Path) -> str:
    if not (browser := shutil.which("chromium")):
        return "opening the page: left out, since it needs Chromium on PATH"
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser).new_page(offline=True)
        began = time.perf_counter()
        page.goto(index.as_uri())
        page.evaluate("new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))")
        took = time.perf_counter() - began
    return f"opening the page ({index.stat().st_size / 1e6:.1f} MB): {took:.2f} s"
