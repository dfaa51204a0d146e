"""The judgement of a build, on plain facts. Nothing here touches the disk."""

import functools
from dataclasses import replace as changed

import pytest
from msgspec.structs import replace

from gfxgate.options import Options
from gfxgate.records import Cell, Gpu, Host, Plan, Run, Stop, Timing, Wheel
from gfxgate.results import losses
from gfxgate.results.baseline import MOST_SCOPES, CellBaseline
from gfxgate.results.facts import Facts
from gfxgate.results.gaps import Gap, GapKind, with_more_gaps
from gfxgate.results.judgement import Judged, Policy, judge_build, judge_run
from gfxgate.results.outcomes import Outcome, Result, RuleNote
from gfxgate.results.verdict import concluded
from recorded import result

OLD, NEW = Wheel("2.10.0"), Wheel("2.10.1")
BLOCKED, LATE = Stop("machine", "no GPU"), Stop("time-limit", "out of time")
BROKEN = Stop("broken-wheel", "does not import")
ONE_FILE, KEYWORD, SAMPLE = {"include": ("a.py",)}, {"keyword": "t"}, {"budget": 60}
SLOW = {"env": ("PYTORCH_TEST_WITH_SLOW=1",)}
LETTERS = {"p": "passed", "s": "skipped", "d": "deselected", "n": "not-run", "x": "xfailed"}
ERRORS = {"f": "wrong sum", "g": "no kernel"}
MANY = "p" * 40
PASSED = "ran, and nothing unexpected happened"
ACCEPT = "which only --accept-drop allows"


def results(**files):
    """A letter for each test of a file, or a capital for the file itself. A space is no test."""
    found = []
    for name, letters in files.items():
        for number, letter in enumerate(letters):
            test = f"{name}.py" if letter.isupper() else f"{name}.py::t{number}"
            if letter == "e":  # It failed, and a rule expected that.
                found.append(replace(result(test, "failed", ERRORS["f"]), outcome=Outcome.XFAILED))
            elif error := ERRORS.get(letter.lower()):
                found.append(result(test, "failed", error))
            elif letter != " ":
                found.append(Result(test, "", Outcome(LETTERS[letter.lower()])))
    return found


def run(a="p", b="", *, on="gfx1100", suite="core", asked=None, wheel=NEW, **fields):
    record = Run(
        cell=Cell("2.10", "gfx110X", "linux", "3.12", suite),
        options=Options(**asked or {}),
        wheel=wheel,
        gpus=tuple(Gpu("0", "Radeon", target) for target in on.split()),
        started="2026-01-01T00:00:00",
    )
    found = results(a=a, b=b)
    return Facts.of(concluded(replace(record, **fields), found), found)


def old(*letters, **fields):
    return run(*letters, wheel=OLD, **fields)


def shard(number, *letters, of=2, plan="plan", **fields):
    return run(
        *letters, asked={"shard": number, "num_shards": of}, plan=Plan((), {}, plan), **fields
    )


def with_gap(facts, kind, message="found by a report", **fields):
    record = with_more_gaps(replace(facts.run, **fields), [Gap(kind, message)])
    return changed(facts, run=record)


def series(*runs, later=0, **policy):
    """Each run judged against those of its suite before it. The policy is that of the last."""
    baselines, judged = {}, []
    for now in runs:
        before = baselines.get(now.run.cell, CellBaseline())
        own = Policy(**policy) if now is runs[-1] else Policy()
        before = changed(before, later=later) if now is runs[-1] else before
        one, baselines[now.run.cell] = judge_run(now, before, own)
        judged.append(one)
    return judged


def last(*runs, **policy):
    return series(*runs, **policy)[-1]


def build(*runs, suites=(), target=""):
    return judge_build(series(*runs), suites, target)


