"""What `gfxgate history` answers, from recorded runs."""

import math
import random

import pytest

from gfxgate.history.questions import change_points
from gfxgate.history.storage import vectors
from gfxgate.records import Gpu, Stop, Wheel
from nights import BLOCKED, INDEX, build, day, of_letter, started
from nights import nights as nights
from recorded import result

X = "test_a.py::TestA::test_x"
FROZEN = {"wheel": Wheel("2.10.0+rocm7.13.0")}


def names(found):
    return sorted(one["id"].rpartition("::")[2] for one in found)


def passes(number, file="test_a.py", seconds=0.01):
    return [result(f"{file}::test_{n}", seconds=seconds) for n in range(number)]


def test_a_test_shows_when_it_broke_and_what_changed(nights):
    nights.run(1, [result("test_x")], driver="6.1", packages={"numpy": "1.0"}, runner="a")
    nights.run(2, [], **BLOCKED)
    nights.run(
        3, [result("test_x", "failed", "boom")], driver="6.2", packages={"numpy": "2.0"}, runner="b"
    )
    nights.run(4, [result("test_x", "crashed")])
    nights.run(4, [result("test_x")], family="gfx94X")

    broken, spared = nights.ask("test", X)
    assert [one["outcome"] for one in broken["outcomes"]] == [
        "passed",
        "blocked",
        "failed",
        "crashed",
    ]
    assert (broken["status"], spared["status"]) == ("failing", "passing")
    assert (broken["last_passed"]["build"], broken["first_failed"]["build"]) == (build(1), build(3))
    changes = {one["what"]: (one["before"], one["after"]) for one in broken["changes"]}
    assert changes.keys() == {"wheel", "ROCm", "torch commit", "package numpy", "driver", "runner"}
    assert changes["runner"] == ("a", "b")
    bisect = f"gfxgate bisect --good {build(1)} --bad {build(3)} --torch nightly --family gfx1151 --python 3.12 {X}"
    nights.history("test", "test_x").exits(
        0, f"failing since {day(3)}", "6.1 -> 6.2", "boom", bisect
    )


def test_a_fixed_test_a_gone_one_and_builds_that_are_neighbours(nights):
    nights.play(test_x="pfpffp", test_old="ppp   ", test_skipped="ssssss")
    (fixed,) = nights.ask("test", f"test/{X}")
    assert [fixed[when]["build"] for when in ("last_passed", "first_failed", "fixed")] == [
        build(3),
        build(4),
        build(6),
    ]
    assert (fixed["status"], fixed["bisect"]) == ("passing", "")
    assert [one["status"] for one in nights.ask("test", "test_a.py::TestA")] == [
        "gone",
        "not-executed",
        "passing",
    ]
    nights.history("test", " ").exits(2, "has no test")
    nights.history("test", f"{X}y").exits(2, "has no test", f"Did you mean '{X}'")


def test_a_failure_that_a_flaky_rule_excused_dates_the_break_in_history_and_in_issue(nights):
    nights.play(test_x="peeef")
    (test,) = nights.ask("test", X)
    assert (test["last_passed"]["build"], test["first_failed"]["build"]) == (build(1), build(2))
    nights.gfxgate("issue", "runs/005", "--history", ".gfxgate/history.sqlite").exits(
        0, f"Failing since: `{day(2)}", f"Last passed: `{day(1)}"
    )


def test_a_test_is_named_as_people_type_it(nights):
    nights.play(test_x="p", test_y="p")
    for words in (["TestA.test_x"], ["test_a.py", "TestA.test_x"], [f"pytorch/test/{X}"]):
        assert [one["id"] for one in nights.ask("test", *words)] == [X], words


def test_a_file_that_did_not_import_is_not_gone(nights):
    nights.run(1, [result("test_x")])
    nights.run(2, [result("test_a.py", "failed", "ImportError")])
    assert [one["outcome"] for one in nights.ask("test", X)[0]["outcomes"]] == ["passed", "absent"]
    assert nights.ask("test", "test_a")[0]["first_failed"]["message"] == "ImportError"


NOT_GOOD = {
    "failed": {"results": [*passes(20), result("test_x", "failed")]},
    "incomplete": {"results": [*passes(20), result("test_x", "not-run")]},
    "stopped": {"stop": Stop("time-limit", "out of time")},
    "blocked": {"results": [], "stop": Stop("machine", "no GPU")},
    "narrowed": {"options": {"keyword": "not bad"}},
    "narrowed by pytest": {"options": {"pytest_arg": ("-knot bad",)}},
    "one shard of two": {"shard": (1, 2)},
    "fewer tests": {"results": passes(14)},
    "only one of its suites": {"suite": "smoke"},
}


@pytest.mark.parametrize("flaw", NOT_GOOD)
def test_a_run_that_did_not_pass_in_full_is_never_good(nights, flaw):
    for night in (1, 2):
        nights.run(night, passes(20))
    nights.run(3, **{"results": passes(20)} | NOT_GOOD[flaw])
    assert [wheel["version"] for wheel in nights.ask("good")] == [build(2)]


