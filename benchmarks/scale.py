"""gfxgate's own costs, on inputs of the size that its largest users have."""

import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.peers import Case
from gfxgate import catalog, ids
from gfxgate.options import Options
from gfxgate.planning import plan
from gfxgate.planning import shards as sharding
from gfxgate.records import Cell, Collection, Plan, Rule, Run, Task, Wheel
from gfxgate.results import durations
from gfxgate.results.folder import RunFolder
from gfxgate.results.outcomes import Attempt, Outcome, Result
from gfxgate.results.verdict import concluded
from gfxgate.rules import load, write
from gfxgate.rules.match import Matcher
from gfxgate.text import count

RESULTS = 500_000
_CHANCE = random.Random(0)
NEEDS = {"supervisor": ["venv"], "shards": ["durations"], "split": ["durations"]}
# Runs a command in this process, and prints what this process alone has cost.
METER = """
import contextlib, io, resource, sys
from gfxgate.cli import main
with contextlib.redirect_stdout(io.StringIO()):
    code = main(sys.argv[1:])
used = resource.getrusage(resource.RUSAGE_SELF)
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]
print(code, used.ru_utime + used.ru_stime, int(peak) / 1024)
"""
_UNTIL_READY = """async () => {
    while (!("ready" in document.body.dataset)) await new Promise(requestAnimationFrame);
}"""


def metered(scratch: Path, *words: object) -> tuple[float, float, float]:
    """Seconds on the wall, seconds of CPU, and megabytes."""
    began = time.perf_counter()
    command = [sys.executable, "-c", METER, *map(str, words)]
    done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, check=True)
    code, cpu, megabytes = map(float, done.stdout.split())
    assert code in (0, 1), done.stderr
    return time.perf_counter() - began, cpu, megabytes


def name_of(number: int) -> str:
    return f"test_reference_numerics_op{number // 20}_cuda_dtype{number % 20}"


