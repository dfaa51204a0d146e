"""`skips suggest` and `skips audit` with a history file."""

import random

import pytest
import tomli

from gfxgate import catalog
from gfxgate.records import Run, Wheel
from gfxgate.rules.upkeep import streaks
from gfxgate.rules.upkeep.evidence import Failure, Source, State
from nights import BLOCKED, CELL, build, of_letter
from nights import nights as nights
from recorded import result

HISTORY = ("--history", "h.sqlite", "--no-default-skips")
CLOSE, OTHER = "AssertionError: Scalars are {} apart", "RuntimeError: HIP error"


def write_rules(nights, text):
    path = nights.path / "skips" / "test_a.toml"
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def rule(tests, action="xfail", more=""):
    return (
        f'[[rule]]\nfile = "test_a.py"\ntests = {tests}\nreason = "r"\naction = "{action}"\n{more}'
    )


def ask(nights, *words):
    nights.history("add", "runs", "--history", "h.sqlite").exits(0)
    return nights.gfxgate("skips", *words, *HISTORY).exits(0)


def test_a_rate_gives_a_flaky_rule_and_a_regression_gives_none(nights):
    nights.play(
        test_comes_and_goes="pfppfppfpp",
        test_retried="pprppppprp",
        test_always="ffffffffff",
        test_regressed="ppppppffff",
        test_fixed="ffffpppppp",
        test_removed="ffffff    ",
        test_disabled="ffffffssss",
        test_crashes_at_times="pcppcppcpp",
    )
    nights.play(
        fields={"family": "gfx1151", "os": "windows"}, test_comes_and_goes="ppp", test_always="fff"
    )
    said = ask(nights, "suggest", "--write", "skips").said
    rules = tomli.loads((nights.path / "skips/test_a.toml").read_text())["rule"]
    assert [(r["tests"], r["action"], r.get("os"), r["reason"]) for r in rules] == [
        (
            ["TestA::test_comes_and_goes"],
            "flaky",
            "linux",
            "Failed in 3 of 10 runs (30%): AssertionError: no",
        ),
        (["TestA::test_retried"], "flaky", None, "Failed in 2 of 10 runs (20%): boom"),
        (["TestA::test_always"], "xfail", None, "AssertionError: no"),
    ]
    assert "test_regressed, test_a.py::TestA::test_crashes_at_times: a rule would also" in said

    nights.run(11, [result("test_retried")])  # The rate changes, but the rule is there already.
    ask(nights, "suggest", "--write", "skips").exits(0, "nothing to suggest")


def test_a_name_is_removed_after_enough_passes_in_every_cell(nights):
    nights.play(
        test_fixed="fffffffppp",
        test_too_few="ffffffffpp",
        test_on_and_off="fpfpfppppp",
        test_fails_elsewhere="pppppppppp",
        test_new_elsewhere="pppppppppp",
        test_calm="pppppppppp",
        test_flaked="ppeppppppp",
    )
    nights.play(
        fields={"family": "gfx110X"},
        test_fixed="pppp",
        test_fails_elsewhere="pppf",
        test_new_elsewhere="   p",
    )
    nights.run(11, [], **BLOCKED)
    kept = ["test_too_few", "test_on_and_off", "test_fails_elsewhere", "test_new_elsewhere"]
    text = rule(["test_fixed", *kept]) + rule(["test_calm", "test_flaked"], "flaky")
    path = write_rules(nights, text)

    ask(nights, "audit", "--skips", "skips").exits(0, "--- skips/test_a.toml")
    assert path.read_text() == text
    ask(nights, "audit", "--skips", "skips", "--write")
    assert [r["tests"] for r in tomli.loads(path.read_text())["rule"]] == [kept, ["test_flaked"]]


@pytest.mark.parametrize("error", ["", 'error = "Scalars are * apart"\n'])
@pytest.mark.parametrize(
    "command", [("suggest", "--write", "skips"), ("audit", "--skips", "skips", "--write")]
)
@pytest.mark.parametrize("frozen", [False, True])
def test_a_rule_follows_its_test_to_a_new_name(nights, command, error, frozen):
    for night in range(1, 5):
        name = "test_old" if night < 3 else "test_new"
        results = [result(name, "failed", CLOSE.format(night / 7)), result("test_fine")]
        results += [result("test_was_there", "failed", CLOSE.format(1))]
        results += [result("test_unrelated", "failed", OTHER)] * (night >= 3)
        nights.run(night, results)
    if frozen:
        nights.run(4, [result("test_old", "failed", CLOSE.format(1))], channel="2.10")
    path = write_rules(nights, rule('[\n  "test_old",  # since May\n]', more=error))

    offer = ask(nights, *command).exits(0, "test_old is gone", "the new TestA::test_new fails")
    assert ("still needed" in offer.out) == (frozen and "audit" in command)
    first, *added = tomli.loads(path.read_text())["rule"]
    assert first["tests"] == ["test_old"] * frozen + ["TestA::test_new"]
    assert "# since May" in path.read_text()
    assert not any("TestA::test_new" in one["tests"] for one in added)


def test_suggest_shows_a_rename_in_a_file_of_the_runs_and_does_not_write_there(nights):
    path = nights.path / "mine.toml"
    path.write_text(rule('"test_old"'))
    for night, name in enumerate(["test_old", "test_new"], 1):
        nights.run(night, [result(name, "failed", OTHER)], options={"skips": ("mine.toml",)})
    ask(nights, "suggest", "--write", "new").exits(0, '+tests = ["TestA::test_new"]')
    assert path.read_text() == rule('"test_old"')


