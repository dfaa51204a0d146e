"""report.html for a night of 38 cells, one of which has more failures than the page has rows."""
# ruff: noqa: RUF001

import itertools
from contextlib import redirect_stdout
from io import StringIO

import pytest
from msgspec.structs import replace

from gfxgate import cli
from gfxgate.records import Cell, Collection, Plan, Run, Stop, Task, Timing, Wheel
from gfxgate.reports import html
from gfxgate.results.folder import RunFolder
from gfxgate.results.outcomes import Outcome, Result, RuleNote
from gfxgate.results.verdict import concluded
from gfxgate.text import clip
from pages.reading import shown, visit, words
from recorded import NOT_CLOSE, raised, result

FAMILIES = "gfx908 gfx90a gfx94X gfx950 gfx103X gfx110X gfx1150 gfx1151 gfx1153 gfx120X".split()
CELLS = [
    Cell(channel, family, system, "3.12", "core")
    for family, channel, system in itertools.product(
        FAMILIES, ("2.10", "nightly"), ("linux", "windows")
    )
    if (family, system) != ("gfx908", "windows")
]
BLOCKED, GREEN, MANY, FEW, HIDDEN = (CELLS[n].name for n in (0, 2, 6, 18, 22))
ROWS = 100
"""The page's limit on rows, which is lowered to keep the test quick."""
LONG = "\n".join(f"line {n} of what the compiler said about a template" for n in range(300))
TWO_LINES = "needs flash attention\nwhich this build lacks"


def through_a_helper(test, statement):
    detail = f"""Traceback (most recent call last):
  File "/src/test/test_a.py", line 20, in {test}
    {statement}
  File "/src/test/test_a.py", line 5, in require_close
    self.assertEqual(got, expected)
{NOT_CLOSE}"""
    return result(test, "failed", NOT_CLOSE, detail=detail)


def results_of(name, tonight):
    broken = range(400 if name == MANY else 40 if name == FEW else 0)
    new = range(22 if name == MANY else 0)
    results = [
        raised(f"test_conv_{n}", "RuntimeError: HIP error: invalid device function")
        if tonight or n not in new
        else result(f"test_conv_{n}")
        for n in broken
    ]
    results += [result(f"test_fine_{n}") for n in range(5)]
    results += [result(f"test_flash_{n}", "skipped", TWO_LINES) for n in range(7)]
    results += [result(f"test_big_{n}", "skipped", "needs 80 GB") for n in range(2)]
    if name == FEW:
        results += [
            raised("test_tall", clip(f"CompileError: {LONG}", 2000), output=clip(LONG, 8000)),
            through_a_helper("test_sum", "require_close(x.sum(), total)"),
            through_a_helper("test_matmul", "require_close(x @ x, product)"),
        ]
    if name != HIDDEN:
        return [*results, result("test_b.py::TestB::test_fft")]
    rule = RuleNote("rules.toml:1", "skip", "It hangs at import.")
    return [
        *results,
        Result("test_b.py", "", Outcome.DESELECTED, rule=rule),
        result("test_c.py", "skipped", "CUDA is not available"),
        result("test_d.py", "failed", "ImportError: no module named triton"),
    ]