STANDING = {
    "a pass": (run("fp"), run("pp"), "passed"),
    "a rule that expects it": (run("fp"), run("xp"), "passed"),
    "a rule that hides it": (run("f" + MANY), run("d" + MANY), "passed"),
    "a rule that hides its file": (run("f", MANY), run("D", MANY), "passed"),
    "another build": (old("f" + MANY), run("s" + MANY), "passed"),
    "a pass of another build": (run("f" + MANY), old("p" + MANY), run("s" + MANY), "failed"),
    "a skip": (run("f" + MANY), run("s" + MANY), "failed"),
    "its absence": (run("f" + MANY), run(" " + MANY), "failed"),
    "a pass on another target": (run("f", on="gfx1102"), run("p"), "failed"),
    "a pass on one of two targets": (run("f", on="gfx1100 gfx1102"), run("p"), "failed"),
    "a pass, where no target was known": (run("f", on=""), run("p"), "passed"),
    "a pass in a run that was cut short": (run("fp"), run("pn", stop=LATE), "failed"),
    "a run that executed nothing": (run("f"), run("d"), "failed"),
    "a narrowed pass": (run("f"), run("p", asked=KEYWORD), "failed"),
    "a sample": (run("f"), run("p", asked=SAMPLE), "failed"),
    "an unknown variable": (run("f"), run("p", asked={"env": ("PYTORCH_ODD=1",)}), "failed"),
    "a pass that is narrowed alike": (run("f", asked=KEYWORD), run("p", asked=KEYWORD), "passed"),
    "a whole pass of a narrowed failure": (run("f", asked=KEYWORD), run("p"), "passed"),
    "a pass with more checks": (run("f"), run("p", asked=SLOW), "passed"),
    "a pass with the same checks": (run("f", asked=SLOW), run("p", asked=SLOW), "passed"),
    "a pass with fewer checks": (run("f", asked=SLOW), run("p"), "failed"),
    "a file that imports": (run("F", "p"), run("p", "p"), "passed"),
    "a file that a rule hides": (run("F", MANY), run("D", MANY), "passed"),
    "a file that skips": (run("F", "p"), run("S", "p"), "failed"),
    "the file's own shard": (shard(1, "F"), shard(1, "p"), "passed"),
    "another shard of the file": (shard(1, "F"), shard(2, "p"), "failed"),
    "another shard, after one with no plan": (shard(1, "F", plan=""), shard(2, "p"), "failed"),
    "a shard of another plan": (shard(1, "F"), shard(2, "p", plan="other"), "passed"),
    "a shard of another split": (shard(1, "F"), shard(2, "p", of=3), "passed"),
    "a shard with no plan": (shard(1, "F"), run(asked={"shard": 2, "num_shards": 2}), "passed"),
    "a file's own result alone": (run("", stop=BROKEN), run("X"), "failed"),
    "a wheel that works": (run("", stop=BROKEN), run("p"), "passed"),
    "a wheel that works elsewhere": (run("", stop=BROKEN, on="gfx1102"), run("p"), "failed"),
    "a run under --debug": (run("f", asked={"debug": True}), run("p", on="gfx1102"), "passed"),
    "a run that found no wheel": (run("f"), run("", wheel=None, stop=BLOCKED), "blocked"),
    "a failure with no wheel": (run("f", wheel=None), run("p", on="gfx1102"), "passed"),
}


@pytest.mark.parametrize("then", STANDING)
def test_what_disproves_a_failure(then):
    *runs, verdict = STANDING[then]
    judged = last(*runs)
    assert (judged.verdict, judged.run.verdict) == (verdict, verdict)


def test_a_failure_stands_until_that_test_passes_on_that_target():
    failed = run("ffffp", on="gfx1102", hosts=(Host(name="a"), Host(name="b"), Host(name="navi")))
    runs = failed, run("ppppp")
    assert last(*runs).reason == (
        "a.py::t0, a.py::t1, a.py::t2 and 1 more of this build failed on 2026-01-01"
        " on gfx1102, navi, and no pass there has disproved that"
    )
    assert build(*runs).reason == f"core: {last(*runs).reason}"
    assert [build(*runs, target=one).good for one in ("", "gfx1100", "gfx1102")] == [0, 1, 0]
    assert build(*runs, target="gfx1101").reason == "core: not run on gfx1101"
    assert build(*runs, run("ppppp", on="gfx1102")).good
    assert not build(run("ppppp", on="gfx1102"), *runs, target="gfx1102").good
    assert not build(run("f", on="", asked=SLOW), run("p"), target="gfx1100").good
    broken = run("", stop=BROKEN, on="", started="")
    assert last(broken, run("n")).reason.startswith("a run of this build failed, and no pass")


