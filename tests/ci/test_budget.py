"""--budget: which tests it chooses, and that it keeps to the time. The clock is simulated."""

import random
from collections import Counter

import pytest
from msgspec.structs import replace

from gfxgate import cli, ids
from gfxgate.history import hints
from gfxgate.history.storage import reading
from gfxgate.planning.ranking import Ranking, Traits
from gfxgate.records import Plan, Rule, Task
from gfxgate.results import merge, recent
from gfxgate.results.folder import RunFolder
from gfxgate.results.recent import Trend
from gfxgate.tree import TestTree
from recorded import record, result
from simulation import CELL, CRASH, HANG, NOT_CLOSE, File, Machine, Test

OPERATORS = [f"op{number}" for number in range(20)]
TYPES = ["float16", "bfloat16", "float32", "int8", "float8_e4m3fn"]
GENERATED = [
    f"test_a.py::{owner}::{function}_{operator}_cuda_{kind}"
    for owner in ("TestUnaryCUDA", "TestBinaryCUDA")
    for function in ("test_contig", "test_non_contig", "test_reference")
    for operator in OPERATORS
    for kind in TYPES
]


def files_of(*sizes, seconds=1, **settings):
    return {
        f"test_{letter}.py": File(
            {f"test_{letter}{n}": Test(seconds=seconds) for n in range(size)}, **settings
        )
        for letter, size in zip("abcdefgh", sizes, strict=False)
    }


def durations_of(files):
    tests = ((name, one) for name, file in files.items() for one in file.tests.items())
    return {"": {ids.join(name, test): how.seconds for name, (test, how) in tests}}


def per_file(machine):
    return Counter(one.file for one in machine.results if one.attempts)


@pytest.mark.parametrize(
    ("name", "traits"),
    [
        ("T::test_non_contig_sin_cuda_float16", ("T", "test_non_contig", "sin", ("float16",))),
        ("T::test_non_contig__refs_sin_cpu_bool", ("T", "test_non_contig_refs_", "sin", ("bool",))),
        ("T::test_non_cpu_int8_uint8", ("T", "test_non", "test_non", ("int8", "uint8"))),
        ("test_non[add-bfloat16]", ("", "test_non", "add", ("bfloat16",))),
        ("T::test_inherited_cuda", ("T", "", "test_inherited", ())),
    ],
)
def test_an_id_is_taken_apart(name, traits):
    assert Traits.of(f"test_a.py::{name}", {"test_non", "test_non_contig"}) == traits


