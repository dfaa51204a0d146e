"""What got worse and better against a baseline, in the terminal, summary.md and report.html."""
# ruff: noqa: RUF001

from contextlib import redirect_stdout
from io import StringIO
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from gfxgate import cli
from gfxgate.records import Collection, Gpu, Timing
from nights import CELL, Nights
from nights import nights as nights
from pages.reading import ATTACK, shown, visit
from recorded import raised, result

BROKEN, KNOWN, LOSING, SAMPLED, INSPECTED = CELLS = [
    replace(CELL, family=family, suite=suite)
    for family, suite in (
        ("gfx110X", "core"),
        ("gfx1150", "core"),
        ("gfx1151", "core"),
        ("gfx120X", "core"),
        ("gfx908", "inspect"),
    )
]
FLASH = f"needs flash attention {ATTACK}"
COVERAGE = "a sample of 4 of 400 tests (1%), from 1 of 1 file"


def results_of(cell, tonight):
    fine = [result(f"test_fine_{n}") for n in range(4)]
    if cell in (SAMPLED, INSPECTED):
        return fine
    flash = [f"test_flash_{n}" for n in range(3)]
    if tonight and cell is LOSING:
        skipped = [result(test, "skipped", FLASH) for test in flash]
        return [*fine, *skipped, result("test_cuda.py", "skipped", "CUDA is not available")]
    sound = [*fine, *map(result, flash), *(result(f"test_cuda.py::test_{n}") for n in range(2))]
    if cell is LOSING:
        return [*sound, result("test_removed")]
    broken = "test_softmax" if tonight and cell is BROKEN else "test_conv"
    changing = [
        raised(test) if test == broken else result(test) for test in ("test_softmax", "test_conv")
    ]
    return [*sound, *changing, raised("test_svd", "RuntimeError: it did not converge")]


def fields_of(cell, tonight):
    if cell is SAMPLED:
        return {"options": {"budget": 60}, "collections": (Collection("test_a.py", "", 400, ""),)}
    if cell is LOSING:
        return {
            "collections": (Collection("test_a.py", "", 7, ""),),
            "gpus": (Gpu("0", "Radeon 8060S", "gfx1151"),),
            "capabilities": {"hipblaslt": True, "flash-attention": not tonight},
            "timings": {"conv2d": Timing(0.004 if tonight else 0.002, 0.001)},
        }
    return {}


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    path = tmp_path_factory.mktemp("changes")
    for tonight, name in enumerate(("before", "now")):
        nights = Nights(path / name, None)
        for cell in CELLS:
            own = {"family": cell.family, "suite": cell.suite, **fields_of(cell, tonight)}
            nights.run(1 + tonight, results_of(cell, tonight), **own)

    def report(out, runs, *flags):
        with pytest.MonkeyPatch.context() as patch, redirect_stdout(StringIO()) as printed:
            patch.chdir(path)
            patch.setenv("GITHUB_ACTIONS", "true")
            assert cli.main(["report", runs, "--baseline", "before", "--out", out, *flags]) == 0
        summary = (path / out / "summary.md").read_text("utf-8")
        return SimpleNamespace(
            terminal=printed.getvalue(), summary=summary, page=path / out / "report.html"
        )

    return SimpleNamespace(
        whole=report("whole", "now"),
        new_only=report("new-only", "now", "--new-only"),
        only_known=report("only-known", "now/runs/002", "--new-only"),
    )