def test_a_failure_that_repeats_stands_once_for_each_target():
    def standing(*runs):
        return [(one.targets, [test for test, _ in one.tests]) for one in last(*runs).standing]

    assert standing(run("ff"), run("fs")) == [
        (("gfx1100",), ["a.py::t1"]),
        (("gfx1100",), ["a.py::t0"]),
    ]
    assert len(standing(run("f", on=""), run("f"))) == 2
    assert len(standing(run("f", asked=KEYWORD), run("f"))) == 2
    assert standing(run("", stop=BROKEN), run("pf"))[0][1] == [""]
    assert standing(run("ep")) == []
    assert last(run("f"), run("pf")).reason == "1 failed"
    assert last(run("fp"), run("sf")).run.gaps == ()


def test_a_report_that_repeats_a_standing_failure_adds_none():
    repeated = with_gap(run("p"), GapKind.STANDING_FAILURE)
    assert build(run("f", on="gfx1102"), repeated, run("p", on="gfx1102")).good
    assert not build(old("f", on="gfx1102"), repeated, run("p", on="gfx1102")).good
    broken = with_gap(run("", stop=BROKEN), GapKind.STANDING_FAILURE)
    assert not build(run("f", on="gfx1102"), broken, run("p", on="gfx1102")).good


def test_each_expected_suite_must_pass_whole():
    smoke, core = run(suite="smoke"), run("pp")
    good = build(smoke, core, suites=["core"])
    assert (good.verdict, good.tested, good.reason) == (
        "passed",
        True,
        f"core: 2 {PASSED}; smoke: 1 {PASSED}",
    )
    assert [one.run.counts["passed"] for one in good.proofs] == [2, 1]
    for others, verdict, reason in [
        ([], "incomplete", "core: not run"),
        ([run("f")], "failed", "core: 1 failed"),
        ([run("n"), run("n"), run("", stop=BLOCKED)], "blocked", "core: no GPU"),
        ([run("pn")], "incomplete", "core: 1 not run"),
    ]:
        judged = build(smoke, *others, suites=["core"])
        assert (judged.verdict, judged.reason, judged.good) == (verdict, reason, False)
        assert judged.tested
    assert not build().good


@pytest.mark.parametrize("asked", [ONE_FILE, KEYWORD, SAMPLE])
def test_a_part_or_a_sample_passes_and_never_stands_for_the_suite(asked):
    part = run(asked=asked)
    judged = build(run(suite="smoke"), part)
    assert (judged.verdict, judged.good) == ("passed", False)
    assert judged.reason.endswith(f"core: 1 {PASSED}, but only a part of the suite was asked for")
    assert not judge_build([Judged.alone(part.run)]).good
    assert build(run(), part).reason == f"core: 1 {PASSED}"
    assert last(run(MANY), run("p", asked=asked), run("p")).verdict == "incomplete"
    assert last(run(MANY), run("p" * 80, asked=asked), run(MANY)).verdict == "passed"


def test_a_run_that_could_not_finish_takes_nothing_from_a_whole_pass():
    judged = build(run("p"), run("pp"), run("ppp"), run("", stop=BLOCKED))
    assert [one.run.counts["passed"] for one in judged.proofs] == [3]
    assert judged.reason == f"core: 3 {PASSED}"
    assert not build(run("p"), run("f"), run("", stop=BLOCKED)).good


def test_only_a_run_on_the_target_alone_is_proof_for_it():
    assert build(run(on=""), target="gfx1100").good
    assert not build(run(on="gfx1100 gfx1102"), target="gfx1100").good
    alone = [Judged.alone(run().run)]
    assert [judge_build(alone, target=one).good for one in ("gfx1100", "gfx1102")] == [True, False]
    assert alone[0].run == run().run


