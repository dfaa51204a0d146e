"""The matrix, shards, merging, and the gate."""

import json
import shlex
import shutil
from xml.etree import ElementTree

import pytest

from gfxgate.options import Options
from gfxgate.records import Wheel
from lab import PYTHON, passing
from recorded import record, result
from standins.indexes import GFX110X

BUILD = "2.10.0+rocm7.15.0a20260717"
MANY = "@pytest.mark.parametrize('n', range(30))\ndef test_many(n): pass\n"


def test_matrix_leaves_out_what_cannot_exist(lab):
    jobs = lab.gfxgate("matrix").exits(0, "no runner: gfx900").json["include"]
    cells = {(job["channel"], job["family"], job["os"]) for job in jobs}
    assert {("2.10", "gfx1153", "linux"), ("nightly", "gfx110X", "windows")} <= cells
    assert (
        not {("2.9", "gfx1153", "linux"), ("2.10", "gfx94X", "windows"), ("2.10", "cpu", "linux")}
        & cells
    )
    assert len({job["name"] for job in jobs}) == len(jobs)

    jobs = lab.gfxgate(
        "matrix", "--torch", "2.10", "--family", "gfx94X,gfx110X", "--suite", "distributed"
    ).json["include"]
    assert [(job["session"], job["runner"], job["shard"]) for job in jobs] == [
        ("torch-2.10(gfx94X)", "linux-gfx942-8gpu-ossci-rocm", shard) for shard in (1, 2, 3)
    ]


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (["--family", "gfx94X", "--os", "windows"], "the matrix is empty"),
        (["--suite", "default", "core"], "limit of 256"),
        (["--python", "3.1"], "not a Python"),
        (["--index", "https://me:secret@example.invalid/"], "credentials"),
    ],
)
def test_matrix_refusals(lab, words, phrase):
    assert not lab.gfxgate("matrix", *words).exits(2, phrase).out


def test_a_whole_night(lab, server):
    lab.tests(
        MANY,
        """
        import torch
        def test_arch(): assert torch.cuda.get_device_properties(0).gcnArchName != 'gfx942'
        """,
    )
    targets = {"gfx110X": "gfx1100", "gfx94X": "gfx942", "gfx950": "gfx950", "gfx120X": "gfx1201"}
    server.publish("multi", BUILD, commit=lab.commit(), targets=list(targets.values()))
    filters = ("--torch", "2.10", "--family", *targets, "--os", "linux", "--python", PYTHON)
    matrix = lab.gfxgate("matrix", *filters, "--num-shards", "2", "--pin")
    lab.write("matrix.json", matrix.out)
    server.publish("multi", "2.10.0+rocm10.0.0a20260730", targets=GFX110X)  # Mid-run, and too late.

    for job in matrix.json["include"]:
        if (job["family"], job["shard"]) == ("gfx120X", 2):
            continue  # Its runner was lost.
        lab.gpus(*([] if job["family"] == "gfx950" else [targets[job["family"]]]))
        options = (*shlex.split(job["options"]), "--out", f"artifacts/{job['name']}")
        lab.gfxgate("run", "--torch", job["channel"], "--family", job["family"], *options)

    github = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(lab.path / "step.md")}
    report = lab.gfxgate("report", "artifacts", "--out", "report", env=github).exits(
        0, "::error title=test_a.py%3A%3Atest_arch::"
    )
    assert "shard 2 of 2 is missing" in lab.read("step.md")
    assert report.read("summary.md") in lab.read("step.md")
    assert len(ElementTree.parse(report.folder / "junit.xml").findall(".//failure")) == 1

    expected = {
        "gfx110X": "passed",
        "gfx120X": "incomplete",
        "gfx94X": "failed",
        "gfx950": "blocked",
    }
    for folder in ("artifacts", "report"):
        decision = lab.gfxgate("gate", folder, "--expect", "matrix.json", "--json").exits(1).json
        assert {wheel["family"]: wheel["verdict"] for wheel in decision["wheels"]} == expected
        assert {wheel["version"] for wheel in decision["wheels"]} == {BUILD}

    green = sorted(lab.path.glob("artifacts/*gfx110X*"))
    lab.gfxgate("gate", *green).exits(0)
    lab.gfxgate("gate", *green, "--expect", "matrix.json").exits(4, "no run was found")
    waivers = ("--waive", "gfx94X", "gfx950", "gfx120X")
    assert (
        lab.gfxgate("gate", *green, "--expect", "matrix.json", *waivers)
        .exits(0)
        .out.count("waived")
        == 3
    )
    lab.gfxgate("gate", "artifacts", *waivers).exits(1)


