"""What `skips suggest` writes, and what it must leave alone."""

import dataclasses
import random

import pytest
from msgspec.structs import replace

from gfxgate import catalog
from gfxgate.records import Cell, Collection, Gpu, Run, Wheel
from gfxgate.results.outcomes import Attempt, Outcome, Result
from gfxgate.rules import load, write
from gfxgate.rules.conditions import Setup
from gfxgate.rules.match import Matcher
from gfxgate.rules.upkeep import suggest
from gfxgate.rules.upkeep.error_text import stable_part
from gfxgate.rules.upkeep.evidence import Evidence
from lab import passing
from recorded import record, result
from test_skips import rules_in

FILES = ["test_a.py", "test/test_a.py", "test_*.py"]
NAMES = [
    *("test_x", "TestA::test_x", "TestA::Inner::test_x", "TestB::test_x", "test_x y,z"),
    *("test_op[*]", "test_op[**]", "test_op[+]", "test_op[a::b]", "TestA::test_op[+]"),
]
CELLS = [
    (Cell(channel, family, os, "3.12", "core"), target)
    for channel in ("2.10", "nightly")
    for family, target in (("gfx110X", "gfx1100"), ("gfx110X", "gfx1101"), ("gfx94X", "gfx942"))
    for os in ("linux", "windows")
]


def attempted(test, *outcomes, variant="", message="Boom: off by 3", **first):
    attempts = [Attempt(Outcome(one), message=message * (one != "passed")) for one in outcomes]
    attempts[0] = replace(attempts[0], **first)
    outcome = "flaky" if "passed" in outcomes[1:] else outcomes[0]
    return Result(test, variant, Outcome(outcome), 0, tuple(attempts), attempts[0].message)


def random_run(chance):
    cell, target = chance.choice(CELLS)
    torch = "2.10.0" if cell.channel == "2.10" else chance.choice(["2.15.0", "2.16.0", "2.16.1"])
    results, collections = [], []
    for file in FILES:
        for variant in ("nccl", "gloo"):
            if chance.random() < 0.05:  # It did not import.
                results.append(attempted(file, "failed", variant=variant))
                continue
            collections.append(Collection(file, variant, len(NAMES), ""))
            for name in NAMES:
                kinds = ["passed", "failed", "crashed", "failed passed", "crashed passed"]
                (kind,) = chance.choices(kinds, [40, 3, 3, 1, 1])
                results.append(attempted(f"{file}::{name}", *kind.split(), variant=variant))
            if chance.random() < 0.05:  # It crashed at exit.
                results.append(attempted(file, "crashed", variant=variant))
    run = Run(
        cell=cell,
        wheel=Wheel(torch, rocm=chance.choice(["7.12.0", "7.13.0"])),
        gpus=(Gpu("0", "Radeon", target),),
        collections=tuple(collections),
    )
    return run, results


@pytest.mark.parametrize("seed", range(25))
def test_a_suggested_rule_never_matches_a_test_that_passed(seed, tmp_path):
    chance = random.Random(seed)
    runs = [random_run(chance) for _ in range(1 + seed % 5)]
    evidence = Evidence()
    for run, results in runs:
        evidence.add(run, results)
    path = tmp_path / "rules.toml"
    path.write_text("\n".join(map(write.render, suggest.suggest(evidence).rules)), "utf-8")
    rules = load.load(catalog.load(), [path], shipped=False).checked().rules
    matcher = Matcher(rules)
    seen = [(run, one) for run, results in runs for one in results]
    failed = {(run.cell, one.key) for run, one in seen if one.outcome is not Outcome.PASSED}

    for run, one in seen:
        setup = dataclasses.replace(Setup.of(run), variant=one.variant)
        hits = dict(matcher.match(one.file, [one.id])).get(one.id, ())
        actions = {rules[hit.place].action for hit in hits if setup.admits(rules[hit.place])}
        if one.outcome in (Outcome.PASSED, Outcome.FLAKY):
            # The one exception: a `flaky` rule, for a test that also failed in that cell.
            assert actions <= ({"flaky"} if (run.cell, one.key) in failed else set()), one.id
        elif len(runs) == 1 and not one.is_file:
            assert ("xfail" if one.outcome is Outcome.FAILED else "skip") in actions, one.id