def test_an_inspection_can_fail_a_wheel_and_never_makes_one_good():
    sound, broken = run(suite="inspect"), run("f", suite="inspect")
    alone = build(sound)
    assert (alone.verdict, alone.reason) == ("passed", "inspected, not tested")
    assert (alone.good, alone.tested, build(broken).tested) == (False, False, False)
    assert [one.run.cell.suite for one in build(sound, run()).proofs] == ["core"]
    assert build(sound, run(on="gfx1102"), target="gfx1102").good
    assert build(broken, run(on="gfx1102"), target="gfx1102").reason == "inspect: 1 failed"
    assert last(old(MANY, suite="inspect"), sound).verdict == "passed"


def test_the_count_may_fall_by_max_drop_and_no_further():
    assert last(old(MANY), run("p" * 38)).verdict == "passed"
    fell = last(old(MANY), run("p" * 37))
    assert fell.reason == f"37 tests ran, against 40 in the baseline: a fall of 7%, {ACCEPT}"
    assert (fell.run.gap_kinds, fell.run.expected) == (("drop",), 40)
    assert last(old(MANY), run("p" * 37), most_drop=0.1).verdict == "passed"
    assert last(old("pp"), old("  pp"), run("  pp")).verdict == "passed"  # They were renamed.
    assert last(old(MANY), run("pf")).reason == "1 failed"
    assert last(old(MANY), run("pn", stop=LATE)).run.gaps == ()
    assert last(old(MANY), run("pn", stop=LATE)).run.expected == 40
    assert last(old(MANY), run("p", asked=SLOW)).verdict == "incomplete"
    assert last(old(MANY), run("s" * 40, asked={"debug": True})).run.gaps == ()


def test_a_first_run_with_under_half_the_tests_of_a_later_one_was_not_whole():
    first = last(run("pp"), later=5)
    assert first.reason == f"2 tests ran, against 5 in a later run, {ACCEPT}"
    assert (first.run.gap_kinds, first.run.expected) == (("drop",), 5)
    assert last(run("pp"), later=4).verdict == "passed"
    assert last(run("pp"), later=5, accept_drop=True).verdict == "passed"
    assert last(run("pp"), later=5, new_only=True).verdict == "passed"


def test_what_a_report_found_holds_without_its_baseline():
    fell = with_gap(run("p" * 37), GapKind.DROP, expected=40)
    assert [last(fell, most_drop=one).verdict for one in (0.05, 0.1)] == ["incomplete", "passed"]
    assert last(old("p" * 80), fell).losses.expected == 80
    assert last(run("p" * 37, expected=40)).verdict == "passed"
    assert last(run("p" * 37, expected=40)).run.expected == 40
    lost = with_gap(run(), GapKind.LOST_CAPABILITY)
    assert last(lost).reason == "found by a report"
    assert last(lost, accept_drop=True).verdict == "passed"
    assert not last(with_gap(run(), GapKind.SLOWDOWN), new_only=True).counted.gaps
    wrong_build = with_gap(run(), GapKind.WRONG_BUILD)
    assert not last(wrong_build, accept_drop=True).run.accepted_drop


def test_a_lost_file_shuts_the_gate_unless_rules_hide_it():
    for b, verdict in [
        ("S", "incomplete"),
        ("s", "incomplete"),
        ("", "incomplete"),
        ("D", "passed"),
        ("d", "passed"),
        ("ds", "passed"),
        (" p", "passed"),
    ]:
        assert last(old(MANY, "p"), run(MANY, b)).verdict == verdict, b
    lost = last(old(MANY * 2, "pp"), run(MANY * 2, "ds"))
    assert lost.reason == f"no test of b.py runs any more, {ACCEPT}"
    assert lost.run.gap_kinds == ("lost-file",)


def test_a_narrowed_run_is_held_to_those_of_its_tests_that_used_to_run():
    for now, expected, files in [
        (run("pp", asked=KEYWORD), 2, ()),
        (run("ps", asked=KEYWORD), 2, ()),
        (run("pd", asked=KEYWORD), 2, ()),
        (run("pp  p", asked=ONE_FILE), 4, ()),
        (run("ps", "s", asked=SAMPLE), 3, ()),
        (run("pd", asked=SAMPLE), 1, ()),
        (run("    p", asked=SAMPLE), 0, ()),
        (run("p", "S", asked=KEYWORD), 2, (("b.py", ""),)),
        (run("p", "S", asked=SAMPLE), 1, (("b.py", ""),)),
    ]:
        found = last(old("pppp", "p"), now).losses
        assert (found.expected, found.files) == (expected, files), now.run.options
    assert last(old("pppp", "p", asked=KEYWORD), run("p", asked=KEYWORD)).losses.expected == 5
    assert last(old("pppp", "p", asked=SAMPLE), run("p", asked=SAMPLE)).verdict == "passed"
    assert last(old(MANY), run("ps", asked=KEYWORD)).run.expected == 2


