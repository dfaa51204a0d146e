"""Finding the tests that belong to a wheel, with real git."""

import shutil

import pytest

from gfxgate.checkout import git
from lab import linux_only, passing, wait_until

UNPUBLISHED = "f" * 40


@pytest.fixture
def history(lab, server):
    """Three commits, a month apart, each with a test that is named after it."""
    lab.write("pytorch/torch/__init__.py", "raise ImportError('the tree shadows the wheel')")
    commits = {}
    for name, month in (("april", "04"), ("may", "05"), ("june", "06")):
        lab.tests(passing(name))
        commits[name] = lab.commit(date=f"2026-{month}-01T12:00:00Z")
    return commits


def run(lab, commit, *words, version="2.10.0+rocm7.13.0a20260515"):
    """A run of the stand-in venv's torch, posing as another build."""
    lab.write("machine/import.py", f"__version__ = {version!r}\nversion.git_version = {commit!r}")
    return lab.gfxgate("run", "--venv", lab.venv, "--family", "cpu", *lab.fresh_out(), *words)


def test_the_wheels_own_commit_is_fetched_sparsely_and_only_once(lab, history):
    ran = run(lab, history["april"]).exits(0)
    assert list(ran.outcomes) == ["test_april"]
    source = ran.record["source"]
    assert (source["commit"], source["exact"]) == (history["april"], True)
    assert not (lab.path / source["path"] / "torch").exists()
    (lab.tree / ".git").rename(lab.path / "gone")
    assert "warning" not in run(lab, history["april"]).exits(0).err


def test_the_commit_is_looked_for_in_every_repository(lab, history):
    lab.git("init", "-q", "--bare", "../other")
    repositories = [(lab.path / "other").as_uri(), lab.tree.as_uri()]
    lab.write(
        "gfxgate.toml",
        f"[releases]\nrepositories = {repositories}\n[suites.core]\nfiles = ['test_a']",
    )
    assert run(lab, history["april"]).exits(0).record["source"]["repository"] == repositories[1]


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("2.10.0+rocm7.13.0a20260515", "may"),
        ("2.10.0+rocm7.13.0a20260401", "april"),
        ("2.10.0+rocm7.13.0a20261101", "june"),
        ("2.10.0+rocm7.13.0a20250101", "june"),
        ("2.10.0+rocm7.13.0", "june"),
    ],
)
def test_an_unpublished_commit_falls_back_to_the_date_and_then_the_tip(
    lab, history, version, expected
):
    ran = run(lab, UNPUBLISHED, version=version).exits(0, "the tests are inexact")
    assert list(ran.outcomes) == [f"test_{expected}"]
    assert ran.record["source"]["exact"] is False


def test_short_hashes_and_refs(lab, history):
    version = f"2.10.0+git{history['may'][:8]}.rocm7.13.0"
    assert list(run(lab, "Unknown", version=version).outcomes) == ["test_may"]
    assert list(run(lab, history["may"], "--ref", history["april"][:9]).outcomes) == ["test_april"]
    assert list(run(lab, history["may"], "--ref", "release/2.10").outcomes) == ["test_june"]
    run(lab, history["may"], "--ref", "no-such-branch").exits(3, "found no tests")


def test_a_network_failure_is_not_taken_for_a_missing_commit(lab, history, dead_end):
    repositories = [f"{dead_end}/pytorch.git", lab.tree.as_uri()]
    lab.write(
        "gfxgate.toml",
        f"[releases]\nrepositories = {repositories}\n[suites.core]\nfiles = ['test_a']",
    )
    assert run(lab, UNPUBLISHED).exits(3, "cannot fetch").record["stop"]["kind"] == "unreachable"


def test_a_fallback_of_another_version_is_not_used(lab, history):
    lab.write("pytorch/version.txt", "2.11.0a0")
    lab.commit(date="2026-07-01T12:00:00Z")
    run(lab, UNPUBLISHED, version="2.10.0+rocm7.13.0").exits(3, "is torch 2.11")


def test_the_commit_of_a_given_tree_survives_git_gc(lab, history):
    lab.git("gc", "-q")
    assert lab.run().exits(0).record["source"]["commit"] == history["june"]
    lab.git("worktree", "add", "-q", "../linked", history["may"])
    assert git.head_of(lab.path / "linked") == history["may"]
    assert git.head_of(lab.tree / "test") == ""


def test_prune_keeps_a_checkout_that_a_run_is_using(lab, server):
    lab.tests("""
        def test_waits():
            tell('started')
            while not (DESK / 'pruned').exists(): time.sleep(0.05)
            assert Path(__file__).exists()
        """)
    lab.commit()
    process = lab.start("run", "--venv", lab.venv, "--family", "cpu", "--out", "out")
    wait_until((lab.path / "started").exists)
    pruned = lab.gfxgate("prune")
    lab.write("pruned", "")
    lab.finish(process).exits(0)
    pruned.exits(0, "which a run is using")
    lab.gfxgate("prune").exits(0, "removed")


@linux_only
def test_prune_keeps_what_a_run_was_given_from_the_home_folder(lab):
    lab.tests("""
        def test_waits():
            tell('started')
            while not (DESK / 'pruned').exists(): time.sleep(0.05)
    """)
    venv = shutil.copytree(lab.venv, lab.path / ".gfxgate/venvs/own", symlinks=True)
    tree = shutil.copytree(lab.tree, lab.path / ".gfxgate/sources/abc123")
    given = ("--venv", venv, "--pytorch-dir", tree, "--family", "cpu")
    process = lab.start("run", *given, "--out", "out", "test_a")
    wait_until((lab.path / "started").exists)
    pruned = lab.gfxgate("prune")
    lab.write("pruned", "")
    lab.finish(process).exits(0)
    assert pruned.out.count("which a run is using") == 2
