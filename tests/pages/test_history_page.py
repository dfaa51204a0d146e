"""The site of `gfxgate history page`, in a real browser."""

import json
from pathlib import Path

from gfxgate.records import Host, Stop
from nights import BLOCKED, build, day, of_letter
from nights import nights as nights
from pages.reading import ATTACK
from recorded import result

JOB = "https://ci.invalid/jobs/7"


def write_site(nights):
    passes = [result(f"test_{n}") for n in range(30)]
    for night, letter in enumerate("prpppppprppppppppppf", 1):
        run = nights.run(
            night, [*passes, of_letter(f"test_{ATTACK}", letter)], runner="mi300-1", family="gfx94X"
        )
        nights.history("add", run, "--report-url", f"https://reports.invalid/{night}/").exits(0)
    nights.run(
        21,
        passes,
        os="windows",
        hosts=(Host(runner=ATTACK, job_url="javascript:alert(1)"),),
        faults=(ATTACK,),
    )
    (nights.run(22, passes[:9], os="windows") / "report.html").write_text("<title>night 22</title>")
    nights.run(23, [], os="windows", hosts=(Host(runner="halo-2", job_url=JOB),), **BLOCKED)
    nights.run(
        23, [], os="windows", hours=1, options={"keyword": "x"}, stop=Stop("time-limit", ATTACK)
    )
    good = nights.ask("good")
    nights.history("page", "--out", "site").exits(0, "index.html", "good.json")
    assert json.loads(Path("site/good.json").read_text()) == good
    return Path("site/index.html").absolute().as_uri()


def test_the_page_by_keyboard_and_on_a_phone(nights, page):
    address = write_site(nights)
    page.goto(address)
    assert page.title() == "gfxgate history"
    assert page.locator("img, [href^=javascript]").count() == 0
    assert build(19) in page.inner_text("#good")
    assert build(21) in page.inner_text("#good")
    assert ATTACK in page.inner_text("#flaky")
    assert "3 of 20 runs" in page.inner_text("#flaky")
    assert (
        page.get_attribute(f"[aria-label='Report of {day(2)}']", "href")
        == "https://reports.invalid/2/"
    )
    assert page.get_attribute(".cell.blocked[aria-label]", "href") == JOB

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
        return page.inner_text("#chosen")

    page.locator("#grid thead a").last.focus()
    assert f"{day(23)}: incomplete, a part of the suite" in press("Tab")
    assert "/dev/kfd is missing" in press("ArrowLeft")
    assert f"gfx94X-linux-py3.12-core, {day(20)}: failed" in press("ArrowDown")
    assert "9 tests ran, against 30 expected" in press("Home", "ArrowUp", "ArrowRight")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert page.title() == "night 22"

    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(address)
    page.evaluate("document.querySelectorAll('details').forEach((one) => (one.open = true))")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    newest = page.locator("#grid .cell.blocked").bounding_box()
    assert 0 < newest["x"] < 360 - newest["width"]
    page.fill("#filter", "gfx94x LINUX")
    assert page.locator("#grid tbody tr:visible, .wheel:visible").count() == 2
    page.select_option("#charted", index=2)
    assert page.locator("figcaption:visible b").all_inner_texts() == ["96.77%", "31", "0.3s"]


def test_the_site_replaces_only_itself(nights):
    nights.history("add", nights.run(1, [result("test_x")])).exits(0)
    for words in ((), ("--days", 1)):
        nights.history("page", "--out", "site", *words).exits(0)
    assert "No runs" in Path("site/index.html").read_text("utf-8")
    Path("site/index.html").write_text("mine")
    for out in ("site", "site/index.html"):
        nights.history("page", "--out", out).exits(2, "is not a history page")
    assert Path("site/index.html").read_text() == "mine"
