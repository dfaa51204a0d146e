"""The five promises, over random suites, faults, rules, shards, kills and resumes.

SIMULATION_SEEDS=START:STOP chooses the seeds. A failure names its seed.
"""

import os
import random
from collections import Counter
from dataclasses import dataclass

import msgspec

from gfxgate import ids
from gfxgate.errors import StopKind
from gfxgate.records import Rule, Verdict
from gfxgate.results import gate
from gfxgate.results.merge import Survey
from gfxgate.results.outcomes import FAILURES, Outcome
from simulation import CELL, CRASH, HANG, NO_CODE, NO_SPACE, NOT_CLOSE, File, Machine, Test

SEEDS = range(*map(int, os.environ.get("SIMULATION_SEEDS", "0:300").split(":")))
HARMLESS = [
    Test(),
    Test(seconds=8),
    Test(uses_gpu=False),
    Test(serial=True),
    Test("skip"),
    Test(needs_memory=True),
]
UNRELIABLE = [
    Test(NOT_CLOSE, once=True),
    Test(CRASH, once=True),
    Test(NOT_CLOSE, once=True, needs_restart=True),
    Test(leaks=True),
    Test(leaks=True, needs_memory=True),
    Test(late=True),
]
WHEEL_FAULTS = [
    Test(NOT_CLOSE),
    Test(NO_CODE),
    Test(CRASH),
    Test(HANG),
    Test(NOT_CLOSE, poisons=True),
    Test(NOT_CLOSE, needs_restart=True),
    Test(NOT_CLOSE, leaks=True),
    Test(teardown_fails=True),
]
MACHINE_FAULTS = [
    Test(CRASH, breaks_gpu="dead"),
    Test(HANG, breaks_gpu="dead"),
    *(Test(breaks_gpu=how) for how in ("dead", "wrong", "gone", "closed")),
    Test(NO_SPACE, once=True),
    Test(kills_machine=True),
]


@dataclass
class Scenario:
    files: dict
    rules: list
    machines: list
    machine_faults: bool
    disturbed: bool = False
    """A run was stopped or killed, or its journal was damaged."""
    damaged: bool = False

    @property
    def tests(self):
        """Those of the files that import."""
        return {
            ids.join(name, test): file.tests[test]
            for name, file in self.files.items()
            for test in file.tests
            if not file.at_import
        }

    def rules_on(self, test):
        return [r for r in self.rules if ids.join(r.file, r.tests[0]) == test]

    def stopped_before_check(self, test):
        """Whether it ran on a faulty GPU, and the run was cut short before that could be known."""
        return any(test in machine.unchecked for machine in self.machines)

    def executions_of(self, test):
        return [one for machine in self.machines for one in machine.log if one.test == test]


def random_file(chance, kinds, shards, troubled):
    tests = {
        f"test_{n}": chance.choice(kinds if chance.random() < 0.25 else HARMLESS)
        for n in range(chance.choice([0, 1, 3, 6, 14]))
    }
    owner = chance.randrange(shards + 1)
    shares = tuple(float(owner in (shard, shards)) for shard in range(shards))
    oddity = {}
    if chance.random() < 0.15:
        odd = [{"at_import": "skip"}, {"at_exit": HANG}, {"skips_on_shard": 2}]
        bad = [*({"at_import": how} for how in ("raise", CRASH, HANG)), {"at_exit": CRASH}]
        oddity = chance.choice(odd + bad * troubled)
    return File(tests, shares=tuple(share / sum(shares) for share in shares), **oddity)