def test_good_is_the_newest_build_whose_last_verdict_is_a_pass(nights):
    def wheel(rocm):
        return {"wheel": Wheel(f"2.10.0+rocm{rocm}")}

    nights.run(1, passes(3), **wheel("10.0.0"))
    nights.run(2, passes(3), **wheel("7.15.0"))
    nights.run(3, [], stop=Stop("machine", "no GPU"), **wheel("10.0.0"))
    assert nights.ask("good")[0]["version"] == "2.10.0+rocm10.0.0"
    nights.run(4, [result("test_x", "failed")], **wheel("10.0.0"))
    (good,) = nights.ask("good")
    assert (good["version"], good["newer"]) == ("2.10.0+rocm7.15.0", 1)


def test_the_install_command_names_the_tested_wheels_and_their_index(nights):
    per_family = "https://rocm.nightlies.amd.com/v2/gfx110X-all/"
    nights.run(1, passes(1))
    nights.run(
        1, passes(1), suite="companions", packages={"torchvision": "0.31.0", "torchaudio": "2.11.0"}
    )
    nights.run(1, passes(1), family="gfx110X", wheel=Wheel("2.10.0+rocm7.13.0", per_family))
    nights.run(
        1, passes(1), family="gfx110X", os="windows", packages={"amd-torch-device-gfx1101": "1"}
    )
    nights.run(1, [result("test_x", "failed")], family="gfx94X")
    assert [wheel["install"] for wheel in nights.ask("good")] == [
        f"pip install --index-url {per_family} torch==2.10.0+rocm7.13.0",
        f"pip install --index-url {INDEX} 'torch[device-gfx1101]=={build(1)}'",
        f"pip install --index-url {INDEX} 'torch[device-gfx1151]=={build(1)}' 'torchvision[device-gfx1151]==0.31.0' torchaudio==2.11.0",
        "",
    ]
    nights.history("good").exits(0, "nightly gfx94X linux py3.12: none of 1 build has passed")


def test_a_run_that_found_no_torch_is_no_wheel(nights):
    nights.run(1, passes(1))
    nights.run(2, [], channel="", wheel=None)
    assert [wheel["channel"] for wheel in nights.ask("good")] == ["nightly"]


def test_filters(nights):
    nights.run(10, passes(1), family="gfx110X")
    nights.run(29, passes(1), family="gfx110X", os="windows", channel="2.10")
    nights.run(29, passes(1))

    def found(*words):
        return [(wheel["family"], wheel["os"]) for wheel in nights.ask("good", *words)]

    assert found("--family", "gfx1100", "--os", "linux") == [("gfx110X", "linux")]
    assert found("--torch", "2.10") == found("--system", "windows") == [("gfx110X", "windows")]
    assert found("--channel", "nightly", "--days", 3) == [("gfx1151", "linux")]
    assert len(found("--family", "gfx1151,gfx110X")) == 3
    nights.history("good", "--family", "gfx94X").exits(0, "no run that fits")
    for flag, value in (
        ("--family", "gfx9"),
        ("--torch", "nigthly"),
        ("--os", "mac"),
        ("--days", "0"),
    ):
        nights.history("good", flag, value).exits(2, value)


def test_flaky_is_what_comes_and_goes(nights):
    nights.play(
        test_retried="pprppppprp",
        test_random="pfppcppfps",
        test_excused="peppeppppp",
        test_broke="ppppffffff",
        test_broke_under_a_rule="ppppeeeeee",
        test_flaky_then_broke="prppffffff",
        test_broke_and_was_fixed="ppfffppppp",
        test_broke_for_one_build="ppppfppppp",
        test_broke_briefly_then_for_long="pfppffffpp",
        test_broke_twice="pfffppfffp",
        test_fixed_and_broke_again="ffpppppppf",
        test_never_passed="ffffffffff",
    )
    found = [(one["id"][18:], one["failures"], one["runs"]) for one in nights.ask("flaky")]
    assert found == [("test_random", 3, 9), ("test_excused", 2, 10), ("test_retried", 2, 10)]
    nights.history("flaky", "--limit", 1).exits(0, "33%", "3 of 9 runs", "and 2 more")


def test_one_failure_is_flaky_if_the_same_build_also_passes(nights):
    nights.play(fields=FROZEN, test_once="ppfpp", test_broke="pppff", test_just_broke="ppppf")
    assert names(nights.ask("flaky")) == ["test_once"]


def test_failures_that_follow_a_machine_are_its_own_and_not_flaky(nights):
    nights.play(
        runners="abcabcabcb",
        test_local="pfppfppfpf",
        test_flaky="pfpppppfpp",
        test_broke="pppppppfff",
        test_broke_last_night="pppppppppf",
    )
    nights.run(11, [], runner="c", **BLOCKED)
    nights.run(12, passes(1), runner="c", faults=("GPU 0 fell off the bus",))
    c, b, a = nights.ask("runners")
    assert [(one["name"], one["runs"], names(one["only_here"])) for one in (a, b, c)] == [
        ("a", 3, []),
        ("b", 4, ["test_local"]),
        ("c", 5, []),
    ]
    assert [(one["kind"], one["started"]) for one in c["blocked"]] == [("machine", started(11))]
    assert [one["message"] for one in c["faults"]] == ["GPU 0 fell off the bus"]
    assert names(nights.ask("flaky")) == ["test_flaky"]
    nights.history("runners").exits(
        0, "c: 5 runs, 1 blocked, 1 GPU fault", "failed 4 times, passed 6"
    )