@pytest.fixture
def shard(lab):
    lab.tests(MANY, passing("hidden"))
    lab.tests("raise ImportError", name="test_b.py")
    rules = lab.rules({"tests": ["test_hidden", "test_gone"]}, {"file": "test_b.py", "tests": "*"})
    return lambda number, *words, of=2: lab.run(
        *rules, "--shard", number, "--num-shards", of, *words
    )


def test_merged_shards_are_like_one_whole_run(lab, shard):
    whole = shard(1, of=1)
    parts = [shard(number, of=3).exits(0) for number in (1, 2, 3)]
    assert all(0 < part.record["counts"]["passed"] < 30 for part in parts)
    merged = lab.gfxgate("report", *(part.folder for part in parts), "--out", "merged").exits(0)
    assert merged.outcomes == whole.outcomes
    assert merged.read("deselect.txt") == whole.read("deselect.txt")
    for field in ("verdict", "counts", "rule_hits", "unmatched", "wheel"):
        assert merged.record[field] == whole.record[field]
    for one in merged.results.values():
        assert all(
            (merged.folder / f"logs/{attempt['worker']}.log").exists()
            for attempt in one["attempts"]
        )
    lab.gfxgate("report", whole.folder, "--out", "merged").exits(2, "already holds a run")


def test_shards_that_do_not_fit_are_never_green(lab, shard):
    first, second = shard(1).folder, shard(2).folder
    lab.gfxgate("gate", first, second).exits(0)
    lab.gfxgate("gate", first).exits(4, "shard 2 of 2 is missing")
    lab.gfxgate("gate", first, second, shard(1, of=1).folder).exits(4, "overlap")
    lab.gfxgate("gate", first, shard(2, "-k", "many").folder).exits(4, "different plans")

    for name, damage in (
        ("results.jsonl", lambda text: text.partition("\n")[2]),
        ("run.json", lambda text: text[:99]),
    ):
        copy = shutil.copytree(second, lab.path / f"damaged-{name}")
        (copy / name).write_text(damage((copy / name).read_text()))
        lab.gfxgate("gate", first, copy).exits(4, "unreadable")
        assert (
            lab.gfxgate("report", first, copy, *lab.fresh_out()).record["verdict"] == "incomplete"
        )

    lab.write("machine/import.py", "__version__ = '2.10.0+rocm7.14.0'")
    lab.gfxgate("gate", first, shard(2).folder).exits(4, "different wheels")
    lab.gpus()
    lab.tests(MANY.replace("30", "31"), passing("hidden"))
    lab.gfxgate("gate", first, shard(2).folder).exits(4, "collected different tests")


def test_the_newest_attempt_of_a_job_counts(lab):
    lab.tests("def test_x(): assert not first_time('x')")
    lab.run("--retries", "0", "--out", "jobs/z-first").exits(1)
    lab.run("--retries", "0", "--out", "jobs/a-second").exits(0)
    lab.gfxgate("gate", "jobs").exits(0)


def test_an_empty_shard_is_fine_unless_all_are(lab):
    lab.tests(passing("only"))
    parts = [lab.run("--shard", n, "--num-shards", 2).exits(0).folder for n in (1, 2)]
    lab.gfxgate("gate", *parts).exits(0)
    lab.run("--shard", 1, "--num-shards", 2, "-k", "typo").exits(4)


