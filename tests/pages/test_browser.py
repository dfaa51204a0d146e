"""report.html in a real browser."""

import pytest
from playwright.sync_api import expect

import recorded
from gfxgate.records import Stop
from gfxgate.reports import html, index, terminal
from gfxgate.reports.model import Report
from gfxgate.results import merge
from gfxgate.results.baseline import CellBaseline, Since
from pages.reading import ATTACK, visit, words
from recorded import NEW_CELL, OLD_CELL, UNSEEN_CELL, raised, record, result


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(html, "ROWS_BUILT_AT_ONCE", 0)  # As most rows of a large night are.
        return recorded.night(tmp_path_factory.mktemp("night"))[1] / "report.html"


@pytest.fixture
def tab(page, night):
    visit(page, night)
    return page


def test_the_page_of_a_night(lab, page):
    passes = [result(f"test_fine_{n}") for n in range(5000)]
    old, fixed = result("test_old", "failed", "off by 3 at 0x7f01"), result("test_fixed")
    record(lab.path / "before", [old, result("test_fixed", "failed")])
    record(
        lab.path / "now/a",
        [
            *passes,
            old,
            fixed,
            result("test_new", "crashed", ATTACK),
            result("test_wobbly", "flaky"),
        ],
    )
    record(
        lab.path / "now/b", [result("test_old", "failed", "off by 77 at 0x7fff")], family="gfx94X"
    )
    record(lab.path / "now/c", [], channel="nightly", stop=Stop("machine", "/dev/kfd is missing"))
    report = lab.gfxgate("report", "now", "--baseline", "before", "--out", "report").exits(0)
    assert report.read("report.html").count("test_fine_") <= 25

    visit(page, report.folder / "report.html")

    def visible():
        return page.locator(".item:visible code").all_inner_texts()

    assert page.title() == "gfxgate: failed"
    assert page.locator("#grid .cell b").all_inner_texts() == ["failed", "blocked", "failed"]
    assert page.locator(".cause .title").first.inner_text() == ATTACK.replace("=1", "=#")
    assert page.locator(".cause", has_text="off by # at 0x#").locator(".chips span").count() == 2
    assert "/dev/kfd is missing" in page.inner_text("#faults")
    assert "test_fixed" in page.inner_text("#fixed")

    page.select_option("#kind", "known")
    assert visible() == ["test_a.py::TestA::test_old"]
    page.click(".item:visible summary")
    assert "--torch-version 2.10.0+rocm7.13.0 test_a.py::TestA::test_old" in page.inner_text(
        ".command:visible"
    )
    page.select_option("#kind", "")
    page.fill("#search", "WOBBLY")
    assert visible() == ["test_a.py::TestA::test_wobbly"]
    page.fill("#search", "")
    page.locator("#grid .cell").last.click()
    assert page.inner_text("#shown") == "1 shown"

    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light = background()
    page.emulate_media(color_scheme="dark")
    assert background() != light
    page.click("#theme")
    assert background() == light


def test_failures_are_new_known_or_never_compared(tab):
    rows = words(tab.locator("#failures .item > summary"))
    assert rows[0] == f"failed test_a.py::TestA::test_softmax new {NEW_CELL}"
    assert rows[1] == f"failed test_a.py::TestA::test_conv_0 never compared {UNSEEN_CELL}"
    assert [f"known {OLD_CELL} since 2026-01-01" in row for row in rows[2:]] == [True] * 3
    assert "NaN in test_a.py:test_softmax" in tab.inner_text(".cause .context")


