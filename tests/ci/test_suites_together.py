"""`run --suite A B`: one install and one check of the device, a folder for each, one verdict."""

import json

import pytest

from gfxgate import catalog, cli
from gfxgate.cli import run_flags, run_suites
from lab import linux_only, passing, wait_until

BUILD = "2.10.0+rocm7.15.0a20260717"


@pytest.mark.parametrize(
    ("words", "suite", "ids"),
    [
        ("--suite core test_nn.py", "core", ("test_nn.py",)),
        ("--suite core test_nn TestNN.test_x", "core", ("test_nn", "TestNN.test_x")),
        ("a.py --suite smoke core b.py -v c.py", "smoke,core", ("a.py", "b.py", "c.py")),
        ("--test-config default inductor/", "default", ("inductor/",)),
        ("--suite smoke --suite core", "core", None),
        ("--suite core -- smoke", "core", ("smoke",)),
    ],
)
def test_the_suites_end_at_the_first_word_that_is_none(words, suite, ids):
    given = run_flags.given_in(run_flags.new_parser().parse_args(words.split()))
    assert (given["suite"], given.get("ids")) == (suite, ids)


def test_a_bundled_suite_runs_whole_and_first_beside_a_sample(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    chosen = {"budget": 1200, "keyword": "conv"}
    smoke, core = run_suites.flags_for_each(["core", "smoke"], chosen, catalog.load())
    assert (smoke["budget"], smoke["time_limit"], smoke["keyword"]) == (0, 1200, "")
    assert core == {"suite": "core"}


def own_suites(lab, **sources):
    tables = "".join(f'\n[suites.{name}]\nfolder = "{name}"\n' for name in sources)
    lab.write("gfxgate.toml", "".join(f"{line}\n" for line in lab.lines("gfxgate.toml")) + tables)
    for name, source in sources.items():
        lab.write(f"{name}/test_{name}.py", source)


def runs_in(folder):
    return {path.parent.name: json.loads(path.read_text()) for path in folder.glob("*/run.json")}


def test_nox_installs_and_checks_once(lab, server):
    lab.tests(passing("one"), "def test_bad(): assert False")
    server.publish("multi", BUILD, commit=lab.commit(), targets=["gfx1100"])
    own_suites(lab, ours=passing("x"))
    words = ("--suite", "core", "ours", "test_a.py::test_bad", "--retries", "0")
    ran = lab.nox("-s", "torch-2.10(gfx110X)", "--", *words).exits(1, "exit status 1")
    assert (ran.err.count("installing into"), ran.err.count("device    GPU")) == (1, 1)
    assert ran.out.splitlines()[-3:] == [
        "failed     core: 1 failed",
        "passed     ours: 1 ran, and nothing unexpected happened",
        "Verdict: failed",
    ]
    (folder,) = (lab.path / "results").iterdir()
    runs = runs_in(folder)
    assert {name: run["options"]["ids"] for name, run in runs.items()} == {
        "core": ["test_a.py::test_bad"],
        "ours": [],
    }
    assert runs["core"]["wheel"] == runs["ours"]["wheel"]
    assert runs["core"]["gpus"] == runs["ours"]["gpus"] != []


@linux_only
def test_a_suite_that_was_never_reached_is_incomplete_and_resumes(lab):
    waits = "import os, time\ndef test_w():\n  if not os.path.exists(m := os.environ['DESK'] + '/began'): open(m, 'w').close(); time.sleep(600)"
    own_suites(lab, first=waits, second=passing("x"))
    process = lab.start(
        "run", "--venv", lab.venv, "--family=cpu", "--suite=first,second", "--out=o"
    )
    wait_until((lab.path / "began").exists)
    assert [run["verdict"] for run in runs_in(lab.path / "o").values()] == ["incomplete"] * 2
    process.terminate()
    lab.finish(process).exits(130, "incomplete second: interrupted")
    lab.gfxgate("run", "--resume", "--out", "o").exits(0, "passed     first", "passed     second")


def test_what_stops_the_set_up_stops_every_suite_and_bad_input_leaves_nothing(lab):
    own_suites(lab, first=passing("x"), second=passing("x"))
    lab.gpus()
    words = ("run", "--venv", lab.venv, "--family", "gfx110X", "--suite", "first", "second")
    ran = lab.gfxgate(*words, "--out", "o").exits(3, "Verdict: blocked")
    assert ran.err.count("as it is") == 1
    assert [run["stop"]["kind"] for run in runs_in(lab.path / "o").values()] == ["machine"] * 2

    (lab.path / "o/first").rename(lab.path / "moved")
    lab.gfxgate(*words, "--out", "o").exits(2, "already holds a run")
    assert list(runs_in(lab.path / "o")) == ["second"]


def test_a_misspelled_name_in_a_later_suite_does_not_leave_the_first_alone_for_the_gate(lab):
    own_suites(lab, first=passing("x"))
    lab.tests(passing("one"))
    ran = lab.run("--suite", "first", "core", "test_b.py", "--out", "o")
    ran.exits(2, "1 passed", "error: there is no test_b.py")
    lab.gfxgate("gate", "o").exits(4, "there is no test_b.py")


def test_the_short_help_fits_a_screen_and_names_only_real_flags(capsys):
    with pytest.raises(SystemExit):
        cli.main(["run", "-h"])
    lines = capsys.readouterr().out.splitlines()
    assert (len(lines) <= 23, max(map(len, lines)) <= 80) == (True, True)
    flags = {word.strip("`,") for line in lines[1:] for word in line.split() if word[0] == "-"}
    assert {"--budget", "--help"} < flags <= set(run_flags.new_parser().flags)
