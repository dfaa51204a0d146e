"""The site of a fleet, served with its reports under a sub-path, as GitHub Pages serves it."""

import functools
import re
import shlex
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import uv

from lab import linux_only
from nights import build, day
from pages import fleet
from pages.fleet import FROZEN_BUILD, LAST, SOFTMAX
from pages.reading import shown, words
from standins.indexes import GFX110X, Server


class QuietFiles(SimpleHTTPRequestHandler):
    extensions_map = {".log": "text/plain"}

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    path = tmp_path_factory.mktemp("fleet")
    folder, index = path / "www/owner/name", Server(path / "served")
    index.publish("multi", FROZEN_BUILD, targets=GFX110X)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(path)
        fleet.publish(path, folder, f"{index.url}/multi/")
    handler = functools.partial(QuietFiles, directory=path / "www")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}/owner/name/", path=folder)
        server.shutdown()
    index.close()


@pytest.fixture
def tab(page, site):
    page.goto(site.url)
    return page


def square(tab, cell, night=LAST):
    return tab.locator(f"#grid [aria-label^='{cell}, {day(night)}:']")


def series(tab, title):
    """The points of a chart, by night."""
    titles = tab.locator(f"figure:has(figcaption:has-text('{title}')) svg title")
    return dict(text.split(": ") for text in titles.all_text_contents())


def test_a_cards_name_finds_its_wheel_first_on_the_page(tab):
    def found(query):
        tab.fill("#filter", query)
        return shown(tab, ".wheel h3")

    assert "PyTorch" in tab.inner_text("h1")
    for query in ("7900", "gfx1100", "AMD Radeon RX 7900 XTX 24GB", "rx7900xt"):
        assert found(f"{query} linux") == [
            f"PyTorch {channel} · gfx110X · Linux · Python 3.12" for channel in ("2.10", "nightly")
        ]
    assert tab.locator(".command:visible").first.bounding_box()["y"] < 400
    assert shown(tab, ".wheel:visible .capabilities li")[:2] == ["✕ flash attention", "✓ hipBLASLt"]
    tab.locator(".known-failures:visible summary").first.click()
    assert shown(tab, ".known-failures li") == [
        "test_a.py::TestA::test_svd RuntimeError: it did not converge",
        "test_a.py::test_hangs hidden by a rule",
    ]
    assert shown(tab, ".untested") == []
    found("RX 7600 2.10 windows")
    assert shown(tab, ".untested") == ["It was tested on gfx1100, and not on your card's gfx1102."]
    assert f"torch[device-gfx1102]=={FROZEN_BUILD}" in shown(tab, ".command")[0]
    assert len(found("Radeon")) == 24
    assert found("RX 5700") == []
    assert "No wheel has been tested here on gfx101X" in tab.inner_text("#answer")
    assert found("GeForce") == []
    assert 'No card, cell or listed test matches "GeForce"' in tab.inner_text("#answer")


def test_the_other_words_of_a_pasted_name_hide_no_wheel(tab):
    for query, family, systems in (
        ("AMD Ryzen AI 9 HX 370 w/ Radeon 890M", "gfx1150", ("Linux", "Windows")),
        ("AMD Radeon(TM) 8060S, Windows 11", "gfx1151", ("Windows",)),
        ("RX-9070 XT Linux Ubuntu 24.04 ROCm 7.2 Python 3.12", "gfx120X", ("Linux",)),
    ):
        tab.fill("#filter", f"{query} nightly")
        assert shown(tab, ".wheel h3") == [
            f"PyTorch nightly · {family} · {system} · Python 3.12" for system in systems
        ]


def test_a_card_can_be_chosen_without_typing(tab):
    assert sorted(shown(tab, "#cards b")) == sorted(fleet.TARGETS)
    tab.click("#cards button:has-text('RX 7900')")
    tab.click("#cards button:text-is('RX 7600')")
    assert tab.inner_text("#answer") == "Radeon RX 7600: gfx1102."
    assert len(shown(tab, ".wheel")) == 4


def test_every_known_card_finds_its_own_target(tab):
    wrong = tab.evaluate("""() => cards.filter(
        ({ name, target, family }) => name && targetIn(family, viewOf({ q: name }).asked) !== target
    ).map((card) => card.name)""")
    assert wrong == []


