"""Several GPUs, poisoned processes, and GPUs that fall sick."""

import itertools
from contextlib import suppress

import psutil
import pytest

from lab import passing, wait_until

TORCH = """
import torch
def compute(): torch.ones(2, device="cuda")
def busy(name, seconds):
    began = time.time()
    time.sleep(seconds)
    (DESK / f"{name}.span").write_text(f"{os.environ['HIP_VISIBLE_DEVICES']} {began} {time.time()}")
"""
QUICK_PROBES = ("--device-timeout", "6")


def spans(lab):
    return {path.stem: path.read_text().split() for path in lab.path.glob("*.span")}


def overlap(a, b):
    return float(a[1]) < float(b[2]) and float(b[1]) < float(a[2])


def test_a_poisoned_process_costs_one_test(lab):
    lab.tests(
        TORCH,
        """
        def test_poisons(): torch.poison(); compute()
        def test_next(): compute()
        @pytest.mark.xfail
        def test_is_expected_to(): torch.poison(); compute()
        def test_last(): compute()
        """,
    )
    ran = lab.run_on_gpu().exits(1)
    assert list(ran.outcomes.values()) == ["failed", "passed", "xfailed", "passed"]
    assert ran.results["test_poisons"]["attempts"][0]["poisoned"]
    assert len(ran.results["test_last"]["attempts"]) == 1


@pytest.mark.parametrize(
    "body",
    ["torch.sicken(); os.abort()", "torch.sicken(); compute()", "torch.sicken('hang'); compute()"],
)
def test_the_last_gpu_falling_sick_blocks_the_run_and_blames_no_test(lab, body):
    lab.tests(f"{TORCH}{passing('before')}def test_killer(): {body}\n{passing('after')}")
    lab.tests(passing("never"), name="test_b.py")
    ran = lab.run_on_gpu("--timeout", "2", *QUICK_PROBES).exits(
        3, "the suspect is test_a.py::test_killer"
    )
    assert ran.outcomes == {"test_before": "passed"} | dict.fromkeys(
        ["test_killer", "test_after", "test_b.py"], "not-run"
    )
    assert ran.results["test_killer"]["attempts"][0]["suspect"]
    assert ran.record["verdict"] == "blocked"


def test_a_sick_gpus_work_moves_but_its_suspect_does_not(lab):
    lab.gpus("gfx1100", "gfx1100")
    lab.tests(
        TORCH,
        """
        def test_killer(): tell('killer'); torch.sicken(); os.abort()
        def test_1(): compute()
        def test_2(): compute()
        """,
    )
    ran = lab.run_on_gpu(*QUICK_PROBES).exits(4, "was retired")
    assert ran.outcomes == {"test_killer": "not-run", "test_1": "passed", "test_2": "passed"}
    assert len(lab.lines("killer")) == 1


def test_a_gpu_that_recovers_is_kept_and_the_test_is_blamed(lab):
    lab.tests(
        TORCH,
        """
        def test_dies(): torch.sicken(); os.abort()
        def test_after(): compute()
        """,
    )
    heal_at_second_probe = """
        import sys
        if sys.argv[1:] == ["cuda"] and (_machine / "probed").exists(): (_machine / "sick-0").unlink()
        if sys.argv[1:] == ["cuda"]: (_machine / "probed").touch()
    """
    lab.write("machine/import.py", heal_at_second_probe)
    ran = lab.run_on_gpu("--retries", "0", *QUICK_PROBES).exits(1)
    assert ran.outcomes == {"test_dies": "crashed", "test_after": "passed"}


def test_a_gpu_that_vanishes_between_files_is_not_green(lab):
    lab.tests("def test_last_good(): (DESK / 'machine/gpus.json').write_text('[]')")
    lab.tests("import torch\n", passing("plain_class_still_there"), name="test_b.py")
    ran = lab.run_on_gpu(*QUICK_PROBES).exits(3)
    assert ran.outcomes == {"test_last_good": "passed", "test_b.py": "not-run"}


def test_a_big_file_is_split_among_gpus_that_each_see_only_themselves(lab):
    lab.gpus("gfx1100", "gfx1100", "gfx1100")
    lab.tests(
        TORCH,
        """
        @pytest.mark.parametrize('n', range(40))
        def test_x(n): busy(n, 0.4)
        """,
    )
    ran = lab.run_on_gpu(env={"HIP_VISIBLE_DEVICES": "2,1"}).exits(0)
    assert len(ran.outcomes) == 40
    assert {gpu for gpu, *_ in spans(lab).values()} == {"1", "2"}
    for a, b in itertools.combinations(spans(lab).values(), 2):
        assert a[0] != b[0] or not overlap(a, b)