def test_look_alikes_go_on_running_after_the_rules_are_written(lab):
    lab.tests("""
        @pytest.mark.parametrize("op", ["+", "*", "**"])
        def test_op(op): op == "*" and os.abort()
        def test_x(): os.abort()
        class TestA:
            def test_x(self): pass
        def test_close(): raise AssertionError(os.environ.get("SAY", "Scalars are 0.25 apart"))
    """)
    lab.tests(passing("fine"), "import atexit; atexit.register(os.abort)", name="test_b.py")
    red = lab.run("--retries", "0").exits(1)
    lab.gfxgate("skips", "suggest", red.folder, "--write", "mine").exits(0, "outside its tests")
    assert [rule.get("error") for rule in rules_in(lab, "mine") if rule["action"] == "xfail"] == [
        "AssertionError: Scalars are * apart"
    ]
    again = lab.run("--skips", "mine", "--env", "SAY=Scalars are 1e-07 apart", "--retries", "0")
    assert {name: outcome for name, outcome in again.outcomes.items() if outcome != "passed"} == {
        "test_op[*]": "deselected",
        "test_x": "deselected",
        "test_close": "xfailed",
        "test_b.py": "crashed",
    }


@pytest.mark.parametrize(
    ("template", "stable"),
    [
        ("AssertionError: Scalars are not close!\nExpected {n}", "Scalars are not close!"),
        ("OutOfMemoryError: Tried to allocate {n}GiB on GPU {n}.", "Tried to allocate"),
        ("RuntimeError: shape [{shape}] is invalid for conv2d", "is invalid for conv2d"),
        ("OSError: '/tmp/{word}/lib.so' has no float16 at 0x{hex}", "has no float16"),
        ("OSError: C:\\Users\\{word}\\x.dll was not found by pid{hex}", "was not found"),
        ("ValueError: tmp{word} holds {odd}, which is too much", "which is too much"),
        ("\x1b[31mError\x1b[0m: größer als {n} " + "and so on " * 40, "Error"),
    ],
)
def test_an_error_matches_tomorrows_numbers_and_no_other_error(template, stable):
    chance = random.Random(template)

    def message():
        return template.format(
            n=chance.choice([1, 20.5, -3e-9]),
            odd=chance.choice([7, "nan", "-inf"]),
            shape=", ".join(chance.choices("123", k=chance.randint(1, 4))),
            word="".join(chance.choices("abc_9", k=8)),
            hex=f"{chance.randrange(100, 999)}{chance.getrandbits(20):x}",
        )

    for _ in range(30):
        rule = replace(load.Rule("f.py", (), ""), error=(stable_part(message()),))
        assert stable in rule.error[0]
        assert rule.excuses(message())
        assert not rule.excuses("RuntimeError: HIP error: invalid device function")


def test_no_rule_for_the_machines_fault_or_for_victims_of_order(lab):
    def test(name, *outcomes, **first):
        return attempted(f"test_a.py::{name}", *outcomes, **{"worker": "1", "position": 5} | first)

    capped = {"message": "OutOfMemoryError: 2 MiB allowed"}
    results = [
        test("test_disk", "failed", message="OSError: [Errno 28] No space left on device"),
        *(test(f"test_victim_{n}", "failed", "passed", **capped) for n in range(3)),
        test("test_victim_not_retried", "failed", **capped),
        test("test_too_big_anyway", "failed", "failed", **capped),
        test("test_flake", "failed", "passed"),
        test("test_subtests", "failed", other_messages=("KeyError: 12",)),
    ]
    record(lab.path / "red", results)
    lab.gfxgate("skips", "suggest", "red", "--write", "mine").exits(0, "is to blame")
    assert {
        r["tests"][0]: (len(r["tests"]), r["action"], r["error"]) for r in rules_in(lab, "mine")
    } == {
        "test_too_big_anyway": (1, "xfail", "OutOfMemoryError: * MiB allowed"),
        "test_flake": (1, "flaky", "Boom: off by"),
        "test_subtests": (1, "xfail", ["Boom: off by", "KeyError:"]),
    }


def test_an_older_run_counts_as_much_as_a_newer_one(lab):
    record(lab.path / "red", [result("test_x", "failed", "Boom")])
    record(lab.path / "green", [result("test_x")], started="2026-01-02T00:00:00")
    lab.gfxgate("report", "red", "--out", "copy").exits(0)
    suggested = lab.gfxgate("skips", "suggest", "red", "green", "copy")
    suggested.exits(0, '+action = "flaky"', "Failed in 1 of 2 runs (50%): Boom")

    rules = lab.rules({"tests": "test_x", "action": "xfail"})
    audit = ("skips", "audit", *rules, "--no-default-skips", "--repeat", "0", "--write", "--runs")
    lab.gfxgate(*audit, "red", "green").exits(0, "1 still needed")
    (lab.path / "red/results.jsonl").write_text("{")
    lab.gfxgate(*audit, "red", "green").exits(2, "no rule is judged")
    assert "test_x" in lab.read("rules.toml")