@linux_only
def test_the_copied_install_line_installs_the_wheel(tab, tmp_path, lab):
    tab.fill("#filter", "7900 linux 2.10")
    tab.click(".copy:visible")
    tab.fill("#filter", "")
    tab.keyboard.press("ControlOrMeta+V")
    line = tab.input_value("#filter")
    assert line.startswith("pip install ")
    command = [uv.find_uv_bin(), *shlex.split(line), "--python", sys.executable, "--target", "here"]
    subprocess.run(command, cwd=tmp_path, env=lab.env, check=True, capture_output=True)
    installed = {path.stem for path in tmp_path.glob("here/*.dist-info")}
    assert {f"torch-{FROZEN_BUILD}", f"amd_torch_device_gfx1100-{FROZEN_BUILD}"} <= installed


def test_failing_tests_are_named_with_since_when_and_what_changed(tab):
    tab.fill("#filter", "softmax")
    (new,) = shown(tab, ".break")
    assert new.startswith(f"new on {day(LAST)} 1 test {fleet.DOUBTED} {fleet.NEWLY_RED} {SOFTMAX}")
    assert f"{build(LAST - 1)} → {build(LAST)}" in new
    tab.fill("#filter", "TestA.test_conv")
    (old,) = shown(tab, ".break")
    assert old.startswith(f"since {day(18)} 1 test {fleet.LONG_RED}")
    assert "driver 6.14 → 6.16" in old


def test_a_frozen_wheel_that_failed_once_is_shown_with_the_doubt(tab):
    tab.select_option("#charted", fleet.DOUBTED)
    (wheel,) = shown(tab, ".wheel")
    for phrase in (f"torch[device-gfx1201]=={FROZEN_BUILD}", "in doubt", SOFTMAX, "bad-runner"):
        assert phrase in wheel


def test_every_kind_of_link_leads_where_it_says(tab, site):
    def follow(link):
        with tab.expect_response(lambda one: one.request.is_navigation_request()) as response:
            link.click()
        assert response.value.status in (200, 304)
        tab.wait_for_url(response.value.url + "*")
        assert tab.url.startswith(site.url)

    assert square(tab, fleet.NEWLY_RED, 19).get_attribute("href") == fleet.job(fleet.NEWLY_RED, 19)
    follow(square(tab, fleet.NEWLY_RED))
    assert fleet.NEWLY_RED in tab.inner_text("#subject")
    tab.wait_for_selector("[data-ready]")
    tab.click("#failures .item > summary")
    follow(tab.locator(".attempt a:visible"))
    assert tab.inner_text("body").strip() == f"the log of {fleet.NEWLY_RED}, in ~/work"
    tab.go_back()
    follow(tab.locator("#back"))
    follow(tab.get_by_label(f"Open the page of {fleet.LATE}"))
    tab.click("#subject a")
    follow(tab.locator("#logs a"))

    for selector, title in (
        (f"[aria-label='Report of {day(LAST)}']", "38 cells"),
        (f"#red a:has-text('{fleet.NEWLY_RED}')", SOFTMAX),
        ("[href='good.json']", FROZEN_BUILD),
    ):
        tab.goto(site.url)
        follow(tab.locator(selector))
        assert title in tab.inner_text("body")


def test_every_relative_link_of_every_page_has_its_file(site):
    for page in site.path.rglob("*.html"):
        for address in re.findall(r'<a [^>]*href="([^"#:]+)["#]', page.read_text("utf-8")):
            target = (page.parent / address).resolve()
            assert target.is_file(), (page, address)
            assert target.is_relative_to(site.path.resolve())


def test_no_home_folder_is_published(tab, site):
    texts = [path.read_text("utf-8") for path in site.path.rglob("*.*") if path.is_file()]
    assert not any(fleet.HOME in text for text in texts)
    tab.select_option("#charted", fleet.LOCAL)
    assert shown(tab, ".command")[0].endswith(" torch-2.10.0-py3-none-any.whl")
    square(tab, fleet.LOCAL).click()
    tab.click("#back")
    tab.wait_for_selector("[data-ready] #grid")
    tab.fill("#search", "test_conv")
    assert "cannot write ~/.cache/miopen" in tab.inner_text("#tests")


