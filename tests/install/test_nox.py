"""The nox front door, the whole way: real nox, uv, git and pytest."""

import json

import pytest

from lab import PYTHON, passing
from standins.indexes import GFX110X

BUILD = "2.10.0+rocm7.13.0a20260501"


@pytest.mark.parametrize(
    ("channel", "index", "version"),
    [
        ("2.10", "v2/gfx110X-all", BUILD),
        ("2.10", "multi", "2.10.0+rocm7.15.0a20260717"),
        ("2.9", "v2/gfx110X-dgpu", "2.9.1+rocm7.10.0a20251120"),
        ("nightly", "next", "2.16.0a0+rocm10.3.0a20261110"),
    ],
)
def test_a_session_goes_from_nothing_to_a_verdict(lab, server, channel, index, version):
    lab.write("pytorch/version.txt", version.partition("+")[0])
    commit = lab.commit()
    server.publish(index, version, commit=commit, targets=None if "/" in index else GFX110X)
    ran = lab.nox("-s", f"torch-{channel}(gfx110X)").exits(0, "Verdict: passed")
    assert "GET /" not in ran.said
    (path,) = lab.path.glob("results/*/run.json")
    record = json.loads(path.read_text())
    assert (record["wheel"]["version"], record["source"]["commit"]) == (version, commit)
    assert record["counts"]["passed"] == 1


def test_noxs_own_flags(lab, server):
    session = ("-s", "torch-2.10(gfx110X)")
    server.publish("v2/gfx110X-all", BUILD, commit=lab.commit())
    lab.gpus()
    lab.nox(*session, "--install-only").exits(0, "installing into")
    assert not (lab.path / "results").exists()
    lab.gpus("gfx1100")
    assert "installing" not in lab.nox(*session, "-r").exits(0, "reusing").err
    server.requests.clear()
    lab.nox(*session, "-R").exits(0, "as it is")
    assert not server.requests
    lab.nox(*session, "--reuse-venv=never", "--force-python", PYTHON).exits(0, "installing into")


def test_a_red_run_and_bad_options_fail_the_session(lab, server):
    lab.tests("def test_bad(): assert False")
    given = ("--venv", lab.venv, "--pytorch-dir", "pytorch")
    lab.nox("-s", "torch-2.10(cpu)", "--", *given).exits(1, "failed (gfxgate's exit status 1)")
    lab.nox("-s", "torch-2.10(cpu)", "--", "--family", "cuda").exits(1, "sets --torch and --family")


def test_several_sessions_each_get_a_subfolder(lab, server):
    lab.tests(passing("one"))
    given = ("--venv", lab.venv, "--pytorch-dir", "pytorch", "--out", "both")
    lab.nox("-s", "torch-2.10(cpu)", "torch-2.10(gfx110X)", "--", *given).exits(0)
    folders = sorted(path.parent.name for path in lab.path.glob("both/*/run.json"))
    assert folders == ["torch-2.10-cpu", "torch-2.10-gfx110X"]


def test_sessions_come_from_the_catalog_and_none_is_a_default(lab):
    lab.write("gfxgate.toml", '[channels."2.13"]\n[families.gfx130X]\ntargets = ["gfx1300"]\n')
    names = [one["session"] for one in lab.nox("-l", "--json", "-t", "torch").json]
    assert len(names) == 4 * 19
    assert {"torch-2.13(gfx130X)", "torch-2.9(cpu)", "torch-nightly(cuda)"} <= set(names)
    assert len(lab.nox("-l", "--json", "-t", "gfx110X").json) == 4
    assert "Running session" not in lab.nox().said
    lab.write("gfxgate.toml", "[oops")
    lab.nox("-l").exits(2, "gfxgate.toml:1")


def test_any_release_has_sessions_once_it_is_asked_for(lab):
    asked = ("torch-2.13(gfx110X)", "torch-2.20(cpu)")
    assert [one["session"] for one in lab.nox("-l", "--json", "-s", *asked).json] == list(asked)
    assert len(lab.nox("-l", "--json", "-t", "2.16").json) == 18
    listing = lab.nox().out
    assert "- torch-2.10(gfx110X)" in listing
    assert "- torch-2.13" not in listing


def test_the_private_parts_of_nox_that_we_use_are_still_there(lab):
    lab.write(
        "elsewhere/noxfile.py",
        """
        import nox
        from gfxgate import nox_internals
        started = nox_internals.invocation()
        @nox.session(venv_backend="none")
        @nox.parametrize("n", [1, 2])
        def probe(session, n):
            print(started.folder, started.selectors)
            print(nox_internals.install_flags(session), nox_internals.is_one_of_several(session))
        """,
    )
    words = ("-f", "elsewhere/noxfile.py", "-s", "probe", "--install-only", "--no-install")
    assert lab.gfxgate(*words, module="nox").exits(0).out.splitlines()[:2] == [
        f"{lab.path} ('probe',)",
        "{'install_only': True, 'no_install': True} True",
    ]