def test_any_test_is_found_with_its_outcome_in_each_cell(tab):
    def found(query):
        tab.fill("#search", query)
        return words(tab.locator("#tests .test p"))

    assert found("test/test_a.py TestA.test_softmax") == [
        f"passed {OLD_CELL}",
        f"failed new AssertionError: Tensor-likes are not close! {NEW_CELL}",
        f"No result in {UNSEEN_CELL}",
    ]
    assert found("test_big")[0] == f"skipped <b>needs</b> 80 GB {OLD_CELL} {NEW_CELL}"
    assert found("test_hidden")[0].startswith("deselected skip rule at rules.toml:1: Hangs.")
    assert "invalid device function xfail rule at rules.toml:7" in found("test_excused")[1]
    assert found("a warning of MIOpen")[1].startswith("failed new")
    assert found('pytorch/test/test_a.py", line 12, in test_softmax')[1].startswith("failed new")
    assert found("test_nothing") == []
    assert "No test in this report matches" in tab.inner_text("#tests")


def test_counts_and_tables_follow_the_filters(tab):
    def state():
        selectors = ".counts .passed b", ".counts .failed b", "#files td code", "#rules td.n"
        return [words(tab.locator(f"{selector}:visible")) for selector in selectors]

    tab.click("#rules summary")
    assert state() == [["7"], ["5"], ["test_b.py", "test_a.py"], ["2", "2"]]
    tab.select_option("#cell", OLD_CELL)
    assert state() == [["2"], ["3"], ["test_b.py", "test_a.py"], ["1", "1"]]
    tab.fill("#search", "hidden")
    assert state() == [["0"], ["0"], ["test_a.py"], ["1"]]
    tab.click("#clear")
    tab.click(".counts .new button")
    assert state() == [["0"], ["1"], ["test_a.py"], []]
    assert tab.locator("#slowest code").all_text_contents() == ["test_a.py::TestA::test_softmax"]


def test_the_address_keeps_the_state_through_reload_and_back(tab):
    def state():
        values = [tab.input_value(control) for control in ("#search", "#kind", "#cell")]
        return [*values, words(tab.locator(".item[open] > summary code:visible"))]

    tab.locator("#search").press_sequentially("conv")
    tab.select_option("#kind", "known")
    tab.click(f"#grid [value='{OLD_CELL}']")
    tab.locator(".item:visible > summary").last.click()
    tab.reload()
    assert state() == ["conv", "known", OLD_CELL, ["test_a.py::TestA::test_conv_2"]]
    for earlier in (["conv", "known", OLD_CELL], ["conv", "known", ""], ["conv", "", ""], [""] * 3):
        tab.go_back()
        assert state() == [*earlier, []]


def test_the_grid_leads_to_a_cells_page_and_back(tab, night):
    tab.get_by_label(f"Open the page of {NEW_CELL}").click()
    expect(tab.locator("#subject")).to_contain_text(NEW_CELL, timeout=120_000)
    tab.click("#environment summary")
    for fact in ("node7 (runner gpu-3)", "0000:03:00", "Missing packages scipy"):
        assert fact in words(tab.locator("#environment"))[0]
    assert tab.locator("a[href^=http]:has-text('CI job')").count() == 1
    assert "ring gfx timeout" in tab.inner_text("#faults")
    tab.click("#back")
    tab.wait_for_url(night.as_uri())
    assert "javascript:" not in tab.content()


def test_a_flaky_test_and_its_later_attempts_open(tab):
    tab.click("#flaky .item > summary")
    tab.get_by_text("Attempt 2: failed").first.click()
    assert words(tab.locator("#flaky .attempt pre:visible")) == ["first try", "second try"]


def test_the_keyboard_reaches_the_command_and_the_bar_covers_no_row(tab):
    tab.set_viewport_size({"width": 1000, "height": 200})
    tab.focus(".item > summary")
    tab.keyboard.press("Enter")
    tab.keyboard.press("Tab")
    expect(tab.get_by_role("button", name="Copy: Rerun")).to_be_focused()
    tab.keyboard.press("Enter")
    tab.keyboard.press("Tab")
    command = tab.inner_text(".command:focus")
    tab.keyboard.press("/")
    tab.keyboard.press("ControlOrMeta+V")
    assert tab.input_value("#search") == command
    tab.click("#clear")

    tab.focus("#environment summary")
    for _ in range(10):
        tab.keyboard.press("Shift+Tab")
        bar, focused = (tab.locator(selector).bounding_box() for selector in ("nav", ":focus"))
        assert focused["y"] >= bar["y"] + bar["height"]