def play(seed):
    chance = random.Random(seed)
    troubled, machine_faults = chance.random() < 0.5, chance.random() < 0.4
    gpus, shards = chance.choice([0, 1, 1, 2, 3]), chance.choice([1, 1, 2, 3])
    kinds = UNRELIABLE + WHEEL_FAULTS * troubled
    kinds += (MACHINE_FAULTS if gpus else MACHINE_FAULTS[2:]) * machine_faults
    files = {
        f"test_{name}.py": random_file(chance, kinds, shards, troubled)
        for name in "abcd"[: chance.randint(1, 4)]
    }
    rules = [
        Rule(
            name,
            (test,),
            "known",
            action := chance.choice(["skip", "xfail", "flaky"]),
            error=() if action == "skip" else chance.choice([(), ("not close",), ("Key*Error",)]),
            source=f"{name}:{test}:{line}",
        )
        for name, file in files.items()
        for test in file.tests
        for line in range(2)
        if chance.random() < (0.4 if file.tests[test] in WHEEL_FAULTS else 0.04)
    ]
    options = {
        "num_shards": shards,
        "workers": chance.choice([0, 0, 2, 4]),
        "gpu_policy": chance.choice(["auto", "auto", "all"]),
        "retries": chance.choice([0, 1, 1, 1, 2]),
        "max_retried": chance.choice([0, 1, 20]),
        "max_failures": chance.choice([0, 0, 0, 0, 2]),
        "speedups": chance.random() < 0.7,
    }
    machines = [Machine(files, gpus, rules, shard=n + 1, **options) for n in range(shards)]
    scenario = Scenario(files, rules, machines, machine_faults)
    for machine in machines:
        machine.unchecked = set()
        machine.seconds_to_die = chance.choice([0.01, 0.01, 2, 1000])
        for _ in range(chance.choice([0, 0, 1, 3])):
            scenario.disturbed = True
            how = chance.choice(["interrupt_at", "kill_at"])
            attempt(machine, **{how: chance.expovariate(1 / 10)})
            if machine.dead and chance.random() < 0.3:
                machine.cut_power(chance)
            if machine.journal.events and chance.random() < 0.1:
                scenario.damaged = True
                del machine.journal.events[chance.randrange(len(machine.journal.events))]
        for _ in range(chance.choice([1, 1, 6])):
            attempt(machine)
    return scenario


def attempt(machine, **stop):
    """Run or resume, and note the tests whose GPU was faulty if the run was cut short."""
    before = len(machine.log)
    machine.test(**stop)
    if machine.ended.stop:
        cut_short = machine.ended.stop.kind in (StopKind.INTERRUPTED, StopKind.UNFINISHED)
        machine.unchecked |= {
            e.test for e in machine.log[before:] if cut_short and e.machine_at_fault
        }