def test_a_file_known_to_be_long_is_collected_by_all_idle_workers_at_once(lab):
    lab.write("gfxgate.toml", 'weights."test_a.py" = 1000')
    meet = "tell('here')\nwhile len((DESK / 'here').read_text()) < 2: time.sleep(0.05)"
    lab.tests(meet, passing("a", "b", "c"))
    ran = lab.run("--workers", "2", "--startup-timeout", "30").exits(0)
    assert [len(result["attempts"]) for result in ran.results.values()] == [1, 1, 1]


def test_a_serial_test_has_its_gpu_to_itself(lab):
    lab.tests(
        TORCH,
        """
        @pytest.mark.serial
        def test_serial(): busy('serial', 1)
        def test_a(): busy('a', 4)
        """,
    )
    lab.tests(TORCH, "def test_b(): busy('b', 6)", name="test_b.py")
    lab.run_on_gpu("--workers", "2").exits(0)
    seen = spans(lab)
    assert overlap(seen["a"], seen["b"])
    assert not overlap(seen["serial"], seen["a"])
    assert not overlap(seen["serial"], seen["b"])


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--workers", "1"], "0"),
        (["--device-query", "unique"], "0"),
        (["--gpu-policy", "all"], "0,1"),
    ],
)
def test_fewer_workers_than_gpus(lab, words, expected):
    lab.gpus("gfx1100", "gfx1100")
    for name in "ab":
        lab.tests(f"{TORCH}def test_{name}(): busy('{name}', 0.5)", name=f"test_{name}.py")
    lab.run_on_gpu(*words).exits(0)
    a, b = spans(lab).values()
    assert (a[0], b[0], overlap(a, b)) == (expected, expected, False)


def test_on_a_gpu_a_spare_imports_torch_early_but_never_the_file(lab):
    lab.tests("def test_a(): time.sleep(2); tell('log', 'a ends')")
    lab.write(
        "pytorch/test/test_b.py",
        """
        from sys import modules
        early = "torch" in modules
        import torch, os
        print(f"b {early}", file=open(os.environ["DESK"] + "/log", "a"), flush=True)
        def test_b(): pass
        """,
    )
    lab.tests(
        """
        os.environ['X'] = '1'
        tell('log', f'c {"torch" in sys.modules}')
        import torch
        """,
        passing("c"),
        name="test_c.py",
    )
    lab.run_on_gpu().exits(0)
    assert lab.lines("log") == ["a ends", "b True", "c False"]


def test_a_gpu_that_starts_to_multiply_wrongly_blocks_the_run(lab):
    lab.tests("""
        import torch
        def test_sickens(): torch.sicken("bad-multiply")
        @pytest.mark.parametrize("n", range(30))
        def test_product(n):
            one = torch.ones(1, device="cuda")
            assert (one * one).item() == 1
    """)
    ran = lab.run_on_gpu(*QUICK_PROBES).exits(3, "no healthy GPU is left")
    assert list(ran.outcomes.values()) == ["passed"] + ["not-run"] * 30


def test_the_last_test_kills_the_gpu_and_the_process_crashes_at_exit(lab):
    lab.tests("import atexit, torch\ndef test_last(): torch.sicken(); atexit.register(os.abort)")
    ran = lab.run_on_gpu(*QUICK_PROBES).exits(3)
    assert ran.outcomes == {"test_last": "passed", "test_a.py": "not-run"}


def test_a_suspect_is_journalled_before_its_gpu_is_checked(lab):
    lab.tests("import torch\ndef test_wedges(): tell('ran'); torch.sicken('hang'); os.abort()")
    process = lab.start("run", *lab.options("--family", "gfx110X", "--out", "out"))
    wait_until(lambda: any("suspected" in line for line in lab.lines("out/journal.jsonl")))
    for one in [psutil.Process(process.pid), *psutil.Process(process.pid).children()]:
        with suppress(psutil.Error):
            one.kill()
    lab.finish(process)
    (lab.machine / "sick-0").unlink()
    ran = lab.gfxgate("run", "--resume", "--out", "out").exits(4)
    assert "suspect" in ran.results["test_wedges"]["message"]
    assert len(lab.lines("ran")) == 1