def test_durations_balance_the_shards(lab):
    lab.tests(MANY)
    times = [result(f"test_a.py::test_many[{n}]", seconds=29 if n == 7 else 1) for n in range(30)]
    record(lab.path / "before", times)
    parts = [lab.run("--shard", n, "--num-shards", 2, "--durations", "before") for n in (1, 2)]
    assert sorted((list(part.outcomes) for part in parts), key=len)[0] == ["test_many[7]"]
    lab.gfxgate("report", *(part.folder for part in parts), "--out", "night").exits(0)
    assert (
        "warning"
        not in lab.run("--shard", 1, "--num-shards", 2, "--durations", "night/durations")
        .exits(0)
        .err
    )


def test_the_gate_sees_a_fall_in_tests_and_runs_that_are_not_what_was_expected(lab):
    record(lab.path / "before", [result(f"test_{n}") for n in range(100)])
    record(
        lab.path / "now",
        [result(f"test_{n}", "passed" if n < 80 else "skipped") for n in range(100)],
    )
    lab.gfxgate("gate", "now", "--baseline", "before").exits(4, "a fall of 20%")
    lab.gfxgate("gate", "now", "--baseline", "before", "--max-drop", "25").exits(0)

    job = {"channel": "2.10", "family": "gfx110X", "os": "linux", "python": "3.12", "suite": "core"}
    lab.write(
        "matrix.json",
        json.dumps({"include": [job | {"torch_version": "2.10.0+rocm7.14"}]}).encode("utf-16"),
    )
    lab.gfxgate("gate", "now", "--expect", "matrix.json").exits(4, "the matrix pinned")
    record(
        lab.path / "part",
        [result("test_1")],
        options=Options(keyword="1"),
        wheel=Wheel("2.10.0+rocm7.14"),
    )
    lab.gfxgate("gate", "part", "--expect", "matrix.json").exits(4, "only a part")

    record(lab.path / "smoke", [result("test_1")], suite="smoke", wheel=Wheel("2.10.0+rocm7.14"))
    lab.gfxgate("gate", "now", "smoke").exits(4, "different builds")
    lab.gfxgate("gate", "machine").exits(4, "no wheel was tested")


def test_junit_has_one_case_a_test_and_a_retried_pass_is_no_failure(lab):
    lab.tests(
        passing("ok", "hidden"),
        """
        def test_flaky(): assert not first_time('x')
        def test_bad(): assert False
        def test_dies(): os.abort()
        """,
    )
    suite = ElementTree.parse(
        lab.run(*lab.rules({"tests": "test_hidden"})).folder / "junit.xml"
    ).find("testsuite")
    cases = {case.get("name"): case for case in suite.iter("testcase")}
    assert {
        name: [child.tag for child in case if child.tag != "system-out"]
        for name, case in cases.items()
    } == {
        "test_ok": [],
        "test_hidden": ["skipped"],
        "test_flaky": [],
        "test_bad": ["failure"],
        "test_dies": ["error"],
    }
    assert cases["test_hidden"][0].get("message") == "deselected: known"
    assert [suite.get(name) for name in ("tests", "failures", "errors", "skipped")] == [
        "5",
        "1",
        "1",
        "1",
    ]


def test_the_step_summary_stays_within_githubs_limit(lab):
    record(
        lab.path / "red", [result(f"test_{n}", "failed", f"cause_{n} " * 50) for n in range(500)]
    )
    summary = lab.write("step.md", b"x" * ((1 << 20) - 3000))
    ran = lab.gfxgate(
        "report",
        "red",
        "--out",
        "report",
        env={"GITHUB_STEP_SUMMARY": str(summary), "GITHUB_ACTIONS": "true"},
    )
    assert summary.stat().st_size <= 1 << 20
    assert "## gfxgate: failed" in summary.read_text()
    assert ran.out.count("::error ") == 10