def test_one_failure_on_a_machine_that_never_passed_needs_a_pass_of_that_build(nights):
    nights.play(runners="aabaa", test_x="ppfpp")
    nights.play(runners="aabaa", fields=FROZEN | {"channel": "2.10"}, test_x="ppfpp")
    assert [one["cell"]["channel"] for one in nights.ask("runners")[0]["only_here"]] == ["2.10"]
    assert nights.ask("flaky") == []


def test_a_failure_belongs_to_the_machine_of_its_shard(nights):
    for night, (first, second) in enumerate(["ab", "ba", "ab", "ba"], 1):
        nights.run(night, [of_letter("test_x", "pf"[first == "b"])], shard=(1, 2), runner=first)
        nights.run(night, [result("test_y")], shard=(2, 2), runner=second)
    assert [(one["name"], names(one["only_here"])) for one in nights.ask("runners")] == [
        ("b", ["test_x"]),
        ("a", []),
    ]


def test_slower_finds_steps_that_stay(nights):
    for night in range(1, 11):
        times = {
            "step": 3 if night >= 7 else 1,
            "step_after_a_spike": 3 if night >= 6 else 9 if night == 2 else 1,
            "spike": 9 if night == 9 else 1,
            "too_recent": 3 if night >= 9 else 1,
            "recovered": 3 if 4 <= night <= 8 else 1,
            "tiny": 0.05 if night >= 5 else 0.001,
            "two_speeds": 3 if night in (2, 4, 5, 8, 9, 10) else 1,
        }
        results = [result(f"test_{name}", seconds=seconds) for name, seconds in times.items()]
        results += [
            result(
                "test_hangs",
                "timed-out" if night > 5 else "passed",
                seconds=900 if night > 5 else 1,
            )
        ]
        results += [result("test_steady", seconds=100)]
        results += passes(40, "test_many.py", 0.15 if night >= 5 else 0.05)
        results += passes(40 if night >= 5 else 10, "test_grew.py", 1)
        nights.run(night, results)
    found = nights.ask("slower")
    assert [(one["id"][18:], one["build"]) for one in found["tests"]] == [
        ("test_step", build(7)),
        ("test_step_after_a_spike", build(6)),
    ]
    (file,) = found["files"]
    assert (file["id"], file["last_fast_build"], file["build"]) == (
        "test_many.py",
        build(4),
        build(5),
    )
    assert (file["seconds_before"], file["seconds_after"]) == pytest.approx((2, 6), rel=0.04)
    nights.history("slower").exits(0, "test_many.py", build(7))


def test_a_slower_gpu_is_not_a_slower_test(nights):
    for night in range(1, 11):
        name, seconds = ("Radeon 8040S", 4) if night > 5 else ("Radeon 8060S", 1)
        nights.run(night, passes(3, seconds=seconds), gpus=(Gpu("0", name, "gfx1151"),))
    assert nights.ask("slower") == {"files": [], "tests": []}


@pytest.mark.parametrize("sigma", [0.05, 0.2, 0.4])
def test_noise_is_not_a_step(nights, sigma):
    chance = random.Random(sigma)
    for night in range(1, 11):
        load = chance.lognormvariate(0, sigma / 2)
        results = [
            result(
                f"test_{n % 30}.py::test_{n}",
                seconds=load * (1 + n % 7) * chance.lognormvariate(0, sigma),
            )
            for n in range(900)
        ]
        nights.run(night, [*results, result("test_x", seconds=40 if night > 5 else 2)])
    found = nights.ask("slower")
    assert (names(found["tests"]), names(found["files"])) == (["test_x"], ["test_a.py"])


def test_only_a_test_that_is_slow_now_and_was_faster_twice_is_a_candidate():
    chance = random.Random(0)
    rows = [bytes(chance.choice([0, chance.randrange(256)]) for _ in range(3000)) for _ in range(7)]
    margins = bytes(chance.choice([0, 3, 40, 127]) for _ in range(3000))

    def is_candidate(column, margin):
        halves = [step // 2 if step else 127 for step in column]
        slow = any(vectors.SECONDS[step] >= 0.2 for step in column[-3:])
        return slow and sum(half <= min(halves[-3:]) - margin for half in halves[:-3]) >= 2

    plain = list(map(is_candidate, zip(*rows, strict=True), margins))
    assert [
        bool(byte) for byte in change_points.candidates(rows, margins, 0.2).ljust(3000, b"\0")
    ] == plain


def test_a_stored_time_is_within_four_percent():
    for seconds in (0.001 * 1.01**power for power in range(1830)):
        assert math.isclose(vectors.SECONDS[vectors.step_of(seconds)], seconds, rel_tol=0.04)
    assert [vectors.step_of(seconds) for seconds in vectors.SECONDS[1:]] == list(range(1, 256))