def test_on_a_phone_nothing_is_cut_off_or_squeezed(tab):
    tab.set_viewport_size({"width": 390, "height": 800})
    tab.eval_on_selector_all("details", "all => all.forEach(one => one.open = true)")
    for scroller in tab.locator("html, .scroll").all():
        assert scroller.evaluate("one => one.scrollWidth <= one.clientWidth")
    for cell in tab.locator(":is(#files, #rules) td:is(:first-child, .wide)").all():
        assert cell.bounding_box()["width"] > 300


def test_without_scripts_a_failure_still_opens(browser, night):
    with browser.new_context(java_script_enabled=False, offline=True) as context:
        page = context.new_page()
        page.goto(night.as_uri())
        page.click(".item > summary", force=True)
        assert "absolute difference: nan" in page.inner_text(".attempt pre")


def test_what_does_not_fit_is_named_and_new_failures_fit_first(tmp_path, page, monkeypatch):
    old = [raised(f"test_old_{n}", f"RuntimeError: fault_{n}") for n in range(63)]
    new = [raised(f"test_new_{n}", function="test_new") for n in range(63)]
    run = merge.one(str(record(tmp_path / "run", old + new))).run
    before = CellBaseline(126, dict.fromkeys((one.key for one in old), Since("", "")), True)
    report = Report.of(run, old + new, before)
    whole = html.render(report)
    assert (whole.count("Traceback (most"), whole.count('<p class="cut">')) == (126, 1)

    monkeypatch.setattr(html, "MOST_ROWS", 70)
    monkeypatch.setattr(html, "MOST_BYTES_IN_FULL", 20_000)
    monkeypatch.setattr(index, "MOST_REASON_CHARACTERS", 200)
    (path := tmp_path / "report.html").write_text(html.render(report), "utf-8")
    visit(page, path)
    assert page.locator(".item .badge.new").count() == 63
    assert "56 failures did not fit" in page.inner_text("#failures")
    assert "no room for its traceback" in page.locator(".item").last.text_content()
    page.fill("#search", "test_old_62")
    assert words(page.locator("#tests .test p")) == ["failed known Its reason is in results.jsonl."]


def test_a_wrong_call_is_shown_with_what_it_shares_and_its_repro(tmp_path, page, capsys):
    def wrong(test, operator, traits):
        message = f"""gfxgate_aten.WrongResult: aten.{operator} gave a wrong result
call: aten.{operator}.default(self=bfloat16[64, 64])
output: out
error: the values are 2% too large
traits: bfloat16, {traits}"""
        return raised(test, message, function="check")

    failures = [wrong(f"test_mm_{n}", "mm", "transposed, forward") for n in range(2)]
    folder = record(tmp_path, [*failures, wrong("test_bmm", "bmm", "backward")])
    visit(page, folder / "report.html")
    assert words(page.locator(".shared")) == [
        "What all the wrong calls share: only bfloat16",
        "only bfloat16, transposed",
    ]
    call = "aten.bmm.default(self=bfloat16[64, 64])"
    page.click(f".cause:nth-of-type(2) .call:has-text('{call}: the values are 2% too large')")
    assert (
        words(page.locator(".command:visible"))[1] == "gfxgate repro . test_a.py::TestA::test_bmm"
    )

    merged = merge.one(str(folder))
    terminal.show(Report.of(merged.run, merged.results), folder)
    screen = capsys.readouterr().out
    assert "traits: bfloat16, backward" in screen
    assert "Traceback" not in screen
    for text in (screen, (folder / "summary.md").read_text("utf-8")):
        for phrase in (call, "only bfloat16, transposed", "calls share: ", "gfxgate repro "):
            assert phrase in text