def write_run(path, cell, tonight):
    results = [] if cell.name == BLOCKED else results_of(cell.name, tonight)
    files = dict.fromkeys(one.file for one in results)
    run = Run(
        cell=cell,
        wheel=Wheel("2.10.0+rocm7.13.0"),
        plan=Plan(tuple(map(Task, files)), left_out={"test_e.py": "it needs two GPUs"}),
        collections=tuple(Collection(file, "", 1, "") for file in files),
        started=f"2026-01-0{1 + tonight}T02:00:00",
        finished="yes",
        stop=None if results else Stop("machine", "/dev/kfd is missing"),
    )
    if cell.name == GREEN:
        run = replace(
            run,
            capabilities={"hipblaslt": True, "flash-attention": False},
            capability_notes={"flash-attention": "no kernel for this GPU"},
            timings={"matmul-float16": Timing(0.002, 0.001, flops=10**11)},
        )
    folder = RunFolder(path / cell.name)
    folder.write_results(results)
    folder.write_run(concluded(run, results))
    folder.logs.mkdir()
    (folder.logs / "1-0001.log").write_text(f"[abc test] test_a.py::TestA::test_tall\n{LONG}\n")


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    path = tmp_path_factory.mktemp("large")
    for cell in CELLS:
        write_run(path / "now", cell, True)
        if cell.name in (MANY, FEW):
            write_run(path / "before", cell, False)
    flags = "--baseline", path / "before", "--waive", "gfx908", "--out", path / "report"
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(StringIO()):
        patch.chdir(path)
        patch.setattr(html, "MOST_ROWS", ROWS)
        assert cli.main(["report", *map(str, [path / "now", *flags])]) == 0
    return path / "report"


@pytest.fixture
def tab(page, report):
    visit(page, report / "report.html")
    return page


def tile(tab, cell):
    return tab.locator(f"#grid [value='{cell}']")


def test_every_count_follows_the_filters(tab):
    def heading():
        return shown(tab, ".cause:has-text('invalid device') > summary > :not(code)")

    assert heading() == ["440 results", "22 new", "418 known", f"{MANY} × 400 {FEW} × 40"]
    tile(tab, FEW).click()
    assert heading() == ["40 results", "40 known", f"{FEW} × 40"]
    assert shown(tab, "#failures > h2 .size") == ["43 results"]
    assert tab.locator(".has-new:visible").count() == 0
    tab.click("#clear")

    buttons = tab.locator(".counts button").all()
    places = [button.bounding_box() for button in buttons]
    tab.click(".counts .new button")
    assert heading() == ["22 results", "22 new", f"{MANY} × 22"]
    assert [words(tile(tab, cell).locator("small:visible")) for cell in (MANY, FEW)] == [
        ["22 new"],
        ["none"],
    ]
    assert [button.bounding_box() for button in buttons] == places


def test_each_cell_has_a_share_of_the_rows_and_the_rest_is_linked(tab):
    tile(tab, FEW).click()
    assert tab.locator("#failures .item:visible").count() == 43
    assert shown(tab, ".left-out") == []
    tile(tab, MANY).click()
    rows = tab.locator("#failures .item:visible").count()
    assert tab.locator("#failures .item:visible .badge.new").count() == 22
    assert f"{400 - rows} failures did not fit" in shown(tab, ".left-out")[0]
    tab.locator(".left-out a").first.click()
    assert MANY in tab.inner_text("#subject")


def test_cut_text_has_a_true_count_and_a_link_to_the_whole(tab):
    tab.fill("#search", "test_tall")
    tab.click(".item:visible > summary")
    output = tab.locator(".attempt pre:visible").last.inner_text()
    assert f"[{len(LONG) - 8000:,} characters cut]" in output
    assert "line 150 of" not in output
    tab.get_by_text("Read the whole text in the log").click()
    assert LONG in tab.inner_text("body")


def test_a_test_in_a_file_that_gave_no_tests_shows_the_files_outcome(tab):
    def found(query):
        tab.fill("#search", query)
        return shown(tab, "#tests .test p")

    hidden = f"Its file: deselected skip rule at rules.toml:1: It hangs at import. {HIDDEN}"
    assert found("test_fft")[1:] == [hidden, f"No result in {BLOCKED}"]
    assert found("test_c.py::TestC::test_x") == [f"skipped CUDA is not available {HIDDEN}"]
    assert "ImportError: no module named triton" in found("test\\test_d.py TestD.test_x")[0]
    assert len(found("test_nowhere")) == 3
    assert found("test_e.py::test_x") == []
    assert shown(tab, "#left-out tr") == ["test_e.py it needs two GPUs"]
    assert found("test\\test_a.py test_fine_3")[0].startswith("passed")


