"""The supervisor, the scheduler and the retries, on a simulated machine."""

import itertools

import pytest
from msgspec.structs import replace

from gfxgate.records import Rule
from gfxgate.results.journal import Attempted, Ended, Started
from simulation import CRASH, HANG, NO_CODE, NO_SPACE, NOT_CLOSE, OUT_OF_MEMORY, File, Machine, Test

PASSES, FAILS = Test(), Test(NOT_CLOSE)
VICTIM, CULPRIT = Test(needs_memory=True), Test(leaks=True)


def file_of(*tests, **behaviour):
    return File({f"t{n}": test for n, test in enumerate(tests)}, **behaviour)


def machine_with(*tests, at_exit="", **settings):
    return Machine({"a.py": file_of(*tests, at_exit=at_exit)}, **settings)


def outcomes(machine):
    return " ".join(machine.outcomes.values())


def rule(action, *error, test="t0"):
    return Rule("a.py", (test,), "known", action, error=error, source=f"{action} {error}")


def overlap(machine, a, b):
    seconds = [machine.files["a.py"].tests[one.test[6:]].seconds for one in (a, b)]
    return a.began < b.began + seconds[1] and b.began < a.began + seconds[0]


def test_a_slow_file_is_split_among_gpus_and_a_quick_one_is_not():
    slow = machine_with(*[Test(seconds=10)] * 30, gpus=3).test()
    assert len({one.gpus for one in slow.log}) == 3
    assert slow.time < 130
    quick = machine_with(*[PASSES] * 30, gpus=3).test()
    assert len({one.worker for one in quick.log}) == 1


def test_a_serial_test_shares_its_gpu_with_no_other():
    machine = machine_with(*[Test(seconds=9), Test(seconds=9, serial=True)] * 6, gpus=1, workers=3)
    machine.test()
    together = [pair for pair in itertools.combinations(machine.log, 2) if overlap(machine, *pair)]
    assert {int(one.test[7:]) % 2 for pair in together for one in pair} == {0}


def test_a_spare_that_was_started_earlier_runs_the_first_file():
    machine = machine_with(PASSES, gpus=1)
    machine.spares = [machine.start(machine.gpus, None)]
    assert (outcomes(machine.test()), machine.started) == ("passed", 1)


def test_a_run_that_only_passes_checks_no_gpu():
    assert machine_with(*[PASSES] * 50, gpus=1).test().checks == 0


def test_a_failure_is_shown_before_its_retry_begins():
    machine = machine_with(FAILS, gpus=2).test()
    shown = next(time for time, event in machine.shown if isinstance(event, Attempted))
    assert shown < machine.log[1].began


def test_a_process_that_is_unfit_after_a_test_is_replaced():
    machine = machine_with(Test(NOT_CLOSE, needs_restart=True), PASSES, rules=[rule("xfail")])
    assert outcomes(machine.test()) == "xfailed passed"
    assert machine.log[0].worker != machine.log[1].worker


def test_neither_a_rule_nor_a_retry_hides_a_teardown_error():
    test = Test(NOT_CLOSE, once=True, teardown_fails=True)
    for rules in ([], [rule("flaky")]):
        machine = machine_with(test, PASSES, rules=rules).test()
        assert machine.outcomes == {"t0": "flaky", "t1": "passed", "a.py": "failed"}


@pytest.mark.parametrize(
    ("rules", "outcome", "applied"),
    [
        ([rule("xfail", "device function")], "xfailed", 0),
        ([rule("xfail", "not close", "HIP*invalid")], "xfailed", 0),
        ([rule("xfail", "not close")], "failed", 0),
        ([rule("flaky", "not close")], "failed", 0),
        ([rule("flaky", "not close"), rule("xfail", "device function")], "xfailed", 1),
        ([rule("xfail"), rule("flaky", "device function")], "flaky", 1),
    ],
)
def test_a_rule_excuses_only_the_error_that_it_names(rules, outcome, applied):
    result = machine_with(Test(NO_CODE), rules=rules).test().result("t0")
    assert (result.outcome, result.message) == (outcome, NO_CODE)
    assert result.rule.source == rules[applied].source