def test_only_a_machines_own_faults_count_against_it(tab):
    assert shown(tab, "#runners tbody summary") == ["bad-runner", "gfx950-1"]
    assert "gfx908-1 (12 runs)" in tab.inner_text("#runners p")


def test_the_grid_has_the_gates_verdicts_and_the_nights_that_are_missing(tab):
    for cell, reason in (
        (fleet.MISSING, "expected, but no run was found"),
        (fleet.WRONG_BUILD, f"but the matrix pinned {build(LAST)}"),
    ):
        square(tab, cell).focus()
        assert ": incomplete" in tab.inner_text("#chosen")
        assert reason in tab.inner_text("#chosen")
    squares = tab.locator(f"#grid [data-cell='{fleet.LATE}'] td").evaluate_all(
        "all => all.map(one => one.children.length)"
    )
    assert squares == [1, *[0] * 10, *[1] * 5]


def test_the_charts_count_failures_and_show_a_slowdown_beside_a_blocked_cell(tab):
    failures = series(tab, "Failures")
    assert [failures.get(day(night)) for night in (10, 17, 18, LAST)] == [None, "0", "1", "3"]
    times = series(tab, "Time")
    assert [times[day(night)] for night in (17, 19, LAST)] == ["10h33m", "10h33m", "11h49m"]


def test_the_view_is_in_the_address_and_every_section_obeys_it(tab):
    def view():
        controls = [tab.input_value(control) for control in ("#filter", "#charted")]
        totals = [tab.locator(f"{part}:visible").count() for part in ("#grid tbody tr", ".break")]
        return [*controls, *totals, series(tab, "Tests")[day(19)], tab.inner_text("#runners")]

    everything = view()
    tab.locator("#filter").press_sequentially("gfx1151")
    of_card = view()
    assert of_card[:5] == ["gfx1151", "", 4, 1, "52"]
    assert "1 runner: gfx1151-1 (24 runs)" in of_card[5]
    tab.select_option("#charted", fleet.LONG_RED)
    tab.click("nav [href='#trends']")
    tab.reload()
    assert view()[:5] == ["gfx1151", fleet.LONG_RED, 1, 1, "13"]
    tab.go_back()
    for earlier in (of_card, everything):
        tab.go_back()
        assert view() == earlier


def test_the_details_stand_beside_the_grid_and_the_grid_is_near_the_first_tab(tab):
    for key in ("Tab", "Enter"):
        tab.keyboard.press(key)
    assert tab.locator("#grid .cell:focus").count() == 1
    tab.locator("#grid tbody tr").nth(-2).locator(".cell").last.focus()
    tab.keyboard.press("ArrowDown")
    details, grid = (tab.locator(part).bounding_box() for part in ("#chosen", "#nights .scroll"))
    assert details["x"] >= grid["x"] + grid["width"]
    assert 0 < details["y"] < 800 - details["height"]
    assert words(tab.locator("#chosen b"))[0].startswith("nightly-gfx950-windows")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_each_kind_of_square_has_enough_contrast(tab, scheme):
    tab.emulate_media(color_scheme=scheme)
    ratios = tab.locator(".legend .cell").evaluate_all("""squares => {
        const pen = new OffscreenCanvas(1, 1).getContext("2d");
        const luminance = (...colours) => {
            for (pen.fillStyle of colours) pen.fillRect(0, 0, 1, 1);
            const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(
                (c) => (c <= 10 ? c / 3294.6 : ((c / 255 + 0.055) / 1.055) ** 2.4));
            return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
        };
        return squares.map((one) => {
            const { color, backgroundColor } = getComputedStyle(one);
            const ratio = luminance(color) / luminance(getComputedStyle(document.body).backgroundColor, backgroundColor);
            return Math.max(ratio, 1 / ratio);
        });
    }""")
    assert min(ratios) >= 4.5


def test_on_a_phone_the_answer_is_on_the_first_screen(page, site):
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto(f"{site.url}#q=8060S")
    assert page.locator(".command:visible").first.bounding_box()["y"] < 600
    page.eval_on_selector_all("details", "all => all.forEach(one => one.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
