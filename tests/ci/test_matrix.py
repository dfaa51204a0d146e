"""The matrix: which builds it names, what a dead index costs, and how a large one is divided."""

import json
import re
import shlex
from pathlib import Path

import pytest
from msgspec.structs import replace

from gfxgate import cli
from gfxgate.cli import run_flags
from gfxgate.options import Options
from gfxgate.records import Cell, Wheel
from gfxgate.results import durations
from lab import PYTHON
from recorded import record, result
from standins.indexes import GFX110X

ONE_FAMILY = ("--family", "gfx110X", "--os", "linux")


@pytest.fixture
def matrix(tmp_path, monkeypatch, capsys):
    """The jobs, or else the error. Nothing here reads an index."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GFXGATE_HOME", raising=False)

    def call(*words):
        capsys.readouterr()
        code = cli.main(["matrix", *words])
        out, err = capsys.readouterr()
        assert (code, bool(out)) in ((0, True), (2, False))
        return json.loads(out)["include"] if out else err

    return call


def test_any_release_may_be_named_and_the_default_is_three(matrix):
    assert [job["channel"] for job in matrix(*ONE_FAMILY)] == ["2.9", "2.10", "nightly"]
    jobs = matrix("--torch", "2.13", "2.20", *ONE_FAMILY)
    assert [job["session"] for job in jobs] == ["torch-2.13(gfx110X)", "torch-2.20(gfx110X)"]
    assert "unknown channel '2.1'" in matrix("--torch", "2.1")


def test_a_build_names_its_channel_and_is_what_the_gate_expects(matrix):
    build, nightly = "2.13.0+rocm7.15.0", "2.16.0a0+rocm10.3.0a20261110"
    jobs = matrix("--torch-version", build, nightly, *ONE_FAMILY)
    assert [(job["channel"], job["torch_version"]) for job in jobs] == [
        ("2.13", build),
        ("nightly", nightly),
    ]
    assert jobs[0]["options"].endswith(f"--torch-version {build}")
    assert "is of channel 2.13" in matrix("--torch", "2.10", "--torch-version", build)
    assert "two builds" in matrix("--torch-version", build, "2.13.1")
    assert "not a version" in matrix("--torch-version", "latest")


def test_the_parts_offered_for_a_large_matrix_fit_and_add_up(matrix):
    large = ("--suite", "default", "core", "--python", "3.11", "3.12")
    error = matrix(*large)
    total = int(re.search(r"has (\d+) jobs", error)[1])
    parts = re.findall(r"^  (--.*) \(", error, re.MULTILINE)
    names = [job["name"] for part in parts for job in matrix(*large, *part.split())]
    assert len(names) == len(set(names)) == total
    assert "lower --num-shards" in matrix("--num-shards", "1000")


def test_a_dead_index_leaves_only_its_own_cells_unpinned(lab, server):
    build = "2.10.0+rocm7.15.0a20260717"
    server.publish("multi", build, targets=GFX110X)
    dead = f'\n[channels."2.13"]\nindexes = ["{lab.env["HTTP_PROXY"]}/simple/"]\n'
    lab.write("gfxgate.toml", lab.read("gfxgate.toml") + dead)
    ran = lab.gfxgate("matrix", "--torch", "2.13", "2.10", *ONE_FAMILY, "--python", PYTHON, "--pin")
    jobs = ran.exits(0, "cannot pin torch 2.13").json["include"]
    assert [job["torch_version"] for job in jobs] == ["", build]


@pytest.mark.parametrize("opening", ["[", '{"include": [], "x": ['])
def test_a_deeply_nested_matrix_is_refused(tmp_path, capsys, opening):
    (tmp_path / "matrix.json").write_text(opening + "[" * 200_000)
    assert cli.main(["gate", str(tmp_path), "--expect", str(tmp_path / "matrix.json")]) == 2
    assert "is not a matrix" in capsys.readouterr().err


def test_all_shards_get_the_durations_that_the_history_had_when_the_matrix_was_made(
    matrix, tmp_path
):
    def folders(day, seconds):
        record(tmp_path / day, [result("test_x", seconds=seconds)], started=f"2026-01-{day}")
        assert cli.main(["history", "add", day, "--history", "history"]) == 0
        jobs = matrix("--torch", "2.10", *ONE_FAMILY, "--num-shards", "2", "--history", "history")
        return {shlex.split(job["options"])[-1] for job in jobs}

    (first,), (second,) = folders("01", 1), folders("02", 60)
    cell = Cell("2.10", "gfx110X", "linux", "3.12", "core")
    times = [
        durations.load(Path(one), cell)[""]["test_a.py::TestA::test_x"] for one in (first, second)
    ]
    assert times == pytest.approx([1, 60], rel=0.1)


def test_suites_that_need_the_same_share_a_job(matrix):
    suites = ("--suite", "smoke", "core", "distributed")
    jobs = matrix("--torch", "2.14", "--family", "gfx94X", *suites)
    assert [job["suite"] for job in jobs] == ["smoke,core", *["distributed"] * 3]
    assert len({job["runner"] for job in jobs}) == 2


def test_a_label_local_wheels_names_and_a_budget_reach_the_job_and_the_gate(matrix, tmp_path):
    path = "my wheels/torch-2.14.0+rocm10.1.0-cp313-cp313-linux_x86_64.whl"
    words = ("--family", "gfx900", "--runner", "ours", "--wheel", path, "--rocm-devel")
    words += ("--budget", "20m", "-k", "conv and not cudnn", "--suite", "smoke", "core")
    (job,) = matrix(*words, "test_nn.py")
    assert (job["runner"], job["session"], job["os"]) == ("ours", "torch-2.14(gfx900)", "linux")
    given = run_flags.given_in(run_flags.new_parser().parse_args(shlex.split(job["options"])))
    part = {"budget": 1200, "keyword": "conv and not cudnn", "include": ("test_nn.py",)}
    assert given.items() >= (part | {"python": "3.13", "rocm_devel": True}).items()
    assert given["wheel"] == (str(tmp_path / path),)

    (tmp_path / "matrix.json").write_text(json.dumps({"include": [job]}))

    def gate(name, **options):
        cell = Cell("2.14", "gfx900", "linux", "3.13", "smoke")
        fields = {"wheel": Wheel("2.14.0+rocm10.1.0")}
        record(tmp_path / name / "smoke", [result("test_x")], cell=cell, **fields)
        fields |= {"cell": replace(cell, suite="core"), "options": Options(**options)}
        record(tmp_path / name / "core", [result("test_x")], **fields)
        return cli.main(["gate", name, "--expect", "matrix.json"])

    assert (gate("asked", **part), gate("less", **part | {"budget": 60})) == (0, 4)
    assert "2 torch wheels" in matrix("--wheel", path, "--wheel", path)
    assert "whole name" in matrix("--wheel", "torch.whl")


def test_wheels_may_follow_one_flag_and_tests_the_suites(matrix):
    wheels = [f"{name}-2.14.0+rocm10.1.0-cp313-cp313-linux_x86_64.whl" for name in ("a", "torch")]
    tests = ["TestTorch.test_x", "test_nn", "nn/"]
    (job,) = matrix(*ONE_FAMILY, "--wheel", *wheels, "--suite", "core", *tests)
    given = run_flags.given_in(run_flags.new_parser().parse_args(shlex.split(job["options"])))
    assert [Path(path).name for path in given["wheel"]] == wheels
    assert given["include"] == ("::TestTorch::test_x", "test_nn", "nn/")
    assert "Did you mean 'core'" in matrix("--suite", "smoke", "cor")


def test_a_trial_is_one_job_for_each_wheel_and_never_overfills_the_matrix(matrix):
    words = ("--torch", "2.14", *ONE_FAMILY, "--suite", "smoke", "core", "--trial")
    *runs, trial = matrix(*words, "--num-shards", "255")
    assert (len(runs), trial["kind"], trial["suite"]) == (255, "trial", "core")
    assert "--debug" in shlex.split(trial["options"])
    assert {job["kind"] for job in matrix(*words, "--num-shards", "256")} == {"run"}
