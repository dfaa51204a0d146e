"""`gate`, `report`, `history good` and the site on the same nights, through the commands."""

import json
import re
from pathlib import Path

import pytest

from gfxgate.records import Gpu, Timing, Wheel
from nights import BLOCKED, CELL, build
from nights import nights as nights
from recorded import result

FILE = ".gfxgate/history.sqlite"
FROZEN = {"wheel": Wheel(build(1))}
OK, BAD = result("test_ok"), result("test_bad", "failed", "wrong sum")
MENDED = result("test_bad")


def passes(number, file="test_a.py"):
    return [result(f"{file}::test_{n}") for n in range(number)]


def on(target, name="Radeon"):
    return {"gpus": (Gpu("0", name, target),), "family": "gfx110X"}


def gate(nights, *words, out=None):
    """What the gate says of the newest run, which must not depend on where the others are kept."""
    *earlier, tonight = sorted(Path("runs").iterdir())
    tonight.rename("tonight")
    baseline = "--baseline", "runs"
    nights.history("add", *earlier, "--history", FILE).exits(0)
    ran = [
        nights.gfxgate("gate", "tonight", *one, *words) for one in (baseline, ("--history", FILE))
    ]
    if out:
        nights.gfxgate("report", "tonight", *baseline, *words, "--out", out).exits(0)
    Path("tonight").rename(tonight)
    assert (ran[0].code, ran[0].out) == (ran[1].code, ran[1].out)
    return ran[0]


def good(nights, *words):
    return [wheel["version"] for wheel in nights.ask("good", *words)]


def site(nights):
    """The verdict of each run in the grid, and the good wheels."""
    nights.history("page", "--out", "site").exits(0)
    page = Path("site/index.html").read_text("utf-8")
    data = json.loads(re.search('<script id="data"[^>]*>(.*?)</script>', page, re.DOTALL)[1])
    listed = [wheel["version"] for wheel in json.loads(Path("site/good.json").read_text())]
    return [run["verdict"] for cell in data["cells"] for run in cell["runs"]], listed


def test_a_failure_stands_until_that_test_passes_on_that_target(nights):
    nights.run(1, [OK, BAD], **on("gfx1102"), **FROZEN)
    nights.run(2, [OK, MENDED], **on("gfx1100"), **FROZEN)
    nights.gfxgate("gate", "runs").exits(1)
    gate(nights).exits(1, "test_bad of this build failed on", "on gfx1102")
    assert [good(nights, "--family", one) for one in ("gfx1102", "gfx110X", "gfx1100")] == [
        [""],
        [""],
        [build(1)],
    ]
    assert site(nights) == (["failed", "failed"], [""])
    nights.run(3, [OK, MENDED], **on("gfx1102"), **FROZEN)
    nights.gfxgate("gate", "runs").exits(0)
    gate(nights).exits(0)
    assert good(nights, "--family", "gfx1102") == [build(1)]


def test_a_failed_test_that_skips_itself_on_a_rerun_still_fails_the_build(nights):
    nights.run(1, [*passes(30), BAD])
    nights.run(1, [*passes(30), result("test_bad", "skipped")], hours=2)
    nights.gfxgate("gate", "runs").exits(1)
    gate(nights).exits(1)
    assert good(nights) == [""]


def test_no_build_is_good_while_a_suite_fails_on_all_that_it_runs_on(nights):
    for night in range(1, 9):
        nights.run(night, [OK], suite="smoke")
        if night in (2, 5):
            nights.run(night, [OK, BAD], hours=1)
    assert good(nights) == [""]
    assert good(nights, "--suite", "smoke") == [build(8)]


def test_a_first_night_that_ran_one_test_of_many_is_not_good(nights):
    nights.run(1, passes(1))
    nights.run(2, [*passes(208), BAD])
    assert good(nights) == [""]
    nights.gfxgate("gate", "runs/001", "--history", FILE).exits(4, "against 209 in a later run")


def test_lost_tests_are_named_by_file_and_reason_and_a_lost_file_shuts_the_gate(nights):
    attention = [f"test_attention_{n}" for n in range(3)]
    skips = [result(one, "skipped", "no flash attention") for one in attention]
    nights.run(1, [*passes(200), *map(result, attention), *passes(2, "test_cuda.py")])
    nights.run(2, [*passes(200), *skips, *passes(2, "test_cuda.py")])
    gate(nights).exits(0, "core: lost 3 tests of test_a.py: skipped: no flash attention")

    nights.run(3, [*passes(200), *skips, result("test_cuda.py", "skipped", "no CUDA")])
    said = (
        "no test of test_cuda.py runs any more",
        "lost 2 tests of test_cuda.py (all): skipped: no CUDA",
    )
    gate(nights, out="report").exits(4, *said)
    summary = Path("report/summary.md").read_text("utf-8")
    assert all(reason in summary for reason in ("no flash attention", "no CUDA"))
    assert good(nights) == [build(2)]
    assert site(nights) == (["passed", "passed", "incomplete"], [build(2)])
    gate(nights, "--accept-drop").exits(0)
    assert site(nights) == (["passed"] * 3, [build(3)])


