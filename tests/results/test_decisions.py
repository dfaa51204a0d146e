"""Each step from attempts to the gate's verdict, on the smallest input that decides it."""

import itertools

import msgspec
import pytest
from msgspec.structs import replace

from gfxgate.errors import BadInput, StopKind
from gfxgate.options import Options
from gfxgate.records import Cell, Collection, Plan, Rule, Run, Source, Stop, Task, Verdict, Wheel
from gfxgate.results import gate, journal, merge
from gfxgate.results.baseline import Both
from gfxgate.results.earlier import EarlierRuns
from gfxgate.results.ledger import Ledger
from gfxgate.results.outcomes import Attempt, Outcome, Result, action_of, judge, judge_file
from gfxgate.results.review import Expected, Review
from gfxgate.results.verdict import concluded, worst

CELL = Cell("2.10", "gfx110X", "linux", "3.12", "core")
BLOCKED, NARROW = Stop(StopKind.MACHINE, "no GPU"), Options(keyword="x")
WAIVED = {"waived": ["gfx110X"]}
TEST = "a.py::t0"


def attempts(words):
    return [Attempt(Outcome(word), worker=str(n)) for n, word in enumerate(words.split())]


def results(words, first=0, file="a.py"):
    """`file:OUTCOME` is the file's own result."""
    return [
        Result(file if ":" in word else f"{file}::t{n}", "", Outcome(word.rpartition(":")[2]))
        for n, word in enumerate(words.split(), first)
    ]


def run_of(found, **fields):
    total = sum(not result.is_file for result in found)
    usual = {
        "cell": CELL,
        "wheel": Wheel("2.10.0"),
        "source": Source("", commit="abc"),
        "plan": Plan((Task("a.py"),), digest="plan", tree_digest="tree"),
        "collections": (Collection("a.py", "", total, "tests"),),
        "finished": "yes",
    }
    return concluded(Run(**usual | fields), found)


def shard(number, total=2):
    return {
        "options": Options(shard=number, num_shards=2),
        "plan": Plan((Task("a.py", shares=(0.5, 0.5)),), digest="plan", tree_digest="tree"),
        "collections": (Collection("a.py", "", total, "tests"),),
    }


