"""Which build is the newest on an index, and what is said of the choice."""

from datetime import date

import pytest
from packaging.tags import parse_tag

from gfxgate import catalog, console
from gfxgate.install import indexes, wheel
from gfxgate.install.wheel import WheelQuery
from lab import PYTHON
from standins.indexes import GFX110X, TAG

OLDER, NEWER = "2.13.0+rocm7.14.0a20260801", "2.13.0+rocm10.1.0a20260802"


@pytest.fixture
def choose(lab, server, monkeypatch):
    monkeypatch.chdir(lab.path)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    def chosen(family="gfx110X", channel="2.13", **settings):
        loaded = catalog.load()
        query = WheelQuery.of(loaded, channel, loaded.family(family), PYTHON, **settings)
        with console.kept_warnings() as warnings:
            return wheel.choose(query).wheel.version, " ".join(warnings)

    return chosen


@pytest.mark.parametrize("index", ["next", "{url}/next/", "served/next"])
def test_a_build_without_the_familys_device_wheels_is_passed_over(server, choose, index):
    server.publish("next", OLDER, targets=GFX110X)
    server.publish("next", NEWER, targets=["gfx942"])
    index = index.format(url=server.url)
    version, warnings = choose(index=index)
    assert version == OLDER
    assert "passed over 1 build with no device wheel for gfx1100" in warnings
    assert choose("gfx94X", index=index) == (NEWER, "")
    assert choose(index=index, version=NEWER)[0] == NEWER


def test_only_the_targets_that_the_channel_has_are_needed(server, choose):
    server.publish("next", OLDER, targets=GFX110X[:3])
    server.publish("next", NEWER, targets=GFX110X[:2])
    assert choose()[0] == OLDER
    assert choose("gfx1100") == (NEWER, "")


def test_a_later_index_is_used_if_the_first_has_no_device_wheels(server, choose):
    server.publish("next", NEWER, targets=["gfx942"])
    server.publish("v2/gfx110X-all", OLDER)
    assert choose()[0] == OLDER
    assert not [path for path in server.requests if path.startswith("/v2/gfx110X-all/amd-")]


def test_wheels_hides_such_a_build_unless_asked(lab, server):
    server.publish("next", OLDER, targets=GFX110X)
    server.publish("next", NEWER, targets=GFX110X[1:])
    command = ("wheels", "--torch", "2.13", "--family", "gfx110X", "--json")
    listed = lab.gfxgate(*command).exits(0, "no device wheel for gfx1100").json
    assert [build["version"] for build in listed] == [OLDER]
    assert lab.gfxgate(*command, "--all").json[0]["missing_targets"] == ["gfx1100"]


@pytest.mark.parametrize(
    "version", ["2.13.0+devrocm7.10.0.dev0.efed3c", "2.13.0+git1a2b3c4d.rocm7.10.0"]
)
def test_dev_builds_say_that_they_have_no_order(server, choose, version):
    server.publish("v2/gfx110X-all", version)
    assert "dev builds have no order" in choose()[1]
    assert choose(version=version) == (version, "")


def test_a_frozen_channel_says_how_old_its_wheel_is(server, choose):
    server.publish("multi", "2.10.0+rocm7.15.0a20260728", targets=GFX110X)
    age = (date.today() - date(2026, 7, 28)).days
    warnings = choose(channel="2.10")[1]
    assert "frozen" in warnings
    assert f"is {age:,} days old" in warnings


@pytest.mark.parametrize(
    ("tag", "python", "fits"),
    [
        ("cp312-abi3-win_amd64", "3.10", False),
        ("cp310-abi3-win_amd64", "3.12", True),
        ("py310-none-any", "3.12", True),
        ("cp313-cp313t-win_amd64", "3.13", False),
        ("cp312-cp312-linux_x86_64", "3.12", False),
    ],
)
def test_which_wheels_fit_a_python(tag, python, fits):
    assert indexes.fits(parse_tag(tag), python, "windows") == fits


def test_the_chosen_files_hash_is_taken_from_its_link(lab):
    links = (
        f'<a href="{name}#sha256={digit * 64}">{name}</a>'
        for digit, tag in (("1", "cp39-cp39-win_amd64"), ("2", TAG))
        for name in [f"torch-{NEWER}-{tag}.whl"]
    )
    index = lab.write("gfx110X-all/torch/index.html", "".join(links)).parents[1].as_uri()
    loaded = catalog.load()
    query = WheelQuery.of(loaded, "2.13", loaded.family("gfx110X"), PYTHON, index)
    assert wheel.choose(query).wheel.sha256 == "2" * 64