def test_a_waiver_does_not_excuse_tests_that_all_skip_on_a_sound_gpu(nights):
    nights.run(1, passes(30))
    nights.run(2, [result(one.id, "skipped") for one in passes(30)])
    gate(nights, "--waive", "gfx1151").exits(4, "incomplete ", "0 tests ran, against 30")


@pytest.mark.parametrize(
    "variable", ["PYTORCH_OPINFO_SAMPLE_INPUT_INDEX=0", "PYTORCH_UNHEARD_OF=1"]
)
def test_a_pass_under_a_test_variable_disproves_nothing(nights, variable):
    nights.run(1, [OK, BAD], **FROZEN)
    nights.run(2, [OK, MENDED], options={"env": (variable,)}, **FROZEN)
    gate(nights).exits(1)
    assert good(nights) == [""]


def matrix(**more):
    job = {name: getattr(CELL, name) for name in CELL.__struct_fields__}
    Path("matrix.json").write_text(json.dumps({"include": [job | more]}))
    return "--expect", "matrix.json"


def test_the_verdict_names_the_tested_file_or_says_that_it_cannot(nights):
    ours, other = "a" * 64, "b" * 64
    hashed = nights.run(1, [OK], wheel=Wheel(build(1), sha256=ours))
    in_a_venv = nights.run(1, [OK], wheel=Wheel(build(1)), options={"venv": "/opt/venv"})
    for folder, pinned, code, phrase in [
        (hashed, ours, 0, f"sha256 {ours}"),
        (hashed, other, 4, f"tested the file {ours[:12]}, but the matrix pinned"),
        (in_a_venv, ours, 4, "a file whose hash is not known"),
        (in_a_venv, "", 0, "no hash of the tested file is known"),
    ]:
        expect = matrix(torch_version=build(1), sha256=pinned)
        nights.gfxgate("gate", folder, *expect).exits(code, phrase)


def test_a_narrowed_run_neither_raises_nor_lowers_the_expected_count(nights):
    one_file = {"options": {"include": ("test_a.py",)}}
    nights.run(1, passes(50))
    nights.run(2, passes(100), **one_file)
    nights.run(3, passes(50))
    gate(nights).exits(0)
    nights.run(4, passes(100))
    nights.run(5, passes(3), **one_file)
    gate(nights, "--accept-drop").exits(4, "3 tests ran, against 100")


@pytest.mark.parametrize("source", ["--baseline", "--history"])
def test_a_failure_in_a_file_that_the_baseline_left_out_was_never_compared(nights, source):
    earlier = nights.run(1, [OK], options={"include": ("test_a.py",)})
    nights.history("add", earlier, "--history", FILE).exits(0)
    tonight = nights.run(2, [OK, result("test_b.py::test_x", "failed", "boom")])
    words = tonight, source, earlier if source == "--baseline" else FILE
    nights.gfxgate("report", *words, "--out", "report").exits(0, "never compared")
    nights.gfxgate("gate", *words, "--new-only").exits(1)


def test_new_only_lets_through_only_the_failures_that_the_baseline_has(nights):
    other = result("test_other", "failed", "no kernel")
    nights.run(1, [OK, BAD, other])
    nights.run(2, [OK, BAD, result("test_other")])
    gate(nights).exits(1)
    gate(nights, "--new-only", out="report").exits(0, "(1 known failure not counted)")
    assert json.loads(Path("report/report.json").read_text())["verdict"] == "passed"
    assert good(nights) == [""]
    for night, results in enumerate(
        [[OK, BAD, other], [OK, result("test_bad", "crashed"), other]], 3
    ):
        nights.run(night, results)
        gate(nights, "--new-only").exits(1, "(1 known failure not counted)")
    nights.gfxgate("gate", "runs/004", "--new-only").exits(2, "needs something to compare with")
    nights.gfxgate("gate", "runs/004", "--new-only", "--baseline", "runs").exits(2, "being judged")


def test_a_failure_that_spreads_to_another_target_is_new(nights):
    nights.run(1, [OK, MENDED], **on("gfx1100"))
    nights.run(1, [OK, BAD], hours=1, **on("gfx1102"))
    nights.gfxgate("report", "runs", "--out", "main").exits(0)
    tonight = nights.run(2, [OK, BAD], **on("gfx1100"))
    gate(nights, "--new-only").exits(1)
    nights.gfxgate("report", tonight, "--baseline", "main", "--out", "report").exits(0, "1 new")
    nights.run(3, [OK, BAD], **on("gfx1100"))
    gate(nights, "--new-only").exits(0)