def test_lost_tests_are_listed_by_file_and_reason():
    before = CellBaseline().including(old("ppppppp", "p"))
    now = [
        *results(a="p", b="S"),
        Result("a.py::t3", "", Outcome.DESELECTED, rule=RuleNote("rules.toml:1", "skip", "Hangs.")),
        *(result(f"a.py::t{n}", "skipped", "no flash attention\nat all") for n in (4, 5, 6)),
    ]
    found = losses.of_run(before, concluded(run().run, now), now)
    assert list(found.lines()) == [
        "lost 1 test of b.py (all): skipped",
        "lost 3 tests of a.py: skipped: no flash attention",
        "lost 2 tests of a.py: the test is gone",
        "lost 1 test of a.py: deselected: Hangs.",
    ]
    assert found.tests[2].tests == ("a.py::t1", "a.py::t2")
    sampled = CellBaseline().including(old("pp", asked=SAMPLE))
    assert not losses.lost_tests(sampled, run("p", asked=SAMPLE))
    assert losses.lost_tests(before, run("ppppppp", "pS")) == set()
    cut_short = results(a="pn")
    assert not losses.of_run(before, concluded(run().run, cut_short), cut_short).worth_showing


def measured(seconds=1, yardstick=1, rounds=2, flash=True, a="p", **fields):
    timings = {"conv2d": Timing(seconds, yardstick, rounds=(seconds,) * rounds)}
    return run(a, capabilities={"flash-attention": flash}, timings=timings, **fields)


def test_a_lost_capability_shuts_the_gate_on_the_same_product():
    lost = last(measured(), run(), measured(flash=False))
    assert lost.reason == f"the wheel has lost flash attention, {ACCEPT}"
    assert lost.run.gap_kinds == ("lost-capability",)
    assert last(measured(), measured(flash=False), measured(flash=False)).verdict == "incomplete"
    other = measured(flash=False, gpus=(Gpu("0", "Another Radeon", "gfx1100"),))
    for runs in [(measured(), other), (measured(), run()), (run(), measured(flash=False))]:
        assert last(*runs).verdict == "passed"


def test_only_a_confirmed_threefold_slowdown_shuts_the_gate():
    for now, verdict, factors in [
        (measured(2.9), "passed", []),
        (measured(3), "passed", [1.5]),
        (measured(5.9), "passed", [2.95]),
        (measured(6), "incomplete", [3]),
        (measured(6, rounds=1), "passed", [3]),
        (measured(8, yardstick=2), "passed", [2]),
        (measured(4, yardstick=0.5), "passed", [2]),
        (measured(8, yardstick=0), "passed", []),
    ]:
        judged = last(measured(2), now)
        assert (judged.verdict, [one.factor for one in judged.losses.slowdowns]) == (
            verdict,
            factors,
        )
    assert last(measured(3, 2), measured(8, 3)).losses.slowdowns[0].factor == 1.78
    slow = last(measured(0.001), measured(0.002), measured(0.004))
    assert slow.reason == f"2D convolution takes 4.0 times as long, {ACCEPT}"
    assert slow.run.gap_kinds == ("slowdown",)
    assert list(slow.losses.lines()) == ["slower: 2D convolution, from 1 ms to 4 ms"]
    wrong_and_fast = measured(0.1, a="f", wheel=OLD)
    assert last(measured(), wrong_and_fast, measured()).verdict == "passed"
    assert last(wrong_and_fast, measured()).verdict == "incomplete"  # It is all that is known.
    assert last(measured(9), measured(), measured(3)).verdict == "incomplete"