@pytest.mark.parametrize(
    ("tests", "failures", "most_processes"),
    [
        ([CULPRIT, *[VICTIM] * 3000], 0, 22),
        ([Test(NOT_CLOSE, leaks=True), *[VICTIM] * 3000], 1, 24),
        ([Test(NOT_CLOSE, leaks=True), *[VICTIM] * 300] * 10, 10, 50),
        ([CULPRIT, *[VICTIM, FAILS] * 1500], 1500, 45),
        ([PASSES, *[FAILS] * 3000], 3000, 45),
        ([*[FAILS] * 200, Test(NOT_CLOSE, leaks=True), *[VICTIM] * 30, *[FAILS] * 200], 401, 45),
        ([Test(leaks=True, needs_memory=True)] * 60, 0, 61),
    ],
)
def test_no_victim_of_leftover_state_ends_failed(tests, failures, most_processes):
    machine = machine_with(*tests).test()
    assert machine.ended.counts["failed"] == failures
    assert machine.started <= most_processes
    assert len(machine.log) <= 3 * len(tests)


def test_a_file_that_fails_alike_from_its_first_test_is_not_rerun():
    assert len(machine_with(*[Test(NO_CODE)] * 500).test().log) == 500 + 20


def test_victims_are_rerun_after_a_resume():
    machine = machine_with(CULPRIT, *[VICTIM] * 100).test(kill_at=10)
    assert machine.ended.counts["failed"] > 50
    assert machine.test().verdict == "passed"


@pytest.mark.parametrize("fault", ["wrong", "closed", "gone"])
def test_what_a_faulty_gpu_produced_is_withdrawn_and_runs_on_another(fault):
    tests = Test(breaks_gpu=fault), *[PASSES, Test(uses_gpu=False)] * 20
    alone = machine_with(*tests, gpus=1).test()
    assert alone.verdict == "blocked"
    assert set(alone.outcomes.values()) == {"passed", "not-run"}
    assert "GPU 0 (Radeon, gfx1100) failed its check" in alone.result("t1").message
    assert alone.test().verdict == "passed"
    assert set(machine_with(*tests, gpus=2).test().outcomes.values()) == {"passed"}


@pytest.mark.parametrize(("seconds", "most_tests"), [(1, 12), (200, 5)])
def test_a_streak_of_failures_does_not_wait_for_the_end_of_its_file(seconds, most_tests):
    tests = Test(breaks_gpu="wrong"), *[Test(seconds=seconds)] * 1000
    assert len(machine_with(*tests, gpus=1, timeout=900).test().log) <= most_tests


def test_real_failures_on_a_healthy_gpu_stand_and_cost_few_checks():
    machine = machine_with(*[FAILS] * 2000, gpus=1, retries=0).test()
    assert (machine.ended.counts["failed"], machine.verdict) == (2000, "failed")
    assert machine.checks <= 6


@pytest.mark.parametrize(
    "rest", [[Test(CRASH, breaks_gpu="dead")], [Test(breaks_gpu="wrong"), *[PASSES] * 5]]
)
def test_a_failure_from_before_the_fault_stands(rest):
    machine = machine_with(FAILS, PASSES, *rest, gpus=1).test()
    assert (machine.outcomes["t0"], machine.ended.counts["failed"]) == ("failed", 1)


def test_max_failures_waits_for_the_check_of_the_gpu():
    machine = machine_with(Test(breaks_gpu="wrong"), *[PASSES] * 9, gpus=1, max_failures=2)
    assert machine.test().verdict == "blocked"


def test_an_expected_failure_on_a_faulty_gpu_is_no_evidence():
    machine = machine_with(
        Test(breaks_gpu="closed"), FAILS, gpus=1, rules=[rule("xfail", test="t1")]
    )
    assert (outcomes(machine.test()), machine.verdict) == ("passed not-run", "blocked")


def test_a_failure_that_shows_a_broken_wheel_is_never_the_machines():
    for poisons in (False, True):
        machine = machine_with(Test(NO_CODE, breaks_gpu="closed", poisons=poisons), gpus=1).test()
        assert (outcomes(machine), machine.verdict) == ("failed", "failed")


def test_a_test_that_breaks_a_second_gpu_gets_no_third():
    machine = machine_with(Test(NOT_CLOSE, breaks_gpu="wrong"), PASSES, gpus=3, retries=0).test()
    assert (machine.executions["a.py::t0"], len(machine.ended.faults)) == (2, 2)
    assert (outcomes(machine), machine.result("t0").suspect) == ("not-run passed", True)