def test_every_class_operator_and_type_comes_before_any_is_repeated(tmp_path):
    functions = {"test_contig", "test_non_contig", "test_reference"}
    (tmp_path / "test_a.py").write_text("".join(f"def {name}(): pass\n" for name in functions))
    ranking, chance = Ranking(TestTree.folder(tmp_path)), random.Random(1)
    order = ranking.order(Task("test_a.py"), GENERATED, ())
    assert sorted(order) == sorted(GENERATED)
    assert order == ranking.order(Task("test_a.py"), chance.sample(GENERATED, len(GENERATED)), ())

    traits = [Traits.of(test, functions) for test in order]
    first = traits[: len(OPERATORS) + len(TYPES)]
    assert len({one.owner for one in traits[:2]}) == 2
    assert {one.operator for one in first} == set(OPERATORS)
    assert {one.types[0] for one in first} == set(TYPES)
    compared = {one[2:] for one in traits[: len(traits) // 4] if one.function == "test_reference"}
    common = {(operator, (name,)) for operator in OPERATORS for name in TYPES[:3]}
    assert common <= compared
    assert len(compared - common) < len(OPERATORS)


def test_a_slow_function_comes_before_the_variants_of_a_quick_one(tmp_path):
    (tmp_path / "test_a.py").write_text("def test_slow(): pass\ndef test_quick(): pass\n")
    seconds = {f"test_a.py::TestA::test_quick_mode{n}": 0.1 for n in range(9)}
    seconds["test_a.py::TestA::test_slow"] = 1
    ranking = Ranking(TestTree.folder(tmp_path), {"": seconds})
    assert ranking.order(Task("test_a.py"), list(seconds), ())[1].endswith("test_slow")


def test_regressed_and_new_tests_come_first_and_known_failures_last(tmp_path):
    names = ["fixed", "broken", "steady", "skips", "known"]
    nights = ["p p p s f", "f p p s f", "p f p s f"]
    for day, letters in enumerate(nights, 1):
        outcomes = [{"p": "passed", "f": "failed", "s": "skipped"}[one] for one in letters.split()]
        results = [result(f"test_{name}", how) for name, how in zip(names, outcomes, strict=True)]
        record(tmp_path / "runs" / str(day), results, started=f"2026-01-0{day}")
    history = tmp_path / "history"
    assert cli.main(["history", "add", str(tmp_path / "runs"), "--history", str(history)]) == 0
    with reading.opened(history) as opened:
        seconds, trends = hints.durations(opened, CELL), hints.trends(opened, CELL)
    assert trends == recent.load(tmp_path / "runs", CELL)

    tests = [f"test_a.py::TestA::test_{name}" for name in [*names, "new", "ruled"]]
    order = Ranking(None, seconds, trends).order(Task("test_a.py"), tests, tests[-1:])
    short = [test.rpartition("_")[2] for test in order]
    assert (set(short[:2]), short[2:5]) == ({"fixed", "broken"}, ["new", "steady", "skips"])


@pytest.mark.parametrize("known", [False, True])
@pytest.mark.parametrize("gpus", [0, 1, 3])
def test_the_time_is_kept_used_and_spread_over_every_file(gpus, known):
    files = files_of(400, 400, 5, 400, 400, 400)
    machine = Machine(files, gpus, budget=120)
    machine.ranking = Ranking(durations=durations_of(files) if known else {})
    machine.test()
    assert (machine.verdict, set(machine.outcomes.values())) == ("passed", {"passed"})
    assert 110 < machine.time < 121
    counts = per_file(machine)
    assert counts.pop("test_c.py") == 5
    assert min(counts.values()) > 12
    assert len(machine.log) == counts.total() + 5 > 85 * max(gpus, 1)
    assert machine.ended.selection.narrowed
    assert f"a sample of {len(machine.log)} of 2,005 tests (" in machine.ended.reason
    assert machine.ended.reason.endswith("from 6 of 6 files")


def test_a_file_of_many_functions_gets_more_time_than_one_that_repeats_a_few(tmp_path):
    for name, functions in (("test_a.py", 4), ("test_b.py", 64)):
        (tmp_path / name).write_text("".join(f"def test_{n}(): pass\n" for n in range(functions)))
    machine = Machine(files_of(400, 400), budget=120)
    machine.run = replace(machine.run, plan=Plan(tuple(Task(f, weight=400) for f in machine.files)))
    machine.ranking = Ranking(TestTree.folder(tmp_path))
    counts = per_file(machine.test())
    assert counts["test_b.py"] / counts["test_a.py"] == pytest.approx(4, rel=0.2)


def test_time_that_is_left_goes_back_to_a_file_that_was_cut_short():
    machine = Machine(files_of(70, 2, 2), budget=100).test()
    assert "a sample of 74 of 74 tests (100%)" in machine.ended.reason
    assert (machine.imports["test_a.py"], len(machine.log)) == (2, 74)


def test_a_slow_test_runs_only_if_it_fits_or_regressed():
    files = files_of(200, 200, 200)
    files["test_a.py"].tests.update(
        test_too_long=Test(seconds=200), test_slow=Test(seconds=28), test_dear=Test(seconds=28)
    )
    machine = Machine(files, budget=90)
    trends = dict.fromkeys(["test_a.py::test_dear", "test_a.py::test_too_long"], Trend.REGRESSED)
    machine.ranking = Ranking(None, durations_of(files), {"": trends})
    machine.test()
    assert machine.log[0].test == "test_a.py::test_dear"
    assert not {"test_too_long", "test_slow"} & machine.outcomes.keys()
    assert (machine.verdict, len(per_file(machine))) == ("passed", 3)


def test_a_hang_is_never_green_and_does_not_keep_the_other_files_out():
    files = {"test_hangs.py": File({"test_hang": Test(HANG)}), **files_of(100, 100)}
    machine = Machine(files, 1, budget=100, timeout=900).test()
    assert (machine.verdict, machine.outcomes["test_hang"]) == ("incomplete", "not-run")
    assert "when the budget needed its time" in machine.result("test_hang").message
    assert (len(per_file(machine)), machine.time < 106) == (3, True)

    files = files_of(5) | {"test_hangs.py": File(at_import=HANG)}
    machine = Machine(files, 1, budget=100, startup_timeout=900).test()
    assert (machine.verdict, machine.outcomes["test_hangs.py"]) == ("incomplete", "not-run")


def test_failures_count_retries_are_made_and_rules_apply():
    files = files_of(300, 300)
    files["test_b.py"].tests.update(
        {"TestX::test_wobbly": Test(NOT_CLOSE, once=True), "TestY::test_bad": Test(CRASH)}
    )
    rules = [
        Rule("test_a.py", ("test_a1",), "Hangs."),
        Rule("test_a.py", ("test_a2",), "", "xfail"),
    ]
    machine = Machine(files, 1, rules, budget=80).test()
    found = [machine.outcomes.get(name) for name in ("TestX::test_wobbly", "TestY::test_bad")]
    assert (machine.verdict, found) == ("failed", ["flaky", "crashed"])
    assert (machine.outcomes["test_a1"], "test_a2" in machine.outcomes) == ("deselected", False)


def test_files_that_the_time_does_not_reach_are_counted():
    machine = Machine(files_of(*[50] * 8, seconds=0.1), 1, budget=20).test()
    reached = len(per_file(machine))
    assert (machine.verdict, 1 < reached < 8) == ("passed", True)
    assert machine.ended.reason.endswith(f"over {50 * reached} tests, from {reached} of 8 files")
    assert Machine(files_of(5), budget=1).test().verdict == "incomplete"


@pytest.mark.parametrize("seed", range(12))
def test_a_resumed_run_goes_on_with_the_same_sample(seed):
    chance = random.Random(seed)
    files = files_of(*(chance.randint(1, 300) for _ in range(4)), seconds=0.5)
    machine = Machine(files, chance.randint(0, 2), budget=60)
    machine.test(**{chance.choice(["interrupt_at", "kill_at"]): chance.uniform(1, 50)})
    recorded = {key: one.ids for key, one in machine.ledger.collected.items()}
    machine.test()
    assert (machine.verdict, len(per_file(machine))) == ("passed", 4)
    assert sum(one.seconds for one in machine.results) <= 60 * max(1, len(machine.gpus))
    assert sum(machine.executions.values()) - len(machine.results) <= 2
    for key, order in recorded.items():
        sample = machine.ledger.collected[key].ids
        assert set(sample) <= set(order[: len(sample) + 4])

    before = machine.outcomes, len(machine.log), machine.started
    machine.test()
    assert (machine.outcomes, len(machine.log), machine.started) == before


def test_the_samples_of_shards_merge(tmp_path):
    for shard in (1, 2):
        files = files_of(300, 300, shares=(0.5, 0.5))
        machine = Machine(files, budget=40, shard=shard, num_shards=2).test()
        folder = RunFolder(tmp_path / str(shard))
        folder.write_results(machine.results)
        folder.write_run(replace(machine.ended, started=f"2026-01-0{shard}"))
    merged = merge.one(str(tmp_path))
    assert (merged.run.verdict, merged.run.gaps) == ("passed", ())
    assert f"a sample of {len(merged.results)} of 600 tests" in merged.run.reason
    assert len(merged.results) > 1.8 * len(machine.results)


def test_a_run_that_is_stopped_in_its_first_file_says_that_whole_files_are_missing():
    machine = Machine(files_of(20, 20, 20), 1).test(interrupt_at=10.5)
    assert machine.ended.reason.startswith(
        "12 tests and 2 whole files not run (test_b.py, test_c.py)"
    )