def test_a_failure_of_another_cell_in_the_baseline_does_not_stand(nights):
    theirs = nights.run(1, [OK, BAD], **on("gfx942") | {"family": "gfx94X"})
    ours = nights.run(1, [OK, MENDED], hours=1, **on("gfx1100"))
    nights.gfxgate("gate", ours, "--baseline", theirs).exits(0)


def test_the_report_of_a_run_that_lacks_a_shard_hides_no_failure_of_its_tries(nights):
    other = "test_other"
    nights.run(1, [BAD, result(other)], shard=(1, 2), **on("gfx1102"))
    nights.run(1, [MENDED, result(other, "failed")], shard=(1, 2), hours=1, **on("gfx1100"))
    nights.gfxgate("report", "runs", "--out", "report").exits(0)
    nights.history("add", "report", "--history", FILE).exits(0)
    nights.run(2, [MENDED, result(other)], **on("gfx1100"), **FROZEN)
    gate(nights).exits(1, "test_bad of this build failed")
    assert good(nights) == [""]


def test_a_rerun_does_not_make_its_own_first_failure_known(nights):
    nights.run(1, [OK, MENDED])
    tries = [nights.run(2, [OK, BAD], hours=hours) for hours in (0, 1)]
    nights.history("add", "runs", "--history", FILE).exits(0)
    nights.gfxgate("gate", *tries, "--history", FILE, "--new-only").exits(1)
    nights.gfxgate("report", *tries, "--history", FILE, "--out", "report").exits(0, "1 new")


def measured(seconds=0.001, flash=True, name="Radeon"):
    timings = {"conv2d": Timing(seconds, 1, rounds=(seconds, seconds))}
    return on("gfx1100", name) | {"capabilities": {"flash-attention": flash}, "timings": timings}


@pytest.mark.parametrize(
    ("worse", "phrase"),
    [({"flash": False}, "has lost flash attention"), ({"seconds": 0.003}, "3.0 times as long")],
)
def test_a_lost_capability_or_a_threefold_slowdown_shuts_the_gate(nights, worse, phrase):
    nights.run(1, [OK], **on("gfx1100"))  # An old run has neither, which is no loss.
    nights.run(2, [OK], **measured())
    nights.run(3, [OK], **measured(**worse, name="A smaller Radeon"))
    gate(nights).exits(0)
    nights.run(4, [OK], **measured(0.002))
    gate(nights).exits(0, "slower: 2D convolution, from 1 ms to 2 ms")
    nights.run(5, [OK], **measured(**worse))
    gate(nights, "--waive", "gfx110X").exits(4, phrase)
    assert good(nights) == [build(4)]
    gate(nights, "--accept-drop").exits(0)
    nights.gfxgate("gate", nights.run(6, [OK], **measured(**worse)), "--history", FILE).exits(0)
    assert good(nights) == [build(6)]


def test_an_inspection_can_fail_a_wheel_and_never_makes_one_good(nights):
    inspected = nights.run(1, [OK], suite="inspect", family="gfx908")
    nights.gfxgate("gate", inspected).exits(4, "inspected, not tested", "no wheel was tested")
    tested = nights.run(1, [OK])
    nights.gfxgate("gate", inspected, tested).exits(0, "inspected ")
    assert good(nights) == [build(1), ""]
    broken = nights.run(1, [BAD], suite="inspect", hours=1)
    nights.gfxgate("gate", broken, tested, "--waive", "gfx1151").exits(1, "inspect: 1 failed")
    assert good(nights) == ["", ""]


def test_a_sample_passes_and_never_stands_for_the_whole_suite(nights):
    sample = {"options": {"budget": 60}}
    nights.run(1, [*passes(50), *passes(5, "test_b.py")])
    nights.run(2, passes(5), **sample)
    gate(nights).exits(0, "a sample of 5", "but only a part of the suite was asked for")
    gate(nights, *matrix()).exits(4, "only a part of the suite", "a sample of 5")
    assert good(nights) == [build(1)]
    nights.run(3, passes(5))
    gate(nights).exits(4, "against 55")


def test_a_baseline_with_damaged_results_cannot_hide_a_lost_file(nights):
    earlier = nights.run(1, [*passes(50), *passes(1, "test_b.py")])
    (earlier / "results.jsonl").write_text("{")
    nights.gfxgate("gate", nights.run(2, passes(50)), "--baseline", earlier).exits(
        4, "in the baseline, shard 1 is unreadable"
    )


def test_a_shard_that_is_run_again_before_the_last_one_starts_joins_its_run(nights):
    nights.run(1, [], shard=(1, 2), **BLOCKED)
    nights.run(1, [OK], shard=(1, 2), hours=1)
    nights.run(1, [MENDED], shard=(2, 2), hours=2)
    assert [one["outcome"] for one in nights.ask("test", OK.id)[0]["outcomes"]] == ["passed"]