def test_skips_are_counted_by_reason(tab, report):
    tab.click(".counts .skipped button")
    assert shown(tab, "#reasons tr") == [
        "needs flash attention which this build lacks skipped 259",
        "needs 80 GB skipped 74",
        "CUDA is not available skipped 1",
    ]
    tab.click("#reasons a:has-text('80 GB')")
    assert shown(tab, "#tests .test > code") == [f"test_a.py::TestA::test_big_{n}" for n in (0, 1)]
    tab.click("#clear")
    assert words(tile(tab, GREEN)) == ["passed linux · core 6 of 15 ran"]
    summary = (report / "summary.md").read_text("utf-8")
    assert "skipped (334)\n\n- 259: `needs flash attention which this build lacks`" in summary
    assert TWO_LINES in (report / "junit.xml").read_text("utf-8")


def test_the_filters_and_the_theme_go_to_a_cells_page_and_back(tab):
    def state():
        theme = tab.evaluate("document.documentElement.style.colorScheme")
        return [theme, *(tab.input_value(control) for control in ("#search", "#kind", "#cell"))]

    tab.click("#theme")
    tab.fill("#search", "conv_1")
    tab.select_option("#kind", "known")
    tile(tab, FEW).click()
    tab.get_by_label(f"Open the page of {FEW}").click()
    tab.wait_for_selector("[data-ready] #back")
    assert state() == ["dark", "conv_1", "known", ""]
    tab.click("#back")
    tab.wait_for_selector("[data-ready] #grid")
    assert state() == ["dark", "conv_1", "known", FEW]


def test_a_green_cell_has_its_logs_capabilities_and_timings(tab, report):
    tile(tab, FEW).click()
    assert shown(tab, "#capabilities, #timings") == []
    tile(tab, GREEN).click()
    assert shown(tab, "#capabilities li") == [
        "✕ flash attention (no kernel for this GPU)",
        "✓ hipBLASLt",
    ]
    assert shown(tab, "#timings dt, #timings dd") == ["float16 product", "2 ms, 50 TFLOP/s"]
    tab.click(".about:visible a:has-text('Logs')")
    tab.click("#logs a")
    assert LONG in tab.inner_text("body")
    summary = (report / "summary.md").read_text("utf-8")
    assert f"- `flash attention (no kernel for this GPU)` in `{GREEN}`" in summary


def test_a_waived_cell_says_so_everywhere(tab, report):
    assert words(tile(tab, BLOCKED).locator("b")) == ["waived"]
    tab.get_by_label(f"Open the page of {BLOCKED}").click()
    assert tab.inner_text("h1:has(.waived)") == "gfxgate waived"
    assert "| **waived** | `blocked: /dev/kfd" in (report / "summary.md").read_text("utf-8")


def test_a_link_to_a_tall_failure_shows_its_name_below_the_bar(page, report):
    page.set_viewport_size({"width": 1366, "height": 650})
    visit(page, report / "report.html", f"#open={FEW}/test_a.py::TestA::test_tall")
    bar = page.locator("nav").bounding_box()
    assert page.locator(".item[open]").bounding_box()["height"] > 650
    for part in ("> summary", ".copy"):
        assert (
            bar["y"] + bar["height"]
            <= page.locator(f".item[open] {part}").bounding_box()["y"]
            < 600
        )


def test_on_a_phone_the_search_is_on_the_first_screen(page, report):
    page.set_viewport_size({"width": 390, "height": 700})
    visit(page, report / "report.html")
    assert page.locator("#search").bounding_box()["y"] < 400
    page.click("#cells > summary")
    assert page.locator(".tile:visible").count() == 38
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_two_faults_that_fail_in_one_helper_are_two_causes(tab):
    assert [text.partition("called from ")[2] for text in shown(tab, ".cause .context")] == [
        "test_a.py:test_sum: require_close(x.sum(), total)",
        "test_a.py:test_matmul: require_close(x @ x, product)",
    ]


def test_the_address_of_the_folder_leads_to_the_report(page, report):
    visit(page, report / "index.html", f"#cell={FEW}")
    assert page.input_value("#cell") == FEW