def test_what_a_run_did_not_measure_stays_as_it_was():
    timed, tried = measured(), measured(flash=True)
    timed = changed(timed, run=replace(timed.run, capabilities={}))
    tried = changed(tried, run=replace(tried.run, timings={}))
    worse = measured(3, flash=False)
    for runs in [(timed, tried), (tried, timed)]:
        assert last(*runs, worse).run.gap_kinds == ("lost-capability", "slowdown")
    assert not after(run()).abilities
    accepted = run(accepted_drop=True)
    assert last(measured(), accepted, worse).run.gap_kinds == ("lost-capability", "slowdown")


LOST = {
    "tests": (old(MANY), run("pp")),
    "a file": (old(MANY, "p"), run(MANY + "p", "S")),
    "a capability": (measured(), measured(flash=False)),
    "speed": (measured(), measured(3)),
}


@pytest.mark.parametrize("what", LOST)
def test_a_loss_holds_until_it_is_accepted(what):
    before, now = LOST[what]
    assert last(before, now, changed(now)).verdict == "incomplete"
    accepted = last(before, now, accept_drop=True)
    assert (accepted.verdict, accepted.run.expected) == ("passed", now.count)
    assert accepted.losses.worth_showing
    assert last(before, changed(now, run=accepted.run), now).verdict == "passed"
    assert last(before, now, accept_drop=True, new_only=True).verdict == "passed"


def test_a_drop_is_accepted_only_from_a_whole_run_that_lost_something():
    for now, accepted in [
        (run("pp"), False),
        (run("psp"), True),
        (run("sn", stop=LATE), False),
        (run("ps", asked=ONE_FILE), False),
        (run("ss"), False),
        (run("psn", stop=LATE), False),
    ]:
        assert last(old("pp"), now, accept_drop=True).run.accepted_drop == accepted
    for asked, accepted in [(ONE_FILE, True), (KEYWORD, False)]:
        runs = old("pp", asked=asked), run("ps", asked=asked)
        assert last(*runs, accept_drop=True).run.accepted_drop == accepted


def test_an_accepted_drop_also_lowers_what_narrowed_runs_of_that_suite_are_held_to():
    accepted = run(accepted_drop=True)
    assert last(old(MANY, asked=KEYWORD), accepted, run(asked=KEYWORD)).verdict == "passed"
    assert last(old(MANY, asked=SLOW), accepted, run(asked=SLOW)).verdict == "incomplete"


NEW_ONLY = {
    "the same error": ([old("fp")], run("fp"), "passed"),
    "the same error of the same build": ([run("fp")], run("fp"), "passed"),
    "the same error of a file": ([old("F", "p")], run("F", "p"), "passed"),
    "the same error, after a skip": ([old("fp"), old("sp")], run("fp"), "passed"),
    "the same error in a sample": ([old("fp")], run("f", asked=SAMPLE), "passed"),
    "another error": ([old("fp")], run("gp"), "failed"),
    "another error of the same build": ([run("fp")], run("gp"), "failed"),
    "one more failure": ([old("fp")], run("ff"), "failed"),
    "a failure that had been fixed": ([old("fp"), old("pp")], run("fp"), "failed"),
    "a failure that was never compared": ([old("p", asked=ONE_FILE)], run("p", "f"), "failed"),
    "no baseline": ([], run("f"), "failed"),
    "a broken wheel": ([old("", stop=BROKEN)], run("", stop=BROKEN), "failed"),
    "a known failure in a run that stopped": ([old("fp")], run("fn", stop=LATE), "incomplete"),
    "a known failure beside a drop": ([old("f" + MANY)], run("fp"), "incomplete"),
    "a known failure of another target": ([run("f", on="gfx1102")], run("f"), "passed"),
    "a failure that has spread to this target": (
        [old("p"), old("f", on="gfx1102")],
        run("f"),
        "failed",
    ),
    "a failure of both targets": ([old("f"), old("f", on="gfx1102")], run("f"), "passed"),
    "a failure of a target that was blocked here": (
        [old("", stop=BLOCKED), old("f", on="gfx1102")],
        run("f"),
        "passed",
    ),
    "a failure that used to need a variable": (
        [old("p"), old("f", asked=SLOW)],
        run("f"),
        "failed",
    ),
    "a failure that used to need an unknown one": (
        [old("p"), old("f", asked={"env": ("PYTORCH_ODD=1",)})],
        run("f"),
        "failed",
    ),
    "a gap": ([old("f")], with_gap(run("f"), GapKind.MISSING_SHARD), "incomplete"),
    "a known failure beside one that stands": (
        [old("f")],
        with_gap(run("f"), GapKind.STANDING_FAILURE),
        "failed",
    ),
    "a failure that stands": ([old()], with_gap(run(), GapKind.STANDING_FAILURE), "failed"),
}


