"""report.html in a real browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from gfxgate.records import Stop
from recorded import record, result

BROWSER = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
pytestmark = pytest.mark.skipif(not BROWSER, reason="needs Chromium on PATH")
ATTACK = '</pre><img src=x onerror="document.title=1"><script>document.title=1</script>'


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER, args=["--disable-quic"])
        yield browser.new_page(offline=True)
        browser.close()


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

    trouble = []
    page.on("pageerror", trouble.append)
    page.on(
        "request", lambda request: request.url.startswith("file:") or trouble.append(request.url)
    )
    page.goto((report.folder / "report.html").as_uri())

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
    assert not trouble
