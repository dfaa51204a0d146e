"""Twenty nights of 38 cells, ten of which never ran, published as the nightly workflow does."""

import itertools
import json
from contextlib import redirect_stdout
from io import StringIO

from msgspec.structs import replace

from gfxgate import cli
from gfxgate.records import Cell, Gpu, Host, Stop, Wheel
from gfxgate.results.outcomes import Outcome, Result, RuleNote
from nights import Nights, build
from recorded import raised, result

TARGETS = {
    "gfx908": "gfx908",
    "gfx90a": "gfx90a",
    "gfx94X": "gfx942",
    "gfx950": "gfx950",
    "gfx103X": "gfx1030",
    "gfx110X": "gfx1100",
    "gfx1150": "gfx1150",
    "gfx1151": "gfx1151",
    "gfx1153": "gfx1153",
    "gfx120X": "gfx1201",
}
CELLS = [
    Cell(channel, family, system, "3.12", "core")
    for family, channel, system in itertools.product(
        TARGETS, ("2.10", "nightly"), ("linux", "windows")
    )
    if (family, system) != ("gfx908", "windows")
]
NIGHTS, LAST = (5, *range(16, 21)), 20
FROZEN_BUILD = "2.10.0+rocm7.13.0"
NEWLY_RED, LONG_RED, DOUBTED, BLOCKED, NO_WHEEL, MISSING, WRONG_BUILD, LATE, LOCAL = (
    f"{start}-py3.12-core"
    for start in """
    nightly-gfx94X-linux nightly-gfx1151-windows 2.10-gfx120X-linux 2.10-gfx950-linux
    nightly-gfx908-linux 2.10-gfx90a-linux nightly-gfx103X-linux 2.10-gfx1150-linux
    2.10-gfx1153-linux
    """.split()
)
SOFTMAX = "test_a.py::TestA::test_softmax"
HOME = "/home/someone"


def gfxgate(*words):
    with redirect_stdout(StringIO()):
        assert cli.main(list(map(str, words))) == 0


def job(cell, night, shard=1):
    return f"https://ci.invalid/{night}/{cell}/{shard}"


def results_of(name, night):
    seconds = 112 if night == LAST else 100
    results = [result(f"test_{n}", seconds=seconds) for n in range(10)]
    excused = raised("test_svd", "RuntimeError: it did not converge", seconds=0)
    results += [
        replace(excused, outcome=Outcome.XFAILED, rule=RuleNote("r.toml:1", "xfail", "Known.")),
        Result("test_a.py::test_hangs", "", Outcome.DESELECTED, rule=RuleNote("r.toml:5", "skip", "Hangs.")),
    ]  # fmt: skip
    fails = {
        "test_softmax": name in (NEWLY_RED, DOUBTED) and night == LAST,
        "test_conv": name == LONG_RED and night >= 18,
    }
    message = f"OSError: cannot write {HOME}/.cache/miopen"
    return results + [
        raised(test, message, root=f"{HOME}/pytorch/test", seconds=0)
        if failed
        else result(test, seconds=0)
        for test, failed in fails.items()
    ]


def write_run(nights, cell, night, index):
    name, last = cell.name, night == LAST
    version = FROZEN_BUILD if cell.channel == "2.10" else build(night)
    if name == WRONG_BUILD and last:
        version = build(night - 1)
    target = TARGETS[cell.family]
    runner = "bad-runner" if name == DOUBTED and last else f"{cell.family}-1"
    results = results_of(name, night)
    fields = {
        "hours": 24.2 if name == LATE and night == 19 else 23.5,
        "wheel": Wheel(version, index),
        "gpus": (Gpu("0", "Radeon RX 7900 XTX" if target == "gfx1100" else "GPU", target),),
        "driver": "6.16" if night >= 18 else "6.14",
        "packages": {f"amd-torch-device-{target}": version},
        "capabilities": {"hipblaslt": True, "flash-attention": False},
        "options": {"wheel": (f"{HOME}/dist/torch-2.10.0-py3-none-any.whl",)}
        if name == LOCAL
        else {},
    }
    if name == BLOCKED and last:
        results, fields["stop"] = [], Stop("machine", "/dev/kfd is missing")
    if name == NO_WHEEL and night > 17:
        results, fields["stop"], fields["wheel"] = [], Stop("no-wheel", "the index has none"), None
    hosts = (Host(runner=runner, job_url=job(name, night)),)
    folder = nights.run(night, results, hosts=hosts, **fields, **{
        field: getattr(cell, field) for field in Cell.__struct_fields__
    })  # fmt: skip
    (folder / "logs").mkdir()
    (folder / "logs" / "1-0001.log").write_text(f"the log of {name}, in {HOME}/work\n")


def matrix_of(night):
    jobs = [
        {field: getattr(cell, field) for field in Cell.__struct_fields__}
        | {"torch_version": FROZEN_BUILD if cell.channel == "2.10" else build(night)}
        for cell in CELLS
    ]
    return json.dumps({"include": jobs})


def publish(path, site, index):
    """Only the last night has a report. Run it with `path` as the working folder."""
    for night in NIGHTS:
        nights = Nights(path / f"night{night}", None)
        for cell in CELLS:
            if (cell.name, night) != (MISSING, LAST):
                write_run(nights, cell, night, index)
    history, runs = ("--history", "history.sqlite"), f"night{LAST}"
    gfxgate("history", "add", *history, *(f"night{night}" for night in NIGHTS[:-1]))
    (path / "matrix.json").write_text(matrix_of(LAST))
    gfxgate("report", runs, "--expect", "matrix.json", *history, "--out", "report")
    gfxgate("history", "add", *history, runs, "report")
    gfxgate("history", "page", *history, "--out", site, "--report", "report")