@pytest.mark.parametrize("case", NEW_ONLY)
def test_new_only_counts_what_is_worse_than_the_baseline(case):
    earlier, now, verdict = NEW_ONLY[case]
    judged = last(*earlier, now, new_only=True)
    assert judged.verdict == verdict
    assert judged.run.verdict == "failed"


def test_new_only_says_what_it_did_not_count():
    judged = last(old("ffxp"), run("ffxf"), new_only=True)
    assert judged.reason == "1 failed (2 known failures not counted)"
    assert (judged.counted.counts["xfailed"], judged.run.counts["failed"]) == (3, 3)
    assert last(old("fe"), run("fe"), new_only=True).reason.endswith(
        "(1 known failure not counted)"
    )
    assert last(old(), run(), new_only=True).reason == f"1 {PASSED}"
    repeated = with_gap(run("s" + MANY), GapKind.STANDING_FAILURE)
    assert last(run("f" + MANY), repeated, new_only=True).verdict == "passed"


def test_under_new_only_a_rerun_elsewhere_hides_no_new_failure():
    tries = run("f", on="gfx1102"), run("p")
    assert last(old("p"), changed(tries[1], shard_runs=tries), new_only=True).verdict == "failed"
    tries = run("fp", on="gfx1102"), run("s" + MANY)
    for earlier, verdict in [("f", "passed"), ("g", "failed")]:
        now = changed(tries[1], shard_runs=tries)
        assert last(old(earlier + MANY), now, new_only=True).verdict == verdict


@pytest.mark.parametrize("what", LOST)
def test_new_only_demands_nothing_that_the_last_run_had_lost(what):
    before, now = LOST[what]
    assert last(before, now, new_only=True).verdict == "incomplete"
    again = last(before, now, changed(now), new_only=True)
    assert (again.verdict, again.run.verdict) == ("passed", "incomplete")
    assert not again.losses.worth_showing


def test_new_only_looks_past_a_run_that_was_cut_short():
    whole, fewer, short = old(MANY, "p"), old(MANY, "s"), old("pn", stop=LATE)
    assert last(whole, short, run(MANY, "s"), new_only=True).verdict == "incomplete"
    assert last(whole, short, run("pp", "p"), new_only=True).verdict == "incomplete"
    assert last(whole, fewer, short, run(MANY, "s"), new_only=True).verdict == "passed"
    back = old("n", "p", stop=LATE)
    assert last(whole, fewer, back, run(MANY, "s"), new_only=True).verdict == "incomplete"
    assert last(old(MANY + "n", stop=LATE), run("pp"), new_only=True).verdict == "incomplete"
    assert not last(whole, run("s"), later=99, new_only=True).losses.later


def after(*runs):
    return functools.reduce(CellBaseline.including, runs, CellBaseline())


def changes(baseline, a="", b=""):
    return [str(baseline.change(one) or "") for one in results(a=a, b=b)]


def test_a_failure_is_new_known_or_never_compared():
    assert changes(after(old("ffffpp")), "fgpsfpf") == [
        "known",
        "new",
        "fixed",
        "",
        "new",
        "",
        "new",
    ]
    for partial in (old("p", asked=KEYWORD), old("pn", stop=LATE)):
        assert changes(after(old(" p", asked=ONE_FILE), partial), "fff") == ["new", "new", ""]
        assert changes(after(old("p"), partial), "fff") == ["new"] * 3
    assert changes(after(old("F")), b="f") == [""]
    assert changes(CellBaseline(ran={("a.py::t0", "")}), "ff") == ["new", ""]
    without_errors = changed(after(old("fp")), errors={})
    assert changes(without_errors.including(old("sp")), "g") == ["known"]
    assert changes(after(old("f"), old(b="p", a="")), "f") == ["known"]


