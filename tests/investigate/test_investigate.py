"""replay, order and bisect."""

import json
import shlex
import shutil
from datetime import date, timedelta

import pytest

from lab import passing, wait_until
from standins.indexes import GFX110X
from standins.wheels import wheel

BUILD = "2.10.0+rocm7.13.0a20260501"
VICTIM = "test_a.py::test_victim"


def with_planted(lab, planted, effect="assert False", count=16):
    lab.tests(f"""
        left = set()
        @pytest.mark.parametrize("n", range({count}))
        def test_x(n): left.add(n)
        def test_victim():
            if left >= set({planted}): {effect}
    """)


def test_replay_rebuilds_a_downloaded_run(lab, server):
    lab.tests("def test_knob(): assert os.environ.get('HSA_XNACK') != '1'\n", passing("fine"))
    commit = lab.commit()
    server.publish("elsewhere/gfx110X-all", BUILD, commit=commit)
    index = f"{server.url}/elsewhere/gfx110X-all/"
    options = ("--torch", "2.10", "--family", "gfx110X", "--index", index, "--out", "night")
    before = lab.gfxgate("run", *options, env={"HSA_XNACK": "1"}).exits(1).record

    shutil.rmtree(lab.path / ".gfxgate")  # Another desk, on a later day.
    lab.tests(passing("rewritten"))
    server.publish("elsewhere/gfx110X-all", "2.10.0+rocm7.14.0a20260601", commit=lab.commit())
    wheel(server.root / "usual", "hypothesis", "2.0")
    next((server.root / "usual").glob("ninja-1.0*")).unlink()
    wheel(server.root / "usual", "ninja", "1.1")
    server.requests.clear()
    lab.gfxgate("replay", "night").exits(2, index, "--trust")
    assert not server.requests

    again = lab.gfxgate("replay", "night", "--trust", "--out", "again")
    again.exits(
        1, "Could not be matched (1)", "package ninja: 1.0 -> 1.1", "was failed, now failed"
    )
    assert again.outcomes == {"test_knob": "failed"}
    assert (again.record["wheel"], again.record["source"]["commit"]) == (before["wheel"], commit)


def test_a_run_folder_is_data(lab):
    lab.tests("def test_bad(): tell('env', sorted(os.environ)); assert False")
    folder = lab.run("--retries", "0").folder
    record = json.loads((folder / "run.json").read_text())
    record["variables"] |= {
        "LD_PRELOAD": "x",
        "HSA_TOOLS_LIB": "x",
        "TORCH_LOGS_OUT": "/tmp/x",
        "TORCH_KNOB": "1",
    }
    record["options"] |= {"pytest_arg": ["-p", "planted"], "env": ["PYTHONSTARTUP=x"]}
    (folder / "run.json").write_text(json.dumps(record))
    lab.gfxgate("replay", folder).exits(1, "not replayed", "now failed")
    seen = lab.lines("env")[-1]
    assert [
        name in seen
        for name in ("TORCH_KNOB", "LD_PRELOAD", "HSA_TOOLS_LIB", "LOGS_OUT", "STARTUP")
    ] == [True] + [False] * 4

    record["options"]["venv"] = str(lab.machine)
    (folder / "run.json").write_text(json.dumps(record))
    lab.gfxgate("replay", folder).exits(2, f"--venv {lab.machine}")


def test_replay_alone_or_in_order(lab):
    with_planted(lab, [3], count=5)
    folder = lab.run().exits(0).folder
    lab.gfxgate("replay", folder).exits(2, "no failures")
    lab.gfxgate("replay", folder, VICTIM).exits(0, "now passed")
    lab.gfxgate("replay", folder, "--in-order", VICTIM).exits(1, "now failed")


@pytest.mark.parametrize(("planted", "effect"), [([11], "os.abort()"), ([0, 9], "assert False")])
def test_order_finds_the_smallest_set(lab, planted, effect):
    with_planted(lab, planted, effect)
    ran = lab.gfxgate("order", lab.run().folder, VICTIM).exits(0)
    *culprits, _, command = ran.out.splitlines()[1:]
    assert [line.strip() for line in culprits] == [f"test_a.py::test_x[{n}]" for n in planted]
    lab.gfxgate(*shlex.split(command)[1:]).exits(1)


@pytest.mark.parametrize(
    ("body", "phrase"),
    [
        ("assert False", "fails alone too"),
        ("tell('n'); assert len((DESK / 'n').read_text()) % 3 == 0", "is random"),
    ],
)
def test_order_says_when_order_is_not_the_cause(lab, body, phrase):
    lab.tests(passing("a", "b"), f"def test_victim(): {body}")
    lab.gfxgate("order", lab.run("--retries", "0").folder, VICTIM).exits(1, phrase)


def test_bisect_finds_the_planted_build_and_resumes(lab, server):
    lab.write("pytorch/version.txt", "2.14.0a0")
    lab.tests("""
        import torch
        def test_victim(): tell('tried', torch.__version__); assert not torch.PLANTED
        """)
    days = [date(2026, 7, 10) + timedelta(n) for n in range(36) if n % 6 != 4]
    builds = [
        f"2.14.0a0+rocm{'7.15' if day < date(2026, 7, 29) else '10.0'}.0a{day:%Y%m%d}"
        for day in days
    ]
    commits = [lab.commit("nightly", f"{day}T01:00:00Z") for day in days]
    assert len(builds) == 30
    planted, broken = 19, 15
    for number, build in enumerate(builds):
        folder = server.publish(
            "multi" if "rocm7" in build else "next",
            build,
            targets=GFX110X[:1],
            commit=commits[number],
            extra_code=f"PLANTED = {number >= planted}",
        )
        if number == broken:
            next(folder.glob(f"rocm_sdk_core-*{days[number]:%Y%m%d}*")).unlink()

    command = ("bisect", VICTIM, "--family", "gfx1100", "--good", builds[0], "--bad", builds[-1])
    process = lab.start(*command)
    wait_until(lambda: len(list(lab.path.glob("results/*/*/1/report.html"))) >= 2, 120)
    process.terminate()
    lab.finish(process)
    lab.gfxgate(*command).exits(
        0,
        f"First bad build: {builds[planted]}",
        f"untestable {builds[broken]}",
        "Changed: both torch and ROCm",
        f"Commits: {commits[planted - 1]}..{commits[planted]}",
    )
    assert len(list(lab.path.glob("results/*/*/1"))) <= 8
    assert lab.lines("tried").count(builds[0]) == 1
    lab.gfxgate(*command, "--good", builds[-1]).exits(2, "swapped")


def test_bisect_checks_both_ends_and_repeats(lab, server):
    builds = [BUILD, BUILD.replace("0501", "0502")]
    for build in builds:
        server.publish("v2/gfx110X-all", build)
    lab.tests("""
        import torch
        def test_victim(): tell(torch.__version__); assert '0501' in torch.__version__ or len((DESK / torch.__version__).read_text()) != 2
        """)
    command = (
        "bisect",
        VICTIM,
        "--family",
        "gfx110X",
        "--pytorch-dir",
        lab.tree,
        "--good",
        builds[0],
        "--bad",
        builds[1],
    )
    lab.gfxgate(*command).exits(2, "is good", "--repeat")
    lab.gfxgate(*command, "--repeat", "2").exits(
        0, f"First bad build: {builds[1]}", "Changed: ROCm"
    )