def test_lost_tests_are_named_by_file_and_reason(reports):
    cell = LOSING.name
    assert (
        "Tests that no longer run (6):\n"
        f"  test_cuda.py, all 2 tests in {cell}: skipped: CUDA is not available\n"
        f"  test_a.py, 3 tests in {cell}: skipped: {FLASH}\n"
        f"  test_a.py, 1 test in {cell}: the test is gone\n"
        f"Worse in {cell}: flash attention no longer works\n"
        f"Worse in {cell}: 2D convolution takes 2.0 times as long (2 ms to 4 ms)\n"
    ) in reports.whole.terminal
    for phrase in (
        f"no longer run (6)\n\n- `test_cuda.py`, all 2 tests in `{cell}`: `skipped: CUDA is not",
        f"- `test_a.py`, 3 tests in `{cell}`: `skipped: {FLASH}`",
        f"- `flash attention no longer works` in `{cell}`",
        f"| Cell | `2D convolution` |\n| --- | --- |\n| `{cell}` | 4 ms |",
    ):
        assert phrase in reports.whole.summary


def test_lost_tests_follow_the_filters_of_the_page(reports, page):
    def totals():
        return shown(page, ".counts .lost b, #lost .size")

    visit(page, reports.whole.page)
    assert shown(page, ".lost-group > summary")[:2] == [
        f"test_cuda.py 2 tests the whole file skipped: CUDA is not available {LOSING.name} × 2",
        f"test_a.py 3 tests skipped: {FLASH} {LOSING.name} × 3",
    ]
    assert (totals(), len(shown(page, ".loss"))) == (["6", "6"], 2)
    page.fill("#search", "TestA.test_removed")
    page.click(".lost-group > summary")
    assert (totals(), shown(page, "#lost li")) == (["1", "1"], ["test_a.py::TestA::test_removed"])
    page.click("#clear")
    page.click(".counts .lost button")
    assert shown(page, ".matching") == ["none", "none", "6 lost", "none", "none"]
    assert shown(page, "#failures") == []
    page.select_option("#cell", BROKEN.name)
    assert (totals(), shown(page, ".loss")) == (["0"], [])


def test_a_sample_and_an_inspection_are_not_shown_as_a_whole_pass(reports, page):
    visit(page, reports.whole.page)
    sampled, inspected = shown(page, "#grid .cell")[-2:]
    assert sampled.endswith(COVERAGE)
    assert inspected.startswith("inspected linux · inspect not tested: its files")
    assert f"| {COVERAGE} |" in reports.whole.summary
    assert "| **inspected** | `not tested: its files" in reports.whole.summary
    assert f"{COVERAGE}\ninspected  {INSPECTED.name}: not tested" in reports.whole.terminal


def test_a_failed_inspection_offers_no_test_to_run_again(nights):
    run = nights.run(1, [raised("inspect.py::gfx908")], suite="inspect")
    terminal = nights.gfxgate("report", run, "--out", "report").exits(0).out
    assert "Next:\n  gfxgate issue " in terminal


def test_new_only_lists_new_failures_first_and_then_what_was_fixed(reports, page):
    report = reports.new_only
    changes = "1 new failure, 1 fixed, 6 lost; 3 known failures not counted"
    assert report.summary.startswith(f"## gfxgate: failed\n\n{changes}\n\n### New failures (1)\n")
    headings = [line[4:] for line in report.summary.splitlines() if line.startswith("### ")]
    assert headings[1:3] == ["Fixed since the baseline (1)", "Tests that no longer run (6)"]
    assert report.summary.index("test_svd") > report.summary.index("<details>")
    assert f"Against the baseline: {changes}" in report.terminal
    assert "test_svd" not in report.terminal

    visit(page, report.page)
    assert changes in page.inner_text("header")
    assert shown(page, "#grid .cell b")[:3] == ["failed", "passed", "incomplete"]
    assert shown(page, "#failures .item code") == ["test_a.py::TestA::test_softmax"]


def test_new_only_passes_a_run_whose_failures_are_all_known(reports, page):
    report = reports.only_known
    assert report.summary.startswith("## gfxgate: passed\n\n0 new failures; 2 known failures not")
    assert "Verdict: passed" in report.terminal
    assert "::error" not in report.terminal
    visit(page, report.page)
    assert page.title() == "gfxgate: passed"
    assert shown(page, ".counts .known") == ["2 known"]