def test_a_missing_history_is_an_error(nights):
    for command in ("suggest", "audit"):
        nights.gfxgate("skips", command, *HISTORY).exits(2, "there is no history")


NO_CODE = "RuntimeError: HIP error: invalid device function"


def suggested(nights, *words):
    said = ask(nights, "suggest", "--write", "skips", *words).said
    path = nights.path / "skips/test_a.toml"
    rules = tomli.loads(path.read_text())["rule"] if path.exists() else []
    path.unlink(missing_ok=True)
    return {
        name[7:]: (one["action"], one.get("error")) for one in rules for name in one["tests"]
    }, said


def test_a_regression_or_a_broken_wheel_gets_a_rule_only_when_it_is_named(nights):
    letters = {
        "test_flaked_long_ago": "r" + "p" * 22 + "ff",
        "test_flaked_then_broke": "p" * 15 + "rprpp" + "fffff",
        "test_flakes_now_too": "pfppfppfppfppfppfppfppfpf",
        "test_new_rocm": "p" * 20 + "fffff",
    }
    for night in range(1, 26):
        results = [of_letter(test, own[night - 1]) for test, own in letters.items()]
        results.append(result("test_no_code", "failed", NO_CODE))
        other = of_letter("test_other_error", "r" if night % 4 == 1 else "p")
        results.append(other if night < 24 else result("test_other_error", "failed", OTHER))
        wheel = Wheel(build(night), rocm="10.3.0" if night <= 20 else "10.4.0")
        nights.run(night, results, wheel=wheel)

    flaky = {"test_flakes_now_too": ("flaky", "AssertionError: no")}
    rules, said = suggested(nights)
    assert rules == flaky
    assert "test_no_code: this is a sign of a broken wheel. Name a test with --excuse" in said
    assert suggested(nights, "--days", "8")[0].keys() <= flaky.keys()
    rules, _ = suggested(nights, "--excuse", "test_no_code", "--excuse", "TestA.test_other_error")
    assert rules == flaky | {
        "test_no_code": ("xfail", NO_CODE),
        "test_other_error": ("xfail", OTHER),
    }
    nights.gfxgate("skips", "suggest", *HISTORY, "--excuse", "test_no_cod").exits(2, "no such test")


def test_an_old_flake_does_not_excuse_a_wheel_that_has_lost_its_code(nights):
    nights.play(test_x="r" + "p" * 22)
    nights.run(24, [result("test_x", "failed", NO_CODE)])
    rules, said = suggested(nights)
    assert (rules, said.count("test_x")) == ({}, 1)
    assert "test_x: this is a sign of a broken wheel" in said


def test_a_file_that_cannot_load_the_wheels_library_gets_no_rule(nights):
    error = "ImportError: /venv/torch/lib/libtorch_hip.so: undefined symbol: hipFree"
    nights.run(1, [result("test_a.py", "failed", error)])
    rules, said = suggested(nights)
    assert (rules, "a sign of a broken wheel" in said) == ({}, True)


def test_a_failure_of_smoke_is_a_sign_of_a_broken_wheel(nights):
    nights.play(fields={"suite": "smoke"}, test_wrong="fff")
    rules, said = suggested(nights)
    assert (rules, "a sign of a broken wheel" in said) == ({}, True)


def test_audit_says_that_a_flaky_rules_test_is_broken(nights):
    nights.play(test_broken="pp" + "e" * 17, test_flaky="pep" * 6 + "e")
    write_rules(nights, rule(["test_broken", "test_flaky"], "flaky"))
    ask(nights, "audit", "--skips", "skips").exits(
        0,
        "test_broken: the test is broken, not flaky: it failed every attempt in its last 17 runs",
        "1 broken, 1 still needed",
    )


def test_audit_keeps_a_skip_only_for_the_chips_that_have_no_runner(nights):
    families = [one for one in catalog.load().families.values() if one.kind == "rocm"]
    for family in (one for one in families if one.runners):
        still = "ppf" if family.name == "gfx950" else "ppp"
        nights.play(fields={"family": family.name}, test_fixed="ppp", test_still=still)
    text = rule(["test_fixed", "test_still"], "skip", 'family = "gfx*"  # all\n')
    path = write_rules(nights, text)
    for _ in range(2):
        ask(nights, "audit", "--skips", "skips", "--write")
        assert [(r["tests"], r["family"]) for r in tomli.loads(path.read_text())["rule"]] == [
            (["test_still"], "gfx*"),
            (["test_fixed"], [one.name for one in families if not one.runners]),
        ]


def test_a_pattern_of_passes_and_failures_never_excuses_a_lasting_break():
    chance = random.Random(0)
    source = Source(Run(cell=CELL), frozenset())
    passed = source.observed("", State.PASSED)
    failed = passed._replace(state=State.FAILED, failure=Failure("failed", ("Boom",)))
    for _ in range(300):
        before = "".join(chance.choices(["p", "fp", "ffp"], k=chance.randint(0, 20)))
        series = [passed if letter == "p" else failed for letter in before + "fff"]
        assert streaks.regressions(series) == set(range(len(before), len(series)))


def test_history_keeps_the_error_of_each_failed_subtest(nights):
    nights.run(1, [result("test_subtests", "failed", "ValueError", other_messages=("KeyError",))])
    assert suggested(nights)[0] == {"test_subtests": ("xfail", ["KeyError", "ValueError"])}