def supervisor(arguments: Namespace, scratch: Path) -> Iterator[str]:
    (scratch / "test").mkdir()
    for number in range(100):
        tests = "".join(f"def {name_of(n)}(): pass\n" for n in range(RESULTS // 100))
        (scratch / "test" / f"test_{number}.py").write_text(tests)
    options = ["--venv", arguments.venv.absolute(), "--family", "cpu", "--pytorch-dir", scratch]
    _, cpu, megabytes = metered(
        scratch, "run", *options, "--suite", "default", "--workers", 2, "--out", "out"
    )
    passed = RunFolder(scratch / "out").read_run().counts["passed"]
    yield f"{passed:,} tests, {1000 * cpu / passed:.3f} ms of CPU each, {megabytes:.0f} MB"


def rules(arguments: Namespace, scratch: Path) -> Iterator[str]:
    """A third are whole names, a third prefixes in a class, a third substrings for any file."""
    chance, per_file = random.Random(0), RESULTS // 10
    made = []
    for number in range(5000):
        name, file = name_of(chance.randrange(per_file)), f"test_{number % 10}.py"
        forms = (file, name), (file, f"Test*::{name[:-8]}*"), ("*", f"*{name}*")
        made.append(Rule(forms[number % 3][0], (forms[number % 3][1],), "reason"))
    (scratch / "rules.toml").write_text("\n".join(map(write.render, made)))
    files = {
        f"test_{f}.py": [f"test_{f}.py::TestOps::{name_of(n)}" for n in range(per_file)]
        for f in range(10)
    }
    began = time.perf_counter()
    matcher = Matcher(
        load.load(catalog.load(), [str(scratch / "rules.toml")], shipped=False).checked().rules
    )
    matched = sum(1 for file, tests in files.items() for _ in matcher.match(file, tests))
    took = time.perf_counter() - began
    yield f"5,000 rules loaded and matched on {RESULTS:,} ids in {took:.1f} s ({matched:,} hits)"


def _write_night(folder: Path, results: int, cell_size: int = 50_000, failing: int = 1) -> None:
    """Cells in two shards, with files of 1,000 tests. `failing` percent fail, for 300 causes."""
    files = [f"test_{number}.py" for number in range(cell_size // 1000)]
    for cell in range(results // cell_size):
        for shard in (1, 2):
            own = [_result(number, shard, failing) for number in range(shard - 1, cell_size, 2)]
            run = Run(
                cell=Cell("2.10", f"gfx{cell}", "linux", "3.12", "core"),
                options=Options(shard=shard, num_shards=2),
                wheel=Wheel("2.10.0"),
                plan=Plan(tuple(Task(file, shares=(0.5, 0.5)) for file in files)),
                collections=tuple(Collection(file, "", 1000, "") for file in files),
                finished="yes",
            )
            out = RunFolder(folder / f"{cell}-{shard}")
            out.write_results(own)
            out.write_run(concluded(run, own))


def _result(number: int, shard: int, failing: int) -> Result:
    outcome, message, detail = Outcome.PASSED, "", ""
    if number % 200 < 2 * failing:
        outcome, detail = Outcome.FAILED, "a frame\n" * 200
        message = f"AssertionError: kernel_{number // 100 % 300} is off by {number}"
    elif not number % 7:
        outcome, message = Outcome.SKIPPED, f"op{number // 20} does not support this dtype"
    seconds = round(_CHANCE.lognormvariate(-3, 2), 5)
    attempt = Attempt(outcome, seconds, f"{shard}-0001", number, message, detail)
    test = ids.join(f"test_{number // 1000}.py", "TestOps", name_of(number))
    return Result(test, "", outcome, seconds, (attempt,), message)


def report(arguments: Namespace, scratch: Path) -> Iterator[str]:
    for results in (RESULTS, 10 * RESULTS):
        night, out = scratch / f"night{results}", scratch / f"report{results}"
        _write_night(night, results)
        merging, gating = (
            metered(scratch, "report", night, "--out", out),
            metered(scratch, "gate", night),
        )
        peak = max(merging[2], gating[2])
        yield f"{results:,}: report {merging[0]:.1f} s, gate {gating[0]:.1f} s, {peak:.0f} MB"
        yield f"  its page has {_page_figures(out)}"


def baseline(arguments: Namespace, scratch: Path) -> Iterator[str]:
    """The CPU time of `report --baseline` over that of `report` alone, in alternating rounds."""
    for name in ("before", "now"):
        _write_night(scratch / name, RESULTS)
    metered(scratch, "report", "before", "--out", "last-report")
    kinds = {"alone": [], "runs": ["--baseline", "before"], "report": ["--baseline", "last-report"]}
    times: dict[str, list[float]] = {name: [] for name in kinds}
    for _ in range(arguments.repeat):
        for name, flags in kinds.items():
            times[name].append(metered(scratch, "report", "now", *flags, "--out", "out")[1])
            shutil.rmtree(scratch / "out")
    alone, runs, last_report = map(statistics.median, times.values())
    yield (
        f"{RESULTS:,} results: {alone:.1f} s of CPU alone, {runs / alone:.2f} times that against "
        f"run folders, {last_report / alone:.2f} times against a report"
    )


def page(arguments: Namespace, scratch: Path) -> Iterator[str]:
    """One cell is the harder case for the page, since no name is stored once for several."""
    for cell_size, failing in ((50_000, 1), (RESULTS, 1), (RESULTS, 20)):
        night, out = (scratch / f"{name}{cell_size}-{failing}" for name in ("night", "report"))
        _write_night(night, RESULTS, cell_size, failing)
        metered(scratch, "report", night, "--out", out)
        shape = f"{RESULTS:,} results in {count(RESULTS // cell_size, 'cell')}, {failing}% failing"
        yield f"{shape}: {_page_figures(out)}"


def _page_figures(report: Path) -> str:
    """It is open once it is drawn and every result can be searched."""
    from playwright.sync_api import sync_playwright

    path = report / "report.html"
    size = f"{path.stat().st_size / 1e6:.1f} MB"
    if not (browser := shutil.which("chromium")):
        return f"{size}; there is no Chromium to open it"
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=browser).new_page(offline=True)
        tab.set_default_timeout(0)
        began = time.perf_counter()
        tab.goto(path.as_uri())
        tab.evaluate(_UNTIL_READY)
        tab.evaluate("new Promise(requestAnimationFrame)")
        opened = time.perf_counter()
        tab.fill("#search", name_of(12345))
        tab.evaluate("new Promise(requestAnimationFrame)")
        searching = time.perf_counter() - opened
    return f"{size}, opens in {opened - began:.2f} s, searches in {searching:.2f} s"


def shards(arguments: Namespace, scratch: Path) -> Iterator[str]:
    """Plan from a run's durations, and add up what each shard would then have cost."""
    recorded = durations.by_task(durations.of(RunFolder(arguments.durations).load()[1]))
    tasks = [Task(*key, plan.STARTUP_SECONDS + sum(own.values())) for key, own in recorded.items()]
    loads: Counter[int] = Counter()
    for task in sharding.assign(tasks, 6, recorded):
        seconds = recorded[task.key]
        for shard in (number for number, share in enumerate(task.shares, 1) if share):
            own = sharding.part(list(seconds), task.shares, shard, seconds)
            loads[shard] += round(1000 * (plan.STARTUP_SECONDS + sum(seconds[t] for t in own)))
    excess = max(loads.values()) / statistics.mean(loads.values()) - 1
    yield f"the slowest of 6 is {excess:.1%} over the mean"


def split(arguments: Namespace, scratch: Path) -> Iterator[str]:
    """A run's time, against that of its tests divided evenly among its workers."""
    run, results = RunFolder(arguments.durations).load()
    tests = sum(attempt.seconds for result in results for attempt in result.attempts)
    workers = run.options.workers or 1
    yield (
        f"{run.seconds:.0f} s for {tests:.0f} s of tests on {count(workers, 'worker')}: "
        f"{run.seconds * workers / tests - 1:.1%} over a perfect split"
    )


def warm_nox(arguments: Namespace, scratch: Path) -> Iterator[str]:
    """From `nox -s` to the first worker's scratch folder. The first round installs torch."""
    noxfile = Path(__file__).parents[1] / "noxfile.py"
    command = [sys.executable, "-m", "nox", "-f", str(noxfile), "-s", "torch-2.10(cpu)", "--"]
    command += ["--suite", "smoke", "--include", "test_smoke_basics"]
    times = []
    for _ in range(arguments.repeat + 1):
        began, at = time.perf_counter(), {}
        env = os.environ | {"TMPDIR": str(scratch)}
        with subprocess.Popen(
            command,
            cwd=scratch,
            env=env,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            for line in process.stderr or ():
                at[line.partition(" ")[0]] = time.perf_counter()
                if line.startswith("plan"):
                    break
            while process.poll() is None and not any(scratch.glob("gfxgate-*/1-0001")):
                time.sleep(0.005)
            times.append(time.perf_counter() - began - (at["device"] - at["venv"]))
            process.communicate()
    yield f"{statistics.median(times[1:]):.2f} s before the first worker, the device check aside"


CASES: dict[str, Case] = {
    case.__name__.replace("_", "-"): case
    for case in (warm_nox, supervisor, rules, report, baseline, page, shards, split)
}
