"""Passing faults of the network, and stopping while a step waits for it. With real uv and git."""

import os
import signal
from datetime import date

import pytest

from gfxgate import network, waits
from gfxgate.checkout.git import Remote
from gfxgate.errors import BadInput, Unreachable
from gfxgate.install import indexes
from gfxgate.install.indexes import IndexUrl
from gfxgate.install.uv import Uv, UvFailed
from lab import PYTHON, linux_only, passing, wait_until
from standins.wheels import wheel

BUILD = "2.10.0+rocm7.13.0a20260501"
FOLDER = "v2/gfx110X-all"
GFX = ("--torch", "2.10", "--family", "gfx110X")


@pytest.fixture
def lab(lab):
    """Other tests switch the retries off."""
    del lab.env[network.RETRIES_VARIABLE]
    return lab


@pytest.fixture
def pauses(lab, monkeypatch):
    """Runs this process in the lab's environment, and lists the pauses in place of waiting."""
    for name in list(os.environ):
        if name.upper().startswith(("UV_", "PIP_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    for name, value in lab.env.items():
        monkeypatch.setenv(name, value)
    taken = []
    monkeypatch.setattr(waits, "pause", taken.append)
    return taken


@pytest.mark.parametrize(
    ("faults", "expected"),
    [(["drop"], [1]), ([503], [1]), (["cut", 502, 500], [1, 2, 4]), ([429], [9])],
)
def test_an_index_page_is_read_again_after_a_pause(server, pauses, faults, expected):
    server.publish(FOLDER, BUILD)
    server.fail("/torch/", *faults)
    (build,) = indexes.builds(IndexUrl(f"{server.url}/{FOLDER}/"))
    assert (build.version, pauses) == (BUILD, expected)


@pytest.mark.parametrize(
    ("status", "retries", "expected"),
    [(503, "", [1, 2, 4]), (503, "0", []), (503, "7", [1, 2, 4, 8, 16, 32, 60]), (401, "", [])],
)
def test_retries_end(server, pauses, monkeypatch, status, retries, expected):
    monkeypatch.setenv(network.RETRIES_VARIABLE, retries)
    server.fail("/torch/", *[status] * 10)
    with pytest.raises(Unreachable, match=str(status)):
        indexes.builds(IndexUrl(f"{server.url}/usual/"))
    assert pauses == expected


def test_a_closed_port_gets_one_retry(pauses, dead_end, monkeypatch):
    with pytest.raises(Unreachable, match="refused"):
        indexes.builds(IndexUrl(dead_end))
    assert pauses == [1]
    monkeypatch.setenv(network.RETRIES_VARIABLE, "many")
    with pytest.raises(BadInput, match="not a whole number"):
        indexes.builds(IndexUrl(dead_end))


@pytest.mark.parametrize("fault", ["drop", "cut", 503, 429])
def test_uv_downloads_again(lab, server, pauses, fault):
    name = wheel(server.root / "usual", "big", "1.0", content={"big.py": "#" * 100_000}).name
    server.fail(f"GET /usual/{name}", fault)
    command = ["pip", "install", f"--python={lab.venv}", f"--target={lab.path / 'site'}", "big"]
    Uv().call(command, only=IndexUrl(f"{server.url}/usual/"))
    assert (lab.path / "site/big.py").is_file()
    assert not server.faults


def test_uv_tells_a_missing_package_from_a_dead_index(server, pauses, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{server.url}/usual/")
    with pytest.raises(UvFailed):
        Uv().pick("absent", PYTHON)
    assert not pauses
    server.down = True
    with pytest.raises(Unreachable, match="503"):
        Uv().pick("numpy", PYTHON)
    assert pauses == [1, 2, 4]


@pytest.fixture
def commits(lab, server):
    made = {}
    for month in ("04", "05", "06"):
        lab.tests(passing(month))
        made[month] = lab.commit(date=f"2026-{month}-01T12:00:00Z")
    return made


def remote(lab, server, name):
    (lab.path / name).mkdir()
    return Remote(f"{server.url}/git/pytorch", lab.path / name)


def test_commits_are_found_over_http(lab, server, commits, pauses):
    days = {date(2026, 4, 1): "04", date(2026, 5, 15): "05", date(2026, 11, 1): "06"}
    for day, month in days.items():
        assert remote(lab, server, month).last_on(day, "release/2.10") == commits[month]
    origin = remote(lab, server, "other")
    assert origin.tip("f" * 40) is None
    assert origin.last_on(date(2026, 5, 15), "no-such-branch") is None
    assert origin.last_on(date(2025, 1, 1), "release/2.10") is None
    assert origin.read(commits["06"], "no-such-file") == ""
    assert not pauses


@pytest.mark.parametrize("fault", ["drop", "cut", 503])
def test_git_tries_each_download_again(lab, server, commits, pauses, fault):
    origin = remote(lab, server, "scratch")
    server.fail("info/refs", fault)
    assert origin.tip(commits["05"]) == commits["05"]
    server.fail("POST", fault)
    assert origin.read(commits["05"], "version.txt") == "2.10.0a0\n"
    server.fail("POST", fault)
    origin.check_out(commits["05"])
    assert "test_05" in lab.read("scratch/test/test_a.py")
    assert pauses == [1, 1, 1]


def test_a_run_outlasts_a_fault_in_each_step(lab, server, commits):
    server.publish(FOLDER, "2.10.0+rocm7.13.0a20261101", commit="f" * 40)
    server.fail(f"{FOLDER}/torch/", "drop")
    server.fail("/usual/pytest/", 503)
    server.fail("/git/", 503)
    ran = lab.gfxgate("run", *GFX, "--source-url", f"{server.url}/git/pytorch", "--out", "out")
    assert ran.exits(0, "as of 2026-11-01").outcomes == {"test_06": "passed"}
    assert ran.err.count("trying again in 1 s") == 3


@linux_only
@pytest.mark.parametrize("step", [f"{FOLDER}/torch/", ".whl", "/git/"])
def test_ctrl_c_ends_a_download_and_leaves_nothing_half_made(lab, server, commits, step):
    server.publish(FOLDER, BUILD, commit=commits["05"])
    server.fail(step, "hang")
    existing = ("--venv", lab.venv) if step == "/git/" else ()
    source = ("--source-url", f"{server.url}/git/pytorch")
    process = lab.start("run", *GFX, *existing, *source, "--out", "out")
    wait_until(lambda: not server.faults)
    if step == "/git/":
        lab.gfxgate("prune").exits(0, "which a run is using")
    process.send_signal(signal.SIGINT)
    assert lab.finish(process, "out").exits(130).record["stop"]["kind"] == "interrupted"
    wait_until(server.abandoned.is_set)
    assert not list(lab.path.glob(".gfxgate/sources/*"))
    assert not list(lab.path.glob(".gfxgate/venvs/*/gfxgate-stamp.json"))


def test_the_time_limit_ends_the_pauses(lab, server):
    server.down = True
    patient = {network.RETRIES_VARIABLE: "99"}
    ran = lab.gfxgate("run", *GFX, "--time-limit", "2", "--out", "out", env=patient)
    assert ran.exits(4).record["stop"]["kind"] == "time-limit"