class Folders:
    def __init__(self, path):
        self._path, self._days = path, itertools.count(10)

    def add(self, found, **fields):
        """Each run starts a day after the one before."""
        found, day = results(found) if isinstance(found, str) else found, next(self._days)
        (folder := self._path / str(day)).mkdir()
        run = run_of(found, started=f"2026-01-{day}", **fields)
        (folder / "run.json").write_bytes(msgspec.json.encode(run))
        (folder / "results.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(found))
        return folder

    def passes(self, number, **fields):
        return self.add("passed " * number, **fields)


def survey(*folders):
    return merge.Survey.of(list(map(str, folders)))


def verdict(*folders, baseline=(), **settings):
    """The gate's verdict, or `waived`."""
    earlier = survey(*baseline) if baseline else None
    decision = gate.decide(survey(*folders), baseline=earlier, **settings)
    return "waived" if {w.verdict for w in decision.wheels} == {"waived"} else decision.verdict


def damaged(folder, name="results.jsonl"):
    (folder / name).write_text("{")
    return folder


@pytest.fixture
def runs(tmp_path):
    return Folders(tmp_path)


def test_the_outcome_of_a_test():
    for tried, action, outcome in [
        ("", None, "not-run"),
        ("", "xfail", "not-run"),
        ("", "skip", "deselected"),
        ("failed", None, "failed"),
        ("failed", "xfail", "xfailed"),
        ("passed", "xfail", "xpassed"),
        ("failed", "flaky", "flaky"),
        ("passed", "flaky", "passed"),
        ("crashed", "xfail", "crashed"),
        ("crashed", "flaky", "crashed"),
        ("timed-out", "xfail", "timed-out"),
        ("not-run", "flaky", "not-run"),
        ("failed skipped not-run failed", None, "failed"),
        ("crashed failed", "xfail", "crashed"),
        ("crashed failed passed", None, "flaky"),
        ("not-run passed", None, "not-run"),
    ]:
        assert judge(attempts(tried), action) == outcome, (tried, action)


def test_the_outcome_of_a_file_is_its_worst():
    assert judge_file(attempts("skipped not-run crashed failed")).outcome == "crashed"
    assert judge_file(attempts("skipped not-run skipped")).outcome == "not-run"


def test_what_a_rule_does_under_each_option():
    rule = Rule("a.py", ("t0",), "known", "xfail")
    settings = Options(), Options(known_failures="skip"), Options(debug=True)
    assert [action_of(rule, options) for options in settings] == ["xfail", "skip", None]
    assert action_of(None, settings[1]) is None


def test_the_verdict_of_a_run():
    for found, fields, expected in [
        ("passed skipped deselected flaky xfailed xpassed", {}, "passed"),
        *((f"passed {bad}", {"stop": BLOCKED}, "failed") for bad in ("crashed", "timed-out")),
        ("passed failed not-run", {}, "failed"),
        ("passed", {"stop": Stop(StopKind.BROKEN_WHEEL, "")}, "failed"),
        ("passed", {"stop": BLOCKED}, "blocked"),
        ("passed", {"stop": Stop(StopKind.TIME_LIMIT, "late")}, "incomplete"),
        ("passed", {"stop": Stop(StopKind.INTERRUPTED, "")}, "incomplete"),
        ("passed", {"gaps": ("lost",)}, "incomplete"),
        ("passed not-run", {}, "incomplete"),
        ("skipped deselected", {}, "incomplete"),
        ("", {}, "incomplete"),
        ("skipped", {"collections": (Collection("a.py", "", 2, ""),)}, "incomplete"),
        ("skipped", shard(1), "passed"),
        ("skipped", shard(1) | {"plan": None}, "incomplete"),
        ("skipped", shard(1, total=1), "incomplete"),
        ("file:skipped", shard(1, total=0), "incomplete"),
        ("", shard(1, total=0), "incomplete"),
        ("file:deselected", shard(1, total=1), "incomplete"),
        ("file:skipped", shard(1, total=1), "passed"),
        (
            "",
            shard(1) | {"plan": Plan((Task("a.py", shares=(0, 1)),)), "collections": ()},
            "passed",
        ),
    ]:
        assert run_of(results(found), **fields).verdict == expected, (found, fields)
    assert worst([Verdict.PASSED, Verdict.INCOMPLETE, Verdict.BLOCKED]) == "blocked"
    assert worst([]) == "incomplete"


def ledger_of(*events, rules=(), **fields):
    ruled = {"ruled": {TEST: 0}, "also_ruled": {TEST: [*range(1, len(rules))]}} if rules else {}
    collected = journal.Collected("a.py", "", [TEST], 1, "tests", **ruled)
    return Ledger(run_of([], rules=rules, **fields), [collected, *events])


def outcomes(ledger):
    found = list(ledger.results())
    assert [ledger.outcome(result.key) for result in found] == [one.outcome for one in found]
    assert sorted((+ledger.tally).elements()) == sorted(one.outcome for one in found)
    return " ".join(result.outcome for result in found)


def tried(name, outcome, worker="w", position=0, **more):
    return journal.Attempted(name, "", Attempt(Outcome(outcome), 0, worker, position, **more))


def test_the_ledger_drops_only_the_attempt_that_is_withdrawn_or_replaced():
    failure = tried(TEST, "failed")
    suspect = journal.Suspected(TEST, "", tried(TEST, "not-run", suspect=True).attempt)
    for events, expected in [
        ([], "not-run"),
        ([failure, journal.Withdrawn(TEST, "", "w", 0)], "not-run"),
        ([failure, journal.Withdrawn(TEST, "", "w", 1)], "failed"),
        ([failure, journal.Withdrawn(TEST, "", "other", 0)], "failed"),
        ([suspect], "not-run"),
        ([suspect, failure], "failed"),
        ([suspect, tried(TEST, "passed", "other")], "not-run"),
        ([tried(TEST, "failed", "first"), suspect, tried(TEST, "skipped")], "failed"),
        (
            [tried(TEST, "passed"), tried("a.py", "failed"), tried("a.py", "skipped")],
            "passed failed",
        ),
        (
            [tried(TEST, "passed"), tried("a.py", "skipped"), tried("a.py", "crashed")],
            "passed crashed",
        ),
    ]:
        assert outcomes(ledger_of(*events)) == expected, events
    assert [one.outcome for one in Ledger(run_of([])).results()] == ["not-run"]


def test_the_ledger_applies_a_rule_only_to_its_error():
    rules = [Rule("a.py", ("t0",), "known", "xfail", error=(text,)) for text in ("one", "two")]
    for event, expected in [
        (tried(TEST, "failed", message="two"), "xfailed"),
        (tried(TEST, "failed", message="one", other_messages=("two",)), "xfailed"),
        (tried(TEST, "failed", message="one", other_messages=("three",)), "failed"),
        (tried(TEST, "failed", message="three"), "failed"),
        (tried(TEST, "passed"), "xpassed"),
    ]:
        assert outcomes(ledger_of(event, rules=rules)) == expected, event
    assert outcomes(ledger_of(rules=rules)) == "not-run"
    assert outcomes(ledger_of(rules=[replace(rules[0], action="skip")])) == "deselected"


def test_the_ledger_reports_lost_events_as_a_gap_that_no_waiver_excuses(runs):
    whole = [journal.Started("w", "a.py", "", 1), tried(TEST, "passed"), journal.Ended("w", 3)]
    run = ledger_of(*whole, journal_events=4).summed_up()
    assert (run.gaps, run.journal_events) == ((), 4)
    assert run.collections == (Collection("a.py", "", 1, "tests"),)
    assert ledger_of(*whole[:2]).running == {"w": ("a.py", "")}
    assert ledger_of(*whole, gaps=("earlier",)).summed_up().gaps == ("earlier",)
    for ledger in [
        ledger_of(*whole, journal_events=5),
        ledger_of(whole[0], whole[2], journal.Started("x", "a.py", "", 4)),
        ledger_of(journal.Started("w", "a.py", "", 2)),
        ledger_of(journal.Unreadable()),
    ]:
        run = ledger.summed_up()
        folder = runs.add("passed", gaps=run.gaps, gap_kinds=run.gap_kinds)
        assert verdict(folder, **WAIVED) == "incomplete"
    assert ledger_of(journal_events=5).events == 5


def test_shards_must_all_be_there_and_belong_together(runs):
    first, rest = runs.add("passed", **shard(1)), results("passed", 1)
    second = runs.add(rest, **shard(2))
    assert verdict(first, second) == "passed"
    assert verdict(first) == verdict(second) == "incomplete"
    assert verdict(first, **WAIVED) == "waived"
    plan = shard(2)["plan"]
    for fields in [
        {"plan": replace(plan, digest="other")},
        {"plan": replace(plan, tree_digest="other")},
        {"options": Options(shard=2, num_shards=2, keyword="x")},
        {"wheel": Wheel("2.10.0", files={"torch.whl": "other"})},
        {"source": Source("", commit="other")},
        {"collections": (Collection("a.py", "", 2, "other"),)},
        {"gaps": ("lost",), "gap_kinds": ("missing-results",)},
    ]:
        assert verdict(first, runs.add(rest, **shard(2) | fields), **WAIVED) == "incomplete", fields


def test_no_shard_hides_what_another_found(runs):
    for ours, theirs, expected in [
        ("passed", "passed", "incomplete"),
        ("passed file:skipped", "file:skipped", "incomplete"),
        ("passed", "failed", "failed"),
        ("failed", "not-run", "failed"),
        ("passed passed file:skipped", "file:crashed", "failed"),
        ("passed passed file:crashed", "file:skipped", "failed"),
    ]:
        folders = runs.add(ours, **shard(1)), runs.add(theirs, **shard(2))
        assert verdict(*folders, **WAIVED) == expected, (ours, theirs)
    skipped = runs.add("passed passed file:skipped", **shard(1))
    assert verdict(skipped, runs.add("file:not-run", **shard(2))) == "incomplete"
    stops = [Stop(StopKind.TIME_LIMIT, "late"), BLOCKED, Stop(StopKind.BROKEN_WHEEL, "no code")]
    for *pair, expected in [
        (None, stops[0], "incomplete"),
        (*stops[:2], "blocked"),
        (*stops[1:], "failed"),
    ]:
        folders = [runs.add(results("passed", n), stop=pair[n], **shard(n + 1)) for n in (0, 1)]
        assert verdict(*folders) == expected


def test_every_file_of_the_plan_needs_results(runs):
    plan = Plan((Task("a.py"), Task("b.py")))
    both = Collection("a.py", "", 1, ""), Collection("b.py", "", 2, "")
    for found, collections, expected in [
        ("", both[:1], "incomplete"),
        ("file:skipped", both[:1], "passed"),
        ("file:skipped", both, "incomplete"),
        ("file:deselected", both, "passed"),
        ("passed file:deselected", both, "incomplete"),
        ("passed", both, "incomplete"),
    ]:
        found = results("passed") + results(found, file="b.py")  # noqa: PLW2901
        assert verdict(runs.add(found, plan=plan, collections=collections)) == expected, found


def test_damage_is_never_green_and_never_waived(runs):
    good = runs.add("passed", **shard(1, total=1))
    assert verdict(good, damaged(runs.add("skipped", **shard(2, 1))), **WAIVED) == "incomplete"
    assert (
        verdict(damaged(runs.add("passed", **shard(1))), runs.add("failed", **shard(2))) == "failed"
    )
    assert verdict(damaged(runs.add("failed")), **WAIVED) == "failed"
    unknown, other = damaged(runs.passes(1), "run.json"), replace(CELL, family="gfx120X")
    assert verdict(runs.passes(1), unknown) == "incomplete"
    assert verdict(runs.passes(1), runs.passes(1, cell=other), unknown) == "incomplete"
    assert verdict(runs.passes(1), baseline=[unknown]) == "incomplete"
    doubted = survey(runs.passes(1), unknown)
    assert doubted.doubting(doubted.merged(CELL)).verdict == "incomplete"
    assert next(iter(Review(doubted))).merged.run.verdict == "incomplete"
    with pytest.raises(BadInput, match="unreadable"):
        merge.one(str(damaged(runs.passes(1))))


def test_a_later_attempt_replaces_a_failure_only_by_disproving_it(runs):
    failed = runs.add("passed failed")
    for later, fields, expected in [
        ("passed passed", {}, "passed"),
        ("passed deselected", {}, "passed"),
        ("passed skipped", {}, "failed"),
        ("passed file:skipped", {"collections": ()}, "failed"),
        ("passed passed not-run", {}, "failed"),
        ("passed passed", {"options": NARROW}, "failed"),
        ("", {"stop": BLOCKED}, "failed"),
    ]:
        assert verdict(runs.add(later, **fields), failed) == expected, (later, fields)
    assert verdict(failed, damaged(runs.passes(2))) == "failed"
    assert verdict(runs.passes(1), runs.passes(1), runs.add("not-run")) == "incomplete"
    nothing_run = [runs.add(words, **shard(1)) for words in ("failed", "deselected")]
    assert verdict(*nothing_run, runs.add(results("passed", 1), **shard(2))) == "failed"
    assert (
        verdict(runs.add("failed passed"), runs.add("skipped failed"), runs.add("skipped passed"))
        == "failed"
    )


def test_the_matrix_and_waivers(runs):
    good, other = runs.passes(1), replace(CELL, family="gfx120X")
    assert verdict(good, expected=[Expected(CELL, "2.10.0")]) == "passed"
    assert verdict(good, expected=[Expected(other)]) == "incomplete"
    assert verdict(good, expected=[Expected(other)], waived=["gfx120X"]) == "passed"
    assert verdict(good, expected=[Expected(other)], **WAIVED) == "incomplete"
    for pinned in ("2.10.1", "no version"):
        assert verdict(good, expected=[Expected(CELL, pinned)], **WAIVED) == "incomplete"
    narrowed = runs.passes(1, options=NARROW)
    assert verdict(narrowed, expected=[Expected(CELL)], **WAIVED) == "incomplete"
    assert gate.decide(survey(runs.add("", stop=BLOCKED)), **WAIVED).verdict == "incomplete"
    smoke = replace(CELL, suite="smoke")
    assert (
        verdict(good, runs.passes(1, cell=smoke, wheel=Wheel("2.10.1")), **WAIVED) == "incomplete"
    )
    assert verdict(runs.add("", stop=BLOCKED), runs.add("failed", cell=smoke), **WAIVED) == "failed"


def test_the_number_of_tests_may_not_fall(runs):
    big, small = runs.passes(40), runs.passes(37)
    assert verdict(runs.passes(38), baseline=[big]) == "passed"
    assert verdict(small, baseline=[big, runs.passes(2)], **WAIVED) == "incomplete"
    assert verdict(small, baseline=[big], most_drop=0.1) == "passed"
    assert verdict(runs.passes(39), baseline=[big], most_drop=0) == "incomplete"
    assert verdict(small, baseline=[runs.passes(2, expected=40)]) == "incomplete"
    assert verdict(small, baseline=[damaged(runs.passes(40))]) == "incomplete"
    assert (
        verdict(small, baseline=[runs.passes(40, cell=replace(CELL, channel="2.9"))])
        == "incomplete"
    )
    halves = [runs.add(results("passed " * 20, 20 * n), **shard(n + 1, 40)) for n in (0, 1)]
    assert (
        verdict(small, baseline=[*halves, runs.add("", stop=BLOCKED, **shard(1))]) == "incomplete"
    )
    accepted = runs.passes(20, accepted_drop=True)
    assert verdict(runs.passes(20), baseline=[big, accepted]) == "passed"
    assert verdict(runs.passes(9), baseline=[big, accepted]) == "incomplete"
    assert verdict(runs.passes(9, expected=40, gaps=("fell",), gap_kinds=("drop",))) == "incomplete"
    assert (
        verdict(runs.passes(9, gaps=("fell", "lost"), gap_kinds=("drop", "mismatch")))
        == "incomplete"
    )


def next_expected(folder, baseline, **settings):
    review = Review(survey(folder), baseline=baseline, **settings)
    review.decision()
    return {one.cell.family: one.baseline.expected for one in review.overview().carried}


def test_only_an_accepted_drop_in_a_whole_run_lowers_the_expected_count(runs):
    earlier = EarlierRuns(survey(runs.passes(9), runs.passes(7, cell=replace(CELL, family="x"))))
    assert next_expected(runs.passes(3), earlier) == {"gfx110X": 9, "x": 7}
    assert next_expected(runs.passes(12), earlier)["gfx110X"] == 12
    assert next_expected(runs.passes(3, expected=20), earlier)["gfx110X"] == 20
    assert next_expected(runs.passes(3), earlier, accept_drop=True)["gfx110X"] == 3
    for folder in [
        runs.passes(3, stop=BLOCKED),
        runs.passes(3, gaps=("lost",)),
        runs.add("passed not-run"),
        runs.add("skipped"),
        runs.passes(3, options=Options(include=("a.py",))),
    ]:
        assert next_expected(folder, earlier, accept_drop=True)["gfx110X"] == 9
    lower = EarlierRuns(survey(runs.passes(5, options=NARROW)))
    one_file = runs.passes(3, options=Options(include=("a.py",)))
    assert next_expected(runs.passes(3, options=NARROW), lower, accept_drop=True)["gfx110X"] == 5
    for both in (Both(lower, earlier), Both(earlier, lower)):
        assert next_expected(one_file, both, accept_drop=True) == {"gfx110X": 9, "x": 7}


def test_each_count_in_the_journal_is_checked_and_carried_forward():
    started = journal.Started("w", "a.py", "", 1)
    assert ledger_of(started, journal.Ended("w", 3)).damaged
    assert ledger_of(started, journal.Ended("w", 2)).summed_up().journal_events == 3


def test_an_overlap_or_a_missing_first_shard_is_a_gap_even_if_the_counts_add_up(runs):
    twice = [runs.add("passed file:skipped", **shard(number, total=1)) for number in (1, 2)]
    assert verdict(*twice) == "incomplete"
    assert verdict(twice[1]) == "incomplete"


def test_a_merged_run_is_one_shard_that_must_have_executed_a_test(runs):
    plan = Plan((Task("a.py", shares=(1, 0)), Task("b.py", shares=(0, 1))))
    folders = [
        runs.add(results("file:skipped", file=file), **shard(n) | {"plan": plan, "collections": ()})
        for n, file in enumerate(["a.py", "b.py"], 1)
    ]
    found = survey(*folders)
    for run in (found.counterpart(CELL).run, merge.of_attempts(found.shards[CELL]).run):
        assert (run.verdict, run.options) == ("incomplete", Options())
        assert run.plan.tasks == (Task("a.py"), Task("b.py"))
        assert (run.started, run.finished) == ("2026-01-10", "yes")


def test_one_cell_does_not_stand_for_several(runs):
    other = replace(CELL, family="gfx120X")
    good = runs.passes(1)
    assert survey(good).counterpart(other) is None
    assert survey(good).counterpart(other, alone=True).run.cell == CELL
    assert (
        survey(good, runs.add("failed", cell=other)).counterpart(Cell(*"abcde"), alone=True) is None
    )
    with pytest.raises(BadInput, match="several cells"):
        merge.one(str(good.parent))


def test_a_report_keeps_its_verdict_its_problems_and_the_count(runs):
    unknown = damaged(runs.passes(1), "run.json")
    small, big = runs.passes(3), runs.passes(9)
    overview = Review(survey(small, unknown), baseline=EarlierRuns(survey(big))).overview()
    assert (overview.verdict, overview.cells) == ("incomplete", {CELL.name: "incomplete"})
    assert (len(overview.problems), overview.started) == (1, "2026-01-11")
    (small / "report.json").write_bytes(msgspec.json.encode(replace(overview, problems=())))
    assert verdict(runs.passes(3), baseline=[small]) == "incomplete"
    newer = runs.passes(20)
    assert verdict(runs.passes(9), baseline=[small]) == "passed"
    assert verdict(runs.passes(9), baseline=[small, newer]) == "incomplete"


def test_a_baseline_counts_a_killed_run_and_each_set_of_shards(runs):
    killed = runs.add("", finished="")
    tests = [f"a.py::t{n}" for n in range(9)]
    events = [journal.Collected("a.py", "", tests, 9, ""), *(tried(t, "passed") for t in tests)]
    (killed / "journal.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(events))
    assert verdict(runs.passes(3), baseline=[killed]) == "incomplete"
    halves = [runs.add(results("passed " * 5, 5 * n), **shard(n + 1, 10)) for n in (0, 1)]
    other_build = runs.passes(1, wheel=Wheel("2.10.1"), **shard(1))
    assert verdict(runs.passes(7), baseline=[*halves, other_build]) == "incomplete"


def test_a_drop_is_stored_only_when_it_is_accepted_now(runs):
    stored = []
    earlier = EarlierRuns(survey(runs.passes(9)))
    earlier.accept_drop = stored.extend
    for folder, accept in [(runs.passes(3, accepted_drop=True), False), (runs.passes(9), True)]:
        next_expected(folder, earlier, accept_drop=accept)
    assert not stored
    next_expected(runs.passes(3), Both(earlier, earlier), accept_drop=True)
    assert [run.expected for run in stored] == [3, 3]
