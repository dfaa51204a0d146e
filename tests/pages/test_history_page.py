"""The site of `gfxgate history page`, in a real browser."""

import itertools
import json
import re
from pathlib import Path

from msgspec.structs import replace

from gfxgate.records import Gpu, Host, Stop
from gfxgate.results.outcomes import Attempt, Outcome, RuleNote
from nights import BLOCKED, CELL, build, day, of_letter
from nights import nights as nights
from pages.reading import ATTACK, shown
from recorded import raised, result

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


def test_the_site_may_share_a_folder_with_a_report(nights):
    run = nights.run(1, [result("test_x")])
    nights.gfxgate("report", run, "--out", "public").exits(0)
    nights.history("add", run).exits(0)
    nights.history("page", "--out", "public").exits(0)
    assert "Which PyTorch wheel" in Path("public/index.html").read_text("utf-8")


def opened(nights, page, *words):
    nights.history("page", "--out", "site", *words).exits(0)
    page.goto(Path("site/index.html").absolute().as_uri())


def test_a_square_leads_to_the_shard_that_failed_or_to_its_cell_in_a_folder(nights, page):
    for night, shard in itertools.product((1, 2, 3), (1, 2)):
        hosts = (Host(job_url=f"{JOB}/{shard}" * (night == 1), shard=shard),)
        results = [of_letter(f"test_{shard}", " fp"[shard])]
        run = nights.run(night, results, shard=(shard, 2), hours=shard / 10, hosts=hosts)
        (run / "report.html").touch()
        address = ["--report-url", "https://reports.invalid/3/"] * (night == 3)
        nights.history("add", run, *address).exits(0)
    opened(nights, page)
    assert [one.get_attribute("href") for one in page.locator("#grid .cell").all()] == [
        f"{JOB}/1",
        "./../runs/003/report.html",
        f"https://reports.invalid/3/report.html#cell={CELL.name}",
    ]


def test_the_flakiest_are_ranked_by_their_samples_size_and_age(nights, page):
    for night in (-110, -109, -108):
        nights.run(night, [of_letter("test_fixed_long_ago", "r")])
    nights.play(test_often="prpprprppr", test_fixed_long_ago="p" * 10, test_once=" " * 9 + "r")
    nights.history("add", "runs").exits(0)
    opened(nights, page)
    assert shown(page, "#flaky tbody tr")[0].startswith(
        f"test_a.py::TestA::test_often 40% 4 of 10 runs {day(10)}"
    )


def test_each_target_of_a_family_gets_its_own_answer(nights, page):
    for night, target, letter in (
        (1, "gfx1100", "p"),
        (1, "gfx1102", "p"),
        (2, "gfx1102", "f"),
        (2, "gfx1100", "p"),
    ):
        gpus, hours = (Gpu("0", "Radeon", target),), (target == "gfx1100") / 10
        nights.run(night, [of_letter("test_x", letter)], family="gfx110X", gpus=gpus, hours=hours)
    nights.history("add", "runs").exits(0)
    opened(nights, page)
    for query, night in (("RX 7900", 2), ("RX 7600", 1), ("gfx110X", 1)):
        page.fill("#filter", query)
        assert shown(page, ".wheel p > code") == [build(night)]


def test_an_inspected_wheel_is_neither_offered_nor_called_bad(nights, page):
    nights.history("add", nights.run(1, [result("test_x")], suite="inspect")).exits(0)
    opened(nights, page)
    (wheel,) = shown(page, ".wheel")
    assert f"Inspected, not tested No gap was found in the files of {build(1)}" in wheel
    assert (shown(page, ".command"), shown(page, "#grid .cell.inspected")) == ([], ["i"])


def test_only_a_failure_makes_a_wheel_red(nights, page):
    nights.run(1, [], family="gfx950", stop=BLOCKED["stop"], plan=None)
    nights.run(1, [result("test_x")], family="gfx90a", options={"keyword": "x"})
    nights.run(1, [of_letter("test_x", "f")], family="gfx94X")
    nights.history("add", "runs").exits(0)
    opened(nights, page)
    untested = "No wheel has been tested in full"
    assert shown(page, ".wheel .badge") == [untested, "No wheel has passed in full", untested]
    assert shown(page, ".wheel.failed h3") == ["PyTorch nightly · gfx94X · Linux · Python 3.12"]


def test_a_published_report_has_no_home_folder_or_secret_in_a_name_link_or_log(nights, page):
    rule = RuleNote("r.toml:1", "xfail", "Known.", "https://bob:hunter22@bugs.invalid/1")
    run = nights.run(1, [replace(raised("test_x[/home/alice/a.pt]", "OSError: no"), rule=rule)])
    (run / "logs").mkdir()
    log = "\x1b[31m/home/alice/a.py ../../home/alice/b.py 'x\\n/home/alice' \x1b[1mhf_" + "a" * 30
    (run / "logs/1-0001.log").write_text(log)
    nights.gfxgate("report", run, "--out", "report").exits(0)
    nights.history("add", run).exits(0)
    opened(nights, page, "--report", "report")
    for path in Path("site").rglob("*.*"):
        assert not re.search("alice|hunter22|hf_a", path.read_text("utf-8")), path
    assert next(Path("site").rglob("*.log")).read_text() == "~/a.py ~/b.py 'x\\n~' ***"
    page.click("#grid .cell")
    page.wait_for_selector("[data-ready] #search")
    page.fill("#search", "test_x")
    assert shown(page, "#tests .test > code") == ["test_a.py::TestA::test_x[~/a.pt]"]


def test_the_site_gives_up_logs_and_then_old_reports_to_stay_within_its_size(nights, page):
    def publish(night, megabytes):
        failed = replace(
            of_letter("test_x", "f"), attempts=(Attempt(Outcome.FAILED, worker="bad"),)
        )
        run = nights.run(night, [failed, result("test_b.py::test_y")])
        (run / "logs").mkdir()
        for worker in ("bad", "1-0001"):
            (run / "logs" / f"{worker}.log").write_text(f"{worker:<9}\n" * 35_000)
        nights.gfxgate("report", run, "--out", f"report{night}").exits(0)
        nights.history("add", run).exits(0)
        opened(nights, page, "--report", f"report{night}", "--max-size", megabytes)
        kept = [path for path in Path("site").rglob("*") if path.is_file()]
        assert sum(path.stat().st_size for path in kept) <= megabytes * 1_000_000
        return sorted(f"{path.parts[2][:10]} {path.stem}" for path in kept if path.suffix == ".log")

    Path("site/reports/mine").mkdir(parents=True)
    assert publish(1, 2) == [f"{day(1)} 1-0001", f"{day(1)} bad"]
    assert publish(2, 1) == [f"{day(1)} bad", f"{day(2)} bad"]
    page.locator("#grid .cell").first.click()
    page.click("#subject a")
    page.click("#logs a:has-text('1-0001')")
    assert page.inner_text("h1") == "That file is not on this site"
    assert publish(3, 1) == [f"{day(2)} bad", f"{day(3)} bad"]
    assert page.locator("#grid .cell[href]").count() == 2
    assert Path("site/reports/mine").is_dir()
    nights.history("page", "--out", "site", "--report", "runs").exits(2, "has no report.html")