def test_a_failure_that_spreads_is_new_and_the_others_stay_known():
    before = after(old("ppf"), old("fff", on="gfx1102"), old("fff", on="gfx1102"))
    assert changes(before.known_to(run("fpf")), "fpf") == ["new", "fixed", "known"]
    assert [len(since.setups) for since in before.failing.values()] == [1, 1, 2]
    older = {key: replace(since, setups=()) for key, since in before.failing.items()}
    assert changes(changed(before, failing=older).known_to(run("f")), "f") == ["known"]


def test_a_file_fails_until_all_its_shards_work():
    def merged(*letters):
        shards = [shard(number, one) for number, one in enumerate(letters, 1)]
        return changed(run("".join(letters)), shard_runs=shards)

    assert changes(after(merged("F", "p")), "F") == ["known"]
    assert changes(after(run("F"), run("", "p")), "F") == ["known"]
    assert changes(after(merged("F", "p"), merged("p", "p")), "F") == ["new"]


def test_since_when_a_test_fails():
    (since,) = after(old("f"), run("f", started="2026-02-02")).failing.values()
    others = replace(since, build=""), replace(since, started="")
    assert list(map(str, (since, *others))) == ["2026-01-01 (2.10.0)", "2026-01-01", "2.10.0"]


def test_the_expected_count_is_that_of_the_whole_suite_if_it_has_run():
    part, other = old("ppp", asked=KEYWORD), old("pp", asked=ONE_FILE)
    assert after(part, other).expected == 3
    assert after(old("p"), part).expected == 1
    assert after(old("ppp", asked=SLOW), old("pp")).expected == 2
    assert after(old("pp"), old("ppp", asked=SLOW), old("p")).expected == 2
    assert after(old("", stop=BLOCKED, expected=7)).expected == 7
    assert after(part, old("", stop=BLOCKED), shard(1, "", stop=BLOCKED)).expected == 3
    assert after(old("pp", asked={"debug": True})).expected == 0
    assert after(part).coverage_of(run().scope).count == 0
    assert CellBaseline(expected=9).coverage_of(run().scope).count == 9
    many = [old(asked={"keyword": str(number)}) for number in range(MOST_SCOPES + 1)]
    assert list(after(old(), *many).coverage) == [one.scope for one in (old(), *many[1:])]
    assert losses.lost_tests(after(old("pp"), old("p")), run("p")) == {("a.py::t1", "")}


def test_the_shards_of_one_plan_add_up_however_far_apart_they_start():
    first = shard(1, "ppp")
    assert after(first, shard(2, "   pp")).expected == 5
    assert after(first, shard(1, "pp")).expected == 3
    assert after(first, shard(2, "   pp", plan="other")).expected == 3
    assert after(first, shard(2, "   pp", wheel=OLD)).expected == 3
    assert after(first, old(), shard(2, "   pp")).expected == 5


def test_two_sources_demand_what_either_does():
    first = after(old("f", "p", asked=KEYWORD), measured(a="ppp"))
    second = after(measured(3, flash=False, a="pf", b="p", on="gfx1102"), old("p", asked=ONE_FILE))
    for ours, theirs in [(first, second), (second, first)]:
        both = ours.joined(theirs)
        assert (both.expected, both.failing) == (3, ours.failing)
        assert both.abilities == first.abilities
        assert len(both.standing) == 2
        covered = both.coverage_of(run().scope)
        assert (covered.count, len(covered.tests), len(covered.files)) == (3, 4, 2)
        assert len(both.coverage) == 3
    small, large = after(old("p", asked=KEYWORD)), after(old("ppp"))
    for both in (
        small.joined(large),
        large.joined(small),
        large.joined(after(old())),
        after(old()).joined(large),
    ):
        assert (both.expected, both.whole_suite) == (3, True)
        assert both.coverage_of(run().scope).count == 3
    assert CellBaseline().joined(second).failing == second.failing
    for knows in ({"complete": True}, {"expected": 1}, {"failing": after(old("F")).failing}):
        assert CellBaseline(**knows).joined(second).failing != second.failing