def judged(scenario, folder):
    for number, machine in enumerate(scenario.machines):
        (path := folder / str(number)).mkdir(exist_ok=True)
        (path / "run.json").write_bytes(msgspec.json.encode(machine.ended))
        (path / "results.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(machine.results))
    survey = Survey.of([str(folder / str(number)) for number in range(len(scenario.machines))])
    return gate.decide(survey, [gate.Expected(CELL)]).verdict, survey.merged(CELL).results


def one_outcome_each(scenario, verdict, results):
    for machine in scenario.machines:
        listed = Counter(result.id for result in machine.results)
        assert set(listed.values()) <= {1}
        if not scenario.disturbed and not machine.dead:
            assert {execution.test for execution in machine.log} <= set(listed)
        if not scenario.damaged:
            tests = Counter(r.outcome for r in machine.results if r.attempts or not r.is_file)
            assert +machine.ledger.tally == tests
    assert len({result.id for result in results}) == len(results)


def green_means_tested(scenario, verdict, results):
    for result in results:
        if result.outcome is Outcome.PASSED:
            assert "pass" in [execution.did for execution in scenario.executions_of(result.id)]
    if verdict is not Verdict.PASSED:
        return
    by_id = {result.id: result for result in results}
    assert any(machine.log for machine in scenario.machines)
    for name, file in scenario.files.items():
        assert file.at_import in ("", "skip")
        assert name in by_id or any(ids.file_of(test) == name for test in by_id)
        assert not any(name in machine.faulty_files for machine in scenario.machines)
    for name, test in scenario.tests.items():
        file = by_id.get(ids.file_of(name))
        if name not in by_id:
            assert test.late or (file and file.outcome is Outcome.SKIPPED)
            assert test.late or not any(t.startswith(f"{file.id}::") for t in by_id)
        elif by_id[name].outcome is not Outcome.DESELECTED:
            executions = scenario.executions_of(name)
            real = [e.did for e in executions if not e.machine_at_fault]
            assert real or scenario.stopped_before_check(name)
            if real and not {"pass", "skip"} & set(real):
                assert any(rule.excuses(did) for rule in scenario.rules_on(name) for did in real)


def rules_hide_only_what_they_name(scenario, verdict, results):
    for result in results:
        rules = scenario.rules_on(result.id)
        skipped = any(rule.action == "skip" for rule in rules)
        assert (result.outcome is Outcome.DESELECTED) == skipped
        assert not (skipped and scenario.executions_of(result.id))
        passed = any(attempt.outcome is Outcome.PASSED for attempt in result.attempts)
        if result.outcome in (Outcome.XFAILED, Outcome.FLAKY) and not passed:
            (rule,) = (rule for rule in rules if rule.source == result.rule.source)
            assert result.attempts[0].outcome is Outcome.FAILED
            assert rule.excuses(result.message)
            assert result.rule.reason


def the_machine_blames_no_test(scenario, verdict, results):
    for result in results:
        if result.outcome in FAILURES and not result.is_file:
            innocent = all(
                e.machine_at_fault or e.did in ("pass", "skip")
                for e in scenario.executions_of(result.id)
            )
            assert not innocent or scenario.stopped_before_check(result.id)
    for name, test in scenario.tests.items():
        if test.breaks_gpu and test.does in (CRASH, HANG) and not scenario.disturbed:
            runs = [e for e in scenario.executions_of(name) if e.did == test.does]
            assert len(runs) <= 1 or any(
                t.kills_machine or t.breaks_gpu == "wrong" for t in scenario.tests.values()
            )
        if test.kills_machine and not scenario.damaged:
            assert len(scenario.executions_of(name)) <= 2 or scenario.disturbed


def red_means_the_wheel(scenario, verdict, results):
    options, tests = scenario.machines[0].run.options, scenario.tests
    finished = not any(machine.ended.stop for machine in scenario.machines)
    suspects = {result.id for result in results if result.suspect}

    def retry_was_lost(result):
        return suspects & {result.id, result.file}

    for result in results:
        if result.outcome not in FAILURES:
            continue
        if result.is_file:
            file = scenario.files[result.id]
            teardown = any(test.teardown_fails for test in file.tests.values())
            assert file.at_import not in ("", "skip") or file.at_exit == CRASH or teardown
        elif options.retries and finished and not (scenario.damaged or retry_was_lost(result)):
            assert tests[result.id].does != "pass" or scenario.stopped_before_check(result.id)
    reliable = all(test in HARMLESS for test in tests.values()) and not any(
        file.at_import or file.at_exit == CRASH or file.skips_on_shard
        for file in scenario.files.values()
    )
    if reliable and not scenario.disturbed and any(r.outcome is Outcome.PASSED for r in results):
        assert verdict is Verdict.PASSED


PROMISES = [
    one_outcome_each,
    green_means_tested,
    rules_hide_only_what_they_name,
    the_machine_blames_no_test,
    red_means_the_wheel,
]


def test_the_five_promises(tmp_path):
    verdicts = Counter()
    for seed in SEEDS:
        try:
            scenario = play(seed)
            verdict, results = judged(scenario, tmp_path)
            for promise in PROMISES:
                promise(scenario, verdict, results)
        except Exception as error:
            raise AssertionError(f"repeat with SIMULATION_SEEDS={seed}:{seed + 1}") from error
        verdicts[verdict.value] += 1
    print(dict(verdicts))
    assert len(SEEDS) < 100 or len(verdicts) == len(Verdict), "the seeds must reach every verdict"