@pytest.mark.parametrize(("gpus", "verdict"), [(1, "blocked"), (2, "incomplete")])
def test_a_crash_at_exit_with_a_dead_gpu_is_not_green(gpus, verdict):
    machine = machine_with(Test(breaks_gpu="dead"), at_exit=CRASH, gpus=gpus).test()
    assert (machine.outcomes, machine.verdict) == ({"t0": "passed", "a.py": "not-run"}, verdict)
    assert machine.test().verdict == "incomplete"


def test_a_suite_stops_when_it_has_too_few_gpus_left():
    machine = machine_with(Test(CRASH, breaks_gpu="dead"), PASSES, gpus=2, gpus_needed=2).test()
    assert machine.log[0].gpus == machine.gpus
    assert "too few healthy GPUs" in machine.ended.reason


@pytest.mark.parametrize("stop", ["interrupt_at", "kill_at"])
def test_a_suspect_stays_one_if_the_run_is_stopped_during_the_check(stop):
    machine = machine_with(Test(HANG, breaks_gpu="dead"), PASSES, gpus=2).test(**{stop: 100})
    assert (outcomes(machine.test()), machine.executions["a.py::t0"]) == ("not-run passed", 1)
    assert machine.result("t0").suspect


def test_a_suspect_stays_one_if_the_run_is_stopped_before_its_process_dies():
    machine = machine_with(Test(HANG, breaks_gpu="dead"), gpus=1)
    machine.seconds_to_die = 1000
    assert machine.test(interrupt_at=38).result("t0").suspect


def test_a_full_disk_blames_no_test_and_leaves_it_for_resume():
    machine = machine_with(Test(NO_SPACE, once=True), PASSES).test()
    assert (outcomes(machine), machine.verdict) == ("not-run passed", "blocked")
    assert machine.result("t0").message == f"the disk is full: {NO_SPACE}"
    assert outcomes(machine.test()) == "passed passed"


def test_a_disk_that_stays_full_stops_the_run():
    assert len(machine_with(*[Test(NO_SPACE)] * 100).test().ended.faults) == 10
    machine = machine_with(FAILS, *[Test(seconds=5)] * 9)
    machine.disk_is_full = True
    assert (set(machine.test().outcomes.values()), machine.verdict) == ({"not-run"}, "blocked")


def test_a_rule_may_name_a_full_disk_as_its_error():
    for error, outcome in [(["No space left"], "xfailed"), ([], "not-run")]:
        machine = machine_with(Test(NO_SPACE), rules=[rule("xfail", *error)])
        assert outcomes(machine.test()) == outcome


def test_tests_that_only_a_new_process_collects_are_run():
    tests = Test(CRASH, once=True), Test(NOT_CLOSE, late=True)
    assert outcomes(machine_with(*tests).test()) == "flaky failed"
    split = Machine({"a.py": file_of(*tests * 4, shares=(0.5, 0.5))}, num_shards=2).test()
    assert split.outcomes["a.py"] == "not-run"


def test_an_exit_that_nobody_saw_is_repeated_on_resume():
    machine = machine_with(PASSES, PASSES, at_exit=CRASH).test(kill_at=2.3)
    assert outcomes(machine) == "passed passed"
    assert (outcomes(machine.test()), len(machine.log)) == ("passed passed crashed", 3)


def test_a_journal_that_lost_a_line_is_never_green():
    def finished():
        return machine_with(PASSES, Test(teardown_fails=True), PASSES).test()

    for line in range(len(finished().journal.events)):
        machine = finished()
        del machine.journal.events[line]
        assert "has lost lines" in machine.test().ended.reason
        machine.run = replace(machine.run, gaps=(), gap_kinds=(), journal_events=0)
        if not isinstance(finished().journal.events[line], Ended):
            assert "has lost lines" in machine.test().ended.reason


def test_a_journal_without_worker_events_resumes():
    machine = machine_with(PASSES, Test(seconds=9)).test(kill_at=5)
    events = machine.journal.events
    events[:] = [event for event in events if not isinstance(event, Started | Ended)]
    assert (machine.test().verdict, len(machine.log)) == ("passed", 2)


def test_victims_that_fail_like_their_leaking_first_test_are_found_by_one_retry():
    leaky = file_of(Test(OUT_OF_MEMORY, leaks=True), *[VICTIM] * 100)
    machine = Machine({"a.py": file_of(*[FAILS] * 20), "b.py": leaky}, gpus=1).test()
    assert machine.ended.counts["failed"] == 21
